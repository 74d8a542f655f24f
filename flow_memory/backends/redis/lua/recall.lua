-- recall(receipt id) -> {reply} or nil
function ops.recall(_, at)
  local reply = call('GET', RECEIPT .. ARGV[at])
  return reply and {reply}
end
