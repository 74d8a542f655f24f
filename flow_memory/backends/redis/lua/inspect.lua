-- stat() -> {kind, length, ms left or -1, stamp or nil} or nil
function ops.stat(entry)
  return entry.kind and {entry.kind, length(entry), call('PTTL', entry.key), call('HGET', STAMPS, entry.name)}
end

-- clock() -> the time in ms
function ops.clock()
  local time = call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

-- keys(prefix, after, count) -> {the next `after` or "", {key, ...}}
function ops.keys(_, at)
  local prefix, after, count = ARGV[at], ARGV[at + 1], tonumber(ARGV[at + 2])
  local from = after ~= '' and '(' .. after or '[' .. prefix
  local names = call('ZRANGEBYLEX', INDEX, from, '(' .. prefix .. string.char(255), 'LIMIT', 0, count)
  local live = {}
  for _, name in ipairs(names) do
    if call('EXISTS', DATA .. name) == 1 then live[#live + 1] = name end
  end
  return {names[count] or '', live}
end
