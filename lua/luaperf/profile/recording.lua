--- Turns the samples that an agent has taken into a recording, in which each stack has its cost.
local jit_costs = require "luaperf.profile.jit_costs"
local tables = require "luaperf.util.tables"

local M = {}

--- It has the fields of its luaperf.SampledFunction that tell where its code is.
---@class luaperf.RecordedFunction
---@field kind luaperf.FunctionKind
---@field chunk? string The name of a Lua function's chunk, as debug.getinfo gives it in `source`.
---@field line? integer Where a Lua function is defined. It is 0 for a main chunk.
---@field last_line? integer
---@field words? string
---@field directory? string
---@field digest? integer
---@field file? string
---@field address? integer
---@field symbol? luaperf.NativeSymbol The name of a native function, once it has been looked up.
---@field key? integer
---@field release? integer That of the Lua that compiled it, if that is known.
---@field origin? luaperf.Origin The program that it was sampled in from outside.
---@field started_ns? integer As that of its luaperf.Samples.
---@field stored_name? string Where the function is stored, such as "string.gsub".
---@field place_name? string What a profile shows as the source of a "c" that is not a C function.
---@field jit? luaperf.JitLink On LuaJIT, what leads to the compiler's events of a Lua function.
---@field is_inlined? boolean It stands for compiled code of its caller, and of what that calls.

---@class luaperf.RecordedStack
---@field frames integer[] Places in `functions`, outermost first.
---@field line? integer Where the innermost Lua function was.
---@field call_lines? integer[] As those of a luaperf.SampleSum.
---@field vm? luaperf.Tier How LuaJIT ran that function.
---@field value number Nanoseconds or bytes.
---@field samples integer

---@class luaperf.ProfileRecording
---@field mode luaperf.ProfileMode
---@field rate integer
---@field method luaperf.ProfileMethod
---@field is_luajit? boolean
---@field warnings? luaperf.Warning[] Those that do not follow from the other fields.
---@field has_garbage? boolean In the mode heap, no collection could run at the end.
---@field clock? "perf"|"timer" What timed the samples, in the modes cpu and wall.
---@field jit_events? luaperf.JitEvents[] One for each process that has told them.
---@field jit_is_partial? boolean Some events of LuaJIT's compiler were missed.
---@field lost { samples: integer, value: number } What there was no room for.
---@field functions luaperf.RecordedFunction[]
---@field stacks luaperf.RecordedStack[] Two may have the same frames and line.

--- By chance, samples can stand for less CPU time than the clock shows. Beyond this factor and this many
--- periods they were kept from arriving, as when a runtime blocks the signal.
local MAX_SHORTFALL_FACTOR = 1.5
local MAX_SHORTFALL_PERIODS = 10

--- The files of the scaffolding, which is what luaperf puts around a program in order to measure it. They find
--- luaperf's modules at each `require`, start and stop a profiler's rounds, and repeat an expression of the REPL.
local SCAFFOLDING = {
  ["agent/boot.lua"] = true,
  ["agent/profiler.lua"] = true,
  ["agent/closing.lua"] = true,
  ["agent/profiling.lua"] = true,
  ["agent/script.lua"] = true,
  ["agent/stand_in.lua"] = true,
  ["cli/repl/profiling.lua"] = true,
}

--- LuaJIT's compiler calls this file of luaperf's at each of its events.
local EVENT_HANDLER = "agent/jit_events.lua"

--- What turns the weight of a sample into its value.
---@class luaperf.SampleScales
---@field running number For samples on the CPU, and those of memory.
---@field waiting number
---@field unsampled_ns number Time that no sample stands for.

--- Returns the weights of the samples on and off the CPU, and the times on the clocks. The clocks of a process
--- that died were last read at a sample, and its samples stand for some time after that too.
---@param processes luaperf.Samples[]
---@return { running_ns: number, waiting_ns: number, cpu_ns: number, wall_ns: number }
local function totals_of(processes)
  local totals = { running_ns = 0.0, waiting_ns = 0.0, cpu_ns = 0.0, wall_ns = 0.0 }
  for _, samples in ipairs(processes) do
    local weights = { [false] = 0.0, [true] = 0.0 }
    for _, sum in ipairs(samples.sums) do
      weights[sum.waiting] = weights[sum.waiting] + sum.weight
    end
    local cpu_ns = math.max(samples.cpu_ns, samples.has_ended and 0 or weights[false])
    local wall_ns = math.max(samples.wall_ns, samples.has_ended and 0 or cpu_ns + weights[true])
    totals.running_ns = totals.running_ns + weights[false]
    totals.waiting_ns = totals.waiting_ns + weights[true]
    totals.cpu_ns = totals.cpu_ns + cpu_ns
    totals.wall_ns = totals.wall_ns + wall_ns
  end
  return totals
end

--- Returns the scales with which the values of all samples add up to the time on the clock. The time that the
--- thread was ready to run but had no CPU is shared among the samples on the CPU.
---@param processes luaperf.Samples[]
---@return luaperf.SampleScales
local function scales_of(processes)
  local first = processes[1]
  local scales = { running = 1, waiting = 1, unsampled_ns = 0 }
  if not first.clock then
    return scales
  end
  local totals = totals_of(processes)
  local running_ns = totals.running_ns
  local waiting_ns = totals.waiting_ns
  local to_share_ns = totals.cpu_ns
  if first.mode == "wall" then
    local off_cpu_ns = math.max(totals.wall_ns - totals.cpu_ns, 0)
    if waiting_ns > 0 and (waiting_ns > off_cpu_ns or running_ns == 0) then
      scales.waiting = off_cpu_ns / waiting_ns
    end
    to_share_ns = totals.wall_ns - waiting_ns * scales.waiting
  end
  local period_ns = math.max(1e9 / first.rate, first.tick_ns)
  if totals.cpu_ns > running_ns * MAX_SHORTFALL_FACTOR + period_ns * MAX_SHORTFALL_PERIODS then
    scales.unsampled_ns = to_share_ns * (1 - running_ns / totals.cpu_ns)
  end
  if running_ns > 0 then
    scales.running = (to_share_ns - scales.unsampled_ns) / running_ns
  end
  return scales
end

--- Returns the function that stands for code outside any call of Lua. A program without Lua has a row of its own.
---@param origin luaperf.Origin?
---@return luaperf.RecordedFunction
local function host_function(origin)
  local name = origin and not origin.lua and ("(program %s)"):format(origin.program:match("[^/]*$"))
  return { kind = "c", stored_name = name or "(host)" }
end

---@param fn luaperf.SampledFunction
---@param samples luaperf.Samples
---@return luaperf.RecordedFunction
local function recorded(fn, samples)
  local origin = fn.origin and samples.origins and samples.origins[fn.origin]
  if fn.kind == "host" then
    return host_function(origin)
  elseif fn.kind == "require" then
    return { kind = "c", stored_name = ('require "%s"'):format(fn.module) }
  elseif fn.kind == "compiler" then
    return { kind = "c", stored_name = "(compiler)", place_name = "[JIT]" }
  elseif fn.kind == "inlined" then
    return { kind = "c", is_inlined = true, place_name = "[JIT]" }
  elseif fn.kind == "kernel" then
    return { kind = "c", stored_name = "(kernel)", place_name = "[kernel]" }
  end
  local known = tables.merge(fn, { stored_name = samples.names[fn.key], release = samples.release })
  known.origin = origin
  known.started_ns = samples.started_ns
  return known
end

--- Returns the functions of some samples, with the names that were found for them.
---@param samples luaperf.Samples
---@return luaperf.RecordedFunction[]
function M.functions_of(samples)
  local functions = {}
  for place, fn in ipairs(samples.functions) do
    functions[place] = recorded(fn, samples)
  end
  return functions
end

--- Returns the name of a function's file among luaperf's, if it is one of those.
---@param fn luaperf.RecordedFunction
---@return string?
local function own_file_of(fn)
  return fn.chunk and fn.chunk:match("^@.*%f[^@/]luaperf/(.*)")
end

--- Counts the time in the handler of the compiler's events as the compiler's, and leaves out the handler's memory.
---@param samples luaperf.Samples
---@param functions luaperf.RecordedFunction[] The compiler is added to them if need be.
---@return luaperf.SampleSum[]
local function sums_without_handler(samples, functions)
  local is_handler = {}
  for place, fn in ipairs(functions) do
    is_handler[place] = own_file_of(fn) == EVENT_HANDLER or nil
  end
  if not next(is_handler) then
    return samples.sums
  end
  table.insert(functions, recorded({ kind = "compiler", key = 0 }, samples))
  local sums = {}
  for _, sum in ipairs(samples.sums) do
    local outer = {}
    for _, place in ipairs(sum.frames or {}) do
      if is_handler[place] then
        break
      end
      table.insert(outer, place)
    end
    if #outer == #(sum.frames or {}) then
      table.insert(sums, sum)
    elseif samples.clock then
      table.insert(outer, #functions)
      local moved = { weight = sum.weight, samples = sum.samples, waiting = sum.waiting }
      table.insert(sums, tables.merge(moved, { frames = outer, call_lines = sum.call_lines }))
    end
  end
  return sums
end

--- Returns the places of the functions that are scaffolding, as a set.
---@param functions luaperf.RecordedFunction[]
---@return table<integer, true>
local function scaffolding_of(functions)
  local places = {}
  for place, fn in ipairs(functions) do
    places[place] = SCAFFOLDING[own_file_of(fn)]
  end
  return places
end

--- Returns a stack without its scaffolding, whose cost goes to its caller. What the scaffolding calls stays.
--- Returns nil if the scaffolding was all the Lua code that ran.
---@param stack luaperf.RecordedStack
---@param functions luaperf.RecordedFunction[]
---@param scaffolding table<integer, true>
---@return luaperf.RecordedStack?
local function without_scaffolding(stack, functions, scaffolding)
  local frames = {}
  local call_lines = {}
  local lua_count = 0
  local has_program = false
  local is_line_in_scaffolding = false
  for _, place in ipairs(stack.frames) do
    local is_lua = functions[place].kind == "lua"
    lua_count = lua_count + (is_lua and 1 or 0)
    if scaffolding[place] then
      is_line_in_scaffolding = true
    else
      table.insert(frames, place)
      if is_lua then
        call_lines[#call_lines + 1] = stack.call_lines and stack.call_lines[lua_count]
        has_program = true
        is_line_in_scaffolding = false
      end
    end
  end
  if is_line_in_scaffolding and not has_program then
    return nil
  end
  local shown = { frames = frames, call_lines = call_lines, value = stack.value, samples = stack.samples }
  if not is_line_in_scaffolding then
    shown.line = stack.line
    shown.vm = stack.vm
  end
  return shown
end

---@param samples luaperf.Samples
---@param scales luaperf.SampleScales
---@param unsampled_ns number
---@return luaperf.ProfileRecording
local function scaled(samples, scales, unsampled_ns)
  local recording = {
    mode = samples.mode,
    rate = samples.rate,
    method = samples.method,
    is_luajit = samples.is_luajit,
    clock = samples.clock,
    warnings = samples.warnings,
    has_garbage = samples.mode == "heap" and not samples.was_collected and #samples.sums > 0,
    lost = { samples = 0, value = 0 },
    functions = M.functions_of(samples),
    stacks = {},
  }
  recording.jit_events = { samples.jit_events }
  if samples.jit_events then
    jit_costs.link(recording.functions, samples.jit_events)
    recording.jit_is_partial = samples.jit_events.is_partial or nil
  elseif samples.is_luajit and samples.sums[1] then
    recording.jit_is_partial = true
  end
  local scaffolding = scaffolding_of(recording.functions)
  local unknown = { samples = 0, value = unsampled_ns }
  local totals = { lost = recording.lost, unknown = unknown }
  for _, sum in ipairs(sums_without_handler(samples, recording.functions)) do
    local value = sum.weight * (sum.waiting and scales.waiting or scales.running)
    local total = totals[sum.kind]
    if sum.frames then
      local stack =
        { frames = sum.frames, line = sum.line, vm = sum.vm, value = value, samples = sum.samples }
      stack.call_lines = sum.call_lines
      recording.stacks[#recording.stacks + 1] = without_scaffolding(stack, recording.functions, scaffolding)
    elseif total then
      total.value = total.value + value
      total.samples = total.samples + sum.samples
    end
  end
  if unknown.value > 0 then
    table.insert(recording.functions, { kind = "unknown" })
    unknown.frames = { #recording.functions }
    table.insert(recording.stacks, unknown)
  end
  return recording
end

--- Returns a recording with the functions and stacks of several, in their order.
---@param recordings luaperf.ProfileRecording[] At least one.
---@return luaperf.ProfileRecording
function M.concatenate(recordings)
  local lost = { samples = 0, value = 0 }
  local all =
    tables.merge(recordings[1], { functions = {}, stacks = {}, lost = lost, warnings = {}, jit_events = {} })
  for _, recording in ipairs(recordings) do
    local offset = #all.functions
    table.move(recording.functions, 1, #recording.functions, offset + 1, all.functions)
    for _, stack in ipairs(recording.stacks) do
      local frames = {}
      for i, index in ipairs(stack.frames) do
        frames[i] = index + offset
      end
      table.insert(all.stacks, tables.merge(stack, { frames = frames }))
    end
    all.warnings = tables.join(all.warnings, recording.warnings or {})
    all.is_luajit = all.is_luajit or recording.is_luajit
    all.has_garbage = all.has_garbage or recording.has_garbage
    tables.append(all.jit_events, recording.jit_events or {})
    all.jit_is_partial = all.jit_is_partial or recording.jit_is_partial
    lost.samples = lost.samples + recording.lost.samples
    lost.value = lost.value + recording.lost.value
  end
  return all
end

--- Returns one recording of a process, or of a script's processes. They are scaled together, so the time of a
--- short one that had no sample counts too.
---@param processes luaperf.Samples[] At least one.
---@return luaperf.ProfileRecording
function M.of(processes)
  local scales = scales_of(processes)
  local recordings = {}
  for i, samples in ipairs(processes) do
    recordings[i] = scaled(samples, scales, i == 1 and scales.unsampled_ns or 0)
  end
  return recordings[2] and M.concatenate(recordings) or recordings[1]
end

return M
