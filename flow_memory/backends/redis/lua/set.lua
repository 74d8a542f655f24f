-- set(only if absent, kind, contents) -> "1" or "0"
-- Contents: a value's JSON; a list's items, each with its digest; a dictionary's keys, values and digests.
local function fill_dictionary(entry, first, last)
  for from = first, last, CHUNK * 3 do
    local values, digests, order, n = {}, {}, {}, 1
    for i = from, math.min(from + CHUNK * 3 - 1, last), 3 do
      values[n], values[n + 1] = ARGV[i], ARGV[i + 1]
      digests[n], digests[n + 1] = ARGV[i], ARGV[i + 2]
      order[n], order[n + 1] = string.format('%d', (i - first) / 3 + 1), ARGV[i]
      n = n + 2
    end
    call('HSET', entry.key, unpack(values))
    call('HSET', DIGESTS .. entry.name, unpack(digests))
    call('ZADD', ORDER .. entry.name, unpack(order))
  end
end

function writes.set(entry, at, last, ttl)
  if entry.kind and ARGV[at] == '1' then return '0' end
  track_change(entry)
  local kind, own_expiry = ARGV[at + 1], entry.own_expiry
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
