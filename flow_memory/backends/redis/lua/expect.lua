-- Checks. Each gives nil, or refuses the whole request.

-- expect(description)
function ops.expect(entry, at, last)
  if not holds(entry, at, last) then refuse('conflict') end
  return false
end

-- expect_item(item key, JSON or "" for a missing item)
function ops.expect_item(entry, at)
  local stored = filled(entry, 'dictionary') and call('HGET', entry.key, ARGV[at])
  if (stored or '') ~= ARGV[at + 1] then refuse('conflict') end
  return false
end

-- expect_unlisted(digest)
function ops.expect_unlisted(entry, at)
  if filled(entry, 'list') and call('HEXISTS', COUNTS .. entry.name, ARGV[at]) == 1 then refuse('conflict') end
  return false
end
