--- Turns a recording, which knows functions only by their chunks and lines, into a profile with names.
local core = require "luaperf.core"
local definitions = require "luaperf.profile.definitions"
local jit_costs = require "luaperf.profile.jit_costs"
local json = require "luaperf.util.json"
local native = require "luaperf.profile.native"
local profile = require "luaperf.profile"
local sources = require "luaperf.profile.sources"
local tables = require "luaperf.util.tables"
local tally = require "luaperf.profile.tally"
local warnings = require "luaperf.profile.warnings"

local M = {}

local NAMES_BY_KIND = { collector = "(collector)", unknown = "(unknown)", truncated = "(truncated)" }

--- Returns the frames of a stack that are Lua, the outermost first. A line that is not known is 0.
---@param recording luaperf.ProfileRecording
---@param stack luaperf.RecordedStack
---@return { depth: integer, line: integer }[]
local function lua_frames(recording, stack)
  local call_lines = stack.call_lines or {}
  local found = {}
  for depth, place in ipairs(stack.frames) do
    if recording.functions[place].kind == "lua" then
      table.insert(found, { depth = depth, line = call_lines[#found + 1] or 0 })
    end
  end
  if found[1] and stack.line then
    found[#found].line = stack.line
  end
  return found
end

--- Returns the Lua functions that are in some stack, and the greatest line that was sampled in each.
---@param recording luaperf.ProfileRecording
---@return luaperf.RecordedFunction[]
---@return table<luaperf.RecordedFunction, integer>
local function sampled_lua_functions(recording)
  local last_lines = {}
  for _, stack in ipairs(recording.stacks) do
    for _, frame in ipairs(lua_frames(recording, stack)) do
      local fn = recording.functions[stack.frames[frame.depth]]
      last_lines[fn] = math.max(last_lines[fn] or 0, frame.line)
    end
  end
  local functions = tables.filter(recording.functions, function(fn)
    return last_lines[fn] ~= nil
  end)
  return functions, last_lines
end

---@param fn luaperf.RecordedFunction
---@param source luaperf.ProfileSource
---@return string
local function lua_name(fn, source)
  if fn.line == 0 then
    return "(main chunk)"
  end
  return definitions.name(source.definitions[definitions.key(fn.line, fn.last_line)] or {}, fn.stored_name)
end

---@param fn luaperf.RecordedFunction
---@param found table<luaperf.RecordedFunction, luaperf.ProfileSource>
---@param caller luaperf.FunctionIdentity? The nearest Lua function that the frame is under.
---@return luaperf.FunctionIdentity
local function identity_of(fn, found, caller)
  local identity = { kind = fn.kind, name = NAMES_BY_KIND[fn.kind], source = "", line = 0, last_line = 0 }
  if fn.kind == "lua" then
    identity.name = lua_name(fn, found[fn])
    identity.source = found[fn].name
    identity.line = fn.line
    identity.last_line = fn.last_line
  elseif fn.kind == "c" then
    -- An address would tell nothing, and would differ in the next process.
    local form = fn.is_inlined and "(%s and inlined calls)" or "(C function in %s)"
    identity.name = fn.stored_name or caller and form:format(caller.name) or "(C function)"
    identity.source = fn.place_name or "[C]"
  elseif fn.kind == "native" then
    identity.name = fn.symbol.name
    identity.source = fn.symbol.source
    identity.build = fn.symbol.build
  end
  identity.name = core.utf8(identity.name)
  return identity
end

--- Charges a stack to its lines. A line that recurs is charged once.
---@param sums luaperf.ProfileTally
---@param ids integer[] Those of all its frames.
---@param frames { depth: integer, line: integer }[] Its Lua frames.
---@param value number
---@param own_line integer? That of the innermost of those, if the cost is that line's own.
local function add_lines(sums, ids, frames, value, own_line)
  local charged = {}
  for _, frame in ipairs(frames) do
    local key = ids[frame.depth] << 32 | frame.line
    if frame.line > 0 and not charged[key] then
      charged[key] = true
      sums:add_to_line_total(ids[frame.depth], frame.line, value)
    end
  end
  if frames[1] and own_line and own_line > 0 then
    local depth = frames[#frames].depth
    sums:add_line(ids[depth], own_line, value, depth < #ids and { [ids[#ids]] = value } or {})
  end
end

--- Adds up the stacks and lines of a recording.
---@param recording luaperf.ProfileRecording
---@param found table<luaperf.RecordedFunction, luaperf.ProfileSource>
---@return luaperf.ProfileTally
---@return integer[][] stack_ids The ids of each stack's frames.
local function tally_of(recording, found)
  local sums = tally.new()
  local identities = {}
  local known_ids = {}
  local stack_ids = {}
  for index, stack in ipairs(recording.stacks) do
    local ids = {}
    local caller
    for i, place in ipairs(stack.frames) do
      local fn = recording.functions[place]
      local is_named_after_caller = fn.kind == "c" and not fn.stored_name
      if is_named_after_caller or not known_ids[place] then
        identities[place] = identity_of(fn, found, caller)
        known_ids[place] = sums:id(identities[place])
      end
      ids[i] = known_ids[place]
      if fn.kind == "lua" then
        caller = identities[place]
      end
    end
    if #ids == 0 then
      ids = { sums:id(identity_of({ kind = "unknown" }, found)) }
    end
    stack_ids[index] = ids
    local value = math.floor(stack.value + 0.5)
    sums:add_stack(ids, value, stack.samples)
    if recording.is_luajit and profile.UNITS[recording.mode] == "ns" then
      local state = jit_costs.state_of(stack, recording.functions)
      sums:add_states(ids[#ids], state and { [state] = value } or {})
    end
    add_lines(sums, ids, lua_frames(recording, stack), value, stack.line)
  end
  return sums, stack_ids
end

---@param stack_ids integer[][]
---@param places integer[] By id.
---@return integer[][]
local function placed_frames(stack_ids, places)
  local all = {}
  for i, ids in ipairs(stack_ids) do
    local frames = {}
    for depth, id in ipairs(ids) do
      frames[depth] = places[id]
    end
    all[i] = frames
  end
  return all
end

--- Returns the profile of a recording. It reads the files of the functions that were sampled.
---@param recording luaperf.ProfileRecording
---@param directory? string Files in it are named from it. The default is the current directory.
---@param project? luaperf.ProfiledProject
---@return luaperf.ProfileData
---@return integer[][] frames For each stack of the recording, its frames as places in the profile's functions. Some
--- native frames are left out.
---@return luaperf.JitCosts? jit
function M.from_recording(recording, directory, project)
  recording = native.readable(recording, project and project.cache)
  local lua_functions, last_lines = sampled_lua_functions(recording)
  local found = sources.find(lua_functions, last_lines, directory, project or {})
  local texts = json.object({})
  local faults = {}
  local classes = {}
  for _, source in pairs(found) do
    texts[source.name] = source.text
    faults[source.name] = source.fault
    classes[source.name] = source.class
  end
  local lost = recording.lost or { samples = 0, value = 0 }
  local sums, stack_ids = tally_of(recording, found)
  local costs, places = sums:finish()
  local data = tables.merge(costs, {
    format = core.FORMAT_VERSION,
    kind = "profile",
    mode = recording.mode,
    unit = profile.UNITS[recording.mode],
    recordings = { profile.new_recording_id() },
    rate = recording.rate,
    method = recording.method,
    clock = recording.clock,
    lost = { samples = lost.samples, value = math.floor(lost.value + 0.5) },
    sources = texts,
    source_faults = next(faults) and faults,
    source_classes = next(classes) and classes,
  })
  local jit = jit_costs.of(recording, found)
  if jit then
    data.jit = tally.jit_places(jit_costs.notable(jit, data.total))
    data.jit_is_partial = recording.jit_is_partial
  end
  data.warnings = warnings.of(data, recording.has_garbage, recording.warnings)
  return data, placed_frames(stack_ids, places), jit
end

return M
