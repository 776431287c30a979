--- Reads Google Benchmark's JSON. The repetitions of a benchmark are its rows, and are all from one process. A counter
--- is Google Benchmark's word for any figure that a benchmark adds to its reports. It runs in the tool.
local cases = require "luaperf.results.import.cases"
local check = require "luaperf.agent.check"
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"

local M = {}

local NS_PER_UNIT = { ns = 1, us = 1e3, ms = 1e6, s = 1e9 }

--- Every other number in a report is a counter of the benchmark's own.
local NOT_COUNTERS = tables.set({
  "family_index",
  "per_family_instance_index",
  "repetitions",
  "repetition_index",
  "threads",
  "iterations",
  "real_time",
  "cpu_time",
})

local CACHE_LETTERS = { Data = "d", Instruction = "i" }

--- An item of the file's list `benchmarks`: one repetition, or a statistic over the repetitions.
---@class luaperf.GoogleReport
---@field name string That of its benchmark.
---@field fields table
---@field place string Such as "benchmarks[3]".

--- Returns a description of the CPU, such as "4 CPUs, L1d 32 KiB, L2 512 KiB", since the file has no model
--- name. The clock rate is no part of it, because that varies from run to run on one machine.
---@param context table
---@return string?
local function cpu_of(context)
  local parts = {}
  if check.is_finite(context.num_cpus) then
    table.insert(parts, ("%.0f CPUs"):format(context.num_cpus))
  end
  for _, item in ipairs(cases.table_or_empty(context.caches)) do
    local cache = cases.table_or_empty(item)
    if check.is_finite(cache.level) and check.is_finite(cache.size) then
      local letter = CACHE_LETTERS[cache.type] or ""
      table.insert(parts, ("L%.0f%s %.0f KiB"):format(cache.level, letter, cache.size / 1024))
    end
  end
  return #parts > 0 and table.concat(parts, ", ") or nil
end

--- Returns what the file's `context` says of the machine and the date, as the fields of a run's meta.
---@param context table
---@return table meta
local function meta_of(context)
  local meta = {
    cpu = cpu_of(context),
    host = cases.string_or_nil(context.host_name),
    date = cases.string_or_nil(context.date),
  }
  if check.is_finite(context.mhz_per_cpu) and context.mhz_per_cpu > 0 then
    meta.cpu_mhz = context.mhz_per_cpu
  end
  return meta
end

--- Groups the reports by benchmark. Two benchmarks may have one name, and then differ in their indexes.
--- Reports of complexity are left out: they are fitted to the other reports, and measure nothing themselves.
---@param items any[]
---@return luaperf.GoogleReport[][]
local function benchmarks_of(items)
  local reports = {}
  for i, item in ipairs(items) do
    local fields = cases.table_or_empty(item)
    local is_complexity = (fields.big_o or fields.rms) and not fields.real_time
    if not is_complexity then
      local place = ("benchmarks[%d]"):format(i)
      local name = cases.string_or_nil(fields.run_name) or cases.string_or_nil(fields.name) or place
      table.insert(reports, { name = name, fields = fields, place = place })
    end
  end
  local benchmarks = tables.group(reports, function(report)
    return ("%s %s "):format(report.fields.family_index, report.fields.per_family_instance_index)
      .. report.name
  end)
  return benchmarks
end

--- Returns the reports that are a benchmark's samples: its repetitions, or else its mean.
---@param reports luaperf.GoogleReport[]
---@return luaperf.GoogleReport[]
local function samples_of(reports)
  local repetitions = {}
  local means = {}
  for _, report in ipairs(reports) do
    if report.fields.run_type ~= "aggregate" then
      table.insert(repetitions, report)
    elseif report.fields.aggregate_name == "mean" then
      table.insert(means, report)
    end
  end
  return #repetitions > 0 and repetitions or means
end

--- Returns why a benchmark failed or was skipped, or nil if it ran.
---@param reports luaperf.GoogleReport[]
---@return string?
local function failure_of(reports)
  for _, report in ipairs(reports) do
    local fields = report.fields
    if fields.error_occurred == true then
      return "it failed: " .. (cases.string_or_nil(fields.error_message) or "no reason is given")
    elseif fields.skipped == true then
      return "it was skipped: " .. (cases.string_or_nil(fields.skip_message) or "no reason is given")
    end
  end
  return nil
end

--- Returns the name of a field that keeps a report from being read, or nil if there is none.
---@param fields table
---@return string?
local function faulty_field(fields)
  local scale = NS_PER_UNIT[fields.time_unit or "ns"]
  local time = fields.real_time
  if type(fields.run_name) ~= "string" and type(fields.name) ~= "string" then
    return "name"
  elseif not scale then
    return "time_unit"
  elseif type(time) ~= "number" or time < 0 or not check.is_finite(time * scale) then
    return "real_time"
  elseif fields.iterations ~= nil and not check.obeys(fields.iterations, summary.ITERATIONS) then
    return "iterations"
  end
  return nil
end

--- Returns the figures of a report other than its time, by metric. They may be NaN, infinite or null.
---@param fields table
---@return table<string, any>
local function counters_of(fields)
  local counters = {}
  -- "task-clock" is luaperf's name for the CPU time, so a counter of that name has to give way.
  for key, value in pairs(fields) do
    if not NOT_COUNTERS[key] and (type(value) == "number" or value == core.null) then
      counters[key == "task-clock" and "own-task-clock" or cases.own_metric(key)] = value
    end
  end
  if type(fields.cpu_time) == "number" then
    counters["task-clock"] = fields.cpu_time * NS_PER_UNIT[fields.time_unit or "ns"]
  end
  return counters
end

--- Adds a report to a case as a row.
---@param case luaperf.ImportedCase
---@param report luaperf.GoogleReport One that has no faulty field.
local function add_row(case, report)
  local fields = report.fields
  local row =
    { round = #case.results + 1, runtime = fields.real_time * NS_PER_UNIT[fields.time_unit or "ns"] }
  -- In a statistic, `iterations` is the number of repetitions.
  if fields.run_type ~= "aggregate" then
    row.iterations = fields.iterations
  end
  for metric, value in pairs(counters_of(fields)) do
    if check.is_finite(value) then
      row[metric] = value
    else
      case.left_out[metric] = case.left_out[metric] or report.place
    end
  end
  table.insert(case.results, row)
end

--- Returns a benchmark as a case, which has an error if the benchmark failed or a report is faulty.
---@param reports luaperf.GoogleReport[] All those of the benchmark.
---@return luaperf.ImportedCase
local function case_of(reports)
  local case = cases.new(reports[1].name)
  case.error = failure_of(reports)
  if case.error then
    return case
  end
  for _, report in ipairs(samples_of(reports)) do
    local field = faulty_field(report.fields)
    if field then
      case.error = cases.unreadable(report.place .. "." .. field, report.fields[field])
      return case
    end
    add_row(case, report)
  end
  if #case.results == 0 then
    case.error = ("it has neither repetitions nor a mean (%s)"):format(reports[1].place)
  end
  return case
end

--- Returns the results in a document, or nil if it is not Google Benchmark's. Raises if its schema is not
--- version 1.
---@param document table
---@return table? run
function M.from_json(document)
  local items = document.benchmarks
  if not (check.is_list(items) and (document.context or cases.table_or_empty(items[1]).name)) then
    return nil
  end
  local context = cases.table_or_empty(document.context)
  local version = context.json_schema_version
  if check.is_finite(version) and version ~= 1 then
    errors.fail(
      "Google Benchmark's schema %s is newer than this luaperf; upgrade luaperf",
      check.show(version)
    )
  end
  local list = {}
  for i, reports in ipairs(benchmarks_of(items)) do
    list[i] = case_of(reports)
  end
  return cases.to_run(list, meta_of(context))
end

return M
