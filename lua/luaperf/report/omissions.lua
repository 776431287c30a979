--- What a run did not measure, for the formats that otherwise hold only figures.
local gate_report = require "luaperf.report.gate"
local remarks = require "luaperf.report.remarks"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"

local M = {}

--- Returns a sentence for each case that failed or was removed, and for an interrupt.
---@param run luaperf.Run
---@return string[]
function M.list(run)
  local sentences = {}
  for _, entry in ipairs(run.benchmarks) do
    if entry.error then
      table.insert(sentences, ("%s failed: %s"):format(remarks.name_of(entry), entry.error))
    end
  end
  for _, name in ipairs(run.removed or {}) do
    table.insert(sentences, name .. " was removed")
  end
  if run.meta.interrupted then
    table.insert(sentences, "the run was interrupted, and may lack cases")
  end
  return sentences
end

--- Returns those sentences and the gate's outcome, as lines that start with "# ".
---@param run luaperf.Run
---@return string
function M.as_comments(run)
  local lines = {}
  for i, sentence in ipairs(tables.join(M.list(run), gate_report.lines(run))) do
    lines[i] = "# " .. text.printable(sentence) .. "\n"
  end
  return table.concat(lines)
end

return M
