--- Pools profiles of one mode into one. It runs in the tool.
---
--- Sums are added. Profiles whose values are per call are weighed by their calls, and give one that is per
--- call too. Where a source has different texts, each text keeps its own rows, under a name of its own.
local core = require "luaperf.core"
local difference = require "luaperf.profile.difference"
local errors = require "luaperf.util.errors"
local excerpts = require "luaperf.profile.excerpts"
local json = require "luaperf.util.json"
local profile = require "luaperf.profile"
local profile_warnings = require "luaperf.profile.warnings"
local tables = require "luaperf.util.tables"
local tally = require "luaperf.profile.tally"
local text = require "luaperf.util.text"
local tokens = require "luaperf.profile.tokens"
local warnings = require "luaperf.util.warnings"

local M = {}

--- Returns the ids of a profile's recordings. A profile that names none is known by its costs.
---@param data luaperf.ProfileData
---@return string[]
local function recordings_of(data)
  return data.recordings or { core.digest(core.json({ data.mode, data.stacks, data.functions, data.calls })) }
end

--- Returns the profiles that share no recording with each other, in their order. One that holds more
--- recordings is preferred, so a pool is kept and its parts are dropped.
---@param list luaperf.ProfileData[]
---@return luaperf.ProfileData[] distinct
---@return integer[] overlapping The places of the dropped profiles that have a recording which `distinct` lacks.
function M.without_repeats(list)
  local parts = {}
  for place, data in ipairs(list) do
    parts[place] = { recordings = recordings_of(data) }
  end
  local taken = {}
  local function count_taken(part)
    local count = 0
    for _, id in ipairs(part.recordings) do
      count = count + (taken[id] and 1 or 0)
    end
    return count
  end
  local largest_first = tables.ranked(parts, function(part)
    return #part.recordings
  end)
  for _, part in ipairs(largest_first) do
    part.is_kept = count_taken(part) == 0
    for _, id in ipairs(part.is_kept and part.recordings or {}) do
      taken[id] = true
    end
  end

  local distinct = {}
  local overlapping = {}
  for place, part in ipairs(parts) do
    if part.is_kept then
      table.insert(distinct, list[place])
    elseif count_taken(part) < #part.recordings then
      table.insert(overlapping, place)
    end
  end
  return distinct, overlapping
end

--- What a profile has of one source.
---@class luaperf.PooledSource
---@field text string?
---@field fault luaperf.SourceFault?
---@field class luaperf.SourceClass?
---@field defined_names string?

--- Returns what two profiles have of a source together, or nil if their texts differ. The class goes with the
--- text that is kept, except that what one of them knows to be private stays so.
---@param first luaperf.PooledSource
---@param second luaperf.PooledSource
---@return luaperf.PooledSource?
local function combined(first, second)
  local both
  if not first.text or not second.text then
    both = tables.merge(first.text and first or second)
  elseif first.fault == "blanked" and second.fault == "blanked" then
    local excerpt = excerpts.combine(first.text, second.text)
    both = excerpt and first.defined_names == second.defined_names and tables.merge(first, { text = excerpt })
  elseif first.fault == "blanked" then
    both = excerpts.combine(first.text, tokens.blanked(second.text)) and tables.merge(second)
  elseif second.fault == "blanked" then
    return combined(second, first)
  elseif first.text == second.text then
    both = tables.merge(first, second)
  end
  if both and (first.class == "private" or second.class == "private") then
    both.class = "private"
  end
  return both or nil
end

--- Adds the sources of a profile to those of the pool.
---@param pooled table<string, luaperf.PooledSource>
---@param data luaperf.ProfileData
---@param edited table<string, string> The names that some of them must get.
---@return table<string, string> renamed The new name of each source that the pool has with another text.
local function add_sources(pooled, data, edited)
  local faults = data.source_faults or {}
  local classes = data.source_classes or {}
  local renamed = tables.merge(edited)
  for _, source in ipairs(text.keys(tables.merge(data.sources, faults, classes))) do
    local own = { text = data.sources[source], fault = faults[source], class = classes[source] }
    own.defined_names = (data.defined_names or {})[source]
    local name = edited[source] or source
    local version = 1
    while not combined(pooled[name] or {}, own) do
      version = version + 1
      name = ("%s (version %d)"):format(source, version)
      renamed[source] = name
    end
    pooled[name] = combined(pooled[name] or {}, own)
  end
  return renamed
end

--- Returns the fields of a profile that tell of its sources.
---@param pooled table<string, luaperf.PooledSource>
---@return table
local function source_fields(pooled)
  local fields = { sources = json.object({}), source_faults = {}, source_classes = {}, defined_names = {} }
  for name, source in pairs(pooled) do
    fields.sources[name] = source.text
    fields.source_faults[name] = source.fault
    fields.source_classes[name] = source.class
    fields.defined_names[name] = source.defined_names
  end
  return profile.drop_empty_maps(fields)
end

--- The lines of a source that had been edited do not belong to any text that another profile has.
---@param list luaperf.ProfileData[]
---@param data luaperf.ProfileData
---@return table<string, string> renamed
local function edited_sources(list, data)
  local renamed = {}
  for source, fault in pairs(data.source_faults or {}) do
    for _, other in ipairs(list) do
      if (fault == "edited" or fault == "unproven") and other.sources[source] then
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
    if fn.interpreted and fn.compiled then
      sums:add_states(ids[i - 1], { interpreted = fn.interpreted * weight, compiled = fn.compiled * weight })
    end
  end
  for _, stack in ipairs(data.stacks) do
    local frames = {}
    for i, place in ipairs(stack.frames) do
      frames[i] = ids[place]
    end
    sums:add_stack(frames, stack.value * weight, stack.samples)
  end
  for _, row in ipairs(data.lines) do
    sums:add_profile_line(row, ids, weight)
  end
end

--- Returns the places that kept a profile's code from being compiled, with their sums and the pool's names.
---@param data luaperf.ProfileData
---@param renamed table<string, string>
---@return luaperf.JitPlace[]
local function jit_places_of(data, renamed)
  local places = {}
  for i, place in ipairs(data.jit or {}) do
    places[i] = tables.merge(place, { source = renamed[place.source], cost = place.cost * (data.calls or 1) })
  end
  return places
end

--- Returns the pool's fields on LuaJIT's compiler.
---@param list luaperf.ProfileData[]
---@param places luaperf.JitPlace[]
---@return { jit: luaperf.JitPlace[]?, jit_is_partial: boolean? }
local function jit_fields(list, places)
  local has_events = false
  local is_partial = false
  for _, data in ipairs(list) do
    has_events = has_events or data.jit ~= nil
    is_partial = is_partial or data.jit_is_partial or not data.jit
  end
  return has_events and { jit = tally.jit_places(places), jit_is_partial = is_partial or nil } or {}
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
    local derived = tables.set(profile_warnings.of(data))
    for _, warning in ipairs(data.warnings) do
      if not derived[warning] then
        others[warning] = true
      end
    end
  end
  return others
end

--- Returns the lines of a pool. They have no totals if one of its parts has none.
---@param list luaperf.ProfileData[]
---@param lines luaperf.ProfileLine[] They may be changed.
---@return luaperf.ProfileLine[]
local function with_true_totals(list, lines)
  if #tables.filter(list, profile.has_line_totals) == #list then
    return lines
  end
  for _, row in ipairs(lines) do
    row.total = nil
  end
  return tables.filter(lines, function(row)
    return row.self > 0
  end)
end

---@param list luaperf.ProfileData[] They are alike, and share no recording.
---@return luaperf.ProfileData
local function add_up(list)
  local recordings = {}
  local sums = tally.new()
  local sources = {}
  local all_are_redacted = true
  local lost = { samples = 0, value = 0 }
  local calls = 0
  local jit_places = {}
  local others = other_warnings(list)
  for _, data in ipairs(list) do
    local renamed = add_sources(sources, data, edited_sources(list, data))
    for source in pairs(renamed) do
      others[warnings.text(warnings.new("texts_differ", { source = source }))] = true
    end
    all_are_redacted = all_are_redacted and data.redacted == true
    add_costs(sums, data, renamed)
    tables.append(jit_places, jit_places_of(data, renamed))
    lost.samples = lost.samples + data.lost.samples
    lost.value = lost.value + data.lost.value * (data.calls or 1)
    calls = calls + (data.calls or 0)
    tables.append(recordings, recordings_of(data))
  end
  local pooled =
    tables.merge(sums:finish(), sampling_of(list), source_fields(sources), jit_fields(list, jit_places), {
      format = core.FORMAT_VERSION,
      kind = "profile",
      mode = list[1].mode,
      unit = list[1].unit,
      focus = list[1].focus,
      recordings = text.sort(recordings),
      lost = lost,
      redacted = all_are_redacted or nil,
    })
  pooled.lines = with_true_totals(list, pooled.lines)
  pooled.warnings = tables.join(profile_warnings.of(pooled), text.keys(others))
  if list[1].calls then
    return profile.per_call(pooled, calls)
  end
  return pooled
end

--- Returns the pool of some profiles, which are not changed. A recording that several of them hold counts
--- once. Raises if they cannot be pooled.
---@param list luaperf.ProfileData[] At least one.
---@param names? string[] What a message calls each of them.
---@return luaperf.ProfileData
function M.pool(list, names)
  names = names or {}
  for i, data in ipairs(list) do
    local both = { names[1] or "the first", names[i] or ("profile " .. i) }
    difference.check_alike(list[1], data, both, "pooled")
    if data.focus ~= list[1].focus then
      errors.fail(
        "%s and %s differ in their --focus; merge the whole profiles, and then focus",
        both[1],
        both[2]
      )
    end
  end
  local distinct, overlapping = M.without_repeats(list)
  if #overlapping > 0 then
    local message = "%s is a merge that shares only some of its recordings with the other profiles, so those "
      .. "would count twice; merge the original files"
    errors.fail(message, names[overlapping[1]] or ("profile " .. overlapping[1]))
  end
  -- A single profile is kept as it is, with any fields that a later version added.
  return #distinct == 1 and distinct[1] or add_up(distinct)
end

return M
