-- pop("first" or "last") -> the item, or ""
function writes.pop(entry, at)
  if not filled(entry, 'list') then return '' end
  touch(entry)
  local item = take(entry, ARGV[at] == 'first' and 'L' or 'R')
  mark_if_emptied(entry)
  return item
end

-- Redis removes and inserts by content, not by position, so the place is marked with "", which is
-- neither JSON nor a digest. The inverses run from the last to the first.
local function cut_out(entry, key, position)
  local removed, follower = call('LINDEX', key, position), call('LINDEX', key, position + 1)
  call('LSET', key, position, '')
  call('LREM', key, 1, '')
  if not follower then return undo(entry, 'RPUSH', key, removed) end
  undo(entry, 'LSET', key, position, removed)
  undo(entry, 'LINSERT', key, 'AFTER', '', follower)
  undo(entry, 'LSET', key, position, '')
end

-- remove_item(digest) -> "1" or "0"
function writes.remove_item(entry, at)
  local digest, digests = ARGV[at], DIGESTS .. entry.name
  if not filled(entry, 'list') or call('HEXISTS', COUNTS .. entry.name, digest) == 0 then return '0' end
  touch(entry)
  local position = call('LPOS', digests, digest)
  cut_out(entry, entry.key, position)
  cut_out(entry, digests, position)
  count_digest(entry, digest, '-1')
  mark_if_emptied(entry)
  return '1'
end

-- splice(position, the JSON that must be there, [item, digest]) -> "1". Replaces that item, or removes it.
function writes.splice(entry, at, last)
  local position, digests = tonumber(ARGV[at]), DIGESTS .. entry.name
  if not filled(entry, 'list') or call('LINDEX', entry.key, position) ~= ARGV[at + 1] then refuse('conflict') end
  touch(entry)
  local digest = call('LINDEX', digests, position)
  count_digest(entry, digest, '-1')
  if last == at + 1 then
    cut_out(entry, entry.key, position)
    cut_out(entry, digests, position)
    mark_if_emptied(entry)
  else
    call('LSET', entry.key, position, ARGV[at + 2])
    undo(entry, 'LSET', entry.key, position, ARGV[at + 1])
    call('LSET', digests, position, ARGV[last])
    undo(entry, 'LSET', digests, position, digest)
    count_digest(entry, ARGV[last], '1')
  end
  return '1'
end
