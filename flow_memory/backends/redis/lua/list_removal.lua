local NEAR = 256  -- how far from each end an item is looked for before the whole list is searched

local function after_removal(entry)
  if entry.holes > 0 and length(entry) == 0 then
    for _ = 1, entry.holes do pop_slot(entry, 'R') end
  end
  mark_if_emptied(entry)
end

-- pop("first" or "last") -> the item, or ""
function writes.pop(entry, at)
  if not has_contents(entry, 'list') then return '' end
  track_change(entry)
  local item = pop_item(entry, ARGV[at] == 'first' and 'L' or 'R')
  after_removal(entry)
  return item
end

local function replace(entry, position, item, digest)
  local digests = DIGESTS .. entry.name
  local old = call('LINDEX', digests, position)
  if is_batch then on_rollback(entry, 'LSET', entry.key, position, call('LINDEX', entry.key, position)) end
  on_rollback(entry, 'LSET', digests, position, old)
  call('LSET', entry.key, position, item)
  call('LSET', digests, position, digest)
  count_digest(entry, old, '-1')
end

local function make_hole(entry, position)
  replace(entry, position, '', '')
  entry.holes, entry.holes_near_end = entry.holes + 1, position * 2 > call('LLEN', entry.key)
  after_removal(entry)
end

-- Finds an item for a batch of removals, which would be slow if each searched the list. The digests are read from the
-- head once, as far as needed, into entry.lookup: digest -> positions. Those count from where the head was when the
-- lookup was made; `popped` items have left the head since, and `read` is how many have been read.
local function first_position(entry, digest)
  entry.lookup = entry.lookup or {popped = 0, read = 0}
  local lookup = entry.lookup
  while true do
    local positions = lookup[digest] or {}
    for i = positions.next or 1, #positions do
      positions.next = i + 1
      if positions[i] >= lookup.popped then return positions[i] - lookup.popped end
    end
    local start = math.max(lookup.read, lookup.popped)
    local digests = call('LRANGE', DIGESTS .. entry.name, start - lookup.popped, start - lookup.popped + CHUNK - 1)
    if #digests == 0 then error('an item is counted in a list, but is not in it') end
    for i, each in ipairs(digests) do
      local known = lookup[each]
      if known then known[#known + 1] = start + i - 1 else lookup[each] = {start + i - 1} end
    end
    lookup.read = start + #digests
  end
end

-- remove_item(digest) -> "1" or "0"
function writes.remove_item(entry, at)
  local digest, digests = ARGV[at], DIGESTS .. entry.name
  local count = has_contents(entry, 'list') and call('HGET', COUNTS .. entry.name, digest)
  if not count then return '0' end
  track_change(entry)
  local position = not entry.lookup and (call('LPOS', digests, digest, 'MAXLEN', NEAR)
    or count == '1' and call('LPOS', digests, digest, 'RANK', -1, 'MAXLEN', NEAR)
    or entry.holes == 0 and call('LPOS', digests, digest, 'RANK', count == '1' and -1 or 1))
  make_hole(entry, position or first_position(entry, digest))
  return '1'
end

-- splice(position, the JSON that must be there, [item, digest]) -> "1". Replaces that item, or removes it.
-- The position counts holes, so no other command in the request may remove an item from the middle of this list.
function writes.splice(entry, at, last)
  local position = tonumber(ARGV[at])
  if not has_contents(entry, 'list') or call('LINDEX', entry.key, position) ~= ARGV[at + 1] then refuse('conflict') end
  track_change(entry)
  if last == at + 1 then
    make_hole(entry, position)
  else
    replace(entry, position, ARGV[at + 2], ARGV[last])
    count_digest(entry, ARGV[last], '1')
  end
  return '1'
end
