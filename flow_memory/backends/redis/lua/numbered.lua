-- add_numbered(limit, prefix of the item key, value, digest) -> "1"
-- The numbers in use count from 0 without a gap, so a binary search finds the first free one.
function writes.add_numbered(entry, at, last, ttl)
  local start, used, free = ARGV[at + 1], -1, 0
  local function is_used(number) return call('HEXISTS', entry.key, start .. string.format('%d', number)) == 1 end
  if has_contents(entry, 'dictionary') then
    while is_used(free) do used, free = free, 2 * free + 1 end
    while free - used > 1 do
      local middle = math.floor((used + free) / 2)
      if is_used(middle) then used = middle else free = middle end
    end
  end
  ARGV[at + 1] = start .. string.format('%d', free)
  return writes.set_items(entry, at, last, ttl)
end
