-- A receipt holds the reply to a write that must not be applied again.
local new_receipts = {}

local function find_receipt(id)
  return new_receipts[id] or call('GET', RECEIPT .. id)
end

local function expire_receipt_list()
  local last = call('ZRANGE', RECEIPTS, -1, -1, 'WITHSCORES')[2]
  if last then call('PEXPIREAT', RECEIPTS, within_lease(tonumber(last))) end
end

local function store_receipt(id, reply, expiry)
  call('SET', RECEIPT .. id, reply, 'PXAT', within_lease(expiry))
  if call('ZADD', RECEIPTS, 'CH', expiry, id) == 1 or LEASE > 0 then
    call('ZREMRANGEBYSCORE', RECEIPTS, '-inf', now)
    expire_receipt_list()
  end
end
