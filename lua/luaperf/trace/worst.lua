--- Picks the slowest frames, and finds the zone that grew in each. Pure.
local causes = require "luaperf.trace.causes"
local core = require "luaperf.core"
local quantile = require "luaperf.util.quantile"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"

local M = {}

--- A frame that is not this much slower than the median has nothing to explain.
local NOTABLE = 1.1

---@class luaperf.SlowFrame
---@field number integer
---@field place integer Among the frames that the trace has.
---@field at_ns integer Since the first frame began.
---@field duration_ns integer
---@field zone string The one whose self time grew most.
---@field zone_ns number
---@field zone_usual_ns number?
---@field cause luaperf.Cause
---@field evidence string

--- The name whose self time in a frame is furthest above its median in `others`.
---@param frame luaperf.Frame
---@param others luaperf.Frame[]
---@param medians table<string, number> Those known so far.
---@return string
local function grown_zone(frame, others, medians)
  local names, best, growth_ns = text.keys(frame.self_ns), "", -math.huge
  table.sort(names, function(a, b)
    return frame.self_ns[a] > frame.self_ns[b] or frame.self_ns[a] == frame.self_ns[b] and core.precedes(a, b)
  end)
  for _, name in ipairs(names) do
    if frame.self_ns[name] <= growth_ns then
      break
    elseif others[1] and not medians[name] then
      local values = {}
      for i, other in ipairs(others) do
        values[i] = other.self_ns[name] or 0
      end
      medians[name] = quantile.median(values)
    end
    if frame.self_ns[name] - (medians[name] or 0) > growth_ns then
      best, growth_ns = name, frame.self_ns[name] - (medians[name] or 0)
    end
  end
  return best
end

---@param frames luaperf.Frame[] To choose from.
---@param others luaperf.Frame[] To go by; empty if no ordinary ones were kept.
---@param usual_ns number
---@param count integer
---@return luaperf.SlowFrame[]
function M.explain(frames, others, usual_ns, count)
  local slowest, worst, medians, usual = tables.join(frames), {}, {}, nil
  core.sort_by(slowest, "-duration_ns")
  for i, frame in ipairs(slowest) do
    if i > count or frame.duration_ns <= usual_ns * (others[1] and NOTABLE or 1) then
      break
    end
    usual = usual or causes.usual(others)
    local zone = grown_zone(frame, others, medians)
    local rest_ns, usual_rest_ns =
      frame.duration_ns - frame.self_ns[zone], usual_ns - (medians[zone] or usual_ns)
    local alike = usual_rest_ns > usual_ns / 4
      and rest_ns / usual_rest_ns - 1 > (frame.duration_ns / usual_ns - 1) / 2
    local cause, evidence = causes.of(frame, others, usual, frame.duration_ns - usual_ns, alike)
    worst[i] = {
      number = frame.number,
      place = frame.place,
      at_ns = frame.start_ns - frames[1].start_ns,
      duration_ns = frame.duration_ns,
      zone = zone,
      zone_ns = frame.self_ns[zone],
      zone_usual_ns = medians[zone],
      cause = cause,
      evidence = evidence,
    }
  end
  return worst
end

return M
