-- expire([description that the entry must match]) -> "1" or "0"
function writes.expire(entry, at, last, ttl)
  if not entry.kind or at <= last and not matches(entry, at, last) then return '0' end
  set_ttl(entry, ttl)
  entry.shares_expiry = true
  return '1'
end

-- renew(cursor or "", count) -> the next cursor, or "1" at the end
-- Restarts the lease for some entries (cursors "k..."), and once those are done for some receipts (cursors "r...").
function writes.renew(_, at)
  local of_receipts, cursor = string.match(ARGV[at], '^(r?)k?(%d*)$')
  if cursor == '' then cursor = '0' end
  local page = call('ZSCAN', of_receipts == '' and INDEX or RECEIPTS, cursor, 'COUNT', ARGV[at + 1])
  local names = page[2]
  for i = 1, #names, 2 do
    if of_receipts == '' then
      track(open(names[i]))  -- `update_metadata` renews every tracked entry
    else
      call('PEXPIREAT', RECEIPT .. names[i], within_lease(tonumber(names[i + 1])))
    end
  end
  if of_receipts == '' then return page[1] == '0' and 'r' or 'k' .. page[1] end
  return page[1] == '0' and '1' or 'r' .. page[1]
end
