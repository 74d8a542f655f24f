-- The start of every script.
-- KEYS[1]  the namespace's prefix. No key has this name, so while the slot is being moved a cluster
--          answers ASK instead of executing the script on half of the namespace.
-- ARGV     lease in ms (0: none), sender, the sender's request number, the stamp or "", then for each command:
--          op, key, ttl in ms (0: none, -1: keep), receipt id, number of arguments, the arguments
-- Reply    one reply for each command, or the error "REFUSED <reason> <command's number> <detail>"
-- Each op is called with its entry, the positions of its first and last argument in ARGV, and its ttl.
local call = redis.call
local FIRST_COMMAND, CHUNK = 5, 1000
local ops, entries, refusal = {}, {}, nil
local is_batch = ARGV[FIRST_COMMAND + 5 + ARGV[FIRST_COMMAND + 4]] ~= nil

-- One MGET fetches the format version with the sender's receipt, or with the value if the request only reads one.
-- That commonest request then needs no other call. Two bytes may be an empty list or dictionary, so `open` decides.
local reads_one = not is_batch and ARGV[FIRST_COMMAND] == 'read'
local format, found = unpack(call('MGET', FORMAT, reads_one and DATA .. ARGV[FIRST_COMMAND + 1] or RECEIPT .. ARGV[2]))
if format and (tonumber(format) or math.huge) > VERSION then
  return redis.error_reply('REFUSED format 0 ' .. format)
end
if reads_one and found and #found ~= 2 then return {{'value', {found}, {}}} end
local last_receipt = found

local function refuse(reason, detail)
  refusal = {reason, detail or ''}
  error('refused')
end

-- Returns the script's record of an entry. Redis has no empty list or hash, so the strings [] and {} stand for them.
local function open(name)
  local entry = entries[name]
  if entry then return entry end
  local key = DATA .. name
  local native = call('TYPE', key).ok
  -- The fields that only writes use are set here too, since adding fields to a table later is slow.
  entry = {
    name = name, key = key, kind = false, empty = false,
    tracked = false, existed = false, created = false, own_expiry = false, old_expiry = false,
    stamp = false, holes = 0,
  }
  if native == 'string' then
    local short = call('STRLEN', key) == 2 and call('GET', key)
    entry.kind = short == '[]' and 'list' or short == '{}' and 'dictionary' or 'value'
    entry.empty = entry.kind ~= 'value'
  elseif native ~= 'none' then
    entry.kind = native == 'list' and 'list' or 'dictionary'
  end
  entries[name] = entry
  return entry
end

-- Refuses the request if the entry is of another kind. Returns false if it is missing or empty.
local function has_contents(entry, kind)
  if entry.kind and entry.kind ~= kind then refuse('kind', entry.kind) end
  return entry.kind and not entry.empty
end

local function length(entry)
  if not entry.kind or entry.empty then return 0 end
  return call(entry.kind == 'list' and 'LLEN' or entry.kind == 'value' and 'STRLEN' or 'HLEN', entry.key) - entry.holes
end

local function refusal_reply(problem, number)
  if not refusal then error(problem) end
  return redis.error_reply('REFUSED ' .. refusal[1] .. ' ' .. number .. ' ' .. refusal[2])
end
