-- Formats a float with as few digits as read back to the same number.
local function float_text(number)
  local text
  for digits = 15, 17 do
    text = string.format('%.' .. digits .. 'g', number)
    if tonumber(text) == number then break end
  end
  return string.find(text, '[.e]') and text or text .. '.0'
end

-- increment(by) -> the new number
-- Lua would round an integer past 2^53, so INCRBY adds integers, and the sum is read back as text.
function writes.increment(entry, at, _, ttl)
  local old, by = has_contents(entry, 'value') and call('GET', entry.key) or '0', ARGV[at]
  if not string.find(old, '^%-?%d') then refuse('kind', 'value') end
  track_change(entry)
  on_rollback(entry, 'SET', entry.key, old)
  if string.find(old .. by, '[.e]') then
    local sum = tonumber(old) + tonumber(by)
    if math.abs(sum) == math.huge then refuse('overflow') end
    call('SET', entry.key, float_text(sum))
  elseif type(redis.pcall('INCRBY', entry.key, by)) == 'table' then
    refuse('overflow')
  end
  entry.kind = 'value'
  set_ttl(entry, ttl)
  return call('GET', entry.key)
end
