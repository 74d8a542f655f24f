-- A clear leaves no receipt, so it works the other way round: it is announced with one, and goes ahead
-- only while that receipt exists. Resent, it finds none and spares what has been written since.

-- barrier() -> "1". Its receipt is all that it writes, and has Redis refuse the sender's earlier requests.
function writes.barrier()
  return '1'
end

-- clear() -> "1" or "0". It comes alone, and ends the script here, before any receipt is written.
if ARGV[FIRST_COMMAND] == 'clear' then
  if not find_receipt(ARGV[2]) then
    -- Changes nothing, but a WAIT on this connection now covers the first try.
    call('SET', RECEIPT .. ARGV[2], '')
    call('DEL', RECEIPT .. ARGV[2])
    return {'0'}
  end
  for _, name in ipairs(call('ZRANGE', INDEX, 0, -1)) do call('UNLINK', OWN_EXPIRY .. name, parts(name)) end
  for _, id in ipairs(call('ZRANGE', RECEIPTS, 0, -1)) do call('UNLINK', RECEIPT .. id) end
  call('UNLINK', INDEX, EXPIRIES, RECEIPTS, FORMAT)
  return {'1'}
end
