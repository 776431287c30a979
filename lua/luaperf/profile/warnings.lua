--- The reasons to doubt a profile. Each follows from the profile's fields, so a pool gets its own afresh.
local number = require "luaperf.util.number"
local text = require "luaperf.util.text"

local M = {}

--- With fewer samples, the 95% interval of a share can be wider than ten points to each side.
local ENOUGH_SAMPLES = 100

--- A smaller share of unknown or cut stacks has its row in the table, and needs no warning.
local NOTABLE_SHARE = 0.02

local MAX_NAMED_SOURCES = 3

local MISSING_TEXT = "text and names are missing where the source "

local FAULT_WORDS = {
  edited = "changed after it was loaded",
  too_large = "is too large to keep",
  unreadable = "could not be read",
}

---@param data luaperf.ProfileData
---@return string?
local function few_samples(data)
  if data.samples >= ENOUGH_SAMPLES then
    return nil
  end
  local remedy = data.unit == "ns" and "profile more work, or raise the rate" or "profile more work"
  if data.samples == 0 then
    return "no samples were taken; " .. remedy
  end
  local count = data.samples == 1 and "1 sample" or data.samples .. " samples"
  return ("with only %s, the shares are rough and the order may be chance; %s"):format(count, remedy)
end

---@param data luaperf.ProfileData
---@return string?
local function lost_samples(data)
  if data.lost.samples == 0 then
    return nil
  end
  return ("%s of %s samples could not be kept, and are in no row and no total"):format(
    number.whole(data.lost.samples),
    number.whole(data.lost.samples + data.samples)
  )
end

--- Returns the share of the total that has a frame of some kind, if it is notable.
---@param data luaperf.ProfileData
---@param kind luaperf.FunctionKind
---@return string?
local function notable_share(data, kind)
  for _, fn in ipairs(data.functions) do
    if fn.kind == kind and fn.total > data.total * NOTABLE_SHARE then
      return number.percent(fn.total / data.total)
    end
  end
  return nil
end

---@param data luaperf.ProfileData
---@return string?
local function unknown_stacks(data)
  local share = notable_share(data, "unknown")
  return share
    and ("for %s of the cost the stack could not be read, so other rows may be too low"):format(share)
end

---@param data luaperf.ProfileData
---@return string?
local function truncated_stacks(data)
  local share = notable_share(data, "truncated")
  return share
    and ("%s of the cost has stacks too deep to keep whole, so some totals may be too low"):format(share)
end

---@param data luaperf.ProfileData
---@return string?
local function hook_method(data)
  if data.method ~= "hook" then
    return nil
  end
  return "this build of Lua could be sampled only by a debug hook, so the cost of C functions, "
    .. "coroutines and the collector may be charged to the Lua code around them"
end

---@param data luaperf.ProfileData
---@return string?
local function coarse_clock(data)
  if data.clock ~= "timer" or data.unit ~= "ns" then
    return nil
  end
  return "perf_event_open was refused, so samples came only at the kernel's tick, whatever the rate; "
    .. "`luaperf doctor` says how to allow it"
end

---@param data luaperf.ProfileData
---@param fault luaperf.SourceFault
---@return string?
local function sources_with(data, fault)
  local faults = data.source_faults or {}
  local names = {}
  for _, name in ipairs(text.keys(faults)) do
    if faults[name] == fault then
      table.insert(names, name)
    end
  end
  if #names == 0 then
    return nil
  end
  local listed = text.some_of(names, MAX_NAMED_SOURCES)
  return ("%s%s: %s"):format(MISSING_TEXT, FAULT_WORDS[fault], listed)
end

--- Returns a warning without its list of sources, if it has one.
---@param warning string
---@return string
function M.without_sources(warning)
  return warning:match("^(.-" .. MISSING_TEXT .. "[^:]*):") or warning
end

local CHECKS = { few_samples, lost_samples, unknown_stacks, truncated_stacks, hook_method, coarse_clock }

--- Returns the warnings that a profile's fields call for.
---@param data luaperf.ProfileData
---@return string[]
function M.of(data)
  local warnings = {}
  local function add(warning)
    if warning then
      table.insert(warnings, warning)
    end
  end
  for _, check in ipairs(CHECKS) do
    add(check(data))
  end
  for _, fault in ipairs(text.keys(FAULT_WORDS)) do
    add(sources_with(data, fault))
  end
  return warnings
end

return M
