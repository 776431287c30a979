--- The rows and sentences of a comparison of versions, shared by the table and Markdown.
local figures = require "luaperf.report.figures"
local metrics = require "luaperf.results.metrics"
local number = require "luaperf.util.number"
local summary = require "luaperf.results.summary"

local M = {}

---@class luaperf.Change
---@field name string
---@field metric string
---@field base string
---@field head string
---@field change string
---@field interval string
---@field verdict string
---@field style luaperf.Style?
---@field beside string[]? For the time: the changes of the VM's counts.

M.BESIDE = { "lua.instructions", "lua.bytes" }

local STYLES = { slower = "red", faster = "green", unsure = "dim" }
local FOR_COUNTS = { slower = "more", faster = "fewer" }

--- Such as "+2.1%", or "3.20×" for more than a doubling.
---@param ratio number
---@param like? number Another ratio, whose form this one takes.
---@return string
local function relative(ratio, like)
  if ratio == math.huge then
    return "∞"
  elseif (like or ratio) >= 2 then
    return number.significant(ratio) .. "×"
  elseif math.abs(ratio - 1) < 5e-5 then
    return ratio == 1 and "0%" or ratio > 1 and "+<0.01%" or "-<0.01%"
  end
  return (ratio > 1 and "+" or "") .. number.percent(ratio - 1)
end

---@param pair table<"base"|"head", luaperf.Entry>
---@param metric string
---@param comparison luaperf.Comparison?
---@return luaperf.Change
local function change_of(pair, metric, comparison)
  local row = { name = summary.label(pair.head), metric = metric, change = "", interval = "", verdict = "" }
  row.base, row.head = pair.base and figures.value(pair.base, metric) or "-", figures.value(pair.head, metric)
  if comparison then
    local counted = pair.head.summary[metric].unit ~= "ns"
    row.change, row.style = relative(comparison.ratio), STYLES[comparison.verdict]
    row.verdict = counted and FOR_COUNTS[comparison.verdict] or comparison.verdict
    row.interval = comparison.exact and "exact"
      or comparison.low and relative(comparison.low, comparison.ratio) .. " to " .. relative(
        comparison.high,
        comparison.ratio
      )
      or "none"
  elseif pair.head.error or pair.base and pair.base.error then
    row.verdict, row.style = "failed", "red"
  else
    row.verdict = pair.base and "" or "added"
  end
  return row
end

--- Only a count that is exact, or surely changed, is shown beside the time.
---@param comparison luaperf.Comparison?
---@return string
local function beside(comparison)
  local sure = comparison and (comparison.exact or comparison.verdict ~= "unsure")
  return comparison and sure and (comparison.exact and "" or "~") .. relative(comparison.ratio) or ""
end

---@param run luaperf.Run
---@return luaperf.Change[] times
---@return luaperf.Change[] others Without the counts that are exactly equal, or too rare to say anything of.
function M.rows(run)
  local find, times, others = figures.index(run), {}, {}
  for i, head in ipairs(run.benchmarks) do
    if head.side == "head" then
      local before = run.benchmarks[i - 1]
      local pair = { base = before and before.side == "base" and before or nil, head = head }
      times[#times + 1] = change_of(pair, "runtime", find(head, "runtime"))
      times[#times].beside = { beside(find(head, M.BESIDE[1])), beside(find(head, M.BESIDE[2])) }
      for _, metric in ipairs(metrics.names({ head })) do
        local comparison = metric ~= "runtime" and find(head, metric)
        others[#others + 1] = comparison
            and not (comparison.exact and comparison.ratio == 1)
            and not (comparison.verdict == "unsure" and comparison.low and comparison.high > 3 * comparison.low)
            and change_of(pair, metric, comparison)
          or nil
      end
    end
  end
  for _, name in ipairs(run.removed) do
    times[#times + 1] = {
      name = name,
      base = "",
      head = "-",
      change = "",
      interval = "",
      verdict = "removed",
      style = "yellow",
      beside = { "", "" },
    }
  end
  return times, others
end

--- Such as "main (1a2b3c4) → working tree (1a2b3c4, changed)".
---@param run luaperf.Run
---@return string
function M.title(run)
  local names = {}
  for i, side in ipairs({ run.meta.base, run.meta.head }) do
    local commit = side.commit and side.commit:sub(1, 7) .. (side.dirty and ", changed" or "")
    names[i] = side.label .. (commit and " (" .. commit .. ")" or "")
  end
  return ("%s → %s"):format(names[1], names[2])
end

---@param run luaperf.Run
---@return string
function M.legend(run)
  local least, most = math.huge, 0
  for _, comparison in ipairs(run.comparisons) do
    least, most = math.min(least, comparison.drift or least), math.max(most, comparison.drift or most)
  end
  local drift = relative(least) .. (relative(least) ~= relative(most) and " to " .. relative(most) or "")
  return "Figures are per call, and intervals 99%. ~ is not exact. Equal and rare counts have no row."
    .. (
      most > 0
        and (" A fixed workload's time changed by %s between the runs, and the changes of time are corrected for that."):format(
          drift
        )
      or ""
    )
end

--- What the gate found, or that nothing could be compared.
---@param run luaperf.Run
---@return string? words
---@return boolean passed
function M.outcome(run)
  local gate = run.gate
  if not gate then
    return not run.comparisons[1] and not run.meta.interrupted and "FAILED: there was nothing to compare."
      or nil,
      false
  end
  local limit, parts = number.percent(gate.fail_over), {}
  local function add(names, words)
    parts[#parts + 1] = names[1] and words .. table.concat(names, ", ") .. "."
  end
  parts[1] = gate.passed
      and ("PASSED: no case is confidently up by more than %s in %s."):format(limit, gate.metric)
    or "FAILED."
  add(gate.regressions, ("Up by more than %s in %s: "):format(limit, gate.metric))
  add(gate.problems, "Not all could be checked: ")
  add(
    gate.unconfirmed,
    ("Over the limit, but not confirmed against chance among %d cases: "):format(gate.judged)
  )
  add(gate.judged > 0 and gate.unjudged or {}, "Not judged: ")
  return table.concat(parts, " "), gate.passed
end

return M
