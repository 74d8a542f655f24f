-- push(limit, unique, cap or 0, digest of a head to keep or "", item, digest, ...) -> "1" or "0"
function writes.push(entry, at, last, ttl)
  local limit, cap, pinned = tonumber(ARGV[at]), tonumber(ARGV[at + 2]), ARGV[at + 3]
  local size = filled(entry, 'list') and length(entry) or 0
  if ARGV[at + 1] == '1' and size > 0 and call('HEXISTS', COUNTS .. entry.name, ARGV[last]) == 1 then
    set_ttl(entry, ttl)
    return '0'
  end
  if (cap == 0 or cap > limit) and size + (last - at - 3) / 2 > limit then refuse('items', ARGV[at]) end

  make_room(entry, 'list')
  for i = at + 4, last, 2 do size = give(entry, 'R', ARGV[i], ARGV[i + 1]) end
  if cap > 0 and size > cap then
    local head = pinned ~= '' and call('LINDEX', DIGESTS .. entry.name, 0) == pinned and take(entry, 'L')
    for _ = cap + 1, size do take(entry, 'L') end
    if head then give(entry, 'L', head, pinned) end
  end
  set_ttl(entry, ttl)
  return '1'
end

-- push_first(item, digest) -> "1"
function writes.push_first(entry, at)
  filled(entry, 'list')
  make_room(entry, 'list')
  give(entry, 'L', ARGV[at], ARGV[at + 1])
  return '1'
end
