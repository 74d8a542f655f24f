local NEAR = 256

local function after_removal(entry)
  if entry.holes > 0 and length(entry) == 0 then
    for _ = 1, entry.holes do take_one(entry, 'R') end
  end
  mark_if_emptied(entry)
end

-- pop("first" or "last") -> the item, or ""
function writes.pop(entry, at)
  if not filled(entry, 'list') then return '' end
  touch(entry)
  local item = take(entry, ARGV[at] == 'first' and 'L' or 'R')
  after_removal(entry)
  return item
end

local function replace(entry, position, item, digest)
  local digests = DIGESTS .. entry.name
  local old = call('LINDEX', digests, position)
  if several then undo(entry, 'LSET', entry.key, position, call('LINDEX', entry.key, position)) end
  undo(entry, 'LSET', digests, position, old)
  call('LSET', entry.key, position, item)
  call('LSET', digests, position, digest)
  count_digest(entry, old, '-1')
end

local function make_hole(entry, position)
  replace(entry, position, '', '')
  entry.holes, entry.holes_near_end = entry.holes + 1, position * 2 > call('LLEN', entry.key)
  after_removal(entry)
end

-- Reads the digests from the head, as far as needed and only once in a script.
-- Places count from where the head was at first: `gone` items have left it since, and `read` have been read.
local function first_place(entry, digest)
  entry.places = entry.places or {gone = 0, read = 0}
  local places = entry.places
  while true do
    local own = places[digest] or {}
    for i = own.next or 1, #own do
      own.next = i + 1
      if own[i] >= places.gone then return own[i] - places.gone end
    end
    local start = math.max(places.read, places.gone)
    local digests = call('LRANGE', DIGESTS .. entry.name, start - places.gone, start - places.gone + CHUNK - 1)
    if #digests == 0 then error('a list and its counts disagree') end
    for i, each in ipairs(digests) do
      local its = places[each]
      if its then its[#its + 1] = start + i - 1 else places[each] = {start + i - 1} end
    end
    places.read = start + #digests
  end
end

-- remove_item(digest) -> "1" or "0"
function writes.remove_item(entry, at)
  local digest, digests = ARGV[at], DIGESTS .. entry.name
  local count = filled(entry, 'list') and call('HGET', COUNTS .. entry.name, digest)
  if not count then return '0' end
  touch(entry)
  local position = not entry.places and (call('LPOS', digests, digest, 'MAXLEN', NEAR)
    or count == '1' and call('LPOS', digests, digest, 'RANK', -1, 'MAXLEN', NEAR)
    or entry.holes == 0 and call('LPOS', digests, digest, 'RANK', count == '1' and -1 or 1))
  make_hole(entry, position or first_place(entry, digest))
  return '1'
end

-- splice(position, the JSON that must be there, [item, digest]) -> "1". Replaces that item, or removes it.
-- Its position counts holes, so it is a request's only change to the middle of its list.
function writes.splice(entry, at, last)
  local position = tonumber(ARGV[at])
  if not filled(entry, 'list') or call('LINDEX', entry.key, position) ~= ARGV[at + 1] then refuse('conflict') end
  touch(entry)
  if last == at + 1 then
    make_hole(entry, position)
  else
    replace(entry, position, ARGV[at + 2], ARGV[last])
    count_digest(entry, ARGV[last], '1')
  end
  return '1'
end
