-- write_receipt(receipt id, reply) -> "1"; refused if the receipt exists
function writes.write_receipt(_, at)
  if find_receipt(ARGV[at]) then refuse('conflict') end
  new_receipts[ARGV[at]] = ARGV[at + 1]
  return '1'
end
