--- Pools profiles of one mode into one.
---
--- Sums are added. Profiles whose values are per call are weighed by their calls, and give one that is per
--- call too. Where a source has different texts, each text keeps its own rows, under a name of its own.
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local json = require "luaperf.util.json"
local profile = require "luaperf.profile"
local tables = require "luaperf.util.tables"
local tally = require "luaperf.profile.tally"
local text = require "luaperf.util.text"
local warnings = require "luaperf.profile.warnings"

local M = {}

---@param list luaperf.ProfileData[]
---@param names string[]
local function check_alike(list, names)
  local first = list[1]
  for i, data in ipairs(list) do
    local first_name = names[1] or "the first"
    local name = names[i] or ("profile " .. i)
    if data.mode ~= first.mode then
      local message = "profiles of different modes cannot be pooled: %s is %s, and %s is %s"
      errors.fail(message, first_name, first.mode, name, data.mode)
    elseif (data.calls == nil) ~= (first.calls == nil) then
      errors.fail("%s and %s cannot be pooled: only one of them has its costs per call", first_name, name)
    end
  end
end

--- Adds the texts of a profile to those of the pool.
---@param texts table<string, string> Those of the pool.
---@param data luaperf.ProfileData
---@return table<string, string> renamed The new name of each source that the pool has with another text.
local function add_sources(texts, data)
  local renamed = {}
  for _, source in ipairs(text.keys(data.sources)) do
    local name = source
    local version = 1
    while texts[name] and texts[name] ~= data.sources[source] do
      version = version + 1
      name = ("%s (version %d)"):format(source, version)
      renamed[source] = name
    end
    texts[name] = data.sources[source]
  end
  return renamed
end

--- The lines of a source that had been edited do not belong to any text that another profile has.
---@param list luaperf.ProfileData[]
---@param data luaperf.ProfileData
---@return table<string, string> renamed
local function edited_sources(list, data)
  local renamed = {}
  for source, fault in pairs(data.source_faults or {}) do
    for _, other in ipairs(list) do
      if fault == "edited" and other.sources[source] then
        renamed[source] = source .. " (edited)"
      end
    end
  end
  return renamed
end

---@param sums luaperf.ProfileTally
---@param data luaperf.ProfileData
---@param renamed table<string, string>
local function add_costs(sums, data, renamed)
  local weight = data.calls or 1
  local ids = {}
  for i, fn in ipairs(data.functions) do
    ids[i - 1] = sums:id(tables.merge(fn, { source = renamed[fn.source] }))
  end
  for _, stack in ipairs(data.stacks) do
    local frames = {}
    for i, place in ipairs(stack.frames) do
      frames[i] = ids[place]
    end
    sums:add_stack(frames, stack.value * weight, stack.samples)
  end
  for _, row in ipairs(data.lines) do
    local callees = {}
    for _, callee in ipairs(row.callees or {}) do
      callees[ids[callee["function"]]] = callee.value * weight
    end
    sums:add_line(ids[row["function"]], row.line, row.self * weight, callees)
  end
end

--- Returns how the pool was sampled. If its parts differ, that is the less exact way, and no rate.
---@param list luaperf.ProfileData[]
---@return { rate: number?, method: string?, clock: string? }
local function sampling_of(list)
  local sampling = { rate = list[1].rate, method = list[1].method, clock = list[1].clock }
  for _, data in ipairs(list) do
    if data.rate ~= sampling.rate then
      sampling.rate = nil
    end
    if data.method == "hook" then
      sampling.method = "hook"
    end
    if data.clock == "timer" then
      sampling.clock = "timer"
    end
  end
  return sampling
end

--- Returns the warnings of the parts that do not follow from their fields, and so cannot be made afresh.
---@param list luaperf.ProfileData[]
---@return table<string, true>
local function other_warnings(list)
  local others = {}
  for _, data in ipairs(list) do
    local derived = tables.set(warnings.of(data))
    for _, warning in ipairs(data.warnings) do
      if not derived[warning] then
        others[warning] = true
      end
    end
  end
  return others
end

--- Returns the pool of some profiles, which are not changed. Raises if they cannot be pooled.
---@param list luaperf.ProfileData[] At least one.
---@param names? string[] What a message calls each of them.
---@return luaperf.ProfileData
function M.pool(list, names)
  check_alike(list, names or {})
  local sums = tally.new()
  local texts = json.object({})
  local faults = {}
  local lost = { samples = 0, value = 0 }
  local calls = 0
  local others = other_warnings(list)
  for _, data in ipairs(list) do
    local renamed = tables.merge(add_sources(texts, data), edited_sources(list, data))
    for source in pairs(renamed) do
      others[("the profiles have different texts of %s, and each text has its own rows"):format(source)] =
        true
    end
    for source, fault in pairs(data.source_faults or {}) do
      faults[renamed[source] or source] = fault
    end
    add_costs(sums, data, renamed)
    lost.samples = lost.samples + data.lost.samples
    lost.value = lost.value + data.lost.value * (data.calls or 1)
    calls = calls + (data.calls or 0)
  end
  local pooled = tables.merge(sums:finish(), sampling_of(list), {
    format = core.FORMAT_VERSION,
    kind = "profile",
    mode = list[1].mode,
    unit = list[1].unit,
    lost = lost,
    sources = texts,
    source_faults = next(faults) and faults,
  })
  pooled.warnings = tables.join(warnings.of(pooled), text.keys(others))
  if list[1].calls then
    return profile.per_call(pooled, calls)
  end
  return pooled
end

return M
