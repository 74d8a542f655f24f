-- restamp(stamp) -> "1"
function writes.restamp(entry, at)
  track(entry)
  entry.stamp = ARGV[at]
  return '1'
end
