local items_read, bytes_read = 0, 0
-- Items are read a few at a time, since their sizes are not known before.
local FEW = 32

-- page(cursor, count, bytes) -> {next cursor or 0, values, digests, item keys} or nil
function ops.page(entry, at)
  local cursor, count, bytes = tonumber(ARGV[at]), tonumber(ARGV[at + 1]), tonumber(ARGV[at + 2])
  if not entry.kind or items_read >= count or bytes_read >= bytes then return false end
  local values, digests, names, digests_key = {}, {}, {}, DIGESTS .. entry.name
  if entry.kind == 'value' then
    values[1] = call('GET', entry.key)
    items_read, bytes_read = items_read + 1, bytes_read + #values[1]
  end
  while entry.kind ~= 'value' and not entry.empty do
    local some, its_digests, its_names
    if entry.kind == 'list' then
      some, its_digests = call('LRANGE', entry.key, cursor, cursor + FEW - 1), call('LRANGE', digests_key, cursor, cursor + FEW - 1)
    else
      its_names = call('ZRANGEBYSCORE', ORDER .. entry.name, string.format('(%d', cursor), '+inf', 'LIMIT', 0, FEW)
      some, its_digests = values_of(entry, its_names, 1, #its_names), values_of({key = digests_key}, its_names, 1, #its_names)
    end
    for i, value in ipairs(some) do
      if items_read >= count or bytes_read >= bytes then
        cursor = its_names and tonumber(call('ZSCORE', ORDER .. entry.name, names[#names])) or cursor + i - 1
        return {cursor, values, digests, names}
      end
      local n = #values + 1
      values[n], digests[n], names[n] = value, its_digests[i], its_names and its_names[i]
      items_read, bytes_read = items_read + 1, bytes_read + #value
    end
    if #some < FEW then break end
    cursor = its_names and tonumber(call('ZSCORE', ORDER .. entry.name, its_names[FEW])) or cursor + FEW
  end
  return {0, values, digests, names}
end

-- outline() -> {digests, item keys}
function ops.outline(entry)
  if not entry.kind or entry.kind == 'value' or entry.empty then return {{}, {}} end
  if entry.kind == 'list' then return {call('LRANGE', DIGESTS .. entry.name, 0, -1), {}} end
  local names = call('ZRANGE', ORDER .. entry.name, 0, -1)
  return {values_of({key = DIGESTS .. entry.name}, names, 1, #names), names}
end
