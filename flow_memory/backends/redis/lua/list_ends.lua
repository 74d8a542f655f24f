-- A list's items, their digests in the same order, and the count of each digest move together.
-- An item that is removed from the middle leaves a hole, "", which is neither JSON nor a digest. Closing a
-- hole costs a walk along the list, so all are closed together when the script has succeeded.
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
  if side == 'L' then entry.places = false end
  return call(push, entry.key, item) - entry.holes
end

-- Takes what is at that end, be it a hole.
local function take_one(entry, side)
  local digests = DIGESTS .. entry.name
  local item, digest = call(side .. 'POP', entry.key), call(side .. 'POP', digests)
  undo(entry, side .. 'PUSH', entry.key, item)
  undo(entry, side .. 'PUSH', digests, digest)
  if item == '' then entry.holes = entry.holes - 1 else count_digest(entry, digest, '-1') end
  local places = entry.places
  if places and side == 'L' then
    places.gone = places.gone + 1
  elseif places and places.read > places.gone + call('LLEN', digests) then
    places.read = places.read - 1
    if item ~= '' then table.remove(places[digest]) end
  end
  return item
end

local function take(entry, side)
  local item = take_one(entry, side)
  while item == '' do item = take_one(entry, side) end
  return item
end
