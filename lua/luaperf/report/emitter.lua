--- Hands a run's scores to the caller's emitter.
local scores = require "luaperf.report.scores"

local M = {}

---@class luaperf.Emitter
---@field emit fun(self: luaperf.Emitter, name: string, value: number, metric: string, unit: string)

--- Calls `emitter:emit(...)` for each score.
---@param run luaperf.Run
---@param emitter luaperf.Emitter
function M.send(run, emitter)
  for _, score in ipairs(scores.list(run)) do
    emitter:emit(score.name, score.value, score.metric, score.unit)
  end
end

return M
