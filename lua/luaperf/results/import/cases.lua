--- What the readers of other tools' results return, and how that becomes a run file. A place, such as
--- "results[2].times[1]" or "line 7", tells the user where something is in the tool's file.
local check = require "luaperf.agent.check"
local format_version = require "luaperf.util.format_version"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"
local warnings = require "luaperf.util.warnings"

local M = {}

--- One benchmark of another tool. Its name must follow from its own part of the file alone, or adding
--- another benchmark would rename it.
---@class luaperf.ImportedCase
---@field name string
---@field rows table[] As in an entry's `results`. `run`, `process` and `iterations` may be left out.
---@field units table<string, string> By metric, where the tool states one.
---@field warnings luaperf.Warning[]
---@field left_out table<string, string> For a metric with values that are not finite, the place of the first.
---@field error string? Why it has no result that can be trusted. Its rows are then not used.
---@field target string?
---@field params table<string, string|number|boolean>?
---@field counts table[]? As in an entry.
---@field missing table<string, string>? As in an entry.
---@field notes table<string, string>? As in an entry.
---@field better luaperf.Directions? Those that the file states.
---@field assume_exact table<string, boolean>? The metrics that the file says never vary.

---@class luaperf.Imported
---@field meta table As in a run file, without the warnings.
---@field cases luaperf.ImportedCase[]
---@field warnings luaperf.Warning[]? About the file as a whole.
---@field format number? If luaperf wrote the file, the format in which it did.

--- Returns a case that has no results yet.
---@param name string
---@return luaperf.ImportedCase
function M.new(name)
  return { name = name, rows = {}, units = {}, warnings = {}, left_out = {} }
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
    is_taken[case.name] = true
  end
  local names = {}
  local last_number = {}
  for i, case in ipairs(list) do
    local name = case.name
    local number = last_number[name]
    while number and is_taken[name] do
      number = number + 1
      name = case.name .. "#" .. number
    end
    last_number[case.name] = number or 1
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
  local entry = { benchmark_name = name, target = case.target, params = case.params, results = {} }
  if case.error then
    entry.error = case.error
    return entry
  end
  entry.results = case.rows
  entry.counts = case.counts
  entry.missing = case.missing
  entry.notes = case.notes
  entry.better = case.better
  entry.assume_exact = case.assume_exact
  -- A run file keeps units in the summary. Each 0 is replaced later by the figure that the rows give.
  entry.summary = {}
  for metric, unit in pairs(case.units) do
    entry.summary[metric] = { value = 0, unit = unit }
  end
  local all_warnings = tables.join(case.warnings)
  for _, metric in ipairs(text.keys(case.left_out)) do
    local values = { metric = metric, place = case.left_out[metric] }
    table.insert(all_warnings, warnings.new("not_a_number", values))
  end
  if name ~= case.name then
    table.insert(all_warnings, warnings.new("name_repeated", { name = case.name }))
  end
  return tables.merge(entry, warnings.fields(all_warnings))
end

--- Returns what a reader found as a run file.
---@param imported luaperf.Imported
---@return table run
function M.to_run(imported)
  local entries = {}
  for i, name in ipairs(distinct_names(imported.cases)) do
    entries[i] = entry_of(imported.cases[i], name)
  end
  local meta = imported.meta
  if imported.warnings and #imported.warnings > 0 then
    meta = tables.merge(meta, warnings.fields(imported.warnings))
  end
  return { format = imported.format or format_version.CURRENT, meta = meta, benchmarks = entries }
end

return M
