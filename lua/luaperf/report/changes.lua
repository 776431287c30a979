--- The rows and sentences of a comparison of versions.
local figures = require "luaperf.report.figures"
local metrics = require "luaperf.results.metrics"
local number = require "luaperf.util.number"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"
local verdict = require "luaperf.results.verdict"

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
---@field vm_changes table<string, string?>? In a row of times: the change of each of M.VM_COLUMNS, if it is known.

--- The two entries of one case. Base has none for a case that was added.
---@class luaperf.CaseSides
---@field base luaperf.Entry?
---@field head luaperf.Entry

--- The counts that are shown beside the time.
M.VM_COLUMNS = { "lua.instructions", "lua.bytes" }

--- An unsure count has no row if one end of its interval is more than this many times the other.
local WIDEST_SHOWN = 3

--- Returns text such as "+2.1%", or "3.20×" for a doubling or more.
---@param ratio number
---@param like? number Another ratio, whose form this one takes.
---@return string
function M.show_ratio(ratio, like)
  if ratio == math.huge then
    return "∞"
  elseif (like or ratio) >= 2 then
    return number.significant(ratio) .. "×"
  elseif ratio == 1 then
    return "0%"
  elseif math.abs(ratio - 1) < 5e-5 then
    return ratio > 1 and "+0.00%" or "-0.00%"
  end
  return (ratio > 1 and "+" or "") .. number.percent(ratio - 1)
end

--- Returns text such as "+1.2% to +3.0%", "exact" or "none".
---@param comparison luaperf.Comparison
---@return string
function M.show_interval(comparison)
  if comparison.exact then
    return "exact"
  elseif not comparison.low then
    return "none"
  elseif comparison.low == math.huge then
    return "from 0"
  elseif verdict.is_constant(comparison) then
    return "constant"
  end
  return M.show_ratio(comparison.low, comparison.ratio)
    .. " to "
    .. M.show_ratio(comparison.high, comparison.ratio)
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

--- Returns the row of one metric of a case.
---@param base luaperf.Entry?
---@param head luaperf.Entry
---@param metric string
---@param comparison luaperf.Comparison?
---@return luaperf.Change
function M.row(base, head, metric, comparison)
  local row = empty_row(summary.label(head), metric)
  row.head = figures.value(head, metric)
  if base then
    row.base = figures.value(base, metric)
  end
  if head.error or (base and base.error) then
    row.verdict = "failed"
    row.style = "red"
  elseif comparison and head.summary[metric] then
    row.change = M.show_ratio(comparison.ratio)
    row.interval = M.show_interval(comparison)
    row.verdict = show_verdict(comparison, head.summary[metric].unit)
    row.style = figures.VERDICT_STYLES[comparison.verdict]
  elseif not base then
    row.verdict = "added"
  end
  return row
end

--- A count is shown beside the time only if it is exact, or has surely changed.
---@param comparison luaperf.Comparison?
---@return string?
local function show_vm_change(comparison)
  if comparison and comparison.exact then
    return M.show_ratio(comparison.ratio)
  elseif comparison and comparison.verdict ~= "unsure" then
    return "~" .. M.show_ratio(comparison.ratio)
  end
  return nil
end

--- A count has no row if it is exactly equal, or too rare to say anything about.
---@param comparison luaperf.Comparison
---@param base luaperf.Estimate
---@param head luaperf.Estimate
---@return boolean
local function deserves_row(comparison, base, head)
  if verdict.is_constant(comparison) then
    return comparison.ratio ~= 1
  elseif metrics.follows_chance(comparison.metric, math.max(base.value, head.value)) then
    return false
  end
  local too_wide = comparison.low and comparison.high > WIDEST_SHOWN * comparison.low
  return not (comparison.verdict == "unsure" and too_wide)
end

--- Returns a row for each case that only base has.
---@param run luaperf.Run
---@return luaperf.Change[]
function M.removed_rows(run)
  local rows = {}
  for i, name in ipairs(run.removed or {}) do
    rows[i] = empty_row(name, "runtime")
    rows[i].base = ""
    rows[i].verdict = "removed"
    rows[i].style = "yellow"
  end
  return rows
end

--- Returns a case's row of times.
---@param sides luaperf.CaseSides
---@param find_comparison luaperf.ComparisonFinder
---@return luaperf.Change
function M.time_row(sides, find_comparison)
  local row = M.row(sides.base, sides.head, "runtime", find_comparison(sides.head, "runtime"))
  row.vm_changes = {}
  for _, metric in ipairs(M.VM_COLUMNS) do
    row.vm_changes[metric] = show_vm_change(find_comparison(sides.head, metric))
  end
  return row
end

--- Returns the entries of each case that head has.
---@param run luaperf.Run
---@return luaperf.CaseSides[]
function M.cases(run)
  local bases = {}
  for _, entry in ipairs(run.benchmarks) do
    if entry.side == "base" then
      bases[summary.label(entry)] = entry
    end
  end
  local cases = {}
  for _, head in ipairs(run.benchmarks) do
    if head.side == "head" then
      table.insert(cases, { base = bases[summary.label(head)], head = head })
    end
  end
  return cases
end

--- Returns all the rows of a verbose report.
---@param run luaperf.Run
---@return luaperf.Change[] times A row for each case.
---@return luaperf.Change[] others Rows for the other metrics.
function M.rows(run)
  local find_comparison = figures.comparison_finder(run)
  local times = {}
  local others = {}
  for _, sides in ipairs(M.cases(run)) do
    local base, head = sides.base, sides.head
    table.insert(times, M.time_row(sides, find_comparison))
    for _, metric in ipairs(metrics.names({ head })) do
      local comparison = metric ~= "runtime" and find_comparison(head, metric)
      local before = base and base.summary and base.summary[metric]
      if comparison and before and deserves_row(comparison, before, head.summary[metric]) then
        table.insert(others, M.row(base, head, metric, comparison))
      end
    end
  end
  return tables.join(times, M.removed_rows(run)), others
end

--- Returns those of M.VM_COLUMNS in which some row has something to show.
---@param rows luaperf.Change[]
---@return string[]
function M.vm_columns(rows)
  local columns = {}
  for _, metric in ipairs(M.VM_COLUMNS) do
    for _, row in ipairs(rows) do
      if row.vm_changes and row.vm_changes[metric] then
        table.insert(columns, metric)
        break
      end
    end
  end
  return columns
end

--- Returns a row's cell for each of the columns that M.vm_columns returned.
---@param row luaperf.Change
---@param columns string[]
---@return string[]
function M.vm_cells(row, columns)
  local cells = {}
  for i, metric in ipairs(columns) do
    cells[i] = row.vm_changes and row.vm_changes[metric] or ""
  end
  return cells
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

--- Returns a sentence on how the times were corrected for the machine's drift, or none if they were not.
---@param run luaperf.Run
---@return string[] sentences
function M.drift(run)
  local least_drift = math.huge
  local most_drift = 0
  for _, comparison in ipairs(run.comparisons) do
    if comparison.drift then
      least_drift = math.min(least_drift, comparison.drift)
      most_drift = math.max(most_drift, comparison.drift)
    end
  end
  if most_drift == 0 then
    return {}
  end
  local drift = M.show_ratio(least_drift)
  if M.show_ratio(most_drift) ~= drift then
    drift = drift .. " to " .. M.show_ratio(most_drift)
  end
  local correction =
    "A fixed workload's time changed by %s between the runs, and the changes of time are corrected for that."
  return { correction:format(drift) }
end

return M
