-- read_receipt(receipt id) -> {reply} or nil
function ops.read_receipt(_, at)
  local reply = call('GET', RECEIPT .. ARGV[at])
  return reply and {reply}
end
