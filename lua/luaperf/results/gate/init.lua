--- Decides whether a comparison may pass in CI.
local check = require "luaperf.util.check"
local metrics = require "luaperf.results.metrics"
local statistics = require "luaperf.results.statistics"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"

local M = {}

---@class luaperf.GateOptions
---@field fail_over number? Fail if a case is confidently slower by more than this share, such as 0.02.
---@field metric string? What the gate looks at; "runtime".

---@type table<string, luaperf.Rule>
M.RULES = {
  metric = check.of_type("string"),
  fail_over = {
    "a share of 0 or more, such as 0.02",
    function(value)
      return type(value) == "number" and value >= 0 and value < math.huge
    end,
  },
}

--- The two sides of one target of one case.
---@class luaperf.Pair
---@field base luaperf.Entry
---@field head luaperf.Entry
---@field judge fun(metric: string, risk: number?): luaperf.Comparison?
---@field again fun()? Replaces the entries with a new measurement.

---@class luaperf.Gate
---@field metric string
---@field fail_over number
---@field passed boolean?
---@field regressions string[]
---@field unconfirmed string[] Over the threshold, but no more than chance explains among this many cases.
---@field unjudged string[] With no interval for the metric.
---@field judged integer
---@field problems string[]? Other reasons not to pass.

---@param pair luaperf.Pair
---@param gate luaperf.Gate
---@param risk number?
---@return boolean
local function regressed(pair, gate, risk)
  local judged = not (pair.base.error or pair.head.error) and pair.judge(gate.metric, risk)
  -- The margin keeps 102 against 100 from being "over 2%" by rounding.
  return judged and judged.verdict == "slower" and judged.ratio > 1 + gate.fail_over + 1e-12 or false
end

--- Looks for regressions. The risk of a false one is shared out over the cases, so that many trip the
--- gate no more often than one. Where a suspect can be measured again, half of it is kept for that.
---@param pairs luaperf.Pair[]
---@param options luaperf.GateOptions
---@return luaperf.Gate? gate Nil if none was asked for.
function M.apply(pairs, options)
  if not options.fail_over then
    return nil
  end
  local gate = { metric = options.metric or "runtime", fail_over = options.fail_over }
  gate.regressions, gate.unconfirmed, gate.unjudged = {}, {}, {}
  local judged = {}
  for _, pair in ipairs(pairs) do
    local failed = pair.base.error or pair.head.error
    local comparison = not failed and pair.judge(gate.metric)
    judged[#judged + 1] = comparison and comparison.low and pair or nil
    gate.unjudged[#gate.unjudged + 1] = not failed
        and not (comparison and comparison.low)
        and summary.label(pair.head)
      or nil
  end
  gate.judged = #judged
  for _, pair in ipairs(judged) do
    local second_chance = pair.again and #judged > 1
    if regressed(pair, gate) then
      local confirmed = regressed(pair, gate, statistics.RISK / #judged / (second_chance and 2 or 1))
      if second_chance and not confirmed then
        pair.again()
        confirmed = regressed(pair, gate, math.min(statistics.RISK, 1 / #judged))
      end
      table.insert(confirmed and gate.regressions or gate.unconfirmed, summary.label(pair.head))
    end
  end
  return gate
end

--- What was not measured cannot be said to be fine.
---@param gate luaperf.Gate
---@param run luaperf.Run
---@param problems? string[] Known already.
---@return luaperf.Gate
function M.conclude(gate, run, problems)
  gate.problems = problems or {}
  for _, entry in ipairs(run.benchmarks) do
    gate.problems[#gate.problems + 1] = entry.error
      and ("%s failed on %s"):format(summary.label(entry), entry.side)
  end
  for _, name in ipairs(run.removed) do
    gate.problems[#gate.problems + 1] = name .. " was removed"
  end
  if gate.judged == 0 then
    local metric_names = metrics.names(run.benchmarks)
    local hint = metric_names[1]
      and not tables.set(metric_names)[gate.metric]
      and "; the metrics are " .. table.concat(metric_names, ", ")
    gate.problems[#gate.problems + 1] = ("no case could be judged on '%s'%s"):format(gate.metric, hint or "")
  end
  gate.passed = not gate.regressions[1] and not gate.problems[1]
  return gate
end

return M
