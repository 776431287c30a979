--- Reduces the rows of one benchmark and target to a figure for each metric. docs/internals/method.md explains
--- intervals, and why they are computed from processes. It runs in the tool.
local check = require "luaperf.agent.check"
local core = require "luaperf.core"
local statistics = require "luaperf.results.statistics"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"
local throughput = require "luaperf.results.throughput"

local M = {}

--- A row holds one timed batch of calls, or one process's counts. Each key that is not listed here is a
--- metric, and its value is per call.
---@class luaperf.Row
---@field run string The id of the run that measured it.
---@field process integer
---@field round integer? Numbers the batches of a process.
---@field iterations integer The number of calls.
---@field side "base"|"head"? In a comparison, the version that was measured: the old one or the new.
---@field pair integer? In a comparison, the same for both sides' processes that were measured together.
---@field [string] any

--- The figure of one metric, per call.
---@class luaperf.Estimate
---@field value number
---@field low number? The 99% interval, which is absent with fewer than two processes.
---@field high number?
---@field unit string
---@field exact boolean? Five processes or more all gave this value. A count of every call also held over a whole life.

--- What a result is of. Results that differ in one of the first three fields are never pooled.
---@class luaperf.Identity
---@field benchmark_name string
---@field target string
---@field lua string? The runtime, such as "LuaJIT 2.1". Results of other tools have none.
---@field lua_from "setting"|"target"? What chose the runtime, unless it is the default one: the setting `lua`, or the
--- benchmark's targets, whose runtimes are then rivals.

--- The results of one benchmark and target, or in a comparison those of one side of it.
---@class luaperf.Entry: luaperf.Identity
---@field side "base"|"head"|"anchor"|"bridge"? The last two are never stored; see history/anchoring/turns.lua.
---@field baseline string? The target that the spec names as the benchmark's baseline.
---@field params table<string, string|number|boolean>?
---@field results luaperf.Row[]
---@field total_iterations integer? The calls in `results`.
---@field lifetime_calls integer? The calls of its longest-lived process, after the warm-up.
---@field digests luaperf.Digests? What was measured.
---@field counts luaperf.Row[]? What was counted in passes of its own, apart from the timing.
---@field summary table<string, luaperf.Estimate>?
---@field missing table<string, string>? By metric: why it has no figure, and a remedy.
---@field notes table<string, string>? By metric: a limit of its figure.
---@field named table<string, true>? The events that the user named. It is absent if the default ones were counted.
---@field coverage table<string, number>? By metric: the share of the time that it was counted, if below 1.
---@field warnings string[]?
---@field warning_codes luaperf.Warning[]?
---@field better table<string, luaperf.Direction>? By metric: which way is better, where the benchmark says so.
---@field assume_exact table<string, boolean>? From another tool: the metrics that its file says never vary.
---@field fail_over luaperf.Thresholds? The gate's thresholds, where the spec sets them.
---@field anchors luaperf.Anchor[]? Its ratios to the fixed commits that it took turns with.
---@field unresolved boolean? It is too fast to tell from an empty call, so its time is an upper bound.
---@field gc string? The collector's mode, if it is not the run's.
---@field lua_release string? In a run, it is there only if it is not the run's.
---@field throughput table<string, number>? By metric: the amount of work in a call; see throughput.lua.
---@field call_facts luaperf.CallFacts? Only until the entry is added to a run.
---@field complexity luaperf.FamilyName? It is one size of a benchmark whose growth is fitted.
---@field profile luaperf.ProfileData? Where the cost of a call goes, if the entry was profiled.
---@field error string?

--- These keys of a row say where it comes from. They are not metrics.
M.RESERVED = { run = true, process = true, round = true, iterations = true, side = true, pair = true }

--- These keys of a row say what the machine was doing, in ns. They are not metrics either.
--- `preempted` is how long the thread was kept off the CPU, and `reference` is the time of a fixed workload.
M.EVIDENCE = { preempted = true, reference = true }

--- The rule for the calls that one row may stand for.
M.ITERATIONS = check.integer(1, check.MAX_WHOLE)

--- This many processes must agree before a count is called exact.
M.PROCESSES_FOR_EXACT = 5

--- These counts are exact only if one process counted them in as many calls as the longest-lived one made.
local COUNTS_EVERY_CALL = { ["lua.instructions"] = true, ["lua.allocations"] = true, ["lua.bytes"] = true }

--- The values of one metric, one for each process.
---@class luaperf.Series
---@field ids string[] Each process, as "RUN/PROCESS".
---@field values number[] The mean per call in each process.
---@field calls number[] The calls that each process made.
---@field constant boolean Every row had the same value.

--- Returns a metric's mean in each process. The rows of one process are not independent of each other, so
--- all statistics start from these means. There may be millions of rows, so the loop allocates nothing
--- for each row.
---@param entry luaperf.Entry|{ results: luaperf.Row[], counts: luaperf.Row[]? }
---@param metric string
---@param by_row? boolean Treat each row as a process of its own.
---@return luaperf.Series
function M.series(entry, metric, by_row)
  local null = core.null
  local ids = {}
  local places_by_id = {}
  local calls = {}
  -- As in statistics.mean, each process has its first value and the weighted sum of the differences from it.
  local values = {}
  local offsets = {}
  local constant = true
  -- The rows of a process are mostly adjacent, so its index is looked up only when the process changes.
  local run, process
  local place = 0
  for _, rows in ipairs({ entry.results, entry.counts }) do
    for i = 1, #rows do
      local row = rows[i]
      local value = row[metric]
      if value and value ~= null then
        if row.process ~= process or row.run ~= run or by_row then
          run = row.run
          process = row.process
          local id = run .. "/" .. (by_row and #ids or process)
          place = places_by_id[id]
          if not place then
            place = #ids + 1
            places_by_id[id] = place
            ids[place] = id
            values[place] = value
            offsets[place] = 0
            calls[place] = 0
          end
        end
        local weight = row.iterations + 0.0
        offsets[place] = offsets[place] + (value + 0.0 - values[place]) * weight
        calls[place] = calls[place] + weight
        constant = constant and value == values[1]
      end
    end
  end
  for i, offset in ipairs(offsets) do
    if offset ~= 0 then
      values[i] = values[i] + offset / calls[i]
    end
  end
  return { ids = ids, values = values, calls = calls, constant = constant }
end

--- Returns the total cost divided by the total calls. The estimate has an interval if there are at least two
--- processes, or, where every row has the same value, at least M.PROCESSES_FOR_EXACT.
---@param series luaperf.Series It must not be empty.
---@param unit string
---@return luaperf.Estimate
function M.estimate(series, unit)
  local value = statistics.mean(series.values, series.calls)
  local processes = #series.values
  local estimate = { value = value, unit = unit }
  if series.constant and processes >= M.PROCESSES_FOR_EXACT then
    estimate.low = value
    estimate.high = value
    -- Equal times only show that the clock is coarse, so a time is never exact.
    if unit ~= "ns" then
      estimate.exact = true
    end
  elseif not series.constant and processes > 1 then
    local margin = statistics.margin(series.values, series.calls)
    estimate.low = value - margin
    estimate.high = value + margin
    local has_negative = false
    for _, of_process in ipairs(series.values) do
      has_negative = has_negative or of_process < 0
    end
    if not has_negative then
      estimate.low = math.max(estimate.low, 0)
    end
  end
  return estimate
end

--- Returns whether a figure never varied. It may still not be exact, if only a part of a life was counted.
---@param estimate luaperf.Estimate
---@return boolean
function M.is_constant(estimate)
  return estimate.unit ~= "ns" and estimate.low == estimate.value and estimate.high == estimate.value
end

--- Returns the most calls of one process in a series.
---@param series luaperf.Series
---@return integer
function M.longest_process(series)
  local most = 0
  for _, calls in ipairs(series.calls) do
    most = math.max(most, calls)
  end
  return math.floor(most)
end

--- Replaces an entry's summary with one that is computed from its rows. A metric with no rows is left out,
--- unless it is a throughput.
---@param entry luaperf.Entry
---@param units table<string, string> Each metric to summarise, and its unit.
function M.summarize(entry, units)
  entry.summary = {}
  for metric, unit in pairs(units) do
    local series = M.series(entry, metric)
    if #series.ids > 0 then
      local estimate = M.estimate(series, unit)
      if
        estimate.exact
        and COUNTS_EVERY_CALL[metric]
        and M.longest_process(series) < (entry.lifetime_calls or 0)
      then
        estimate.exact = nil
      end
      entry.summary[metric] = estimate
    end
  end
  for metric, estimate in pairs(throughput.estimates(entry.throughput, entry.summary.runtime)) do
    entry.summary[metric] = entry.summary[metric] or estimate
  end
end

--- Gives each row a null for every key that only other rows have. The key cannot stay absent, because
--- in some tools' files an absent key means "as in the first row".
---@param rows luaperf.Row[] Changed in place. A row that lacks a key is replaced by a copy, since runs share rows.
function M.mark_gaps(rows)
  local nulls = {}
  for _, row in ipairs(rows) do
    for key in pairs(row) do
      nulls[key] = core.null
    end
  end
  for i, row in ipairs(rows) do
    for key in pairs(nulls) do
      if not row[key] then
        rows[i] = tables.merge(nulls, row)
        break
      end
    end
  end
end

--- Returns the fields that say what a result is of.
---@param item luaperf.Identity
---@return luaperf.Identity
function M.identity(item)
  return {
    benchmark_name = item.benchmark_name,
    target = item.target,
    lua = item.lua,
    lua_from = item.lua_from,
  }
end

--- Returns what the fit of an entry's growth is of.
---@param entry luaperf.Entry It has a `complexity`.
---@return luaperf.Identity
function M.family(entry)
  return tables.merge(M.identity(entry), { benchmark_name = entry.complexity.benchmark_name })
end

--- Returns the runtime that a result's label names, if it names one.
---@param item luaperf.Identity
---@return string?
function M.named_runtime(item)
  return item.lua_from == "setting" and item.lua or nil
end

--- Returns a string that an entry shares with its rivals. The runtimes of the setting `lua` are not rivals.
---@param item luaperf.Identity
---@return string
function M.rivals_key(item)
  return ("ss"):pack(item.benchmark_name, M.named_runtime(item) or "")
end

--- Returns a string that base and head share within one comparison, even in a `diff` of two runtimes.
---@param item luaperf.Identity
---@return string
function M.pair_key(item)
  return M.rivals_key(item) .. ("s"):pack(item.target)
end

--- Returns a string that an entry shares with its comparisons, and with the same case in other runs.
---@param item luaperf.Identity
---@return string
function M.case_key(item)
  return ("sss"):pack(item.benchmark_name, item.target, item.lua or "")
end

--- Returns a string that tells an entry from the others of its run.
---@param entry luaperf.Identity|{ side: string? }
---@return string
function M.key(entry)
  return M.case_key(entry) .. (entry.side or "")
end

--- Returns an entry's label without its runtime, such as "sort/n=100" or "decode/cjson".
---@param entry luaperf.Identity
---@return string
function M.bare_label(entry)
  return entry.benchmark_name .. (entry.target ~= "default" and "/" .. entry.target or "")
end

--- Returns the name under which an entry is shown, such as "sort/n=100" or "decode/cjson [LuaJIT 2.1]".
---@param entry luaperf.Identity
---@return string
function M.label(entry)
  local runtime = M.named_runtime(entry)
  return M.bare_label(entry) .. (runtime and (" [%s]"):format(runtime) or "")
end

--- Returns the name that an entry shares with its rivals, such as "decode [LuaJIT 2.1]".
---@param entry luaperf.Identity
---@return string
function M.case_label(entry)
  return M.label(tables.merge(M.identity(entry), { target = "default" }))
end

--- Returns the ids of the runs that measured some rows, sorted.
---@param rows luaperf.Row[]
---@return string[]
function M.run_ids(rows)
  local ids = {}
  for _, row in ipairs(rows) do
    ids[row.run] = true
  end
  return text.keys(ids)
end

--- Returns the number of calls that were timed.
---@param entry luaperf.Entry
---@return integer
function M.iterations(entry)
  local total = 0
  for _, row in ipairs(entry.results) do
    total = total + row.iterations
  end
  return total
end

return M
