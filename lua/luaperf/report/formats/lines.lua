--- A run as the lines that Dart's benchmark_harness prints, such as "sort(RunTime): 8.12 us.".
local asides = require "luaperf.report.formats.asides"
local core = require "luaperf.core"
local omissions = require "luaperf.report.omissions"
local scores = require "luaperf.report.scores"
local text = require "luaperf.util.text"

local M = {}

---@param run luaperf.Run
---@return string
function M.render(run)
  local lines = {}
  for i, score in ipairs(scores.list(run)) do
    local line = ("%s(%s): %s"):format(score.name, score.metric, core.json(score.value + 0.0))
    if score.unit ~= "" then
      line = line .. " " .. score.unit
    end
    if score.metric == scores.RUNTIME then
      line = line .. "."
    end
    lines[i] = text.printable(line) .. "\n"
  end
  return table.concat(lines) .. asides.as_comments(run) .. omissions.as_comments(run)
end

return M
