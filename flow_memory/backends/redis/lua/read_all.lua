-- read_all(skipped keys, most keys, the arguments of page) -> {{key, stat, page}, ...}, or nil if they do not fit
function ops.read_all(_, at)
  local skipped, most, found = {}, tonumber(ARGV[at + 1]), {}
  for name in string.gmatch(ARGV[at], '[^' .. string.char(255) .. ']+') do skipped[name] = true end
  for first = 0, call('ZCARD', INDEX) - 1, CHUNK do
    for _, name in ipairs(call('ZRANGE', INDEX, first, first + CHUNK - 1)) do
      local entry = not skipped[name] and open(name)
      if entry and entry.kind then
        local page = #found < most and ops.page(entry, at + 2)
        if not page or page[1] ~= 0 then return false end
        found[#found + 1] = {name, ops.stat(entry), page}
      end
    end
  end
  return found
end
