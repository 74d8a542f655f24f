-- barrier() -> "1". It writes only its sender's receipt, after which the sender's earlier requests are refused.
function writes.barrier()
  return '1'
end

local function redact(reply)
  if reply ~= '' and reply ~= '0' and reply ~= '1' then return '\n' .. ERASED end
end

-- clear() -> "1". It is the only command in its request, and deletes every entry but the one that it is given.
-- The senders' receipts stay, so that a resent or late write is still recognised, but lose the user's data.
function writes.clear(spared)
  local stamp = call('HGET', STAMPS, spared.name)
  for _, name in ipairs(call('ZRANGE', INDEX, 0, -1)) do
    if name ~= spared.name then call('UNLINK', OWN_EXPIRY .. name, redis_keys(name)) end
  end
  for _, id in ipairs(call('ZRANGE', RECEIPTS, 0, -1)) do
    local receipt = string.find(id, '^sender%-') and call('GET', RECEIPT .. id)
    if receipt then
      call('SET', RECEIPT .. id, (string.gsub(receipt, '\n([^\n]*)', redact)), 'KEEPTTL')
    else
      call('UNLINK', RECEIPT .. id)
      call('ZREM', RECEIPTS, id)
    end
  end
  expire_receipt_list()
  call('UNLINK', INDEX, EXPIRIES, FORMAT, STAMPS)
  if spared.kind then
    track(spared)
    format, spared.existed, spared.stamp = false, false, stamp
  end
  return '1'
end
