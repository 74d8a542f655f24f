-- Redis does not roll back. A single command checks everything before it writes. In a batch, each change also
-- logs the call that reverses it, except in an entry that this script created, which a rollback simply deletes.
local LEASE = tonumber(ARGV[1])
local writes, tracked, set_aside = {}, {}, {}

local function redis_keys(name)
  return DATA .. name, DIGESTS .. name, COUNTS .. name, ORDER .. name, SIZE .. name
end

-- Call this before changing an entry's expiry. It records the old state, for `roll_back` and `update_metadata`.
local function track(entry)
  if entry.tracked then return end
  tracked[#tracked + 1], entry.tracked = entry, true
  if entry.kind then
    local expiry = call('PEXPIRETIME', entry.key)
    entry.existed, entry.old_expiry = true, expiry > 0 and expiry
    entry.own_expiry = entry.old_expiry
    if LEASE > 0 then entry.own_expiry = tonumber(call('GET', OWN_EXPIRY .. entry.name) or '') end
    entry.inverses = is_batch and {}
  else
    entry.created = true
    call('UNLINK', redis_keys(entry.name))  -- some remain if only the data was evicted or deleted by hand
  end
end

-- Call this before changing an entry's contents. The entry then gets the request's stamp.
local function track_change(entry)
  track(entry)
  entry.stamp = ARGV[4]
end

local function each_companion(entry, action)
  local names, keys = {}, {}
  for prefix in string.gmatch(COMPANIONS, '%S+') do
    names[#names + 1], keys[#keys + 1] = prefix .. entry.name, DATA .. prefix .. entry.name
  end
  if call('EXISTS', unpack(keys)) == 0 then return end
  for _, name in ipairs(names) do
    local companion = open(name)
    if companion.kind then action(companion) end
  end
end

local function on_rollback(entry, ...)
  if is_batch and not entry.created then entry.inverses[#entry.inverses + 1] = {...} end
end

local function existing_redis_keys(entry)
  local name, present = entry.name, {entry.key}
  local others = entry.kind == 'value' and {SIZE} or {DIGESTS, entry.kind == 'list' and COUNTS or ORDER}
  for _, prefix in ipairs(others) do
    if call('EXISTS', prefix .. name) == 1 then present[#present + 1] = prefix .. name end
  end
  return present
end

-- Deletes an entry. In a batch its keys are renamed instead, so that a rollback can bring them back.
local function erase(entry)
  track_change(entry)
  if entry.kind and is_batch and not entry.created then
    for _, key in ipairs(existing_redis_keys(entry)) do
      local aside = SET_ASIDE .. string.format('%d', #set_aside)
      call('RENAME', key, aside)
      set_aside[#set_aside + 1] = aside
      on_rollback(entry, 'RENAME', aside, key)
    end
  elseif entry.kind == 'value' then
    call('DEL', entry.key, SIZE .. entry.name)
  elseif entry.kind then
    call('UNLINK', redis_keys(entry.name))
  end
  entry.kind, entry.empty, entry.created, entry.own_expiry = false, false, true, false
  entry.holes, entry.lookup = 0, false
end

-- Call this before adding items. It removes the string that stands for an empty list or dictionary.
local function prepare_to_add(entry, kind)
  track_change(entry)
  if entry.empty then
    on_rollback(entry, 'SET', entry.key, kind == 'list' and '[]' or '{}')
    call('DEL', entry.key)
  end
  entry.kind, entry.empty = kind, false
end

local function mark_if_emptied(entry)
  if call('SET', entry.key, entry.kind == 'list' and '[]' or '{}', 'NX') then
    entry.empty, entry.lookup = true, false
    on_rollback(entry, 'DEL', entry.key)
  end
end

local function roll_back()
  for _, entry in ipairs(tracked) do
    if entry.created then call('UNLINK', redis_keys(entry.name)) end
    local inverses = entry.inverses or {}
    for i = #inverses, 1, -1 do call(unpack(inverses[i])) end
  end
end

-- After success, closes the holes in lists (see list_ends.lua) and deletes what `erase` renamed.
local function clean_up()
  for _, entry in ipairs(tracked) do
    if entry.holes > 0 then
      local count = entry.holes_near_end and -entry.holes or entry.holes
      call('LREM', entry.key, count, '')
      call('LREM', DIGESTS .. entry.name, count, '')
    end
  end
  for from = 1, #set_aside, CHUNK do
    call('UNLINK', unpack(set_aside, from, math.min(from + CHUNK - 1, #set_aside)))
  end
end
