--- Infers why a frame was slow, by comparing its counters with those of ordinary frames.
---
--- - A zone is a named span of time, and a frame is the zone for one turn of a program's main loop.
--- - Time off the CPU is time in which the thread waited, for example for a disk or for its turn to run.
--- - A page fault is the kernel's work to provide a page of memory when the program first touches it.
--- - A frame's extra time is its duration less that of an ordinary frame.
local number = require "luaperf.util.number"
local quantile = require "luaperf.util.quantile"

local M = {}

--- Something is the cause of a slow frame if it explains this share of the frame's extra time.
local CAUSE_SHARE = 0.4

--- Time off the CPU is mentioned as evidence if it explains this share of the extra time.
local MENTION_SHARE = 0.05

--- These are rough and generous estimates of what a page fault and a collected byte cost.
local FAULT_NS = 2000
local FREED_BYTE_NS = 2

--- A page fault that also goes to a hypervisor can cost this much, but then the system time shows it.
local SLOW_FAULT_NS = 50000

--- The name under which a frame's counts hold its duration less its CPU time, in ns.
local OFF_CPU = "off-cpu"

--- These are perf's short names for two events.
local ALIASES = { faults = "page-faults", cs = "context-switches" }

--- These counts are quoted as evidence, in this order. `one` gives the words for a count of 1.
local EVIDENCE = {
  { name = OFF_CPU, unit = "ns", words = "off the CPU" },
  { name = "context-switches", words = "context switches", one = "context switch" },
  { name = "page-faults", words = "page faults", one = "page fault" },
  { name = "lua.collections", words = "collections", one = "collection" },
  { name = "lua.freed", unit = "bytes", words = "freed" },
  { name = "lua.bytes", unit = "bytes", words = "allocated" },
}

--- "waiting" and "running" are for frames that share their thread; see waiting.lua.
---@alias luaperf.Cause "off the CPU"|"collector"|"page faults"|"all zones"|"own code"|"unknown"|"waiting"|"running"

--- A baseline describes an ordinary frame. Slow frames are compared with it.
---@class luaperf.FrameBaseline
---@field frames luaperf.Frame[] The frames that it is taken from. There are none if only slow ones were kept.
---@field duration_ns number
---@field counts table<string, number> The median of each count that can point to a cause.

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

--- Returns the median of a count over the frames that have it, or nil if none has.
---@param frames luaperf.Frame[]
---@param name string
---@return number?
local function median_count(frames, name)
  local values = {}
  for _, frame in ipairs(frames) do
    local count = frame.counts[name]
    if count then
      values[#values + 1] = count
    end
  end
  return values[1] and quantile.median(values)
end

--- Returns the baseline that some ordinary frames give.
---@param frames luaperf.Frame[] The frames that show what is ordinary. The list may be empty.
---@param duration_ns number The duration of an ordinary frame.
---@return luaperf.FrameBaseline
function M.baseline(frames, duration_ns)
  local counts = { ["system-time"] = median_count(frames, "system-time") }
  for _, counter in ipairs(EVIDENCE) do
    counts[counter.name] = median_count(frames, counter.name)
  end
  return { frames = frames, duration_ns = duration_ns, counts = counts }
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
--- goes by MENTION_SHARE instead. Returns an empty string if there are none.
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
    if counter.name == OFF_CPU then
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
function M.infer(frame, baseline, all_zones_grew)
  local extra_ns = frame.duration_ns - baseline.duration_ns
  local enough_ns = CAUSE_SHARE * extra_ns
  local faults_ns = extra_faults_ns(frame, baseline)
  local freeing_ns = excess(frame, baseline, "lua.freed") * FREED_BYTE_NS
  local evidence = describe_high_counts(frame, baseline, extra_ns)
  if excess(frame, baseline, OFF_CPU) >= enough_ns then
    return "off the CPU", evidence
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

return M
