--- Decides which warnings a pooled run keeps, and in what order.
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"
local warnings = require "luaperf.util.warnings"

local M = {}

local CODES_OF_FEW_PROCESSES = tables.set({ "few_processes", "slower_than_budget", "slow_case_limit" })

--- Returns the list without its warnings about too few processes or too little time, if the pooled entry
--- has enough processes. Otherwise it returns the whole list.
---@param list luaperf.Warning[]
---@param pooled luaperf.Entry
---@return luaperf.Warning[]
function M.still_true(list, pooled)
  local others = {}
  for _, warning in ipairs(list) do
    if not CODES_OF_FEW_PROCESSES[warning.code] then
      table.insert(others, warning)
    end
  end
  -- Counting the processes reads every row, so it is done only when a warning depends on it.
  if #others < #list and #summary.series(pooled, "runtime").ids >= summary.PROCESSES_FOR_EXACT then
    return others
  end
  return list
end

--- Works like warnings.fields, but sorts by the words, so that the order of the runs does not show.
---@param list luaperf.Warning[]
---@return luaperf.HasWarnings
function M.fields(list)
  local by_words = {}
  for _, warning in ipairs(list) do
    local words = warnings.text(warning)
    by_words[words] = by_words[words] or warning
  end
  local sorted = {}
  for i, words in ipairs(text.keys(by_words)) do
    sorted[i] = by_words[words]
  end
  return warnings.fields(sorted)
end

return M
