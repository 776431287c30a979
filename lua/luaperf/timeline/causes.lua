--- Picks the slowest frames, and explains each against ordinary ones: which zone grew, and the likely cause. A frame's
--- extra time is its duration less that of an ordinary frame. It runs in the tool.
---
--- The cause comes from the frame's counters. Those count for the whole thread, so a frame that shares its
--- thread with others is explained by whether it ran or waited for longer.
local attribution = require "luaperf.timeline.attribution"
local core = require "luaperf.core"
local number = require "luaperf.util.number"
local quantile = require "luaperf.util.quantile"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"

local M = {}

--- A frame is worth explaining only if it takes more than this many times the median.
local SLOW_RATIO = 1.1

--- Something is the cause of a slow frame if it explains this share of the frame's extra time.
local CAUSE_SHARE = 0.4

--- Time off the CPU or in the compiler is mentioned as evidence if it explains this share of the extra time.
local MENTION_SHARE = 0.05

--- What the thread did during the longest wait is mentioned if that wait is this share of the frame.
local LONG_WAIT_SHARE = 0.25

--- These are rough and generous estimates of what a page fault and a collected byte cost.
local FAULT_NS = 2000
local FREED_BYTE_NS = 2

--- A page fault that also goes to a hypervisor can cost this much, but then the system time shows it.
local SLOW_FAULT_NS = 50000

--- The name under which a frame's counts hold its duration less its CPU time, in ns.
local OFF_CPU = "off-cpu"

--- The count that has the time of LuaJIT's compiler, in ns.
local COMPILER = "compiler-time"

--- These are perf's short names for two events.
local ALIASES = { faults = "page-faults", cs = "context-switches" }

--- These counts are quoted as evidence, in this order. `one` gives the words for a count of 1.
local EVIDENCE = {
  { name = OFF_CPU, unit = "ns", words = "off the CPU" },
  { name = COMPILER, unit = "ns", words = "in LuaJIT's compiler" },
  { name = "context-switches", words = "context switches", one = "context switch" },
  { name = "page-faults", words = "page faults", one = "page fault" },
  { name = "lua.collections", words = "collections", one = "collection" },
  { name = "lua.freed", unit = "bytes", words = "freed" },
  { name = "lua.bytes", unit = "bytes", words = "allocated" },
}

--- "waiting" and "running" are for frames that share their thread.
---@alias luaperf.Cause "off the CPU"|"compiler"|"collector"|"page faults"|"all zones"|"own code"|"unknown"|"waiting"|"running"

--- `luaperf frames --format json` prints these fields.
---@class luaperf.SlowFrame
---@field number integer
---@field place integer Its index among the frames that the trace has.
---@field at_ns integer The time from the start of the first frame to the start of this one.
---@field duration_ns integer
---@field zone string The name of the zone whose self time grew most.
---@field zone_ns number That zone's self time in this frame.
---@field zone_usual_ns number? That zone's median self time. It is nil if only slow frames were kept.
---@field cause luaperf.Cause
---@field evidence string
---@field id string? The id of an async span.
---@field running_ns integer? This and the next two are for a frame that shares its thread with others.
---@field suspended_ns integer?
---@field unattributed_ns integer?

--- A baseline describes an ordinary frame. Slow frames are compared with it. If only slow frames were kept, it
--- has no frames and no medians.
---@class luaperf.FrameBaseline
---@field frames luaperf.Frame[] The frames that it is taken from.
---@field duration_ns number
---@field counts table<string, number?> The median of each count, over the frames that have it.
---@field self_ns table<string, number?> The median self time of each zone.
---@field attribution table<string, number?> The median of each figure of the frames' attributions.

--- Returns the finite numbers among the arguments of a frame's zone, by their names in lower case.
--- If they include the CPU time, the result also has the time off the CPU.
---@param zone luaperf.Zone|luaperf.AsyncSpan
---@return table<string, number>
function M.counts(zone)
  local counts = {}
  for key, value in pairs(zone.args or {}) do
    local count = tonumber(value)
    local is_finite = count and count - count == 0 -- The subtraction rules out NaN and infinities.
    if is_finite and type(key) == "string" then
      local name = key:lower()
      counts[ALIASES[name] or name] = count
    end
  end
  local cpu_ns = counts["task-clock"] -- This is perf's name for the time spent on the CPU.
  counts[OFF_CPU] = cpu_ns and math.max(zone.end_ns - zone.start_ns - cpu_ns, 0)
  return counts
end

--- Returns a table of the medians of one part of some frames, such as their counts. It computes each median on
--- first use, because each takes a pass over all the frames.
---@param frames luaperf.Frame[]
---@param part "counts"|"self_ns"|"attribution"
---@param absent number? It stands for a figure that a frame lacks. Without it, such a frame is left out.
---@return table<string, number?>
local function medians_of(frames, part, absent)
  local known = {}
  local function median(_, name)
    if known[name] == nil then
      local values = {}
      for _, frame in ipairs(frames) do
        values[#values + 1] = frame[part] and frame[part][name] or absent
      end
      known[name] = #values > 0 and quantile.median(values)
    end
    return known[name] or nil
  end
  return setmetatable({}, { __index = median })
end

--- Returns by how much a frame's count is above the usual one, or 0 if the frame lacks that count.
---@param frame luaperf.Frame
---@param baseline luaperf.FrameBaseline
---@param name string
---@return number
local function excess(frame, baseline, name)
  local count = frame.counts[name]
  if not count then
    return 0
  end
  return count - (baseline.counts[name] or 0)
end

--- Returns words such as "3 page faults (usually 0)".
---@param counter table An item of EVIDENCE.
---@param count number
---@param usual number?
---@return string
local function describe_count(counter, count, usual)
  local show = counter.unit and number.quantity or number.whole
  local noun = count == 1 and counter.one or counter.words
  local words = show(count, counter.unit) .. " " .. noun
  if usual then
    return ("%s (usually %s)"):format(words, show(usual, counter.unit))
  end
  return words
end

--- Describes the counts that are well above the usual ones, which means by more than half. Time off the CPU
--- or in the compiler goes by MENTION_SHARE instead. Returns an empty string if there are none.
---@param frame luaperf.Frame
---@param baseline luaperf.FrameBaseline
---@param extra_ns number
---@return string
local function describe_high_counts(frame, baseline, extra_ns)
  local descriptions = {}
  for _, counter in ipairs(EVIDENCE) do
    local count = frame.counts[counter.name]
    local usual = baseline.counts[counter.name]
    local threshold = (usual or 0) / 2
    if counter.name == OFF_CPU or counter.name == COMPILER then
      threshold = MENTION_SHARE * extra_ns
    end
    if count and excess(frame, baseline, counter.name) > threshold then
      table.insert(descriptions, describe_count(counter, count, usual))
    end
  end
  return table.concat(descriptions, ", ")
end

--- Estimates the time that a frame spent on the page faults that an ordinary frame does not have.
---@param frame luaperf.Frame
---@param baseline luaperf.FrameBaseline
---@return number ns
local function extra_faults_ns(frame, baseline)
  local faults = excess(frame, baseline, "page-faults")
  local system_ns = excess(frame, baseline, "system-time")
  -- The extra time in the kernel is used, but kept between what cheap and slow faults would cost.
  return math.max(faults * FAULT_NS, math.min(faults * SLOW_FAULT_NS, system_ns))
end

--- Returns whether a frame has more collections than usual, and frames with as many are slow as a rule.
--- The count alone proves nothing, because a small collection may fall in a frame that is slow anyway.
---@param frame luaperf.Frame
---@param baseline luaperf.FrameBaseline
---@param extra_ns number
---@return boolean
local function has_slow_collections(frame, baseline, extra_ns)
  if excess(frame, baseline, "lua.collections") <= 0 then
    return false
  end
  local collections = frame.counts["lua.collections"]
  local durations = {}
  for _, other in ipairs(baseline.frames) do
    if (other.counts["lua.collections"] or 0) >= collections then
      table.insert(durations, other.duration_ns)
    end
  end
  -- A frame of this duration has CAUSE_SHARE of the extra time.
  local slow_ns = frame.duration_ns - (1 - CAUSE_SHARE) * extra_ns
  return #durations > 0 and quantile.median(durations) >= slow_ns
end

--- Blames the frame's own code, provided that each of the other causes was counted and so is ruled out.
---@param frame luaperf.Frame
---@param baseline luaperf.FrameBaseline
---@param evidence string The counts that are well above the usual ones.
---@return luaperf.Cause cause
---@return string evidence
local function cause_by_elimination(frame, baseline, evidence)
  local counts = frame.counts
  local all_counted = counts[OFF_CPU] and counts["page-faults"] and counts["lua.collections"]
  if not all_counted then
    if evidence == "" and counts[OFF_CPU] then
      return "unknown", "on the CPU"
    end
    return "unknown", evidence
  elseif evidence ~= "" then
    return "own code", "mostly on the CPU; " .. evidence
  elseif baseline.counts[OFF_CPU] then
    return "own code", "on the CPU, with no more page faults or collections than usual"
  end
  return "own code", "on the CPU, with no page faults or collections"
end

--- Returns the likely cause of a slow frame, and the evidence for it in words.
---@param frame luaperf.Frame
---@param baseline luaperf.FrameBaseline
---@param all_zones_grew boolean True if the frame's zones all grew in about the same proportion.
---@return luaperf.Cause cause
---@return string evidence
local function cause_from_counts(frame, baseline, all_zones_grew)
  local extra_ns = frame.duration_ns - baseline.duration_ns
  local enough_ns = CAUSE_SHARE * extra_ns
  local faults_ns = extra_faults_ns(frame, baseline)
  local freeing_ns = excess(frame, baseline, "lua.freed") * FREED_BYTE_NS
  local evidence = describe_high_counts(frame, baseline, extra_ns)
  if excess(frame, baseline, OFF_CPU) >= enough_ns then
    return "off the CPU", evidence
  elseif excess(frame, baseline, COMPILER) >= enough_ns then
    return "compiler", evidence
  elseif faults_ns >= enough_ns and faults_ns >= freeing_ns then
    return "page faults", evidence
  elseif freeing_ns >= enough_ns or has_slow_collections(frame, baseline, extra_ns) then
    return "collector", evidence
  elseif all_zones_grew then
    return "all zones",
      "the other zones grew as well: more work, or a slower CPU (a shared core, a lower clock)"
  end
  return cause_by_elimination(frame, baseline, evidence)
end

---@param ns number
---@return string
local function time(ns)
  return number.quantity(ns, "ns")
end

--- Returns words such as "226 ms in 61 waits".
---@param times table<string, number?>|luaperf.Attribution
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
  local most = tables.ranked(text.keys(ran_ns), function(name)
    return ran_ns[name]
  end)[1]
  if not most then
    return nil
  end
  local words = "during its longest wait, of %s, the thread spent %s in '%s'"
  return words:format(time(wait.end_ns - wait.start_ns), time(ran_ns[most]), most)
end

---@param frame luaperf.Frame
---@param usual table<string, number?>
---@return string
local function describe_attribution(frame, usual)
  local times = frame.attribution --[[@as luaperf.Attribution]]
  local running = "running " .. time(times.running_ns)
  local suspended = "suspended " .. describe_waits(times)
  if usual.waits then
    running = ("%s (usually %s)"):format(running, time(usual.running_ns --[[@as number]]))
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
---@param usual table<string, number?> The medians of the ordinary frames' attributions.
---@return luaperf.Cause cause
---@return string evidence
local function cause_from_waits(frame, usual)
  local times = frame.attribution --[[@as luaperf.Attribution]]
  local evidence = describe_attribution(frame, usual)
  if times.owner.thread and not times.owner.has_suspensions then
    return "unknown", evidence .. "; these are estimates, because its yields are not known"
  end
  local function increase(field)
    return times[field] - (usual[field] or 0)
  end
  local running_ns = increase("running_ns")
  local suspended_ns = increase("suspended_ns")
  if increase("unattributed_ns") >= math.max(running_ns, suspended_ns) then
    return "unknown", evidence
  elseif suspended_ns > running_ns then
    return "waiting", evidence
  end
  return "running", evidence
end

--- Returns the name of the zone whose self time in a frame is furthest above its median.
---@param frame luaperf.Frame
---@param usual_ns table<string, number?>
---@return string
local function zone_that_grew(frame, usual_ns)
  local self_ns = frame.self_ns
  local names = tables.ranked(text.keys(self_ns), function(name)
    return self_ns[name]
  end)
  local best_name = ""
  local best_increase_ns = -math.huge
  for _, name in ipairs(names) do
    -- A zone cannot grow by more than its self time, so none of the remaining zones can be the one.
    if self_ns[name] <= best_increase_ns then
      break
    end
    local increase_ns = self_ns[name] - (usual_ns[name] or 0)
    if increase_ns > best_increase_ns then
      best_name = name
      best_increase_ns = increase_ns
    end
  end
  return best_name
end

--- Returns whether the rest of a frame, apart from one zone, grew in proportion at least half as much as
--- the whole frame did. The rest must usually be over a quarter of the frame for that to mean anything.
---@param frame luaperf.Frame
---@param usual_ns number
---@param zone_ns number
---@param zone_usual_ns number?
---@return boolean
local function rest_grew_too(frame, usual_ns, zone_ns, zone_usual_ns)
  if not zone_usual_ns then
    return false
  end
  local usual_rest_ns = usual_ns - zone_usual_ns
  local rest_increase = (frame.duration_ns - zone_ns) / usual_rest_ns - 1
  local frame_increase = frame.duration_ns / usual_ns - 1
  return usual_rest_ns > usual_ns / 4 and rest_increase > frame_increase / 2
end

--- Returns whether a frame that shares its thread can still be explained by counters. It must have some,
--- and neither it nor the usual frame may have yielded, or they would include the work of others.
---@param frame luaperf.Frame It must have an attribution.
---@param usual table<string, number?>
---@return boolean
local function has_own_counts(frame, usual)
  local ran_throughout = frame.attribution.running_ns == frame.duration_ns
  local usually_waits = (usual.waits or 0) > 0
  return frame.counts["task-clock"] ~= nil and ran_throughout and not usually_waits
end

--- Returns up to `count` frames that take longer than `threshold_ns`, the slowest first.
---@param frames luaperf.Frame[]
---@param threshold_ns number
---@param count integer
---@return luaperf.Frame[]
local function slowest(frames, threshold_ns, count)
  local sorted = tables.join(frames)
  core.sort_by(sorted, "-duration_ns")
  local slow = {}
  for _, frame in ipairs(sorted) do
    if #slow >= count or frame.duration_ns <= threshold_ns then
      break
    end
    table.insert(slow, frame)
  end
  return slow
end

--- Explains the slowest frames, and returns the slowest first.
---@param frames luaperf.Frame[] The frames to choose from, in the order of time.
---@param ordinary luaperf.Frame[] The frames to compare them with. It is empty if only slow ones were kept.
---@param usual_ns number The duration of an ordinary frame.
---@param count integer The most frames to explain.
---@return luaperf.SlowFrame[]
function M.explain(frames, ordinary, usual_ns, count)
  local threshold_ns = #ordinary > 0 and usual_ns * SLOW_RATIO or usual_ns
  local baseline = {
    frames = ordinary,
    duration_ns = usual_ns,
    counts = medians_of(ordinary, "counts"),
    self_ns = medians_of(ordinary, "self_ns", 0),
    attribution = medians_of(ordinary, "attribution"),
  }
  local explained = {}
  for i, frame in ipairs(slowest(frames, threshold_ns, count)) do
    local zone = zone_that_grew(frame, baseline.self_ns)
    local zone_ns = frame.self_ns[zone]
    local zone_usual_ns = baseline.self_ns[zone]
    local times = frame.attribution
    local cause, evidence
    if times and not has_own_counts(frame, baseline.attribution) then
      cause, evidence = cause_from_waits(frame, baseline.attribution)
    else
      local all_zones_grew = rest_grew_too(frame, usual_ns, zone_ns, zone_usual_ns)
      cause, evidence = cause_from_counts(frame, baseline, all_zones_grew)
    end
    explained[i] = {
      number = frame.number,
      place = frame.index,
      at_ns = frame.start_ns - frames[1].start_ns,
      duration_ns = frame.duration_ns,
      zone = zone,
      zone_ns = zone_ns,
      zone_usual_ns = zone_usual_ns,
      cause = cause,
      evidence = evidence,
      id = frame.id,
      running_ns = times and times.running_ns,
      suspended_ns = times and times.suspended_ns,
      unattributed_ns = times and times.unattributed_ns,
    }
  end
  return explained
end

--- Explains the slowest of the frames that a tracer with a budget kept. It kept no ordinary frame.
--- One may have taken anything up to the budget, so this assumes half of it.
---@param frames luaperf.Frame[]
---@param budget_ns number
---@param count integer
---@return luaperf.SlowFrame[]
function M.explain_over_budget(frames, budget_ns, count)
  return M.explain(frames, {}, budget_ns / 2, count)
end

return M
