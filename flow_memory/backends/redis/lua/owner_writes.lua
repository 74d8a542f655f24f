-- In a script that writes a thread: updating its metadata also updates the index by owner.
local earlier_owner, update_own_metadata = owner_of(KEYS[1]), update_metadata

function update_metadata()
  update_own_metadata()
  local owner = owner_of(KEYS[1])
  if earlier_owner and earlier_owner ~= owner then unindex_thread(KEYS[1], earlier_owner) end
  if owner then index_thread(redis.pcall, KEYS[1], owner) end
end
