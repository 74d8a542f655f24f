-- append(limit in bytes, text, characters, bytes, separator, characters, bytes) -> length in characters
-- Text and separator are JSON strings without their quotes.

-- Returns the characters and bytes of the text that a JSON string encodes. The first append stores them under SIZE.
local function measure(json)
  local bytes = #json - 2
  for escaped in string.gmatch(json, '\\(.)') do bytes = bytes - (escaped == 'u' and 5 or 1) end
  local _, continuations = string.gsub(json, '[\128-\191]', '')
  return bytes - continuations, bytes
end

function writes.append(entry, at, _, ttl)
  local size_key = SIZE .. entry.name
  local characters, bytes, old_size = 0, 0, false
  if has_contents(entry, 'value') then
    if call('GETRANGE', entry.key, 0, 0) ~= '"' then refuse('kind', 'value') end
    old_size = call('GET', size_key)
    if old_size then
      characters, bytes = string.match(old_size, '(%d+) (%d+)')
    else
      characters, bytes = measure(call('GET', entry.key))
    end
  end
  local added = ARGV[at + 1]
  if tonumber(bytes) > 0 then
    added, characters, bytes = ARGV[at + 4] .. added, characters + ARGV[at + 5], bytes + ARGV[at + 6]
  end
  characters, bytes = characters + ARGV[at + 2], bytes + ARGV[at + 3]
  if bytes > tonumber(ARGV[at]) then refuse('text', ARGV[at]) end

  track_change(entry)
  set_ttl(entry, ttl)
  if entry.kind then
    if is_batch and not entry.created and not entry.saved then
      on_rollback(entry, 'DEL', size_key)
      on_rollback(entry, 'SET', entry.key, call('GET', entry.key))
      entry.saved = true
    end
    call('SETRANGE', entry.key, length(entry) - 1, added .. '"')
  else
    call('SET', entry.key, '"' .. added .. '"')
    entry.kind = 'value'
  end
  call('SET', size_key, string.format('%d %d', characters, bytes))
  return string.format('%d', characters)
end
