--- Reduces a comparison of versions to what changed.
---
--- A case has rows if something in it changed, or if it could not be judged. The other cases of each runtime share
--- one sentence, which gives the range that holds all their intervals: a change of that size could have been missed.
local changes = require "luaperf.report.changes"
local figures = require "luaperf.report.figures"
local grid = require "luaperf.util.grid"
local metrics = require "luaperf.results.metrics"
local relevance = require "luaperf.report.relevance"
local remarks = require "luaperf.report.remarks"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"
local verdict = require "luaperf.results.verdict"

local M = {}

---@class luaperf.Highlights
---@field rows luaperf.Change[] The worst case comes first. A case's row of times is followed by its other rows.
---@field unchanged string[] The sentences on the cases that have no rows.
---@field others luaperf.Change[]? A verbose report has the rows of other metrics apart from those of times.
---@field shown luaperf.Shown?
---@field legend string

--- The cases of the highest rank are listed first, and among them those whose time moved most.
local RANKS = { worse = 4, better = 3, failed = 2, unjudged = 1 }

--- The sentence names the unchanged cases if their names take no more room than this.
local NAMES_COLUMNS = 36

--- A case, with what is needed to choose its rows.
---@class luaperf.JudgedCase: luaperf.CaseSides
---@field comparisons table<string, luaperf.Comparison?> By metric.
---@field names string[] The metrics that were compared, without the time.
---@field asked table<string, boolean?> Those of them that the user asked for, or that a gate judges.

--- Returns, by the name of a case, the metrics that the gate has a threshold for.
---@param run luaperf.Run
---@return table<string, table<string, true>?>
local function gated_metrics(run)
  local gated = {}
  for _, finding in ipairs(run.gate and run.gate.findings or {}) do
    if finding.name and finding.metric then
      gated[finding.name] = gated[finding.name] or {}
      gated[finding.name][finding.metric] = true
    end
  end
  return gated
end

---@param sides luaperf.CaseSides
---@param find_comparison luaperf.ComparisonFinder
---@param gated table<string, true>
---@return luaperf.JudgedCase
local function judged_case(sides, find_comparison, gated)
  local head = sides.head
  local case = { base = sides.base, head = head, comparisons = {}, names = {}, asked = {} }
  for _, metric in ipairs(metrics.names({ head })) do
    case.comparisons[metric] = sides.base and find_comparison(head, metric)
    if case.comparisons[metric] and metric ~= "runtime" then
      table.insert(case.names, metric)
      -- Other tools give the time on the CPU unasked, and it only repeats the time.
      local is_repeat = metrics.follows_machine(metric) and not relevance.is_named(head, metric)
      case.asked[metric] = gated[metric] or (relevance.is_asked_for(head, metric) and not is_repeat)
    end
  end
  return case
end

--- Returns the comparisons of a case that found a change worth showing, with that of the time first.
---@param case luaperf.JudgedCase
---@return luaperf.Comparison[]
local function changes_in(case)
  local found = {}
  for _, metric in ipairs(tables.join({ "runtime" }, case.names)) do
    local comparison = case.comparisons[metric]
    local is_wanted = metric == "runtime" or case.asked[metric]
    if
      (is_wanted and relevance.differs(comparison)) or relevance.is_notable(comparison, case.base, case.head)
    then
      table.insert(found, comparison)
    end
  end
  return found
end

--- Returns whether nothing bounds the change of a case's time, or of a figure that was asked for and moved.
---@param case luaperf.JudgedCase
---@return boolean
local function lacks_interval(case)
  local time = case.comparisons.runtime
  if not next(case.comparisons) or (case.head.summary.runtime and not (time and time.low)) then
    return true
  end
  for metric, comparison in pairs(case.comparisons) do
    if case.asked[metric] and not comparison.low and comparison.ratio ~= 1 then
      return true
    end
  end
  return false
end

--- Returns a case's rank, or nil if it needs no rows.
---@param case luaperf.JudgedCase
---@return integer? rank
local function rank_of(case)
  if case.head.error or (case.base and case.base.error) then
    return RANKS.failed
  end
  local found = changes_in(case)
  for _, comparison in ipairs(found) do
    local decides = comparison == found[1] or case.asked[comparison.metric]
    if decides and comparison.verdict == "slower" then
      return RANKS.worse
    end
  end
  if #found > 0 then
    return RANKS.better
  elseif lacks_interval(case) then
    return RANKS.unjudged
  end
  return nil
end

--- Returns the rows of a case. A count that nobody asked for has one only if no other change is in sight.
---@param case luaperf.JudgedCase
---@param find_comparison luaperf.ComparisonFinder
---@return luaperf.Change[]
local function rows_of(case, find_comparison)
  local is_beside_time = tables.set(changes.VM_COLUMNS)
  local changed = {}
  local change_is_in_sight = false
  for _, comparison in ipairs(changes_in(case)) do
    local metric = comparison.metric
    changed[metric] = true
    change_is_in_sight = change_is_in_sight
      or metric == "runtime"
      or is_beside_time[metric]
      or case.asked[metric]
  end
  local time_row = changes.time_row(case, find_comparison)
  local rows = { time_row }
  for _, metric in ipairs(case.names) do
    local comparison = assert(case.comparisons[metric])
    local is_equal = verdict.is_constant(comparison) and comparison.ratio == 1
    local is_wanted = case.asked[metric] and (not is_equal or relevance.is_named(case.head, metric))
    if is_wanted or (changed[metric] and not change_is_in_sight) then
      table.insert(rows, changes.row(case.base, case.head, metric, comparison))
      time_row.vm_changes[metric] = nil
    end
  end
  return rows
end

--- Returns words such as "time within -1.2% to +0.80%" for one metric of the cases that did not change.
---@param metric string
---@param comparisons luaperf.Comparison[]
---@return string
local function describe_range(metric, comparisons)
  local title = metric == "runtime" and "time" or metric
  local low = 1
  local high = 1
  for _, comparison in ipairs(comparisons) do
    if not comparison.low then
      return title .. " has no interval"
    end
    low = math.min(low, comparison.low)
    high = math.max(high, comparison.high)
  end
  if low == high then
    return title .. " equal"
  end
  return ("%s within %s to %s"):format(title, changes.show_ratio(low), changes.show_ratio(high))
end

---@param cases luaperf.JudgedCase[] Their labels name the same runtime, or none.
---@param has_others boolean Other cases of that runtime have rows.
---@return string
local function describe_unchanged(cases, has_others)
  local names = {}
  local heads = {}
  local by_metric = {}
  for i, case in ipairs(cases) do
    names[i] = summary.bare_label(case.head)
    heads[i] = case.head
    for metric, comparison in pairs(case.comparisons) do
      if metric == "runtime" or case.asked[metric] then
        by_metric[metric] = by_metric[metric] or {}
        table.insert(by_metric[metric], comparison)
      end
    end
  end
  local subject = table.concat(names, ", ")
  if #cases > 1 and grid.width(subject) > NAMES_COLUMNS then
    subject = ("%d %scases"):format(#cases, has_others and "other " or "")
  end
  local runtime = summary.named_runtime(heads[1])
  if runtime then
    subject = subject .. " on " .. runtime
  end
  local ranges = {}
  for _, metric in ipairs(metrics.names(heads)) do
    if by_metric[metric] then
      table.insert(ranges, describe_range(metric, by_metric[metric]))
    end
  end
  return ("No change found in %s%s%s."):format(
    subject,
    #ranges > 0 and ": " or "",
    table.concat(ranges, ", ")
  )
end

---@param case luaperf.JudgedCase
---@return string
local function runtime_of(case)
  return summary.named_runtime(case.head) or ""
end

--- Returns a sentence for each runtime that has cases without rows.
---@param unchanged luaperf.JudgedCase[]
---@param listed luaperf.JudgedCase[]
---@param has_removed boolean
---@return string[]
local function unchanged_sentences(unchanged, listed, has_removed)
  local _, listed_by_runtime = tables.group(listed, runtime_of)
  local sentences = {}
  for i, cases in ipairs((tables.group(unchanged, runtime_of))) do
    sentences[i] = describe_unchanged(cases, has_removed or listed_by_runtime[runtime_of(cases[1])] ~= nil)
  end
  return sentences
end

---@param run luaperf.Run
---@param rows luaperf.Change[]
---@param shown luaperf.Shown
---@return string
local function legend_of(run, rows, shown)
  local sentences = { #rows > 0 and "Per call, with 99% intervals." or "Intervals are 99%." }
  for _, row in ipairs(rows) do
    local cells = tables.join({ row.base, row.head }, changes.vm_cells(row, changes.VM_COLUMNS))
    if table.concat(cells):find("~", 1, true) then
      table.insert(sentences, "~ is not exact.")
      break
    end
  end
  return table.concat(tables.join(sentences, changes.drift(run), remarks.uncounted(run, shown)), " ")
end

--- Returns how far a case's time moved, in either direction.
---@param case luaperf.JudgedCase
---@return number
local function size_of(case)
  local time = case.comparisons.runtime
  return time and relevance.differs(time) and math.max(time.ratio, 1 / time.ratio) or 1
end

---@param run luaperf.Run A comparison of versions.
---@return luaperf.Highlights
function M.of(run)
  local find_comparison = figures.comparison_finder(run)
  local gated = gated_metrics(run)
  local listed = {}
  local unchanged = {}
  for _, sides in ipairs(changes.cases(run)) do
    local case = judged_case(sides, find_comparison, gated[summary.label(sides.head)] or {})
    table.insert(rank_of(case) and listed or unchanged, case)
  end
  listed = tables.ranked(tables.ranked(listed, size_of), rank_of)

  local rows = {}
  for _, case in ipairs(listed) do
    tables.append(rows, rows_of(case, find_comparison))
  end
  tables.append(rows, changes.removed_rows(run))
  local shown = tables.set(changes.vm_columns(rows))
  for _, row in ipairs(rows) do
    shown[row.metric] = true
  end
  return {
    rows = rows,
    unchanged = unchanged_sentences(unchanged, listed, #(run.removed or {}) > 0),
    shown = shown,
    legend = legend_of(run, rows, shown),
  }
end

--- Returns what a verbose report shows, in the same form.
---@param run luaperf.Run A comparison of versions.
---@return luaperf.Highlights
function M.all(run)
  local times, others = changes.rows(run)
  local legend =
    "Figures are per call. Intervals are 99%. ~ means not exact. Equal and rare counts have no row."
  return {
    rows = times,
    others = others,
    unchanged = {},
    legend = table.concat(tables.join({ legend }, changes.drift(run)), " "),
  }
end

return M
