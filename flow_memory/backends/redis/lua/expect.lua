-- Preconditions. Each replies nil if it is met, and otherwise refuses the whole request.

-- expect(description, as in matches.lua)
function ops.expect(entry, at, last)
  if not matches(entry, at, last) then refuse('conflict') end
  return false
end

-- expect_items(item key, JSON or "" for a missing item, ...)
function ops.expect_items(entry, at, last)
  local nonempty = has_contents(entry, 'dictionary')
  for i = at, last, 2 do
    if (nonempty and call('HGET', entry.key, ARGV[i]) or '') ~= ARGV[i + 1] then refuse('conflict') end
  end
  return false
end

-- expect_unlisted(digest)
function ops.expect_unlisted(entry, at)
  if has_contents(entry, 'list') and call('HEXISTS', COUNTS .. entry.name, ARGV[at]) == 1 then refuse('conflict') end
  return false
end
