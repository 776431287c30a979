--- Decides whether a gate may stop measuring a case before its time is up, because the case is cleared. Pure.
local findings = require "luaperf.results.gate.findings"
local patterns = require "luaperf.bench.measure.patterns"
local verdict = require "luaperf.results.verdict"

local M = {}

--- Each early look is a chance of clearing a case by luck. So it uses an interval with this risk, which is
--- wider than the usual one. measure/sampling.lua says when the looks come.
local RISK = 0.002

--- The machine seldom makes a spike of this size by itself.
local LARGE_SPIKE_NS = 0.5e6

--- Returns the share of a pilot's time that went to large spikes, which are calls that took much longer than
--- their neighbours.
---@param measurement luaperf.Measurement
---@return number
local function spike_share(measurement)
  local steps = measurement.pilot.steps
  local excess_ns = 0
  for _, spike in ipairs(patterns.spikes(steps)) do
    if spike.excess_ns >= LARGE_SPIKE_NS then
      excess_ns = excess_ns + spike.excess_ns
    end
  end
  local _, total_ns = patterns.cost(steps)
  return excess_ns / math.max(total_ns, 1)
end

---@param base luaperf.Entry
---@param head luaperf.Entry
---@param thresholds table<string, number>
---@return boolean
local function is_cleared(base, head, thresholds)
  local function judge(metric)
    return verdict.judge(base, head, metric, RISK)
  end
  local pair = { base = base, head = head, judge = judge, interval_remedy = "" }
  local has_cleared_metric = false
  for _, finding in ipairs(findings.of_pair(pair, thresholds, RISK)) do
    if finding.outcome == "cleared" then
      has_cleared_metric = true
    elseif finding.outcome ~= "ungated" then
      return false
    end
  end
  return has_cleared_metric
end

--- Returns the test for stopping early, or nil if a case is to get all of its time. A fit of the growth needs
--- precise times, and not only a ratio.
---@param case luaperf.Case
---@param thresholds table<string, number> By metric.
---@return luaperf.EarlyStop?
function M.test_for(case, thresholds)
  if not next(thresholds) or case.complexity then
    return nil
  end
  return function(measurements, groups)
    local base, head = table.unpack(measurements)
    if not head then
      return false
    end
    -- The pilot has run for longer than the first teams. They may have missed a rare cost that it saw.
    if spike_share(head) - spike_share(base) > (thresholds.runtime or math.huge) then
      return false
    end
    for _, entries in ipairs(groups) do
      if not is_cleared(entries[1], entries[2], thresholds) then
        return false
      end
    end
    return true
  end
end

return M
