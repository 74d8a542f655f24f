-- expire([description that the entry must match]) -> "1" or "0"
function writes.expire(entry, at, last, ttl)
  if not entry.kind or at <= last and not holds(entry, at, last) then return '0' end
  set_ttl(entry, ttl)
  entry.shares_expiry = true
  return '1'
end

-- renew(where to go on, or "", count) -> where to go on, or "1" at the end
-- Starts the lease again for some of the entries, and after those for some of the receipts.
function writes.renew(_, at)
  local of_receipts, cursor = string.match(ARGV[at], '^(r?)k?(%d*)$')
  local page = call('ZSCAN', of_receipts == '' and INDEX or RECEIPTS, cursor == '' and '0' or cursor, 'COUNT', ARGV[at + 1])
  local names = page[2]
  for i = 1, #names, 2 do
    if of_receipts == '' then
      watch(open(names[i]))
    else
      call('PEXPIREAT', RECEIPT .. names[i], within_lease(tonumber(names[i + 1])))
    end
  end
  if of_receipts == '' then return page[1] == '0' and 'r' or 'k' .. page[1] end
  return page[1] == '0' and '1' or 'r' .. page[1]
end
