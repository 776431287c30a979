--- Judges whether head gets worse as its process gets older, from lives of the two sides. It runs in the tool.
---
--- The timed processes are young. A life can show two things that they do not: a cost that grows with the number of
--- calls, and a cost that comes rarely. The luck of a single process can look like either. So the latest life, which is
--- the longest, only raises a suspicion. It takes the life before it to confirm one.
local metrics = require "luaperf.results.metrics"
local number = require "luaperf.util.number"
local statistics = require "luaperf.results.statistics"

local M = {}

--- One pair of processes can be trusted to show a difference of this share.
local LEAST_SHOWN = 0.05

--- A rise of this share is followed in a longer life, unless only the pilot saw it.
local LEAST_FOLLOWED = 0.02

--- A cost still grows if this share of its rise came in the second half of a life.
local SECOND_HALF_SHARE = 1 / 3

local REMEDY = "raise --max-time, so that there is time for a longer life"

--- Lives of the two sides that took turns.
---@class luaperf.LifePair
---@field base luaperf.Life
---@field head luaperf.Life

--- How head's time grew over a life, with base as the measure of the machine's speed.
---@class luaperf.Aging
---@field share number
---@field is_sure boolean?
---@field goes_on boolean? It has not levelled off.

---@param lives luaperf.LifePair?
---@return luaperf.Aging
local function aging_in(lives)
  if not (lives and lives.base.parts_ns and lives.head.parts_ns) then
    return { share = 0 }
  end
  local ratios = {}
  local own = {}
  for part, head_ns in ipairs(lives.head.parts_ns) do
    own[part] = math.log(math.max(head_ns, 1))
    ratios[part] = own[part] - math.log(math.max(lives.base.parts_ns[part], 1))
  end
  local rise, margin = statistics.rise(ratios)
  -- The ratio also rises if base gets faster, as when it fills a cache. Head is then no worse than it was or than base.
  local last_ratio = statistics.mean(ratios) + rise / 2
  local is_heads = statistics.rise(own) > rise / 2 or last_ratio > rise / 2
  local late_rise = statistics.rise(table.move(ratios, #ratios // 2 + 1, #ratios, 1, {}))
  return {
    share = is_heads and math.exp(rise) - 1 or 0,
    is_sure = is_heads and rise > margin,
    goes_on = late_rise > SECOND_HALF_SHARE * rise,
  }
end

--- Returns by what share head was worse over a whole life.
---@param lives luaperf.LifePair?
---@return number
local function excess_in(lives)
  if not (lives and lives.base.mean_ns and lives.head.mean_ns) then
    return 0
  end
  return math.max(lives.head.mean_ns, 1) / math.max(lives.base.mean_ns, 1) - 1
end

--- Returns what the lives of a case say against head, or nil if they say nothing.
---@param name string
---@param all luaperf.LifePair[] The pilots come first.
---@param threshold number That of the time.
---@return luaperf.GateFinding?
---@return boolean doubts_time Two lives have met a cost that the timed processes should meet too, given more time.
function M.finding(name, all, threshold)
  local latest = all[#all]
  local earlier = all[#all - 1]
  local calls = number.whole(latest.head.calls)
  local finding = { outcome = "undecided", name = name, metric = metrics.LATE_CALL, fail_over = threshold }

  local aging = aging_in(latest)
  local is_large = aging.share > LEAST_SHOWN
  -- The pilot is short and often disturbed, so it takes more than a long life does to raise a suspicion.
  local is_suspect = is_large and aging.is_sure
  if earlier then
    is_suspect = is_large or (aging.is_sure and aging.share > LEAST_FOLLOWED)
  end
  if is_suspect and (aging.goes_on or aging.share > threshold) then
    local words = "%s: a call's time grew with the number of calls, by %s more than on base in %s calls"
    finding.reason = words:format(name, number.percent(aging.share), calls)
    finding.worse_by = aging.share
    if is_large and aging.is_sure and aging_in(earlier).is_sure then
      finding.outcome = "regression"
    elseif is_large and (aging.is_sure or aging.share > threshold + LEAST_SHOWN) then
      finding.too_wide = true
      finding.remedy = REMEDY
    end
    return finding, false
  end

  local excess = excess_in(latest)
  if excess > threshold + LEAST_SHOWN then
    local words =
      "%s: its time was %s worse over %s calls of one process, so it may have a cost that comes rarely"
    finding.reason = words:format(name, number.percent(excess), calls)
    finding.worse_by = excess
    finding.too_wide = true
    finding.remedy = "raise --time and --max-time, so that more such calls are timed"
    return finding, #all > 2 and excess_in(earlier) > threshold + LEAST_SHOWN
  end
  return nil, false
end

return M
