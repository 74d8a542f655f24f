local function note_field(entry, key, name)
  if not several or entry.made then return end
  local old = call('HGET', key, name)
  if old then undo(entry, 'HSET', key, name, old) else undo(entry, 'HDEL', key, name) end
end

-- set_items(limit, item key, value, digest, ...) -> how many were new
function writes.set_items(entry, at, last, ttl)
  local size, added, place = filled(entry, 'dictionary') and length(entry) or 0, 0, nil
  local digests, order = DIGESTS .. entry.name, ORDER .. entry.name
  if size + (last - at) / 3 > tonumber(ARGV[at]) then
    local new = 0
    for i = at + 1, last, 3 do new = new + 1 - (size > 0 and call('HEXISTS', entry.key, ARGV[i]) or 0) end
    if new > 0 and size + new > tonumber(ARGV[at]) then refuse('items', ARGV[at]) end
  end

  make_room(entry, 'dictionary')
  for i = at + 1, last, 3 do
    local name = ARGV[i]
    note_field(entry, entry.key, name)
    note_field(entry, digests, name)
    call('HSET', digests, name, ARGV[i + 2])
    if call('HSET', entry.key, name, ARGV[i + 1]) == 1 then
      place = (place or call('ZRANGE', order, '-1', '-1', 'WITHSCORES')[2] or 0) + 1
      call('ZADD', order, string.format('%d', place), name)
      undo(entry, 'ZREM', order, name)
      added = added + 1
    end
  end
  set_ttl(entry, ttl)
  return string.format('%d', added)
end

-- delete_items(item key, ...) -> how many there were
function writes.delete_items(entry, at, last)
  if not filled(entry, 'dictionary') then return '0' end
  local digests, order, removed = DIGESTS .. entry.name, ORDER .. entry.name, 0
  for i = at, last do
    local name = ARGV[i]
    local place = call('ZSCORE', order, name)
    if place then
      touch(entry)
      note_field(entry, entry.key, name)
      note_field(entry, digests, name)
      undo(entry, 'ZADD', order, place, name)
      call('HDEL', entry.key, name)
      call('HDEL', digests, name)
      call('ZREM', order, name)
      removed = removed + 1
    end
  end
  if removed > 0 then mark_if_emptied(entry) end
  return string.format('%d', removed)
end
