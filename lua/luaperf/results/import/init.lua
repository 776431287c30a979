--- Other tools' results in the shape of a run file, told apart by content: R8's result.json, Google
--- Benchmark's and hyperfine's JSON, and Go's benchmark text. The caller checks the outcome.
local check = require "luaperf.util.check"
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local format_version = require "luaperf.util.format_version"
local fs = require "luaperf.util.fs"
local json = require "luaperf.util.json"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"

local M = {}

--- Rows that come without an id get this and a digest of their file, so that it counts once in a merge.
M.ID_PREFIX = "file-"

---@param value any
---@return number?
local function finite(value)
  return type(value) == "number" and value - value == 0 and value or nil
end

---@param value any
---@return string?
local function string_or_nil(value)
  return type(value) == "string" and value or nil
end

---@param value any
---@return table
local function table_or_empty(value)
  return type(value) == "table" and value or {}
end

--- A run, and a function that gives its entry of a name.
---@param meta table
---@return table run
---@return fun(name: string): table
local function new_run(meta)
  local run, by_name = { format = format_version.CURRENT, meta = meta, benchmarks = {} }, {}
  return run,
    function(name)
      if not by_name[name] then
        by_name[name] = { benchmark_name = name, results = {}, summary = {} }
        table.insert(run.benchmarks, by_name[name])
      end
      return by_name[name]
    end
end

--- States a metric's unit. Its figure comes from the rows.
---@param entry table
---@param metric string
---@param unit string
local function declare(entry, metric, unit)
  entry.summary[metric] = entry.summary[metric] or { value = 0, unit = unit }
end

--- What a store of ours keeps beside a result.json; or what its path says, in another program's.
---@param source string
---@param name any
---@return table
local function meta_beside(source, name)
  local bytes = source:find("%f[^/\0]result%.json$") and fs.read(fs.directory_of(source) .. "/meta")
  local valid, meta = pcall(json.decode, bytes or "")
  local cell = source:match("([^/]+/[^/]+/[^/]+)/result%.json$")
  local address = cell and require("luaperf.results.store.filing").address(cell)
  if valid and type(meta) == "table" and meta.format == 1 then
    return meta
  elseif address and address.benchmark_name == name then
    return { target = address.target, run = { commit = address.version:match("^%x%x%x%x%x%x%x+$") } }
  end
  return {}
end

--- A field that a row lacks is as in the first row.
---@param document table
---@param source string
---@return table
local function from_r8(document, source)
  local beside, rows = meta_beside(source, document.benchmark_name), document.results
  local run, entry_of = new_run(table_or_empty(beside.run))
  local entry, first, differs = entry_of(string_or_nil(document.benchmark_name) or source), rows[1], {}
  entry.results, entry.target, entry.params = rows, beside.target, beside.params
  for metric, unit in pairs(table_or_empty(beside.units)) do
    if table_or_empty(first)[metric] then
      declare(entry, metric, unit)
    end
  end
  for _, row in ipairs(type(first) == "table" and not first.run and rows or {}) do
    local whole = type(row) == "table"
    for key in pairs(whole and first or {}) do
      if row[key] == nil and differs[key] and key ~= "runtime" then
        entry.warnings = {
          ("if this file joins runs, some rows' %s may have been that of a later run than the first"):format(
            key
          ),
        }
      end
      whole = whole and row[key] ~= nil
    end
    for key, value in pairs(type(row) == "table" and first or {}) do
      differs[key] = differs[key] or whole and row[key] ~= value
      row[key] = row[key] == nil and value or row[key]
    end
  end
  for i, row in ipairs(rows) do
    table_or_empty(row).round = table_or_empty(row).round or i
  end
  return run
end

local TIME_UNITS = { ns = 1, us = 1e3, ms = 1e6, s = 1e9 }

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

--- Repetitions are in one process. Of aggregates alone, the mean is taken.
---@param document table
---@return table
local function from_google(document)
  local context = table_or_empty(document.context)
  if (finite(context.json_schema_version) or 1) ~= 1 then
    errors.fail(
      "Google Benchmark's schema %s is newer than this luaperf; upgrade luaperf",
      check.show(context.json_schema_version)
    )
  end
  local run, entry_of =
    new_run({ host = string_or_nil(context.host_name), date = string_or_nil(context.date), warnings = {} })
  for i, row in ipairs(document.benchmarks) do
    check.value(table_or_empty(row).name, check.of_type("string"), ("benchmarks[%d].name"):format(i))
    local name, scale = string_or_nil(row.run_name) or row.name, TIME_UNITS[row.time_unit or "ns"]
    local aggregate = row.run_type == "aggregate"
    if row.error_occurred or row.skipped then
      local why = string_or_nil(row.error_message) or string_or_nil(row.skip_message) or "no reason is given"
      table.insert(run.meta.warnings, ("%s is left out: %s"):format(name, why))
    elseif
      finite(row.real_time)
      and not (aggregate and (row.aggregate_name ~= "mean" or entry_of(name).results[1]))
    then
      errors.must(scale, ("benchmarks[%d].time_unit cannot be %s"):format(i, check.show(row.time_unit)))
      local entry = entry_of(name)
      local result = {
        runtime = row.real_time * scale,
        round = #entry.results + 1,
        iterations = not aggregate and row.iterations or nil,
      }
      result["task-clock"] = finite(row.cpu_time) and row.cpu_time * scale
      for key, value in pairs(row) do
        local metric = (result[key] or key == "run" or key == "process" or key == "side" or key == "pair")
            and "own-" .. key
          or key
        result[metric] = not NOT_COUNTERS[key] and finite(value) or result[metric]
      end
      table.insert(entry.results, result)
    end
  end
  return run
end

--- Each time is a process of its own; the CPU time is given only as a mean.
---@param document table
---@return table
local function from_hyperfine(document)
  local run, entry_of = new_run({})
  local uses = {}
  for i, result in ipairs(document.results) do
    check.value(table_or_empty(result).command, check.of_type("string"), ("results[%d].command"):format(i))
    uses[result.command] = (uses[result.command] or 0) + 1
  end
  for _, result in ipairs(document.results) do
    local name, params = result.command, table_or_empty(result.parameters)
    -- A parameter may be used in --setup alone.
    for _, key in ipairs(uses[name] > 1 and not params[1] and text.keys(params) or {}) do
      name = ("%s/%s=%s"):format(name, key, params[key])
    end
    local entry, times = entry_of(name), type(result.times) == "table" and result.times or { result.mean }
    for k, seconds in ipairs(times) do
      local failed = tonumber(table_or_empty(result.exit_codes)[k] or 0) ~= 0
      entry.warnings = failed and { "the runs in which the command failed are left out" } or entry.warnings
      entry.results[#entry.results + 1] = not failed
          and {
            process = #entry.results + 1,
            round = 1,
            runtime = finite(seconds) and (seconds * 1e9 + 0.5) // 1 or seconds,
            ["peak-memory"] = finite(table_or_empty(result.memory_usage_byte)[k]),
          }
        or nil
    end
    if finite(result.user) and finite(result.system) and times[1] and not entry.warnings then
      entry.counts =
        { { process = 0, iterations = #times, ["task-clock"] = (result.user + result.system) * 1e9 } }
    end
    entry.params = next(params) and params
    entry.error = entry.warnings and not entry.results[1] and "the command failed in every run" or nil
  end
  return run
end

--- Raises if it is none of the formats.
---@param document any Decoded JSON.
---@param source string
---@return table run
function M.convert(document, source)
  local results, benchmarks = table_or_empty(document).results, table_or_empty(document).benchmarks
  local run
  if tables.is_list(results) then
    run = string_or_nil(table_or_empty(results[1]).command) and from_hyperfine(document)
      or from_r8(document, source)
  elseif tables.is_list(benchmarks) and (document.context or table_or_empty(benchmarks[1]).name) then
    run = from_google(document)
  end
  return run
    or errors.fail(
      "not a luaperf run file (it has no 'format'), nor results of R8, Google Benchmark or hyperfine"
    )
end

local GO_UNITS =
  { ["ns/op"] = { "runtime", "ns" }, ["sec/op"] = { "runtime", "ns", 1e9 }, ["B/op"] = { "B", "bytes" } }

--- The reverse of what report/go.lua writes.
---@param unit string
---@return [string, string, number?] metric Its name, unit and scale.
local function go_metric(unit)
  local name, suffix = unit:match("^(.+)%-(%a+)/op$")
  local known = ({ ns = "ns", B = "bytes" })[suffix]
  return GO_UNITS[unit]
    or known and { name, known }
    or { unit:match("^(.+)/op$") or unit, unit:find("./op$") and "count" or unit }
end

--- Lines of one name are repetitions in one process. Lines of any other shape are ignored, as Go does.
---@param bytes string
---@return table? run Nil unless it has a result.
function M.go(bytes)
  if bytes:find("^[ \t\r\n]*[{[]") or not bytes:find("%f[^\r\n\0]Benchmark[^ \t\r\n]*[ \t]+[0-9]+[ \t]") then
    return nil
  end
  local run, entry_of = new_run({})
  local lines, config, packages, suffixes = {}, {}, {}, {}
  for line in bytes:gmatch("[^\r\n]+") do
    local key, value = line:match("^([a-z][^ \t:A-Z]*):[ \t]*(.*)$")
    local name, calls, rest = line:match("^Benchmark([^ \t]+)[ \t]+([0-9]+)[ \t]+(.*)$")
    if key then
      config[key] = value:match("^.*[^ \t]")
    elseif name and tonumber(rest:match("^[^ \t]+") or "") and tonumber(calls) > 0 then
      lines[#lines + 1] = { name = name, calls = tonumber(calls), rest = rest, package = config.pkg or "" }
      packages[name] = (packages[name] or lines[#lines].package) == lines[#lines].package
          and lines[#lines].package
        or core.null
      suffixes[name:match("%-[0-9]+$") or ""] = true
      for _, field in ipairs({ "cpu", "commit" }) do
        if lines[2] and run.meta[field] ~= config[field] then
          errors.fail("its %s changes from %s to %s; split the file", field, run.meta[field], config[field])
        end
        run.meta[field] = config[field]
      end
    end
  end
  local one_suffix = not next(suffixes, (next(suffixes)))
  for _, line in ipairs(lines) do
    local name = one_suffix and line.name:match("^(.+)%-[0-9]+$") or line.name
    local entry = entry_of((packages[line.name] == core.null and line.package .. "/" or "") .. name)
    local row = { round = #entry.results + 1, iterations = line.calls }
    entry.params =
      { pkg = line.package:match(".+"), procs = name ~= line.name and line.name:match("[0-9]+$") or nil }
    for value, unit in line.rest:gmatch("([^ \t]+)[ \t]+([^ \t]+)") do
      local metric, amount = go_metric(unit), finite(tonumber(value))
      if amount and row[metric[1]] == nil then
        row[metric[1]] = amount * (metric[3] or 1.0)
        declare(entry, metric[1], metric[2])
      end
    end
    table.insert(entry.results, row)
  end
  return lines[1] and run
end

return M
