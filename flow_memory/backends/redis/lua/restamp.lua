-- restamp(stamp) -> "1"
function writes.restamp(entry, at)
  watch(entry)
  entry.stamp = ARGV[at]
  return '1'
end
