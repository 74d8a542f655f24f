-- Rebuilds the list from its last `count` items, which is quicker than popping many more than that.
local function keep_newest(entry, count)
  local from, kept = -(count + entry.holes + 1), {}
  local items, digests = call('LRANGE', entry.key, from, -1), call('LRANGE', DIGESTS .. entry.name, from, -1)
  for i, item in ipairs(items) do
    if item ~= '' then kept[#kept + 1], kept[#kept + 2] = item, digests[i] end
  end
  local own_expiry = entry.own_expiry
  erase(entry)
  entry.kind, entry.own_expiry = 'list', own_expiry
  fill_list(entry, kept, #kept - 2 * count + 1, #kept)
end

-- push(limit, unique, cap or 0, digest of a head to keep or "", item, digest, ...) -> "1" or "0"
function writes.push(entry, at, last, ttl)
  local limit, cap, pinned = tonumber(ARGV[at]), tonumber(ARGV[at + 2]), ARGV[at + 3]
  local size = has_contents(entry, 'list') and length(entry) or 0
  if ARGV[at + 1] == '1' and size > 0 and call('HEXISTS', COUNTS .. entry.name, ARGV[last]) == 1 then
    set_ttl(entry, ttl)
    return '0'
  end
  if (cap == 0 or cap > limit) and size + (last - at - 3) / 2 > limit then refuse('items', ARGV[at]) end

  drop_stale_attempts(entry)
  prepare_to_add(entry, 'list')
  for i = at + 4, last, 2 do size = push_item(entry, 'R', ARGV[i], ARGV[i + 1]) end
  if cap > 0 and size > cap then
    local head = pinned ~= '' and call('LINDEX', DIGESTS .. entry.name, 0) == pinned and pop_item(entry, 'L')
    if size - cap > math.max(cap / 2, 16) then
      keep_newest(entry, head and cap - 1 or cap)
    else
      for _ = cap + 1, size do pop_item(entry, 'L') end
    end
    if head then push_item(entry, 'L', head, pinned) end
  end
  set_ttl(entry, ttl)
  return '1'
end

-- push_first(item, digest) -> "1"
function writes.push_first(entry, at)
  has_contents(entry, 'list')
  prepare_to_add(entry, 'list')
  push_item(entry, 'L', ARGV[at], ARGV[at + 1])
  return '1'
end
