-- expire([description that the entry must match]) -> "1" or "0"
function writes.expire(entry, at, last, ttl)
  if not entry.kind or at <= last and not holds(entry, at, last) then return '0' end
  set_ttl(entry, ttl)
  entry.shares_expiry = true
  return '1'
end

-- renew() -> "1". Starts the lease again for every entry and receipt.
function writes.renew()
  for _, name in ipairs(call('ZRANGE', INDEX, 0, -1)) do watch(open(name)) end
  local receipts = call('ZRANGE', RECEIPTS, 0, -1, 'WITHSCORES')
  for i = 1, #receipts, 2 do
    call('PEXPIREAT', RECEIPT .. receipts[i], within_lease(tonumber(receipts[i + 1])))
  end
  return '1'
end
