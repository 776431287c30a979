--- Notes what keeps LuaJIT from compiling, for the profiles of this Lua state. Only LuaJIT can load this module. It
--- judges nothing: profile/jit_costs.lua sets the notes against the samples. It keeps none of the program's functions
--- or values alive, and it works only when the compiler does.
local dialect = require "luaperf.agent.dialect"
local jit_code = require "luaperf.agent.jit_code"
local jit_events = require "luaperf.agent.jit_events"
local stored_names = require "luaperf.agent.stored_names"

local jit = dialect.jit --[[@as table]]
jit.off(true, true)

-- The profiled program may replace or remove these globals.
local ipairs, loadfile, next, package, pcall, select, type =
  ipairs, loadfile, next, package, pcall, select, type
local getinfo, unpack = debug.getinfo, rawget(_G, "unpack")
local registry = debug.getregistry()
local traceinfo = require("jit.util").traceinfo

local M = {}

--- These bound the memory.
local MAX_STARTS = 5000
local MAX_ABORTS_PER_START = 8
local MAX_SPANS_PER_START = 8

--- The handler's own calls are fewer than this.
local MAX_HANDLER_LEVELS = 10

--- A trace that starts after a call has this in place of an exit of its parent.
local AFTER_CALL = -1

--- Why the recording of a trace ended without one.
---@class luaperf.JitAbort: luaperf.JitPosition
---@field span luaperf.JitSpan The whole function that it was in.
---@field count integer It is 0 for a closure that was found in blacklisted code, and not in an event.
---@field code integer? LuaJIT's number for the reason.
---@field message string? Its words for that, if it has jit.vmdef.
---@field instruction string? The instruction that it does not compile, if that is the reason.
---@field closure_line integer? If that makes a closure, the line on which this begins.
---@field is_at_blacklisted boolean? It has met a loop or a function that LuaJIT had given up on.
---@field callee string? The C function that ended the trace, if that is the reason.
---@field is_further_on boolean? The line of that call is not known, so this is the trace's start.

--- A place where traces start. A "branch" leaves another trace, and a "sequel" follows a call that cut another.
---@class luaperf.JitStart: luaperf.JitPosition
---@field kind "loop"|"function"|"branch"|"sequel"
---@field spans luaperf.JitSpan[] The code that its trace is for, and then that of the traces which lead to it.
---@field aborts luaperf.JitAbort[]
--- The compiler does not try again what it has given up. A trace that is cut short ends at a call of C.
---@field outcome ("compiled"|"aborted"|"given up"|"cut short")?
---@field callee string? The C function that a sequel follows.
---@field flushes integer? How many there had been when it was last compiled.

---@class luaperf.JitEvents
---@field starts luaperf.JitStart[] Those that are not compiled, and all sequels.
---@field recompiled luaperf.JitSpan[] The code that was compiled after a flush in the profile's time.
---@field callee_names table<string, string> By the key of a C function.
---@field is_partial boolean The compiler may have failed before the log began, or the log was full.

--- The number of flushes before each open profile, by its sampler.
---@type table<any, integer>
local readers = setmetatable({}, { __mode = "k" })

local is_from_start = false
local is_full = false
local flushes = 0

---@type table<string, luaperf.JitStart>
local starts = {}
local start_count = 0

--- Where each trace starts, and the C function that cuts it, by its number.
---@type table<integer, { start: luaperf.JitStart, callee: string? }>
local traces = {}

--- The trace that is being recorded.
---@type { start: luaperf.JitStart, fn: function }?
local attempt

--- Returns the spans of a trace that continues another.
---@param position luaperf.JitPosition
---@param whole luaperf.JitSpan
---@param parent luaperf.JitStart?
---@return luaperf.JitSpan[]
local function continuing_spans(position, whole, parent)
  local spans = { { fn = position.fn, first = position.line, last = whole.last } }
  local earlier = parent and parent.spans or {}
  for i = 1, #earlier do
    -- The last is the loop or the function that all of them began in.
    if #spans < MAX_SPANS_PER_START - 1 or i == #earlier then
      spans[#spans + 1] = earlier[i]
    end
  end
  return spans
end

--- Returns the note of a place where traces start, or nil if there is no room for it.
---@param fn luaperf.JitFunction
---@param pc integer
---@param kind ("branch"|"sequel")? It is absent for a loop or a function.
---@param parent luaperf.JitStart?
---@return luaperf.JitStart?
local function start_at(fn, pc, kind, parent)
  local position, whole = jit_code.position(fn, pc)
  local key = (kind or "") .. pc .. ":" .. position.fn
  if starts[key] then
    return starts[key]
  elseif start_count == MAX_STARTS then
    is_full = true
    return nil
  end
  local loop = not kind and jit_code.loop_span(fn, pc)
  local start = position --[[@as luaperf.JitStart]]
  start.kind = kind or loop and "loop" or "function"
  start.spans = kind and continuing_spans(position, whole, parent) or { loop or whole }
  start.aborts = {}
  starts[key] = start
  start_count = start_count + 1
  return start
end

--- Returns a start's note of one reason at one instruction. It is not kept if there is no room for it.
---@param start luaperf.JitStart
---@param fn luaperf.JitFunction
---@param pc integer
---@param code integer?
---@param line integer? It takes the place of the instruction's line.
---@return luaperf.JitAbort
local function abort_at(start, fn, pc, code, line)
  local position, whole = jit_code.position(fn, pc)
  position.line = line or position.line
  for _, known in ipairs(start.aborts) do
    if known.line == position.line and known.pc == pc and known.fn == position.fn and known.code == code then
      return known
    end
  end
  local abort = position --[[@as luaperf.JitAbort]]
  abort.span = whole
  abort.code = code
  abort.count = 0
  abort.closure_line = jit_code.instruction(fn, pc) == "FNEW" and jit_code.closure_line(fn, pc) or nil
  if #start.aborts < MAX_ABORTS_PER_START then
    start.aborts[#start.aborts + 1] = abort
  end
  return abort
end

--- Notes a blacklisted instruction. If no event has told why it is, the closures that its code makes may be why.
---@param fn luaperf.JitFunction
---@param pc integer
local function note_blacklisted(fn, pc)
  local start = start_at(fn, pc)
  if not start or start.outcome == "given up" then
    return
  end
  start.outcome = "given up"
  if not (is_from_start or start.aborts[1]) then
    for _, at in ipairs(jit_code.closures_in(fn, pc)) do
      abort_at(start, fn, at).instruction = "FNEW"
    end
  end
end

---@param fn function
---@param pc integer
---@param parent_number integer?
---@param exit integer?
local function note_start(fn, pc, parent_number, exit)
  local parent = traces[parent_number] or {}
  local kind = parent_number and (exit == AFTER_CALL and "sequel" or "branch")
  local start = start_at(fn, pc, kind, parent.start)
  attempt = start and { start = start, fn = fn }
  if start and kind == "sequel" then
    start.callee = parent.callee or start.callee
  end
end

---@param start luaperf.JitStart
---@param started_in function
---@param fn function
---@param pc integer
---@param code any A number, unless the program raised an error while it was recorded.
---@param detail any
local function note_abort(start, started_in, fn, pc, code, detail)
  local abort = abort_at(start, fn, pc, type(code) == "number" and code or 0)
  abort.count = abort.count + 1
  local name, number = jit_code.instruction(fn, pc)
  if jit_code.is_blacklisted(fn, pc) then
    abort.is_at_blacklisted = true
    note_blacklisted(fn, pc)
  elseif detail == number then
    abort.instruction = name
  end
  if start.kind == "sequel" or (start.kind ~= "branch" and jit_code.is_blacklisted(started_in, start.pc)) then
    start.outcome = "given up"
  elseif start.kind ~= "branch" and start.outcome ~= "given up" then
    start.outcome = "aborted"
  end
end

--- Returns the Lua function that has called a C function, and its line. Newer LuaJITs run a handler in a coroutine
--- of its own, and then nothing is found.
---@param callee function
---@return function?
---@return integer? line
local function caller_of(callee)
  for level = 2, MAX_HANDLER_LEVELS do
    local caller = (getinfo(level, "f") or {}).func == callee and getinfo(level + 1, "fl")
    if caller and caller.currentline > 0 then
      return caller.func, caller.currentline
    end
  end
  return nil
end

--- Notes a trace that ends at a call of C, after which the interpreter goes on.
---@param start luaperf.JitStart
---@param started_in function
---@param callee function
local function note_dead_end(start, started_in, callee)
  local caller, line = caller_of(callee)
  local abort = abort_at(start, caller or started_in, caller and 0 or start.pc, nil, line)
  abort.is_further_on = not caller
  abort.callee = jit_code.c_function_key(callee)
  abort.count = abort.count + 1
  start.outcome = "cut short"
end

---@param start luaperf.JitStart
---@param started_in function
---@param number integer
---@param fn function The one in which the trace ends.
local function note_stop(start, started_in, number, fn)
  local link = (traceinfo(number) or {}).linktype
  local callee = jit_code.c_function_key(fn)
  traces[number] = { start = start, callee = link == "stitch" and callee or nil }
  start.flushes = flushes
  if link == "return" and callee then
    note_dead_end(start, started_in, fn)
  elseif link == "interpreter" then
    start.outcome = "given up"
  elseif start.kind == "loop" or start.kind == "function" or not start.outcome then
    -- Several branches or sequels may start at one instruction, so one that is compiled does not clear the others.
    start.outcome = "compiled"
    start.aborts = {}
  end
end

local listener

local function stop_if_unread()
  if not (is_from_start or next(readers)) then
    jit_events.forget(listener)
    starts, start_count, traces, is_full = {}, 0, {}, false
  end
end

---@type luaperf.JitListener
function listener(event, number, fn, pc, first, second)
  local ended = attempt
  attempt = nil
  if event == "start" then
    note_start(fn, pc, first, second)
  elseif event == "flush" then
    flushes = flushes + 1
    traces = {}
  elseif ended and event == "abort" then
    note_abort(ended.start, ended.fn, fn, pc, first, second)
  elseif ended then
    note_stop(ended.start, ended.fn, number, fn)
  end
  -- A sampler that was dropped has not closed its part.
  if event ~= "start" then
    stop_if_unread()
  end
end

--- Takes notes for as long as the process runs. Call it before any of the program has run.
function M.keep_from_start()
  is_from_start = true
  jit_events.listen(listener)
end

--- Takes notes until a sampler's part is closed.
---@param sampler luaperf.Sampler
function M.open(sampler)
  readers[sampler] = flushes
  jit_events.listen(listener)
end

--- Does nothing for a sampler that has no part.
---@param sampler luaperf.Sampler
function M.close(sampler)
  if readers[sampler] then
    readers[sampler] = nil
    stop_if_unread()
  end
end

--- Returns the Lua functions that have been sampled.
---@param samples luaperf.Samples
---@return luaperf.SampledFunction[]
local function lua_functions(samples)
  local found = {}
  for _, fn in ipairs(samples.functions) do
    found[#found + 1] = fn.kind == "lua" and fn.chunk and fn or nil
  end
  return found
end

--- Returns the names of the C functions that have cut or ended traces.
---@param reported luaperf.JitStart[]
---@return table<string, string>
local function callee_names(reported)
  local is_callee = {}
  for _, start in ipairs(reported) do
    for _, note in ipairs({ start, unpack(start.aborts) }) do
      if note.callee then
        is_callee[note.callee] = true
      end
    end
  end
  local function key_of(fn)
    local key = getinfo(fn, "S").what == "C" and jit_code.c_function_key(fn)
    return is_callee[key] and key or nil, true
  end
  local names = next(is_callee) and stored_names.find(key_of, registry) or {}
  return names --[[@as any]]
end

--- Returns LuaJIT's words for the reasons of aborts, by their numbers, which may differ between builds. This leaves
--- package.loaded as it is, and calls none of a host's searchers, which may be gone by the end of a script.
---@return table<integer, string>
local function load_messages()
  local vmdef = package.loaded["jit.vmdef"]
  if not vmdef then
    local path = type(package.path) == "string" and dialect.searchpath("jit.vmdef", package.path)
    local loader = package.preload["jit.vmdef"] or path and loadfile(path)
    vmdef = loader and select(2, pcall(loader))
  end
  return type(vmdef) == "table" and vmdef.traceerr or {}
end

---@param reported luaperf.JitStart[]
local function add_messages(reported)
  local messages = load_messages()
  for _, start in ipairs(reported) do
    for _, abort in ipairs(start.aborts) do
      abort.message = messages[abort.code]
    end
  end
end

--- Returns the notes for a sampler that has finished, or nil if it has no part.
---@param sampler luaperf.Sampler
---@param samples luaperf.Samples
---@return luaperf.JitEvents?
function M.report(sampler, samples)
  local earlier_flushes = readers[sampler]
  if not earlier_flushes then
    return nil
  end
  jit_code.find_blacklisted(lua_functions(samples), note_blacklisted)
  local reported = {}
  local recompiled = {}
  for _, start in next, starts do
    if start.kind == "sequel" or (start.outcome and start.outcome ~= "compiled") then
      reported[#reported + 1] = start
    end
    if (start.flushes or 0) > earlier_flushes then
      recompiled[#recompiled + 1] = start.spans[1]
    end
  end
  add_messages(reported)
  return {
    starts = reported,
    recompiled = recompiled,
    callee_names = callee_names(reported),
    is_partial = is_full or not is_from_start,
  }
end

return M
