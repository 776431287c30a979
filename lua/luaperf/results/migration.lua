--- Brings what was stored in format 1 to today's format, as it is loaded. No other module knows that format. It runs in
--- the tool.
---
--- Only runs need changes. A profile of format 1 is a valid profile of today, and a store is read from its runs.
local check = require "luaperf.agent.check"
local core = require "luaperf.core"
local directions = require "luaperf.results.directions"
local findings = require "luaperf.results.gate.findings"
local go = require "luaperf.results.import.go"
local hyperfine = require "luaperf.results.import.hyperfine"
local import = require "luaperf.results.import"
local metrics = require "luaperf.results.metrics"
local stored_gates = require "luaperf.results.gate.stored"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"
local warnings = require "luaperf.util.warnings"

local M = {}

-- Warnings

--- Gives a code to a warning that luaperf decides by, if only its words are known. A file may have no codes,
--- or codes that are gone.
---@param warning luaperf.Warning
---@return luaperf.Warning
local function with_code(warning)
  if warning.code ~= "stored_text" then
    return warning
  end
  local words = warnings.text(warning)
  local processes, flag = words:match("^measured in only (%d%d?) %a+, so it is uncertain; raise (%S+)$")
  if processes then
    local values = { processes = tonumber(processes), processes_given = flag == "--processes" }
    return warnings.new("few_processes", values)
  elseif
    words:find("DID NOT RUN ITS OWN")
    or words:find("MAY NOT HAVE RUN ITS OWN")
    or words:find("^NEITHER SIDE ")
  then
    return warnings.new("stored_wrong_code", { text = words })
  end
  return warning
end

---@param holder luaperf.Entry|luaperf.Meta
local function migrate_warnings(holder)
  local list = warnings.of(holder)
  for i, warning in ipairs(list) do
    list[i] = with_code(warning)
  end
  -- Every warning keeps its place, so the stored words still match.
  holder.warning_codes = #list > 0 and list or nil
end

--- Format 1 only warned of an input that was used up. The figure that a gate now needs was never measured.
---@param entry luaperf.Entry
local function migrate_first_call(entry)
  for _, warning in ipairs(type(entry.warning_codes) == "table" and entry.warning_codes or {}) do
    if
      type(warning) == "table" and (warning.code == "input_used_up" or warning.code == "slow_first_call")
    then
      local reason = "run uses up its input, and the file has no figure for the first call; measure it again"
      entry.missing = tables.merge(entry.missing or {}, { [metrics.FIRST_CALL] = reason })
    end
  end
end

-- Gates that have lists of names, and no findings

local NAMES = check.list_of(check.STRING)

local GATE = check.object(
  { metric = check.STRING, fail_over = check.NUMBER, unconfirmed = NAMES, unjudged = NAMES, problems = NAMES },
  "metric",
  "fail_over"
)

--- Returns what such a gate found of a comparison that has an interval.
---@param gate table
---@param comparison luaperf.Comparison
---@param direction luaperf.Direction
---@param is_confirmed boolean
---@return luaperf.GateFinding
local function finding_of(gate, comparison, direction, is_confirmed)
  local at_least, worse_by, at_most = comparison.low - 1, comparison.ratio - 1, comparison.high - 1
  if direction == "higher" then
    at_least, worse_by, at_most = -at_most, -worse_by, -at_least
  end
  local finding = {
    outcome = "undecided",
    name = summary.label(comparison),
    metric = gate.metric,
    fail_over = gate.fail_over,
    worse_by = worse_by,
    worse_by_at_most = at_most,
  }
  local looks_like_regression = at_least > 0 and worse_by > gate.fail_over + findings.ROUNDING
  if looks_like_regression and is_confirmed then
    finding.outcome = "regression"
  elseif looks_like_regression then
    finding.unconfirmed = true
  elseif at_most <= gate.fail_over + findings.ROUNDING then
    finding.outcome = "cleared"
  end
  return finding
end

--- Returns the findings of such a gate. Raises if it is damaged.
---@param loaded luaperf.Loaded
---@param gate table
---@return luaperf.GateFinding[]
local function findings_of_lists(loaded, gate)
  check.value(gate, GATE, "gate")
  local units = {}
  for _, entry in ipairs(loaded.run.benchmarks) do
    local name = summary.label(entry)
    units[name] = loaded.units[entry][gate.metric] or units[name]
  end
  local is_unconfirmed = tables.set(gate.unconfirmed or {})
  local found = {}
  for _, comparison in ipairs(loaded.run.comparisons) do
    local name = summary.label(comparison)
    if comparison.metric == gate.metric and comparison.low and units[name] then
      local direction = metrics.direction(gate.metric, units[name])
      table.insert(found, finding_of(gate, comparison, direction, not is_unconfirmed[name]))
    end
  end
  for _, name in ipairs(gate.unjudged or {}) do
    local reason = ("%s has no interval for %s"):format(name, gate.metric)
    table.insert(found, findings.unjudged(name, reason, "compare again"))
  end
  for _, problem in ipairs(gate.problems or {}) do
    table.insert(found, findings.unjudged(nil, problem))
  end
  if #found == 0 then
    table.insert(found, findings.unjudged(nil, "no case could be judged", "compare again"))
  end
  return tables.join(found, stored_gates.origin_findings(loaded.run.meta, loaded.source))
end

---@param loaded luaperf.Loaded
local function migrate_gate(loaded)
  local gate = loaded.run.gate --[[@as any]]
  if not loaded.run.meta.base or type(gate) ~= "table" then
    return
  end
  gate.findings = gate.findings or findings_of_lists(loaded, gate)
  gate.metric = nil
  gate.fail_over = nil
end

-- Other tools' results

--- hyperfine's CPU time is a row of `counts`, and each of its runs is a process. No other tool has either.
---@param entry luaperf.Entry An imported one.
---@return boolean
local function is_from_hyperfine(entry)
  return #(entry.counts or {}) > 0 or entry.results[#entry.results].process > 1
end

--- Format 1 took a counter of Google Benchmark to be better when higher if its name was like that of a rate.
--- Those counters have no unit, whereas such a metric of Go has its name as its unit.
---@param entry luaperf.Entry An imported one.
---@param units table<string, string>
local function migrate_directions(entry, units)
  local stated = {}
  for metric, direction in pairs(entry.better or {}) do
    local is_named_like_rate = metric:find("_per_second$") or metric:find("/s$")
    if not (is_named_like_rate and units[metric] == "count") then
      stated[metric] = direction
    end
  end
  entry.better = directions.of_foreign(stated, units)
end

--- The peaks of memory that one of hyperfine's files gave for one command.
---@class luaperf.CommandPeaks
---@field entry luaperf.Entry
---@field rows luaperf.Row[]

--- Takes a command's peaks out of its entry.
---@param command luaperf.CommandPeaks
---@param units table<string, string> Those of the entry.
local function withhold_peaks(command, units)
  local entry = command.entry
  for _, row in ipairs(command.rows) do
    row["peak-memory"] = core.null
  end
  if #summary.series(entry, "peak-memory").ids > 0 then
    return
  end
  for _, row in ipairs(entry.results) do
    row["peak-memory"] = nil
  end
  units["peak-memory"] = nil
  if entry.summary then
    entry.summary["peak-memory"] = nil
  end
  entry.missing = tables.merge(entry.missing or {}, { ["peak-memory"] = hyperfine.INHERITED_PEAK })
end

--- Withholds the peaks of memory that hyperfine carried over from one command to the next.
---@param entries luaperf.Entry[] Imported ones, all of one side.
---@param units table<luaperf.Entry, table<string, string>>
local function migrate_peaks(entries, units)
  local by_file = {}
  for _, entry in ipairs(entries) do
    local _, rows_by_file = tables.group(is_from_hyperfine(entry) and entry.results or {}, function(row)
      return type(row["peak-memory"]) == "number" and row.run or nil
    end)
    for id, rows in pairs(rows_by_file) do
      by_file[id] = tables.join(by_file[id] or {}, { { entry = entry, rows = rows } })
    end
  end
  -- Pooling several files may have sorted the entries by name, and then any command may have been earlier.
  local is_order_known = #text.keys(by_file) == 1
  for _, commands in pairs(by_file) do
    local _, ending_with = tables.group(commands, function(command)
      return command.rows[#command.rows]["peak-memory"]
    end)
    for _, command in ipairs(commands) do
      local alike = ending_with[command.rows[1]["peak-memory"]] or { command }
      if alike[1] ~= command or (#alike > 1 and not is_order_known) then
        withhold_peaks(command, units[command.entry])
      end
    end
  end
end

---@param name string
---@param params table
---@return string
local function go_name(name, params)
  local package = params.pkg and tostring(params.pkg)
  if package and name:sub(1, #package + 1) == package .. "/" then
    name = name:sub(#package + 2)
  end
  -- The "-1" stands for no number of CPUs, and keeps a name's own ending from being taken for one.
  return go.case_name(package, name .. "-" .. tostring(params.procs or "1"))
end

---@param name string
---@param params table
---@return string
local function hyperfine_name(name, params)
  local ending = ""
  for _, key in ipairs(text.keys(params)) do
    ending = ending .. "/" .. key .. "=" .. tostring(params[key])
  end
  if name:sub(-#ending) == ending then
    name = name:sub(1, -#ending - 1)
  end
  return hyperfine.case_name(name, params)
end

--- Returns the name that an imported entry would get today. At first, Go's package and number of CPUs, and
--- hyperfine's parameters, were in a name only if two cases would otherwise have shared it.
---@param entry luaperf.Entry
---@return string
local function current_name(entry)
  local params = entry.params or {}
  if next(params) and is_from_hyperfine(entry) then
    return hyperfine_name(entry.benchmark_name, params)
  elseif params.pkg or params.procs then
    return go_name(entry.benchmark_name, params)
  end
  return entry.benchmark_name
end

--- Gives imported cases today's names, wherever a run names them. A case keeps its name if the new one is taken.
---@param run luaperf.Run
---@param imported luaperf.Entry[]
local function migrate_names(run, imported)
  local is_taken = {}
  for _, entry in ipairs(run.benchmarks) do
    is_taken[entry.benchmark_name] = true
  end
  local new_names = {}
  for _, entry in ipairs(imported) do
    local name = current_name(entry)
    if not is_taken[name] and not new_names[entry.benchmark_name] then
      new_names[entry.benchmark_name] = name
      is_taken[name] = true
    end
  end
  for _, entry in ipairs(imported) do
    -- Go's number of CPUs is now only in the name.
    if entry.params and new_names[entry.benchmark_name] and not is_from_hyperfine(entry) then
      entry.params.procs = nil
    end
  end
  for _, item in ipairs(tables.join(run.benchmarks, run.comparisons)) do
    item.benchmark_name = new_names[item.benchmark_name] or item.benchmark_name
  end
  -- These tools have no targets, so a case's label is its name.
  for i, name in ipairs(run.added or {}) do
    run.added[i] = new_names[name] or name
  end
  local gate = run.gate --[[@as any]]
  for _, finding in ipairs(type(gate) == "table" and check.is_list(gate.findings) and gate.findings or {}) do
    if type(finding) == "table" then
      finding.name = new_names[finding.name] or finding.name
    end
  end
end

---@param loaded luaperf.Loaded
local function migrate_imports(loaded)
  local imported = {}
  for _, entry in ipairs(loaded.run.benchmarks) do
    if import.is_imported(entry) then
      table.insert(imported, entry)
      migrate_directions(entry, loaded.units[entry])
    end
  end
  local sides = tables.group(imported, function(entry)
    return entry.side or "head"
  end)
  for _, entries in ipairs(sides) do
    migrate_peaks(entries, loaded.units)
  end
  migrate_names(loaded.run, imported)
end

--- Brings a run to today's format, in place. Raises if its gate is damaged.
---@param loaded luaperf.Loaded A run that schema.lua has checked.
---@param format number The format in which it was stored.
function M.run(loaded, format)
  if format >= 2 then
    return
  end
  migrate_warnings(loaded.run.meta)
  for _, entry in ipairs(loaded.run.benchmarks) do
    migrate_first_call(entry)
    migrate_warnings(entry)
  end
  migrate_gate(loaded)
  migrate_imports(loaded)
end

--- Returns whether a store's cell must be read from its runs, because its file `meta` does not have what
--- they give today. It may lack the anchors, or be of another tool's results, which name no version of luaperf.
---@param cell_meta luaperf.CellMeta
---@return boolean
function M.is_outdated(cell_meta)
  return cell_meta.format < 2 and not (cell_meta.anchors and cell_meta.run.luaperf)
end

return M
