-- Compares an entry with the description in ARGV[at] to ARGV[last]: a kind, and then a value's JSON, a list's digests,
-- or each key of a dictionary with its digest. The kind "" describes a missing entry.
local function matches(entry, at, last)
  if (entry.kind or '') ~= ARGV[at] then return false end
  if entry.kind == 'value' then
    local stored, given = call('GET', entry.key), ARGV[at + 1]
    local float = '^%-?%d+[.e]'  -- increment may format a float differently from the client
    return stored == given
      or string.find(stored, float) and string.find(given, float) and tonumber(stored) == tonumber(given)
        and tonumber(given) ~= 0
  end
  local digests = DIGESTS .. entry.name
  if entry.kind == 'list' then
    if length(entry) ~= last - at then return false end
    for _, digest in ipairs(call('LRANGE', digests, 0, -1)) do
      if digest ~= '' then
        at = at + 1
        if digest ~= ARGV[at] then return false end
      end
    end
  elseif entry.kind then
    if length(entry) * 2 ~= last - at then return false end
    for i = at + 1, last, 2 do
      if call('HGET', digests, ARGV[i]) ~= ARGV[i + 1] then return false end
    end
  end
  return true
end
