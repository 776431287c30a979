--- The rows and sentences of a comparison of versions. The table and Markdown share these.
local figures = require "luaperf.report.figures"
local metrics = require "luaperf.results.metrics"
local number = require "luaperf.util.number"
local summary = require "luaperf.results.summary"

local M = {}

--- One row of a comparison, as text.
---@class luaperf.Change
---@field name string
---@field metric string
---@field base string
---@field head string
---@field change string
---@field interval string
---@field verdict string
---@field style luaperf.Style?
---@field vm_changes string[]? In a row of times: the change of each of M.VM_COLUMNS.

--- The counts that are shown beside the time.
M.VM_COLUMNS = { "lua.instructions", "lua.bytes" }

--- An unsure count has no row if one end of its interval is more than this many times the other.
local WIDEST_SHOWN = 3

--- Returns text such as "+2.1%", or "3.20×" for a doubling or more.
---@param ratio number
---@param like? number Another ratio, whose form this one takes.
---@return string
local function show_ratio(ratio, like)
  if ratio == math.huge then
    return "∞"
  elseif (like or ratio) >= 2 then
    return number.significant(ratio) .. "×"
  elseif ratio == 1 then
    return "0%"
  elseif math.abs(ratio - 1) < 5e-5 then
    return ratio > 1 and "+<0.01%" or "-<0.01%"
  end
  return (ratio > 1 and "+" or "") .. number.percent(ratio - 1)
end

---@param comparison luaperf.Comparison
---@return string
local function show_interval(comparison)
  if comparison.exact then
    return "exact"
  elseif not comparison.low then
    return "none"
  end
  return show_ratio(comparison.low, comparison.ratio)
    .. " to "
    .. show_ratio(comparison.high, comparison.ratio)
end

--- "Slower" suits only a time, so other metrics get other words for the same verdict.
---@param comparison luaperf.Comparison
---@param unit string
---@return string
local function show_verdict(comparison, unit)
  local words = {}
  if comparison.better == "higher" then
    words = { slower = "worse", faster = "better" }
  elseif unit ~= "ns" then
    words = { slower = "more", faster = "fewer" }
  end
  return words[comparison.verdict] or comparison.verdict
end

---@param name string
---@param metric string
---@return luaperf.Change
local function empty_row(name, metric)
  return { name = name, metric = metric, base = "-", head = "-", change = "", interval = "", verdict = "" }
end

---@param base luaperf.Entry?
---@param head luaperf.Entry
---@param metric string
---@param comparison luaperf.Comparison?
---@return luaperf.Change
local function row_of(base, head, metric, comparison)
  local row = empty_row(summary.label(head), metric)
  row.head = figures.value(head, metric)
  if base then
    row.base = figures.value(base, metric)
  end
  if head.error or (base and base.error) then
    row.verdict = "failed"
    row.style = "red"
  elseif comparison and head.summary[metric] then
    row.change = show_ratio(comparison.ratio)
    row.interval = show_interval(comparison)
    row.verdict = show_verdict(comparison, head.summary[metric].unit)
    row.style = figures.VERDICT_STYLES[comparison.verdict]
  elseif not base then
    row.verdict = "added"
  end
  return row
end

--- A count is shown beside the time only if it is exact, or has surely changed.
---@param comparison luaperf.Comparison?
---@return string
local function show_vm_change(comparison)
  if comparison and comparison.exact then
    return show_ratio(comparison.ratio)
  elseif comparison and comparison.verdict ~= "unsure" then
    return "~" .. show_ratio(comparison.ratio)
  end
  return ""
end

--- A count has no row if it is exactly equal, or too rare to say anything about.
---@param comparison luaperf.Comparison
---@param base luaperf.Estimate
---@param head luaperf.Estimate
---@return boolean
local function deserves_row(comparison, base, head)
  if comparison.exact then
    return comparison.ratio ~= 1
  elseif metrics.follows_chance(comparison.metric, math.max(base.value, head.value)) then
    return false
  end
  local too_wide = comparison.low and comparison.high > WIDEST_SHOWN * comparison.low
  return not (comparison.verdict == "unsure" and too_wide)
end

---@param name string
---@return luaperf.Change
local function removed_row(name)
  local row = empty_row(name, "runtime")
  row.base = ""
  row.verdict = "removed"
  row.style = "yellow"
  row.vm_changes = { "", "" }
  return row
end

---@param run luaperf.Run
---@return luaperf.Change[] times A row for each case.
---@return luaperf.Change[] others Rows for the other metrics.
function M.rows(run)
  local find_comparison = figures.comparison_finder(run)
  local bases = {}
  for _, entry in ipairs(run.benchmarks) do
    if entry.side == "base" then
      bases[summary.label(entry)] = entry
    end
  end
  local times = {}
  local others = {}
  for _, head in ipairs(run.benchmarks) do
    if head.side == "head" then
      local base = bases[summary.label(head)]
      local row = row_of(base, head, "runtime", find_comparison(head, "runtime"))
      row.vm_changes = {}
      for i, metric in ipairs(M.VM_COLUMNS) do
        row.vm_changes[i] = show_vm_change(find_comparison(head, metric))
      end
      table.insert(times, row)
      for _, metric in ipairs(metrics.names({ head })) do
        local comparison = find_comparison(head, metric)
        local before = base and base.summary and base.summary[metric]
        if
          metric ~= "runtime"
          and comparison
          and before
          and deserves_row(comparison, before, head.summary[metric])
        then
          table.insert(others, row_of(base, head, metric, comparison))
        end
      end
    end
  end
  for _, name in ipairs(run.removed) do
    table.insert(times, removed_row(name))
  end
  return times, others
end

---@param side { label: string, commit: string?, dirty: boolean? }
---@return string
local function describe_side(side)
  if not side.commit then
    return side.label
  end
  return ("%s (%s%s)"):format(side.label, side.commit:sub(1, 7), side.dirty and ", changed" or "")
end

--- Returns text such as "main (1a2b3c4) → working tree (1a2b3c4, changed)".
---@param run luaperf.Run
---@return string
function M.title(run)
  return describe_side(run.meta.base) .. " → " .. describe_side(run.meta.head)
end

--- Returns the sentences that say how to read a comparison.
---@param run luaperf.Run
---@return string
function M.legend(run)
  local legend =
    "Figures are per call. Intervals are 99%. ~ means not exact. Equal and rare counts have no row."
  local least_drift = math.huge
  local most_drift = 0
  for _, comparison in ipairs(run.comparisons) do
    if comparison.drift then
      least_drift = math.min(least_drift, comparison.drift)
      most_drift = math.max(most_drift, comparison.drift)
    end
  end
  if most_drift == 0 then
    return legend
  end
  local drift = show_ratio(least_drift)
  if show_ratio(most_drift) ~= drift then
    drift = drift .. " to " .. show_ratio(most_drift)
  end
  local correction =
    " A fixed workload's time changed by %s between the runs, and the changes of time are corrected for that."
  return legend .. correction:format(drift)
end

return M
