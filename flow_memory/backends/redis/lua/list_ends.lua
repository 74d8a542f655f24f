-- A list is three Redis keys that change together: its items, their digests in the same order, and each digest's count.
-- An item that is removed from the middle leaves a hole, "", which is neither JSON nor a digest. Closing a
-- hole costs a walk along the list, so all are closed together when the script has succeeded.
local function count_digest(entry, digest, by)
  local counts = COUNTS .. entry.name
  local count = call('HINCRBY', counts, digest, by)
  if count == 0 then call('HDEL', counts, digest) end
  if count == tonumber(by) then
    on_rollback(entry, 'HDEL', counts, digest)
  else
    on_rollback(entry, 'HSET', counts, digest, count - by)
  end
end

-- `side` is "L" or "R". Returns the new length.
local function push_item(entry, side, item, digest)
  local digests, push = DIGESTS .. entry.name, side .. 'PUSH'
  call(push, digests, digest)
  on_rollback(entry, side .. 'POP', digests)
  on_rollback(entry, side .. 'POP', entry.key)
  count_digest(entry, digest, '1')
  if side == 'L' then entry.lookup = false end
  return call(push, entry.key, item) - entry.holes
end

-- Pops an item or a hole, and keeps the lookup of `first_position` (list_removal.lua) in step.
local function pop_slot(entry, side)
  local digests = DIGESTS .. entry.name
  local item, digest = call(side .. 'POP', entry.key), call(side .. 'POP', digests)
  on_rollback(entry, side .. 'PUSH', entry.key, item)
  on_rollback(entry, side .. 'PUSH', digests, digest)
  if item == '' then entry.holes = entry.holes - 1 else count_digest(entry, digest, '-1') end
  local lookup = entry.lookup
  if lookup and side == 'L' then
    lookup.popped = lookup.popped + 1
  elseif lookup and lookup.read > lookup.popped + call('LLEN', digests) then
    lookup.read = lookup.read - 1
    if item ~= '' then table.remove(lookup[digest]) end
  end
  return item
end

local function pop_item(entry, side)
  local item = pop_slot(entry, side)
  while item == '' do item = pop_slot(entry, side) end
  return item
end
