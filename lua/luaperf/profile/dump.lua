--- Makes a dump, which says where each thread of some processes is. Its frames get their names and their text as those
--- of a profile do. docs/reference/formats.md describes it. It runs in the tool.
local build = require "luaperf.profile.build"
local core = require "luaperf.core"
local excerpts = require "luaperf.profile.excerpts"
local recordings = require "luaperf.profile.recording"
local tables = require "luaperf.util.tables"
local warnings = require "luaperf.profile.warnings"

local M = {}

---@class luaperf.DumpFrame
---@field name string
---@field kind luaperf.FunctionKind
---@field source string
---@field defined_at integer? The line on which a Lua function starts. A main chunk has none.
---@field line integer? The one that it is on, if that is known.
---@field text string? That line, if it may be shown.

---@class luaperf.DumpThread
---@field tid integer
---@field name string
---@field state "running"|"waiting"|"stopped"
---@field in_lua boolean? It is absent if the stack could not be read, as are the frames.
---@field frames luaperf.DumpFrame[]? The innermost first.
---@field error string? Why the stack could not be read.

---@class luaperf.DumpProcess
---@field pid integer
---@field program string?
---@field lua string?
---@field threads luaperf.DumpThread[]

---@class luaperf.Dump
---@field kind "dump"
---@field processes luaperf.DumpProcess[]
---@field source_faults table<string, luaperf.SourceFault>?
---@field warnings string[]

--- What has been read of some processes.
---@class luaperf.DumpReading
---@field processes luaperf.AttachedProcess[]
---@field threads luaperf.AttachedThread[]
---@field samples luaperf.Samples They are taken after the threads, and so have all their functions.
---@field errors table<integer, string> Why a thread has no frames, by its id.
---@field warnings luaperf.Warning[] They tell of threads that are missing.

--- Returns a recording whose first stacks are those of some threads. A profile knows only the innermost line of a
--- stack, so each other line follows as a stack of its own. The rule for source text then treats it as sampled.
---@param samples luaperf.Samples
---@param threads luaperf.AttachedThread[] All have frames.
---@return luaperf.ProfileRecording
local function recording_of(samples, threads)
  local stacks = {}
  local lines = {}
  for i, thread in ipairs(threads) do
    stacks[i] = { frames = tables.column(thread.frames, "place"), value = 1, samples = 1 }
    for _, frame in ipairs(thread.frames) do
      if frame.line then
        local stack = { frames = { frame.place }, line = frame.line, value = 1, samples = 1 }
        lines[frame.place .. ":" .. frame.line] = stack
      end
    end
  end
  for _, stack in pairs(lines) do
    table.insert(stacks, stack)
  end
  return {
    mode = samples.mode,
    rate = samples.rate,
    method = samples.method,
    lost = { samples = 0, value = 0 },
    functions = recordings.functions_of(samples),
    stacks = stacks,
  }
end

--- Returns a function that gives the text of a source's line, without its indentation.
---@param data luaperf.ProfileData
---@return fun(source: string, line: integer): string?
local function line_reader(data)
  local split_sources = {}
  return function(source, line)
    split_sources[source] = split_sources[source] or excerpts.lines_of(data.sources[source] or "")
    return (split_sources[source][line] or ""):match("[^ \t].*")
  end
end

--- Returns the fields `in_lua` and `frames` of a thread.
---@param thread luaperf.AttachedThread
---@param sampled luaperf.SampledFunction[]
---@param named luaperf.ProfileFunction[] Its frames, outermost first. Some native ones may be left out.
---@param text_at fun(source: string, line: integer): string?
---@return table
local function stack_of(thread, sampled, named, text_at)
  local lua_frames = tables.filter(thread.frames, function(frame)
    return sampled[frame.place].kind == "lua"
  end)
  local in_lua = sampled[thread.frames[1].place].kind ~= "host"
  local frames = {}
  -- A stack without a call of Lua may start with a frame that only says so.
  local first = (in_lua or named[1].kind == "native") and 1 or 2
  for depth = #named, first, -1 do
    local fn = named[depth]
    local line = fn.kind == "lua" and table.remove(lua_frames).line or nil
    table.insert(frames, {
      name = fn.name,
      kind = fn.kind,
      source = fn.source,
      defined_at = fn.line > 0 and fn.line or nil,
      line = line,
      text = line and text_at(fn.source, line),
    })
  end
  return { in_lua = in_lua, frames = frames }
end

--- Returns the stack of each thread that has one, and the profile that named them.
---@param reading luaperf.DumpReading
---@param project luaperf.ProfiledProject
---@param disclose fun(data: luaperf.ProfileData): luaperf.ProfileData
---@return table<luaperf.AttachedThread, table>
---@return luaperf.ProfileData
local function named_stacks(reading, project, disclose)
  local threads = tables.filter(reading.threads, function(thread)
    return thread.frames ~= nil
  end)
  local data, places = build.from_recording(recording_of(reading.samples, threads), nil, project)
  -- The warnings about the number of samples and their shares say nothing of a dump.
  data.warnings =
    warnings.of(tables.merge(data, { samples = math.maxinteger, functions = {} }), false, reading.warnings)
  data = disclose(data)
  local text_at = line_reader(data)
  local stacks = {}
  for i, thread in ipairs(threads) do
    local named = {}
    for depth, place in ipairs(places[i]) do
      named[depth] = data.functions[place + 1]
    end
    stacks[thread] = stack_of(thread, reading.samples.functions, named, text_at)
  end
  return stacks, data
end

---@param reading luaperf.DumpReading
---@param project luaperf.ProfiledProject
---@param disclose fun(data: luaperf.ProfileData): luaperf.ProfileData It applies the rule for source text.
---@return luaperf.Dump
function M.of(reading, project, disclose)
  local stacks, data = named_stacks(reading, project, disclose)
  local _, threads_by_pid = tables.group(reading.threads, function(thread)
    return thread.pid
  end)
  local processes = {}
  for _, process in ipairs(reading.processes) do
    local origin = reading.samples.origins[process.origin] or {}
    local threads = {}
    for i, thread in ipairs(threads_by_pid[process.pid] or {}) do
      threads[i] = tables.merge(stacks[thread] or { error = reading.errors[thread.tid] }, {
        tid = thread.tid,
        name = core.utf8(thread.name),
        state = thread.stopped and "stopped" or thread.waiting and "waiting" or "running",
      })
    end
    core.sort_by(threads, "tid")
    local program = origin.program and core.utf8(origin.program)
    if threads[1] then
      table.insert(processes, { pid = process.pid, program = program, lua = origin.lua, threads = threads })
    end
  end
  core.sort_by(processes, "pid")
  return { kind = "dump", processes = processes, source_faults = data.source_faults, warnings = data.warnings }
end

return M
