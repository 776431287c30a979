--- Reduces the rows of one benchmark and target to a figure for each metric.
local core = require "luaperf.core"
local statistics = require "luaperf.results.statistics"

local M = {}

--- One timed batch, or one process's counts. Any other key is a metric, per call.
---@class luaperf.Row
---@field run string
---@field process integer
---@field round integer?
---@field iterations integer
---@field side "base"|"head"?
---@field pair integer?
---@field [string] any

---@class luaperf.Estimate
---@field value number
---@field low number? The 99% interval, which takes two processes or more.
---@field high number?
---@field unit string
---@field exact boolean? Five processes or more all gave this value.

---@class luaperf.Entry
---@field benchmark_name string
---@field target string
---@field side "base"|"head"?
---@field baseline string? The target that its spec names as that.
---@field params table<string, string|number|boolean>?
---@field results luaperf.Row[]
---@field total_iterations integer? The calls in `results`.
---@field counts luaperf.Row[]? What was counted in passes of its own, apart from the timing.
---@field summary table<string, luaperf.Estimate>?
---@field missing table<string, string>? Metric: the reason, and a remedy.
---@field notes table<string, string>? Metric: a limit of its figure.
---@field coverage table<string, number>? Metric: the share of time it was counted, if below 1.
---@field warnings string[]?
---@field warning_codes luaperf.Warning[]?
---@field better table<string, luaperf.Direction>? By metric: which way is better, where the benchmark says so.
---@field fail_over luaperf.Thresholds? The gate's thresholds, where the spec sets them.
---@field unresolved boolean? Too fast to tell from an empty call: the time is an upper bound.
---@field gc string? The collector's mode, if it is not the run's.
---@field error string?

M.RESERVED = { run = true, process = true, round = true, iterations = true, side = true, pair = true }

--- In a row, but no metric: what the machine was doing, in ns.
M.EVIDENCE = { preempted = true, reference = true }

--- Processes that must agree before a count is called exact.
M.PROCESSES_FOR_EXACT = 5
M.WITNESSES = M.PROCESSES_FOR_EXACT

---@class luaperf.Series One metric, with a value for each process.
---@field ids string[]
---@field values number[] Per call.
---@field calls number[]
---@field constant boolean Every row had the same value.

--- Samples of one process are not independent, so a process is the unit of all statistics.
---@param entry luaperf.Entry
---@param metric string
---@param by_row? boolean Take each row for a process.
---@return luaperf.Series
function M.series(entry, metric, by_row)
  local ids, firsts, offsets, calls, places, null = {}, {}, {}, {}, {}, core.null
  local constant, run, process, place = true, nil, nil, 0
  for _, rows in ipairs({ entry.results, entry.counts }) do
    for i = 1, #rows do
      local row = rows[i]
      local value = row[metric]
      if value and value ~= null then
        if row.process ~= process or row.run ~= run or by_row then
          run, process = row.run, row.process
          local id = run .. "/" .. (by_row and #ids or process)
          place = places[id] or #ids + 1
          if not ids[place] then
            ids[place], places[id], firsts[place], offsets[place], calls[place] = id, place, value, 0, 0
          end
        end
        -- As in statistics.mean, so that equal values give that very value.
        local weight = row.iterations + 0.0
        offsets[place], calls[place] =
          offsets[place] + (value + 0.0 - firsts[place]) * weight, calls[place] + weight
        constant = constant and value == firsts[1]
      end
    end
  end
  for i, offset in ipairs(offsets) do
    firsts[i] = offset == 0 and firsts[i] or firsts[i] + offset / calls[i]
  end
  return { ids = ids, values = firsts, calls = calls, constant = constant }
end

--- Total cost over total calls, and its interval.
---@param series luaperf.Series Not empty.
---@param unit string
---@return luaperf.Estimate
function M.estimate(series, unit)
  local value, processes = statistics.mean(series.values, series.calls), #series.values
  local estimate = { value = value, unit = unit }
  if series.constant and processes >= M.PROCESSES_FOR_EXACT then
    estimate.low, estimate.high, estimate.exact = value, value, unit ~= "ns" or nil
  elseif processes > 1 and not series.constant then
    local margin = statistics.margin(series.values, series.calls)
    local negative = false
    for _, one in ipairs(series.values) do
      negative = negative or one < 0
    end
    estimate.low, estimate.high = negative and value - margin or math.max(value - margin, 0), value + margin
  end
  return estimate
end

--- Sets the entry's summary from its rows.
---@param entry luaperf.Entry
---@param units table<string, string> Each metric to summarise, and its unit.
function M.summarize(entry, units)
  entry.summary = {}
  for metric, unit in pairs(units) do
    local series = M.series(entry, metric)
    entry.summary[metric] = series.ids[1] and M.estimate(series, unit) or nil
  end
end

--- Returns every key that some of the rows have.
---@param rows luaperf.Row[]
---@return table<string, true>
function M.row_keys(rows)
  local keys = {}
  for _, row in ipairs(rows) do
    for key in pairs(row) do
      keys[key] = true
    end
  end
  return keys
end

--- Gives each row a null for every key that only other rows have. The key cannot stay absent, because
--- in some tools' files that means "as in the first row".
---@param rows luaperf.Row[] Changed in place.
function M.mark_gaps(rows)
  local keys = M.row_keys(rows)
  for _, row in ipairs(rows) do
    for key in pairs(keys) do
      row[key] = row[key] or core.null
    end
  end
end

--- What tells an entry from the others of its run.
---@param entry { benchmark_name: string, target: string, side: string? }
---@return string
function M.key(entry)
  return ("sss"):pack(entry.benchmark_name, entry.target, entry.side or "")
end

--- Such as "sort/n=100" or "decode/cjson".
---@param entry { benchmark_name: string, target: string }
---@return string
function M.label(entry)
  return entry.benchmark_name .. (entry.target ~= "default" and "/" .. entry.target or "")
end

--- The calls that were timed.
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
