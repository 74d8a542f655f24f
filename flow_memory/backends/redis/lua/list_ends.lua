-- A list's items, their digests in the same order, and the count of each digest move together.
local function count_digest(entry, digest, by)
  local counts = COUNTS .. entry.name
  local count = call('HINCRBY', counts, digest, by)
  if count == 0 then call('HDEL', counts, digest) end
  if count == tonumber(by) then
    undo(entry, 'HDEL', counts, digest)
  else
    undo(entry, 'HSET', counts, digest, count - by)
  end
end

-- `side` is "L" or "R". Gives the new length.
local function give(entry, side, item, digest)
  local digests, push = DIGESTS .. entry.name, side .. 'PUSH'
  call(push, digests, digest)
  undo(entry, side .. 'POP', digests)
  undo(entry, side .. 'POP', entry.key)
  count_digest(entry, digest, '1')
  return call(push, entry.key, item)
end

local function take(entry, side)
  local digests = DIGESTS .. entry.name
  local item, digest = call(side .. 'POP', entry.key), call(side .. 'POP', digests)
  undo(entry, side .. 'PUSH', entry.key, item)
  undo(entry, side .. 'PUSH', digests, digest)
  count_digest(entry, digest, '-1')
  return item, digest
end
