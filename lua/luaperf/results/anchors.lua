--- The ratios that an entry stores against anchors: makes them, checks them and pools them. It runs in the tool.
---
--- An anchor and the entry took turns and met the same machine, so their ratio does not depend on its speed.
local check = require "luaperf.agent.check"
local core = require "luaperf.core"
local json = require "luaperf.util.json"
local metrics = require "luaperf.results.metrics"
local text = require "luaperf.util.text"
local verdict = require "luaperf.results.verdict"

local M = {}

--- An entry's figure divided by the anchor's, with the 99% interval.
---@class luaperf.AnchorRatio
---@field ratio number
---@field low number
---@field high number

--- What one run measured against one anchor.
---@class luaperf.Anchor
---@field commit string The anchor.
---@field run string The id of the run.
---@field spec string? A digest of the spec file that the entry ran.
---@field workload string? The digest of the workload that the anchor ran.
---@field bridge boolean? It is an earlier anchor, which was measured only to join the two series.
---@field ratios table<string, luaperf.AnchorRatio> By metric.

--- No two versions of a program differ by more than this factor. The limit keeps products of ratios finite.
local MAX_RATIO = 1e12

---@type luaperf.Rule
local RATIO = {
  "a number from 1e-12 to 1e12",
  function(value)
    return type(value) == "number" and value >= 1 / MAX_RATIO and value <= MAX_RATIO
  end,
}

local ANCHOR = check.object({
  commit = check.STRING,
  run = check.STRING,
  spec = check.STRING,
  workload = check.STRING,
  ratios = check.map_of(check.object({ ratio = RATIO, low = RATIO, high = RATIO }, "ratio", "low", "high")),
}, "commit", "run", "ratios")

--- The rule for an entry's `anchors`.
M.RULE = check.list_of(ANCHOR)

--- Returns how a metric follows the machine's speed: 1 for a time, -1 for a rate, and nil for a count.
---@param metric string
---@param unit string
---@return integer?
function M.speed_exponent(metric, unit)
  if metrics.direction(metric, unit) == "higher" then
    return -1
  elseif metrics.is_time(metric, unit) then
    return 1
  end
  return nil
end

--- Returns the ratio of each time and rate that two interleaved entries have. A ratio whose interval is
--- absent or unbounded is left out, and an entry that failed has none.
---@param anchor luaperf.Entry
---@param entry luaperf.Entry
---@return table<string, luaperf.AnchorRatio>
function M.ratios(anchor, entry)
  local ratios = json.object({})
  if entry.error or anchor.error then
    return ratios
  end
  for metric, estimate in pairs(entry.summary) do
    local has_same_unit = anchor.summary[metric] and anchor.summary[metric].unit == estimate.unit
    if has_same_unit and M.speed_exponent(metric, estimate.unit) then
      local judged = verdict.judge(anchor, entry, metric)
      if judged and check.obeys(judged.low, RATIO) and check.obeys(judged.high, RATIO) then
        ratios[metric] = { ratio = judged.ratio, low = judged.low, high = judged.high }
      end
    end
  end
  return ratios
end

--- Returns the commits to which an entry's time has a ratio.
---@param entry luaperf.Entry
---@return table<string, true>
function M.of_time(entry)
  local commits = {}
  for _, anchor in ipairs(entry.anchors or {}) do
    if anchor.ratios.runtime then
      commits[anchor.commit] = true
    end
  end
  return commits
end

--- Returns the anchors of all the entries. What one run measured counts once, and the order of the entries
--- does not matter.
---@param entries luaperf.Entry[]
---@return luaperf.Anchor[]? anchors Nil if there are none.
function M.pool(entries)
  local by_key = {}
  for _, entry in ipairs(entries) do
    for _, anchor in ipairs(entry.anchors or {}) do
      local key = core.json({ anchor.run, anchor.bridge == true, anchor.commit })
      by_key[key] = anchor
    end
  end
  return next(by_key) and text.values(by_key)
end

return M
