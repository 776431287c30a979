--- Reads Go's benchmark text, by gathering the events of go_log.lua into cases. The lines of one benchmark are its
--- rows, and are all from one process. It runs in the tool.
local cases = require "luaperf.results.import.cases"
local check = require "luaperf.agent.check"
local go_log = require "luaperf.results.import.go_log"
local tables = require "luaperf.util.tables"
local warnings = require "luaperf.util.warnings"

local M = {}

--- What a unit in Go's text stands for.
---@class luaperf.GoMetric
---@field name string
---@field unit string
---@field scale number? The factor that turns Go's values into this unit.

---@type table<string, luaperf.GoMetric>
local STANDARD_METRICS = {
  ["ns/op"] = { name = "runtime", unit = "ns" },
  ["sec/op"] = { name = "runtime", unit = "ns", scale = 1e9 },
  ["B/op"] = { name = "B", unit = "bytes" },
}

--- Go's tool benchstat shows these units under another name, and a "Unit" line may use either.
local UNIT_ALIASES = { ["ns/op"] = "sec/op", ["sec/op"] = "ns/op", ["MB/s"] = "B/s", ["B/s"] = "MB/s" }

local UNITS_BY_SUFFIX = { ns = "ns", B = "bytes" }

--- Returns the metric that a unit stands for. This is the reverse of what report/formats/go.lua writes.
---@param unit string
---@return luaperf.GoMetric
local function metric_of(unit)
  if STANDARD_METRICS[unit] then
    return STANDARD_METRICS[unit]
  end
  local name, suffix = unit:match("^(.+)%-([A-Za-z]+)/op$")
  if UNITS_BY_SUFFIX[suffix] then
    return { name = cases.own_metric(name), unit = UNITS_BY_SUFFIX[suffix] }
  end
  name = unit:match("^(.+)/op$")
  if name then
    return { name = cases.own_metric(name), unit = "count" }
  end
  return { name = cases.own_metric(unit), unit = unit }
end

--- Returns the name of a case, such as "example.com/a/Sort-8". It always has the package and the number of
--- CPUs, because the same file may have the same benchmark with others.
---@param package string?
---@param benchmark string Its name without the word "Benchmark".
---@return string
function M.case_name(package, benchmark)
  -- Go leaves the number out when it is 1. report/formats/go.lua adds "-1" to protect a name's own ending.
  local name = benchmark:match("^(.+)%-1$") or benchmark
  if package and package ~= "" then
    return package .. "/" .. name
  end
  return name
end

--- Gives a case what "Unit" lines say of one of its metrics.
---@param case luaperf.ImportedCase
---@param metric string
---@param properties table<string, string>
local function apply_properties(case, metric, properties)
  if properties.better then
    case.better = case.better or {}
    case.better[metric] = properties.better --[[@as luaperf.Direction]]
  end
  if properties.assume == "exact" then
    case.assume_exact = case.assume_exact or {}
    case.assume_exact[metric] = true
  end
end

--- Adds a result to a case as a row.
---@param case luaperf.ImportedCase
---@param event luaperf.GoEvent One that has figures.
---@param log luaperf.GoLog
---@return string? error Why the result cannot be used.
local function add_row(case, event, log)
  local figures = event.figures --[[@as luaperf.GoFigures]]
  if figures.iterations == 0 then
    return ("it was skipped, or stopped before it was measured (line %d)"):format(event.line)
  end
  local row = { round = #case.results + 1, iterations = figures.iterations }
  for _, measurement in ipairs(figures.measurements) do
    local metric = metric_of(measurement.unit)
    local name = metric.name
    -- "hits/op" and "hits" would both be the metric "hits".
    if case.units[name] and case.units[name] ~= metric.unit then
      name = ("%s (%s)"):format(name, metric.unit)
    end
    local value = measurement.value * (metric.scale or 1.0)
    if row[name] then
      return ("the result on line %d cannot be read: it gives %s twice"):format(event.line, name)
    elseif name == "runtime" and not (check.is_finite(value) and value >= 0) then
      return ("the result on line %d cannot be read: its time is negative or not a number"):format(event.line)
    elseif check.is_finite(value) then
      row[name] = value
      case.units[name] = metric.unit
      apply_properties(
        case,
        name,
        log.units[measurement.unit] or log.units[UNIT_ALIASES[measurement.unit]] or {}
      )
    else
      case.left_out[name] = case.left_out[name] or ("line " .. event.line)
    end
  end
  if not next(case.units) then
    return ("the result on line %d cannot be read: it has no finite number"):format(event.line)
  end
  table.insert(case.results, row)
  return nil
end

--- Returns the names that need no result of their own, though `go test -v` announces them: a name without
--- its number of CPUs, and a benchmark that only runs others.
---@param events luaperf.GoEvent[]
---@return table<string, true>
local function names_accounted_for(events)
  local names = {}
  for _, event in ipairs(events) do
    if event.figures or event.error then
      names[event.name] = true
      names[event.name:match("^(.*)%-[0-9]+$") or event.name] = true
    end
    for slash in event.name:gmatch("()/") do
      names[event.name:sub(1, slash - 1)] = true
    end
  end
  return names
end

--- The cases that were found so far.
---@class luaperf.GoCases
---@field list luaperf.ImportedCase[]
---@field by_key table<string, luaperf.ImportedCase>
---@field first_lines table<luaperf.ImportedCase, integer>

--- Returns the case that an event belongs to, which is added if it is new.
---@param found luaperf.GoCases
---@param package string Empty if it has no name.
---@param event luaperf.GoEvent
---@return luaperf.ImportedCase
local function case_for(found, package, event)
  local key = package .. "\n" .. event.name
  local case = found.by_key[key]
  if not case then
    -- A function may be called just "Benchmark", and then that word has to stay.
    case = cases.new(M.case_name(package, event.name:match("^Benchmark([^/-].*)") or event.name))
    if package ~= "" then
      case.params = { pkg = package }
    end
    found.by_key[key] = case
    found.first_lines[case] = event.line
    table.insert(found.list, case)
  end
  return case
end

--- Adds the benchmarks of one package's run. A case keeps the first error that it has.
---@param found luaperf.GoCases
---@param package luaperf.GoPackage
---@param log luaperf.GoLog
local function add_package(found, package, log)
  local name = package.name or ""
  local is_accounted_for = names_accounted_for(package.events)
  for _, event in ipairs(package.events) do
    if event.figures then
      local case = case_for(found, name, event)
      case.error = case.error or add_row(case, event, log)
      local change = event.changed_setting
      -- A setting that changed before the case's first line applies to all of its rows alike.
      if change and change.line > found.first_lines[case] then
        table.insert(case.warning_codes, warnings.new("setting_changed", { name = change.name }))
      end
    elseif event.error or not is_accounted_for[event.name] then
      local case = case_for(found, name, event)
      case.error = case.error or event.error or ("it has no result (line %d)"):format(event.line)
    end
  end
  if package.error then
    local case = cases.new(name ~= "" and name or "go test")
    case.error = package.error
    table.insert(found.list, case)
  end
end

--- Returns the results in a text, or nil if it has no Go benchmark and no failure of `go test`.
---@param text string
---@return table? run
function M.from_text(text)
  -- A large run file with a log around it comes here too, and should not be read line by line.
  if not (text:find("Benchmark", 1, true) or text:find("FAIL", 1, true) or text:find("panic: ", 1, true)) then
    return nil
  end
  local log = go_log.read(text)
  local found = { list = {}, by_key = {}, first_lines = {} }
  for _, package in ipairs(log.packages) do
    add_package(found, package, log)
  end
  if #found.list == 0 then
    return nil
  end
  local meta = { cpu = log.machine.cpu, commit = log.machine.commit }
  return cases.to_run(found.list, tables.merge(meta, log.warnings[1] and warnings.fields(log.warnings) or {}))
end

return M
