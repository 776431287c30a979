--- Hands a run's scores to the caller's emitter.
local scores = require "luaperf.report.scores"

local M = {}

---@class luaperf.Emitter
---@field emit fun(self: luaperf.Emitter, name: string, value: number, metric: string, unit: string)

--- The number of arguments in emit(name, value, metric, unit).
local ARGUMENTS = 4

--- Returns whether `emit` was written as a method, which takes the emitter first.
---@param emit function
---@return boolean
local function is_method(emit)
  local info = debug.getinfo(emit, "u")
  if info.isvararg or info.nparams == 0 or info.nparams > ARGUMENTS then
    return true
  end
  local first_parameter = debug.getlocal(emit, 1)
  return first_parameter == "self" or (first_parameter == "_" and info.nparams < ARGUMENTS)
end

--- Calls `emitter:emit(...)` for each score, or `emitter.emit(...)` if that is how it was written.
---@param run luaperf.Run
---@param emitter luaperf.Emitter
function M.send(run, emitter)
  local emit = emitter.emit --[[@as function]]
  local wants_self = is_method(emit)
  for _, score in ipairs(scores.list(run)) do
    if wants_self then
      emit(emitter, score.name, score.value, score.metric, score.unit)
    else
      emit(score.name, score.value, score.metric, score.unit)
    end
  end
end

return M
