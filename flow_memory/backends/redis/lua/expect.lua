-- Checks. Each gives nil, or refuses the whole request.

-- expect(description)
function ops.expect(entry, at, last)
  if not holds(entry, at, last) then refuse('conflict') end
  return false
end

-- expect_items(item key, JSON or "" for a missing item, ...)
function ops.expect_items(entry, at, last)
  local any = filled(entry, 'dictionary')
  for i = at, last, 2 do
    if (any and call('HGET', entry.key, ARGV[i]) or '') ~= ARGV[i + 1] then refuse('conflict') end
  end
  return false
end

-- expect_unlisted(digest)
function ops.expect_unlisted(entry, at)
  if filled(entry, 'list') and call('HEXISTS', COUNTS .. entry.name, ARGV[at]) == 1 then refuse('conflict') end
  return false
end
