-- The index by owner: for each, a sorted set of their threads' prefixes, scored by expiry. KEYS[1] is any prefix in
-- the project. The index is in another slot than the threads, so a cluster refuses to write it, and is scanned instead.
local OWNERS = string.match(KEYS[1], '^[^{]*{[^:]*') .. OWNERS_SUFFIX

-- An owner is known by the digest of their id.
local function owner_of(prefix)
  return redis.call('HGET', prefix .. OWNER_DIGESTS, OWNER_ITEM)
end

local function index_of(owner)
  return OWNERS .. string.format(string.rep('%02x', #owner), string.byte(owner, 1, -1))
end

-- Drops the threads that have expired, and lets the set expire with the last of the others.
local function trim_index(index)
  local time = redis.call('TIME')
  redis.call('ZREMRANGEBYSCORE', index, '-inf', string.format('%d', time[1] * 1000 + math.floor(time[2] / 1000) - 1))
  local last = redis.call('ZRANGE', index, -1, -1, 'WITHSCORES')[2]
  if last == 'inf' then redis.call('PERSIST', index) elseif last then redis.call('PEXPIREAT', index, last) end
end

-- `call` is redis.call, or redis.pcall where a refusal must not fail the script.
local function index_thread(call, prefix, owner)
  local expiry, index = redis.call('PEXPIRETIME', prefix .. OWNER_DIGESTS), index_of(owner)
  if call('ZADD', index, 'CH', expiry < 0 and 'inf' or expiry, prefix) == 1 then trim_index(index) end
end

local function unindex_thread(prefix, owner)
  if redis.pcall('ZREM', index_of(owner), prefix) == 1 then trim_index(index_of(owner)) end
end
