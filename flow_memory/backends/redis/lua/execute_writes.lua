-- The end of a script that writes. Each write replies with a string that has no line break, so the sender's receipt
-- can hold the replies a line each, after the request's number and the minute.
-- A sender has one request under way at a time. So the same number is a resend, and a lower one has come too late.
local sender, number = ARGV[2], tonumber(ARGV[3])
local earlier_number, earlier_minute = string.match(last_receipt or '0 0', '^(%d+) (%d+)')
earlier_number = tonumber(earlier_number)
if earlier_number > number then return redis.error_reply('REFUSED late 0') end
local next_earlier_reply = earlier_number == number and string.gmatch(last_receipt, '\n([^\n]*)')

local minute = string.format('%d', math.floor(now / 60000))
local replies, written = {}, {ARGV[3] .. ' ' .. minute}

local function write(op, entry, at, last)
  if next_earlier_reply then
    local reply = next_earlier_reply()
    -- If a clear has erased the popped item since, reply as if the pop had come after the clear.
    return reply == ERASED and ARGV[at] == 'pop' and '' or reply
  end
  local receipt = ARGV[at + 3]
  local reply = receipt ~= '' and find_receipt(receipt)
  if reply then return reply end
  reply = op(entry, at + 5, last, tonumber(ARGV[at + 2]))
  if receipt ~= '' then new_receipts[receipt] = reply end
  return reply
end

local done, problem = pcall(function()
  local at = FIRST_COMMAND
  while ARGV[at] do
    local name, last = ARGV[at], at + 4 + ARGV[at + 4]
    local entry, reply = open(ARGV[at + 1]), false
    if writes[name] then
      reply = write(writes[name], entry, at, last)
      written[#written + 1] = reply
    elseif not (next_earlier_reply and string.find(name, '^expect')) then
      reply = ops[name](entry, at + 5, last)
    end
    replies[#replies + 1] = reply
    at = last + 1
  end
end)
if not done then
  roll_back()
  restore_expiries()
  return refusal_reply(problem, #replies)
end

clean_up()
update_metadata()
for id, reply in pairs(new_receipts) do store_receipt(id, reply, now + IDEMPOTENCY_MS) end
-- Renewing twice does no harm, so it needs no receipt.
if ARGV[FIRST_COMMAND] == 'renew' then
  expire_receipt_list()
  return replies
end
-- The sender's receipt is written on a resend too, so that a WAIT on the new connection has a write to wait for.
-- It expires on a whole minute, so further writes in the same minute need not update its expiry or RECEIPTS.
if minute == earlier_minute and LEASE == 0 then
  call('SET', RECEIPT .. sender, table.concat(written, '\n'), 'KEEPTTL')
else
  store_receipt(sender, table.concat(written, '\n'), minute * 60000 + SENDER_RECEIPT_MS)
end
return replies
