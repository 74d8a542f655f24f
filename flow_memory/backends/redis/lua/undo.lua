-- Redis does not roll back. A lone command checks everything before it writes; with several, each
-- change notes its inverse. An entry that this script made needs none: undoing it is deleting it.
local LEASE = tonumber(ARGV[1])
local writes, touched, set_aside = {}, {}, {}

local function parts(name)
  return DATA .. name, DIGESTS .. name, COUNTS .. name, ORDER .. name, SIZE .. name
end

-- Comes before any change to an entry's expiry.
local function watch(entry)
  if entry.touched then return end
  touched[#touched + 1], entry.touched = entry, true
  if entry.kind then
    local expiry = call('PEXPIRETIME', entry.key)
    entry.existed, entry.old_expiry = true, expiry > 0 and expiry
    entry.own_expiry = entry.old_expiry
    if LEASE > 0 then entry.own_expiry = tonumber(call('GET', OWN_EXPIRY .. entry.name) or '') end
    entry.inverses = several and {}
  else
    entry.made = true
    call('UNLINK', parts(entry.name))  -- left behind if the data alone was evicted or deleted by hand
  end
end

-- Comes before any change to an entry's contents.
local function touch(entry)
  watch(entry)
  entry.stamp = ARGV[4]
end

local function each_companion(entry, action)
  local name = entry.name
  if call('EXISTS', DATA .. HISTORY .. name, DATA .. DEADLINES .. name, DATA .. ATTEMPTS .. name) == 0 then return end
  for _, start in ipairs({HISTORY, DEADLINES, ATTEMPTS}) do
    local companion = open(start .. name)
    if companion.kind then action(companion) end
  end
end

local function undo(entry, ...)
  if several and not entry.made then entry.inverses[#entry.inverses + 1] = {...} end
end

local function present_parts(entry)
  local name, present = entry.name, {entry.key}
  local others = entry.kind == 'value' and {SIZE} or {DIGESTS, entry.kind == 'list' and COUNTS or ORDER}
  for _, part in ipairs(others) do
    if call('EXISTS', part .. name) == 1 then present[#present + 1] = part .. name end
  end
  return present
end

local function erase(entry)
  touch(entry)
  if entry.kind and several and not entry.made then
    for _, key in ipairs(present_parts(entry)) do
      local aside = SET_ASIDE .. string.format('%d', #set_aside)
      call('RENAME', key, aside)
      set_aside[#set_aside + 1] = aside
      undo(entry, 'RENAME', aside, key)
    end
  elseif entry.kind == 'value' then
    call('DEL', entry.key, SIZE .. entry.name)
  elseif entry.kind then
    call('UNLINK', parts(entry.name))
  end
  entry.kind, entry.empty, entry.made, entry.own_expiry = false, false, true, false
  entry.holes, entry.places = 0, false
end

-- Comes before a first item is added.
local function make_room(entry, kind)
  touch(entry)
  if entry.empty then
    undo(entry, 'SET', entry.key, kind == 'list' and '[]' or '{}')
    call('DEL', entry.key)
  end
  entry.kind, entry.empty = kind, false
end

local function mark_if_emptied(entry)
  if call('SET', entry.key, entry.kind == 'list' and '[]' or '{}', 'NX') then
    entry.empty, entry.places = true, false
    undo(entry, 'DEL', entry.key)
  end
end

local function roll_back()
  for _, entry in ipairs(touched) do
    if entry.made then call('UNLINK', parts(entry.name)) end
    local inverses = entry.inverses or {}
    for i = #inverses, 1, -1 do call(unpack(inverses[i])) end
  end
end

local function tidy_up()
  for _, entry in ipairs(touched) do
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
