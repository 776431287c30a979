--- Says why a frame was slow, from its counters and those of the other frames. Pure.
local number = require "luaperf.util.number"
local quantile = require "luaperf.util.quantile"

local M = {}

--- What a page fault and a collected byte cost, roughly and generously, and the share of a frame's
--- extra time that makes something its cause.
local FAULT_NS, FREED_BYTE_NS, SHARE = 2000, 2, 0.4

--- A fault that also goes to a hypervisor can cost this much, but then the system time shows it.
local SLOW_FAULT_NS = 50000

local ALIASES = { faults = "page-faults", cs = "context-switches" }
local EVIDENCE = {
  "task-clock",
  "page-faults",
  "context-switches",
  "lua.bytes",
  "lua.collections",
  "lua.freed",
  "system-time",
}

---@class luaperf.Frame
---@field place integer In the order of time, from 1.
---@field number integer The same, but with those that a flight recorder discarded.
---@field start_ns integer
---@field duration_ns integer
---@field track luaperf.Track
---@field self_ns table<string, integer> Of the zones in it, by name.
---@field counts table<string, number> With "off", the ns off the CPU.

---@param zone luaperf.Zone
---@return table<string, number>
function M.counts(zone)
  local counts = {}
  for key, value in pairs(zone.args or {}) do
    local name = type(key) == "string" and key:lower()
    local count = tonumber(value)
    counts[ALIASES[name] or name] = count and count - count == 0 and count or nil
  end
  counts.off = counts["task-clock"] and math.max(zone.end_ns - zone.start_ns - counts["task-clock"], 0)
  return counts
end

--- The median of each count.
---@param frames luaperf.Frame[]
---@return table<string, number>
function M.usual(frames)
  local usual = {}
  for _, name in ipairs({ "off", table.unpack(EVIDENCE) }) do
    local values = {}
    for _, frame in ipairs(frames) do
      values[#values + 1] = frame.counts[name]
    end
    usual[name] = values[1] and quantile.median(values)
  end
  return usual
end

--- A small collection may fall in a frame that is slow for another reason. So it takes much freed
--- memory, or that frames with as many collections are slow as a rule.
---@param frame luaperf.Frame
---@param frames luaperf.Frame[]
---@param more fun(name: string): number
---@param extra_ns number
---@return boolean
local function blames_collector(frame, frames, more, extra_ns)
  local collections, alike = frame.counts["lua.collections"] or 0, {}
  if more("lua.freed") * FREED_BYTE_NS >= SHARE * extra_ns then
    return true
  end
  for _, other in ipairs(more("lua.collections") > 0 and frames or {}) do
    alike[#alike + 1] = (other.counts["lua.collections"] or 0) >= collections and other.duration_ns or nil
  end
  return alike[1] ~= nil and quantile.median(alike) >= frame.duration_ns - (1 - SHARE) * extra_ns
end

---@alias luaperf.Cause "off the CPU"|"collector"|"page faults"|"all zones"|"own code"|"unknown"

---@param frame luaperf.Frame
---@param frames luaperf.Frame[]
---@param usual table<string, number>
---@param extra_ns number Above a usual frame.
---@param alike boolean The zones all grew in about the same proportion.
---@return luaperf.Cause cause
---@return string evidence
function M.of(frame, frames, usual, extra_ns, alike)
  local counts, facts = frame.counts, {}
  local function more(name)
    return (counts[name] or 0) - (counts[name] and usual[name] or 0)
  end
  for _, row in ipairs({
    { "off", "%s off the CPU", "ns" },
    { "context-switches", "%s context switch", nil, "es" },
    { "page-faults", "%s page fault", nil, "s" },
    { "lua.collections", "%s collection", nil, "s" },
    { "lua.freed", "%s freed", "bytes" },
    { "lua.bytes", "%s allocated", "bytes" },
  }) do
    local name, unit = row[1], row[3]
    local words = row[2] .. (counts[name] ~= 1 and row[4] or "")
    local show, notable =
      unit and number.quantity or number.whole,
      more(name) > (name == "off" and 0.05 * extra_ns or (usual[name] or 0) / 2)
    facts[#facts + 1] = notable
        and words:format(show(counts[name], unit)) .. (usual[name] and " (usually " .. show(usual[name], unit) .. ")" or "")
      or nil
  end
  local evidence = table.concat(facts, ", ")
  if more("off") >= SHARE * extra_ns then
    return "off the CPU", evidence
  end
  local faults = more("page-faults")
  local faults_ns = math.max(faults * FAULT_NS, math.min(faults * SLOW_FAULT_NS, more("system-time")))
  if faults_ns >= SHARE * extra_ns and faults_ns >= more("lua.freed") * FREED_BYTE_NS then
    return "page faults", evidence
  elseif blames_collector(frame, frames, more, extra_ns) then
    return "collector", evidence
  elseif alike then
    return "all zones", "the others grew alike: more work, or a slower CPU (a shared core, a lower clock)"
  elseif counts.off and counts["page-faults"] and counts["lua.collections"] then
    return "own code",
      facts[1] and "mostly on the CPU; " .. evidence
        or usual.off and "on the CPU, with no more page faults or collections than usual"
        or "on the CPU, with no page faults or collections"
  end
  return "unknown", facts[1] and evidence or counts.off and "on the CPU" or ""
end

return M
