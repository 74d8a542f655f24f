-- Expiry and the namespace's index are brought up to date once, after every command has succeeded.
local clock = call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local SWEEP = 32

local function within_lease(expiry)
  if LEASE > 0 then return math.min(expiry or math.huge, now + LEASE) end
  return expiry
end

local function set_ttl(entry, ttl)
  track(entry)
  if ttl < 0 then return end
  local expiry = ttl > 0 and now + ttl
  if expiry or entry.own_expiry then entry.shares_expiry = true end
  entry.own_expiry = expiry
end

local function expire_all(expiry, ...)
  for _, key in ipairs({...}) do
    if expiry then call('PEXPIREAT', key, expiry) else call('PERSIST', key) end
  end
end

local function restore_expiries()
  for _, entry in ipairs(tracked) do
    if entry.old_expiry then expire_all(entry.old_expiry, redis_keys(entry.name)) end
  end
end

local function remove_from_index(name)
  call('ZREM', INDEX, name)
  call('ZREM', EXPIRIES, name)
  call('HDEL', STAMPS, name)
end

-- Stores the entry's expiry and stamp, and returns whether the index changed.
local function update_entry_metadata(entry)
  local name, expiry = entry.name, within_lease(entry.own_expiry)
  if LEASE > 0 and entry.kind and entry.own_expiry then
    call('SET', OWN_EXPIRY .. name, entry.own_expiry, 'PXAT', expiry)
  elseif LEASE > 0 then
    call('DEL', OWN_EXPIRY .. name)
  end
  if not entry.kind then
    remove_from_index(name)
    return true
  end
  if entry.stamp and entry.stamp ~= '' then call('HSET', STAMPS, name, entry.stamp) end
  if entry.existed and not expiry and not entry.old_expiry then return false end
  call('ZADD', INDEX, '0', name)
  if expiry then call('ZADD', EXPIRIES, expiry, name) else call('ZREM', EXPIRIES, name) end
  if expiry or not entry.created then expire_all(expiry, redis_keys(name)) end
  return true
end

local function update_metadata()
  for _, entry in ipairs(tracked) do
    if entry.shares_expiry and entry.kind then
      each_companion(entry, function(companion)
        track(companion)
        companion.own_expiry = entry.own_expiry
      end)
    end
  end
  local changed = false
  for _, entry in ipairs(tracked) do changed = update_entry_metadata(entry) or changed end
  local due = call('EXISTS', EXPIRIES) == 1
    and call('ZRANGEBYSCORE', EXPIRIES, '-inf', now, 'LIMIT', '0', SWEEP + #tracked)
  for _, name in ipairs(due or {}) do
    if call('EXISTS', DATA .. name) == 0 then
      remove_from_index(name)
      changed = true
    end
  end
  if not changed then return end

  -- The namespace's own keys are deleted, or expire, with its last entry.
  local count = call('ZCARD', INDEX)
  if count == 0 then return call('DEL', FORMAT, STAMPS) end
  if not format then call('SET', FORMAT, VERSION) end
  local last = count == call('ZCARD', EXPIRIES) and tonumber(call('ZRANGE', EXPIRIES, -1, -1, 'WITHSCORES')[2])
  expire_all(last, INDEX, EXPIRIES, FORMAT, STAMPS)
end
