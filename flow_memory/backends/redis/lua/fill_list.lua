-- Fills a new list from source[first] to source[last], where each item is followed by its digest.
local function fill_list(entry, source, first, last)
  local counts, seen = COUNTS .. entry.name, {}
  for from = first, last, CHUNK * 2 do
    local items, digests, tally, n = {}, {}, {}, 1
    for i = from, math.min(from + CHUNK * 2 - 1, last), 2 do
      local digest = source[i + 1]
      local count = (seen[digest] or 0) + 1
      items[n], digests[n], seen[digest] = source[i], digest, count
      tally[2 * n - 1], tally[2 * n] = digest, count == 1 and '1' or count
      n = n + 1
    end
    call('HSET', counts, unpack(tally))
    call('RPUSH', entry.key, unpack(items))
    call('RPUSH', DIGESTS .. entry.name, unpack(digests))
  end
end
