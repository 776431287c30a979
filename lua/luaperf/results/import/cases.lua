--- What the readers of other tools' results return, and how that becomes a run file. A place, such as
--- "results[2].times[1]" or "line 7", tells the user where something is in the tool's file. It runs in the tool.
local check = require "luaperf.agent.check"
local format_version = require "luaperf.util.format_version"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"
local warnings = require "luaperf.util.warnings"

local M = {}

--- One benchmark of another tool, as an entry that is being made. Its name must follow from its own part of the file
--- alone, or adding another benchmark would rename it. Its rows may lack `run`, `process` and `iterations`.
---@class luaperf.ImportedCase: luaperf.Entry
---@field target string?
---@field counts table[]?
---@field units table<string, string> By metric, where the tool states one.
---@field left_out table<string, string> For a metric with values that are not finite, the place of the first.

--- Returns a case that has no results yet.
---@param name string
---@return luaperf.ImportedCase
function M.new(name)
  return { benchmark_name = name, results = {}, units = {}, warning_codes = {}, left_out = {} }
end

--- Returns the value if it is a string.
---@param value any
---@return string?
function M.string_or_nil(value)
  return type(value) == "string" and value or nil
end

--- Returns the value if it is a table, and else an empty table.
---@param value any
---@return table
function M.table_or_empty(value)
  return type(value) == "table" and value or {}
end

--- Returns the error of a case whose JSON has a value that makes no sense.
---@param place string Such as "results[2].times[1]".
---@param value any
---@return string
function M.unreadable(place, value)
  if value == nil then
    return ("its result cannot be read: %s is missing"):format(place)
  end
  return ("its result cannot be read: %s cannot be %s"):format(place, check.show(value))
end

--- Returns the name for a benchmark's own metric. It gets a prefix if the name means something else in a row.
---@param name string
---@return string
function M.own_metric(name)
  local is_taken = name == "runtime" or summary.RESERVED[name] or summary.EVIDENCE[name]
  return is_taken and "own-" .. name or name
end

--- Returns a distinct name for each case. Where only their order tells cases apart, the first keeps the
--- name, and the others get "#2", "#3" and so on.
---@param list luaperf.ImportedCase[]
---@return string[]
local function distinct_names(list)
  local is_taken = {}
  for _, case in ipairs(list) do
    is_taken[case.benchmark_name] = true
  end
  local names = {}
  local last_number = {}
  for i, case in ipairs(list) do
    local name = case.benchmark_name
    local number = last_number[name]
    while number and is_taken[name] do
      number = number + 1
      name = case.benchmark_name .. "#" .. number
    end
    last_number[case.benchmark_name] = number or 1
    is_taken[name] = true
    names[i] = name
  end
  return names
end

--- Returns a case as an entry of a run file, under a name that may differ from the case's own.
---@param case luaperf.ImportedCase
---@param name string
---@return table entry
local function entry_of(case, name)
  if case.error then
    return {
      benchmark_name = name,
      target = case.target,
      params = case.params,
      results = {},
      error = case.error,
    }
  end
  -- A run file keeps units in the summary. Each 0 is replaced later by the figure that the rows give.
  local entry = tables.merge(case, { benchmark_name = name, summary = {} })
  for metric, unit in pairs(case.units) do
    entry.summary[metric] = { value = 0, unit = unit }
  end
  entry.units = nil
  entry.left_out = nil
  entry.warning_codes = nil
  local all_warnings = tables.join(case.warning_codes)
  for _, metric in ipairs(text.keys(case.left_out)) do
    local values = { metric = metric, place = case.left_out[metric] }
    table.insert(all_warnings, warnings.new("not_a_number", values))
  end
  if name ~= case.benchmark_name then
    table.insert(all_warnings, warnings.new("name_repeated", { name = case.benchmark_name }))
  end
  return tables.merge(entry, warnings.fields(all_warnings))
end

--- Returns a run file that has yet to be checked.
---@param list luaperf.ImportedCase[]
---@param meta table
---@param format number? If luaperf wrote the file, the format in which it did.
---@return table run
function M.to_run(list, meta, format)
  local entries = {}
  for i, name in ipairs(distinct_names(list)) do
    entries[i] = entry_of(list[i], name)
  end
  return { format = format or format_version.CURRENT, meta = meta, benchmarks = entries }
end

return M
