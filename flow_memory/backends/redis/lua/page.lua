local items_read, bytes_read = 0, 0  -- by all the pages of this request

-- page(cursor, count, bytes) -> {next cursor or 0, values, digests, item keys} or nil
function ops.page(entry, at)
  local cursor, count, bytes = tonumber(ARGV[at]), tonumber(ARGV[at + 1]), tonumber(ARGV[at + 2])
  if not entry.kind or items_read >= count or bytes_read >= bytes then return false end
  local values, digests, names, digests_key = {}, {}, {}, DIGESTS .. entry.name
  -- The items' sizes are unknown, so a few are read at first, and then as many as are likely to fit.
  local step, largest = 16, 1
  if entry.kind == 'value' then
    values[1] = call('GET', entry.key)
    items_read, bytes_read = items_read + 1, bytes_read + #values[1]
  end
  while entry.kind ~= 'value' and not entry.empty do
    local chunk, chunk_digests, chunk_names
    if entry.kind == 'list' then
      chunk = call('LRANGE', entry.key, cursor, cursor + step - 1)
      chunk_digests = call('LRANGE', digests_key, cursor, cursor + step - 1)
    else
      chunk_names = call('ZRANGEBYSCORE', ORDER .. entry.name, string.format('(%d', cursor), '+inf', 'LIMIT', 0, step)
      chunk = values_of(entry, chunk_names, 1, #chunk_names)
      chunk_digests = values_of({key = digests_key}, chunk_names, 1, #chunk_names)
    end
    for i, value in ipairs(chunk) do
      if items_read >= count or bytes_read >= bytes then
        cursor = chunk_names and tonumber(call('ZSCORE', ORDER .. entry.name, names[#names])) or cursor + i - 1
        return {cursor, values, digests, names}
      end
      local n = #values + 1
      values[n], digests[n], names[n] = value, chunk_digests[i], chunk_names and chunk_names[i]
      items_read, bytes_read = items_read + 1, bytes_read + #value
      largest = math.max(largest, #value)
    end
    if #chunk < step then break end
    cursor = chunk_names and tonumber(call('ZSCORE', ORDER .. entry.name, chunk_names[step])) or cursor + step
    step = math.max(1, math.min(step * 2, 512, math.ceil((bytes - bytes_read) / largest)))
  end
  return {0, values, digests, names}
end

-- outline(bytes) -> {digests, item keys, the values of the last items from the end backward}
function ops.outline(entry, at)
  if not entry.kind or entry.kind == 'value' or entry.empty then return {{}, {}, {}} end
  local is_list, digests_key, bytes_left, last = entry.kind == 'list', DIGESTS .. entry.name, tonumber(ARGV[at]), {}
  local names = is_list and {} or call('ZRANGE', ORDER .. entry.name, 0, -1)
  local digests = is_list and call('LRANGE', digests_key, 0, -1) or values_of({key = digests_key}, names, 1, #names)
  for i = 1, bytes_left > 0 and math.min(#digests, CHUNK) or 0 do
    local value = is_list and call('LINDEX', entry.key, -i) or call('HGET', entry.key, names[#names + 1 - i])
    bytes_left = bytes_left - #value
    if bytes_left < 0 then break end
    last[i] = value
  end
  return {digests, names, last}
end
