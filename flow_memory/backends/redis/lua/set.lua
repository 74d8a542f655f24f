-- set(only if absent, kind, contents) -> "1" or "0"
-- Contents: a value's JSON; a list's items, each with its digest; a dictionary's keys, values and digests.
local function fill_dictionary(entry, first, last, keeps_order)
  for from = first, last, CHUNK * 3 do
    local values, digests, order, n = {}, {}, {}, 1
    for i = from, math.min(from + CHUNK * 3 - 1, last), 3 do
      values[n], values[n + 1] = ARGV[i], ARGV[i + 1]
      digests[n], digests[n + 1] = ARGV[i], ARGV[i + 2]
      if not keeps_order then order[n], order[n + 1] = string.format('%d', (i - first) / 3 + 1), ARGV[i] end
      n = n + 2
    end
    call('HSET', entry.key, unpack(values))
    call('HSET', DIGESTS .. entry.name, unpack(digests))
    if not keeps_order then call('ZADD', ORDER .. entry.name, unpack(order)) end
  end
end

-- Whether the entry is a small dictionary with just these keys, in this order.
local function has_same_keys(entry, first, last)
  local count = (last - first + 1) / 3
  if entry.kind ~= 'dictionary' or entry.empty or count > 100 then return false end
  local names = call('ZRANGE', ORDER .. entry.name, '0', '100')
  for i = 1, count do
    if names[i] ~= ARGV[first + 3 * i - 3] then return false end
  end
  return #names == count and count > 0
end

function writes.set(entry, at, last, ttl)
  if entry.kind and ARGV[at] == '1' then return '0' end
  track_change(entry)
  local kind, own_expiry = ARGV[at + 1], entry.own_expiry
  -- Overwriting the values is quicker than building the dictionary again. A batch could not roll that back.
  if kind == 'dictionary' and not is_batch and has_same_keys(entry, at + 2, last) then
    fill_dictionary(entry, at + 2, last, true)
    set_ttl(entry, ttl)
    return '1'
  end
  if kind == 'list' then drop_stale_attempts(entry) end
  erase(entry)
  entry.kind, entry.own_expiry = kind, own_expiry
  if kind == 'value' then
    call('SET', entry.key, ARGV[last])
  elseif last == at + 1 then
    mark_if_emptied(entry)
  elseif kind == 'list' then
    fill_list(entry, ARGV, at + 2, last)
  else
    fill_dictionary(entry, at + 2, last)
  end
  set_ttl(entry, ttl)
  return '1'
end
