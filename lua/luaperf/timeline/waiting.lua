--- Explains a slow frame that shares its thread with others, by whether it ran or waited for longer.
--- Counters cannot explain such a frame, because they count for the whole thread.
---
--- A frame's attribution (attribution.lua) divides its time into running, suspended and not attributed.
local attribution = require "luaperf.timeline.attribution"
local number = require "luaperf.util.number"
local quantile = require "luaperf.util.quantile"
local text = require "luaperf.util.text"

local M = {}

--- What the thread did during the longest wait is mentioned if that wait is this share of the frame.
local LONG_WAIT_SHARE = 0.25

--- These fields of an attribution are compared with their medians.
local FIELDS = { "running_ns", "suspended_ns", "unattributed_ns", "waits" }

---@param ns number
---@return string
local function time(ns)
  return number.quantity(ns, "ns")
end

--- Returns the median of each field over the frames that have an attribution, or nil if none has.
---@param frames luaperf.Frame[]
---@return table<string, number>?
function M.usual(frames)
  local medians = {}
  for _, field in ipairs(FIELDS) do
    local values = {}
    for _, frame in ipairs(frames) do
      if frame.attribution then
        table.insert(values, frame.attribution[field])
      end
    end
    if #values == 0 then
      return nil
    end
    medians[field] = quantile.median(values)
  end
  return medians
end

--- Returns words such as "226 ms in 61 waits".
---@param times table<string, number>|luaperf.Attribution
---@return string
local function describe_waits(times)
  local noun = times.waits == 1 and "wait" or "waits"
  return ("%s in %s %s"):format(time(times.suspended_ns), number.whole(times.waits), noun)
end

--- Names the zone that ran most during a frame's longest wait, if that wait matters and any zone ran in it.
---@param frame luaperf.Frame
---@return string?
local function describe_longest_wait(frame)
  local times = frame.attribution --[[@as luaperf.Attribution]]
  local wait = times.longest_wait
  if not wait or wait.end_ns - wait.start_ns < LONG_WAIT_SHARE * frame.duration_ns then
    return nil
  end
  local ran_ns = attribution.during_longest_wait(times)
  local most = nil
  for _, name in ipairs(text.keys(ran_ns)) do
    if not most or ran_ns[name] > ran_ns[most] then
      most = name
    end
  end
  if not most then
    return nil
  end
  local words = "during its longest wait, of %s, the thread spent %s in '%s'"
  return words:format(time(wait.end_ns - wait.start_ns), time(ran_ns[most]), most)
end

---@param frame luaperf.Frame
---@param usual table<string, number>?
---@return string
local function describe(frame, usual)
  local times = frame.attribution --[[@as luaperf.Attribution]]
  local running = "running " .. time(times.running_ns)
  local suspended = "suspended " .. describe_waits(times)
  if usual then
    running = ("%s (usually %s)"):format(running, time(usual.running_ns))
    suspended = ("%s (usually %s)"):format(suspended, describe_waits(usual))
  end
  local parts = { running }
  if times.waits > 0 then
    table.insert(parts, suspended)
  end
  if times.unattributed_ns > 0 then
    table.insert(parts, time(times.unattributed_ns) .. " not attributed")
  end
  local evidence = table.concat(parts, ", ")
  local longest_wait = describe_longest_wait(frame)
  if longest_wait then
    return evidence .. "; " .. longest_wait
  end
  return evidence
end

--- Returns the cause of a slow frame, which is the part of its time that grew most, and the evidence.
---@param frame luaperf.Frame It must have an attribution.
---@param usual table<string, number>? What `usual` returns for the ordinary frames.
---@return luaperf.Cause cause
---@return string evidence
function M.infer(frame, usual)
  local times = frame.attribution --[[@as luaperf.Attribution]]
  local evidence = describe(frame, usual)
  if times.owner.thread and not times.owner.has_suspensions then
    return "unknown", evidence .. "; these are estimates, because its yields are not known"
  end
  local function growth(field)
    return times[field] - (usual and usual[field] or 0)
  end
  local running_ns = growth("running_ns")
  local suspended_ns = growth("suspended_ns")
  if growth("unattributed_ns") >= math.max(running_ns, suspended_ns) then
    return "unknown", evidence
  elseif suspended_ns > running_ns then
    return "waiting", evidence
  end
  return "running", evidence
end

return M
