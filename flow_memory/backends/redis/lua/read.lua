-- Copying a long list through Lua is slow. If that read is the whole request, the script replies only with the number
-- of items, and the client fetches them with a plain LRANGE.
local function count_if_long(entry, first, last)
  if is_batch then return false end
  local size = length(entry)
  local from, to = first < 0 and size + first or first, last < 0 and size + last or last
  size = math.min(to, size - 1) - math.max(from, 0) + 1
  return size > CHUNK and size
end

local function values_of(entry, names, first, last)
  if first <= last and last - first < CHUNK then return call('HMGET', entry.key, unpack(names, first, last)) end
  local values = {}
  for from = first, last, CHUNK do
    for _, value in ipairs(call('HMGET', entry.key, unpack(names, from, math.min(from + CHUNK - 1, last)))) do
      values[#values + 1] = value
    end
  end
  return values
end

-- read() -> {kind, values, item keys} or nil
function ops.read(entry)
  if not entry.kind then return false end
  if entry.empty then return {entry.kind, {}, {}} end
  if entry.kind == 'value' then return {entry.kind, {call('GET', entry.key)}, {}} end
  if entry.kind == 'list' then
    return count_if_long(entry, 0, -1) or {entry.kind, call('LRANGE', entry.key, '0', '-1'), {}}
  end
  local names = call('ZRANGE', ORDER .. entry.name, '0', '-1')
  return {entry.kind, values_of(entry, names, 1, #names), names}
end

-- range(first, last) -> {item, ...}
function ops.range(entry, at)
  if not has_contents(entry, 'list') then return {} end
  return count_if_long(entry, tonumber(ARGV[at]), tonumber(ARGV[at + 1]))
    or call('LRANGE', entry.key, ARGV[at], ARGV[at + 1])
end

-- get_items(item key, ...) -> {value or nil, ...}
function ops.get_items(entry, at, last)
  if has_contents(entry, 'dictionary') then return values_of(entry, ARGV, at, last) end
  local missing = {}
  for i = at, last do missing[i - at + 1] = false end
  return missing
end

-- scan_names(cursor, count) -> {next cursor or 0, item keys}
function ops.scan_names(entry, at)
  if not has_contents(entry, 'dictionary') then return {0, {}} end
  local order, count = ORDER .. entry.name, tonumber(ARGV[at + 1])
  local names = call('ZRANGEBYSCORE', order, '(' .. ARGV[at], '+inf', 'LIMIT', 0, count)
  return {names[count] and tonumber(call('ZSCORE', order, names[count])) or 0, names}
end

-- scan(cursor, count) -> {next cursor or 0, values, item keys}
function ops.scan(entry, at)
  local cursor, names = unpack(ops.scan_names(entry, at))
  return {cursor, values_of(entry, names, 1, #names), names}
end

-- contains(digest, ...) -> {1 or 0, ...}
function ops.contains(entry, at, last)
  local nonempty, counts, found = has_contents(entry, 'list'), COUNTS .. entry.name, {}
  for i = at, last do found[i - at + 1] = nonempty and call('HEXISTS', counts, ARGV[i]) or 0 end
  return found
end
