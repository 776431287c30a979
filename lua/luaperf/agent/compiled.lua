--- Times calls on LuaJIT, and keeps its compiler from making their times untrue. docs/internals/method.md gives the
--- reasons. Only LuaJIT can load this module.
---
--- A loop in C cannot be compiled together with the call, and a host's functions cannot yield through it. So the loop
--- is in Lua here. The rest of the agent is never compiled (see boot.lua).
local core = require "luaperf.agent.core"
local dialect = require "luaperf.agent.dialect"
local jit_events = require "luaperf.agent.jit_events"

local jit = dialect.jit --[[@as table]]

-- The measured code may replace this global.
local select = select

local M = {}

--- Storing the results keeps the work from being removed. The functions have no upvalues, because with one the compiler
--- writes the closure back in each turn, which stalls some CPUs for 10 ns. A loop that turns only once is never
--- compiled, so a single call has a function of its own.
local CALLERS_SOURCE = [[
  local function many(run, input, results, calls)
    repeat
      results[1], results[2], results[3] = run(input)
      calls = calls - 1
    until calls <= 0
  end
  local function once(run, input, results)
    results[1], results[2], results[3] = run(input)
  end
  return { many = many, once = once }]]

--- By measured function. Each has a copy of the code, since the compiler specialises it to that one function.
---@type table<function, { many: function, once: function }>
local callers_of = setmetatable({}, { __mode = "k" })

---@type table<function, true>
local is_loop = setmetatable({}, { __mode = "k" })

local results = { false, false, false }
local steps = core.batch_steps()

local compiling_ns = 0
local trace_started_ns = 0
local has_paused_hoisting = false

---@param flag string
---@param ... any
---@return boolean
local function is_among(flag, ...)
  for i = 1, select("#", ...) do
    if select(i, ...) == flag then
      return true
    end
  end
  return false
end

--- Adds up the time that compiling takes, and keeps the compiler's allocations out of the counts. It also turns the
--- optimisation of loops off while one of the timing loops is compiled. That would move all work on a constant input
--- out of the loop.
---@param event "start"|"stop"|"abort"|"flush"
---@param _ integer? The trace's number.
---@param fn function? Where the trace starts.
local function on_trace_event(event, _, fn)
  core.pause_meter(event == "start")
  if event == "start" then
    trace_started_ns = core.now()
    if is_loop[fn] and is_among("loop", jit.status()) then
      has_paused_hoisting = true
      jit.opt.start("-loop")
    end
  elseif event ~= "flush" then
    compiling_ns = compiling_ns + core.now() - trace_started_ns
    if has_paused_hoisting then
      has_paused_hoisting = false
      jit.opt.start("+loop")
    end
  end
end

local function drop_results()
  results[1], results[2], results[3] = nil, nil, nil
end

--- Returns the function through which some calls in a row are timed. It keeps the last results in its third argument.
---@param run function
---@param calls integer
---@return fun(run: function, input: any, results: any[], calls: integer)
function M.caller_of(run, calls)
  if not callers_of[run] then
    callers_of[run] = assert(dialect.load(CALLERS_SOURCE, "=luaperf"))()
    is_loop[callers_of[run].many] = true
  end
  jit_events.listen(on_trace_event)
  return calls > 1 and callers_of[run].many or callers_of[run].once
end

--- Does what core.time_batch does. It has one more result, which is how long the compiler worked meanwhile. A batch of
--- no calls is for calibration, and does call its empty function, because entering compiled code is part of a window.
---@param counters luaperf.Counters
---@param calls integer
---@param run function
---@param state any
---@param prepare function?
---@param counts table<string, integer>
---@param coverage table<string, number>
---@param perf? luaperf.PerfStat
function M.time_batch(counters, calls, run, state, prepare, counts, coverage, perf)
  local calls_each = prepare and 1 or calls
  local caller = M.caller_of(run, calls_each)
  local open, close = steps.open, steps.close
  compiling_ns = 0

  steps.begin(counters, prepare ~= nil)
  for _ = 1, prepare and calls or 1 do
    drop_results()
    local input = state
    if prepare then
      input = prepare(state)
    end
    open(perf)
    caller(run, input, results, calls_each)
    close(perf, calls_each)
  end
  local wall_ns, preempted_ns, busy_ns, handovers, waited_ns = steps.finish(counts, coverage)
  local result = results[1]
  drop_results()
  return result, wall_ns, preempted_ns, busy_ns, handovers, waited_ns, compiling_ns
end

--- The strings that keep the holes of M.scatter apart.
---@type string[]
M.separators = {}

--- Leaves holes of random sizes in the heap, into which the functions that are loaded next will fall. Functions share
--- LuaJIT's 64 counters of hot code by their addresses, and those counters decide what is compiled first. Without the
--- holes, every process would repeat the luck of the others.
---@param sizes integer[]
function M.scatter(sizes)
  local fillers = {}
  for i, size in ipairs(sizes) do
    fillers[i] = i .. ("f"):rep(size)
    M.separators[i] = i .. ("s"):rep(size % 64)
  end
  for i in ipairs(fillers) do
    fillers[i] = false
  end
  collectgarbage()
end

return M
