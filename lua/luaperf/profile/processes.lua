--- Builds one profile from the recordings of several processes, and tells what each function cost in each.
--- The sources are read once, however many processes there are.
---
--- A function's own cost is its self, and the self of the C and native functions that it calls. They have no lines,
--- so the place to look is the line that calls them. The collector is not part of any function's own cost,
--- because the allocation that sets it off did not cause all of its work.
local build = require "luaperf.profile.build"
local native = require "luaperf.profile.native"
local recordings = require "luaperf.profile.recording"
local tables = require "luaperf.util.tables"

local M = {}

--- What one process recorded.
---@class luaperf.RecordedCalls
---@field recording luaperf.ProfileRecording
---@field calls integer

---@class luaperf.OwnCost
---@field value number
---@field samples integer

---@class luaperf.ProcessCosts
---@field calls integer
---@field total number The value of all its samples, the lost ones too.
---@field own table<integer, luaperf.OwnCost> By a function's place in the profile.
---@field jit luaperf.JitCharges? On LuaJIT, what the places cost that kept its code from being compiled.

--- A stack of one process. Unlike a profile's, it has its lines.
---@class luaperf.OwnedStack: luaperf.ProfileStack
---@field owner integer The place of the function to whose own cost it belongs.
---@field line integer? As in a luaperf.RecordedStack, and so are `call_lines`.
---@field call_lines integer[]

---@class luaperf.ProfiledProcesses
---@field profile luaperf.ProfileData Its values are the sums over all the processes.
---@field calls integer The calls of all the processes.
---@field processes luaperf.ProcessCosts[]
---@field stacks luaperf.OwnedStack[] Those of all the processes.
---@field jit luaperf.JitPlace[]? All the places that the processes have, the harmless ones too.

--- A file that was loaded under another name than its path.
---@class luaperf.RenamedFile
---@field name string
---@field path string

--- Returns the name that a profile gave to a chunk, or nil if no stack has the chunk.
---@param chunk string
---@param recording luaperf.ProfileRecording
---@param profile luaperf.ProfileData
---@param places integer[][] The frames of each of the recording's stacks, as places in the profile.
---@return string?
local function source_of(chunk, recording, profile, places)
  for i, stack in ipairs(recording.stacks) do
    for depth, index in ipairs(stack.frames) do
      if recording.functions[index].chunk == chunk then
        return profile.functions[places[i][depth] + 1].source
      end
    end
  end
  return nil
end

--- Gives a source another name, in place, unless the profile already has that name.
---@param profile luaperf.ProfileData
---@param old string
---@param new string
---@param jit_places luaperf.JitPlace[]
local function rename_source(profile, old, new, jit_places)
  if profile.sources[new] or not profile.sources[old] then
    return
  end
  for _, by_source in ipairs({ profile.sources, profile.source_classes }) do
    by_source[new] = by_source[old]
    by_source[old] = nil
  end
  for _, row in ipairs(tables.join(profile.functions, profile.lines, profile.jit or {}, jit_places)) do
    if row.source == old then
      row.source = new
    end
  end
end

--- Returns the place of the function to whose own cost a stack belongs.
---@param frames integer[] Places.
---@param profile luaperf.ProfileData
---@return integer
function M.owner_of(frames, profile)
  local innermost_c
  for depth = #frames, 1, -1 do
    local kind = profile.functions[frames[depth] + 1].kind
    if kind == "c" then
      innermost_c = innermost_c or frames[depth]
    elseif kind ~= "native" then
      return frames[depth]
    end
  end
  return innermost_c or frames[#frames]
end

--- Returns the profile of some processes that ran the same code. It has native frames only inside C modules.
---@param recorded luaperf.RecordedCalls[] At least one.
---@param directory string? Their working directory.
---@param renamed luaperf.RenamedFile
---@param original_of? fun(path: string): string As in luaperf.ProfiledProject.
---@return luaperf.ProfiledProcesses
function M.combine(recorded, directory, renamed, original_of)
  local each = {}
  for i, process in ipairs(recorded) do
    each[i] = process.recording
  end
  local all = native.only_in_modules(recordings.concatenate(each))
  for _, fn in ipairs(all.functions) do
    fn.chunk = fn.chunk == "@" .. renamed.name and "@" .. renamed.path or fn.chunk
  end
  local project = { script = renamed.path, original_of = original_of }
  local profile, places, jit = build.from_recording(all, directory, project)
  local source = source_of("@" .. renamed.path, all, profile, places)
  if source then
    rename_source(profile, source, renamed.name, jit and jit.places or {})
  end

  local combined = { profile = profile, calls = 0, processes = {}, stacks = {}, jit = jit and jit.places }
  local stack_count = 0
  for i, process in ipairs(recorded) do
    local costs = { calls = process.calls, total = each[i].lost.value, own = {} }
    costs.jit = jit and jit.charges[each[i].jit_events[1]]
    for _, stack in ipairs(each[i].stacks) do
      stack_count = stack_count + 1
      local owner = M.owner_of(places[stack_count], profile)
      combined.stacks[stack_count] = {
        frames = places[stack_count],
        owner = owner,
        line = stack.line,
        call_lines = stack.call_lines or {},
        value = stack.value,
        samples = stack.samples,
      }
      local own = costs.own[owner] or { value = 0, samples = 0 }
      own.value = own.value + stack.value
      own.samples = own.samples + stack.samples
      costs.own[owner] = own
      costs.total = costs.total + stack.value
    end
    combined.processes[i] = costs
    combined.calls = combined.calls + process.calls
  end
  return combined
end

return M
