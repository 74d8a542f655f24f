-- barrier() -> "1". Its receipt is all that it writes, and has Redis refuse the sender's earlier requests.
function writes.barrier()
  return '1'
end

local function without_value(reply)
  if reply ~= '' and reply ~= '0' and reply ~= '1' then return '\n' .. ERASED end
end

-- clear() -> "1". It comes alone, and spares the key that it is given.
-- The senders' receipts stay, so that a write which is resent or late is still known, but lose what they quote.
function writes.clear(spared)
  local stamp = call('HGET', STAMPS, spared.name)
  for _, name in ipairs(call('ZRANGE', INDEX, 0, -1)) do
    if name ~= spared.name then call('UNLINK', OWN_EXPIRY .. name, parts(name)) end
  end
  for _, id in ipairs(call('ZRANGE', RECEIPTS, 0, -1)) do
    local receipt = string.find(id, '^sender%-') and call('GET', RECEIPT .. id)
    if receipt then
      call('SET', RECEIPT .. id, (string.gsub(receipt, '\n([^\n]*)', without_value)), 'KEEPTTL')
    else
      call('UNLINK', RECEIPT .. id)
      call('ZREM', RECEIPTS, id)
    end
  end
  expire_receipt_list()
  call('UNLINK', INDEX, EXPIRIES, FORMAT, STAMPS)
  if spared.kind then
    watch(spared)
    format, spared.existed, spared.stamp = false, false, stamp
  end
  return '1'
end
