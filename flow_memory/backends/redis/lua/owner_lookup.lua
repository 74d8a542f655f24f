-- KEYS[1]  the prefix of the project's index by owner
-- ARGV     an owner's digest, then the prefixes of any threads to index first, whoever owns them
-- Reply    the prefixes of that owner's indexed threads
for i = 2, #ARGV do
  local owner = owner_of(ARGV[i])
  if owner then index_thread(redis.call, ARGV[i], owner) end
end

local found = {}
for _, prefix in ipairs(redis.call('ZRANGE', index_of(ARGV[1]), 0, -1)) do
  -- Release 0.2 deletes a thread without telling the index.
  if owner_of(prefix) == ARGV[1] then found[#found + 1] = prefix else unindex_thread(prefix, ARGV[1]) end
end
return found
