--- Names the Lua that this process runs, and hides how its versions differ.
local M = {}

--- Such as "5.4".
M.NUMBER = _VERSION:match("[%d.]+$")

--- Makes the collector incremental, with this pause and this step multiplier, both in percent.
---@param pause integer
---@param step_multiplier integer
function M.collect_incrementally(pause, step_multiplier)
  collectgarbage("incremental", pause, step_multiplier)
  if M.NUMBER ~= "5.4" then
    ---@type function The type checker knows only the options of Lua 5.4.
    local collector = collectgarbage
    collector("param", "pause", pause)
    collector("param", "stepmul", step_multiplier)
  end
end

return M
