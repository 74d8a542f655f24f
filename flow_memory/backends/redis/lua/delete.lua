-- delete([description that the entry must match]) -> "1" or "0"
function writes.delete(entry, at, last)
  if not entry.kind or at <= last and not matches(entry, at, last) then return '0' end
  erase(entry)
  each_companion(entry, erase)
  return '1'
end
