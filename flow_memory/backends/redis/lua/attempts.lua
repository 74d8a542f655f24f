-- Call this before adding to a list or replacing it. A job that has left the list loses its count of failed attempts,
-- so that it starts afresh if it is added again.
local function drop_stale_attempts(entry)
  if call('EXISTS', DATA .. ATTEMPTS .. entry.name) == 0 then return end
  local attempts = open(ATTEMPTS .. entry.name)
  if attempts.empty then return end
  for _, name in ipairs(call('HKEYS', attempts.key)) do
    local digest = string.gsub(name, '..', function(pair) return string.char(tonumber(pair, 16)) end)
    if entry.kind ~= 'list' or call('HEXISTS', COUNTS .. entry.name, digest) == 0 then delete_item(attempts, name) end
  end
  if call('EXISTS', attempts.key) == 0 then
    mark_if_emptied(attempts)
    erase(attempts)
  end
end
