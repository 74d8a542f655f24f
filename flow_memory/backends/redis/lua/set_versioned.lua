-- set_versioned(versions to keep, the version's JSON after its stamp, its digest, the arguments of set) -> as set
function writes.set_versioned(entry, at, last, ttl)
  if writes.set(entry, at + 3, last, ttl) == '0' then return '0' end
  local history = open(HISTORY .. entry.name)
  prepare_to_add(history, 'list')
  local version = '[' .. ARGV[4] .. ',' .. ARGV[at + 1]
  local size = push_item(history, 'R', version, ARGV[4] .. ARGV[at + 2])
  for _ = ARGV[at] + 1, size do pop_item(history, 'L') end
  entry.shares_expiry = true
  return '1'
end
