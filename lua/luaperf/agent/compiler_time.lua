--- Adds up the CPU time of LuaJIT's compiler, for the gauge `compiler-time`. Only LuaJIT can load this module.
local dialect = require "luaperf.agent.dialect"
local jit_events = require "luaperf.agent.jit_events"

local has_util, util = pcall(require, "jit.util")
local min = math.min

assert(dialect.jit).off(true, true)

local M = {}

--- The program runs while a trace is recorded, and one call of a built-in or through the FFI may take any time. So a
--- trace counts for no more than this, plus this for each of its instructions. That is several times what is usual.
local MOST_PER_TRACE_NS = 200000
local MOST_PER_INSTRUCTION_NS = 5000

---@type luaperf.Tracing
local tracing

---@type integer?
local started_ns

---@type luaperf.JitListener
local function on_event(event, trace)
  if event == "start" then
    started_ns = tracing.cpu_time()
  elseif event ~= "flush" and started_ns then
    local spent_ns = tracing.cpu_time() - started_ns
    local info = util.traceinfo(trace)
    local most_ns = MOST_PER_TRACE_NS + MOST_PER_INSTRUCTION_NS * (info and info.nins or 0)
    tracing.add_compiler_time(min(spent_ns, most_ns))
    started_ns = nil
  end
end

--- Starts or stops the timing.
---@param on boolean
local function switch(on)
  started_ns = nil
  if on then
    jit_events.listen(on_event)
  else
    jit_events.forget(on_event)
  end
end

--- Lets the tracer have the compiler timed while its gauges count.
---@param functions luaperf.Tracing
function M.offer_to(functions)
  tracing = functions
  if has_util then
    tracing.set_compiler_switch(switch)
  end
end

return M
