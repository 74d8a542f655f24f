-- Logs how to restore a hash's field, before it is changed.
local function save_field(entry, key, name)
  if not is_batch or entry.created then return end
  local old = call('HGET', key, name)
  if old then on_rollback(entry, 'HSET', key, name, old) else on_rollback(entry, 'HDEL', key, name) end
end

-- set_items(limit, item key, value, digest, ...) -> how many were new
function writes.set_items(entry, at, last, ttl)
  local size, added, position = has_contents(entry, 'dictionary') and length(entry) or 0, 0, nil
  local digests, order = DIGESTS .. entry.name, ORDER .. entry.name
  if size + (last - at) / 3 > tonumber(ARGV[at]) then
    local new = 0
    for i = at + 1, last, 3 do new = new + 1 - (size > 0 and call('HEXISTS', entry.key, ARGV[i]) or 0) end
    if new > 0 and size + new > tonumber(ARGV[at]) then refuse('items', ARGV[at]) end
  end

  prepare_to_add(entry, 'dictionary')
  for i = at + 1, last, 3 do
    local name = ARGV[i]
    save_field(entry, entry.key, name)
    save_field(entry, digests, name)
    call('HSET', digests, name, ARGV[i + 2])
    if call('HSET', entry.key, name, ARGV[i + 1]) == 1 then
      position = (position or call('ZRANGE', order, '-1', '-1', 'WITHSCORES')[2] or 0) + 1
      call('ZADD', order, string.format('%d', position), name)
      on_rollback(entry, 'ZREM', order, name)
      added = added + 1
    end
  end
  set_ttl(entry, ttl)
  return string.format('%d', added)
end

-- Returns whether there was such an item.
local function delete_item(entry, name)
  local digests, order = DIGESTS .. entry.name, ORDER .. entry.name
  local position = call('ZSCORE', order, name)
  if not position then return false end
  track_change(entry)
  save_field(entry, entry.key, name)
  save_field(entry, digests, name)
  on_rollback(entry, 'ZADD', order, position, name)
  call('HDEL', entry.key, name)
  call('HDEL', digests, name)
  call('ZREM', order, name)
  return true
end

-- delete_items(item key, ...) -> how many were removed
function writes.delete_items(entry, at, last)
  if not has_contents(entry, 'dictionary') then return '0' end
  local removed = 0
  for i = at, last do
    if delete_item(entry, ARGV[i]) then removed = removed + 1 end
  end
  if removed > 0 then mark_if_emptied(entry) end
  return string.format('%d', removed)
end
