-- The end of a script that only reads.
local replies = {}
local done, problem = pcall(function()
  local at = FIRST_COMMAND
  while ARGV[at] do
    local last = at + 4 + ARGV[at + 4]
    replies[#replies + 1] = ops[ARGV[at]](open(ARGV[at + 1]), at + 5, last)
    at = last + 1
  end
end)
if not done then return refusal_reply(problem, #replies) end
return replies
