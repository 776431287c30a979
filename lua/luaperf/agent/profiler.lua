--- Opens a sampler of this Lua state, and gives its samples as plain data. docs/internals/profiler.md says how it
--- samples.
local check = require "luaperf.agent.check"
local core = require "luaperf.agent.core"
local dialect = require "luaperf.agent.dialect"
local stored_names = require "luaperf.agent.stored_names"

-- The profiled program may replace these globals.
local error, getmetatable, pcall, require = error, getmetatable, pcall, require

local M = {}

---@class luaperf.SamplerOptions
---@field mode? "cpu"|"wall"|"alloc"|"heap" The default is "cpu".
---@field rate? integer Samples for each second, or in the modes alloc and heap the least for each MiB.
---@field gap_bytes? integer In those two modes, the widest mean gap between samples. It overrides `rate`.
---@field native? boolean Adds the frames of the C stack.
---@field shared? boolean Samples a script into the arena, and follows its forks.
---@field max_stacks? integer Lowers the limit on distinct stacks.
---@field force_hook? boolean Reads stacks as if Lua's layout were not known.

local DEFAULT_RATES = { cpu = 500, wall = 500, alloc = 32, heap = 32 }

--- On LuaJIT, it is loaded for the first sampler of time.
local jit_log

--- The rules of the options that users give.
---@type table<string, luaperf.Rule>
M.RULES = {
  mode = check.one_of({ "cpu", "wall", "alloc", "heap" }),
  rate = check.integer(1, 10000),
  native = check.of_type("boolean"),
}

--- Leaves out the function that starts the round, its callers, and the `pcall` that it makes next.
local INSIDE_PCALL = { below = 0 }

---@param sampler luaperf.Sampler
---@param succeeded boolean
---@param ... any
---@return any ...
local function end_call(sampler, succeeded, ...)
  sampler:stop()
  if not succeeded then
    error((...), 0)
  end
  return ...
end

--- Is the method `call` before Lua 5.4. It is in Lua, because nothing can yield through a C function on LuaJIT.
---@param sampler luaperf.Sampler
---@param fn function
---@param ... any
---@return any ...
local function call(sampler, fn, ...)
  local started, message = sampler:start(INSIDE_PCALL)
  if not started then
    error(message, 0)
  end
  return end_call(sampler, pcall(fn, ...))
end

--- Returns a stopped sampler. Its `start`, `stop` and `call` add no frames.
---@param options luaperf.SamplerOptions
---@return luaperf.Sampler?
---@return string? message
---@return integer? errno
function M.new(options)
  local mode = options.mode or "cpu"
  local settings = { mode = mode, rate = DEFAULT_RATES[mode] }
  for name, value in pairs(options) do
    settings[name] = value
  end
  local sampler, message, errno = core.sampler(settings)
  if not sampler then
    return nil, message, errno
  elseif not sampler.call then
    getmetatable(sampler).__index.call = call
  end
  if dialect.jit and (mode == "cpu" or mode == "wall") then
    jit_log = jit_log or require "luaperf.agent.jit_log"
    jit_log.open(sampler)
  end
  return sampler
end

--- Tells that none of the program has run yet, so that no event of LuaJIT's compiler is missed.
function M.begin_with_program()
  if jit_log then
    jit_log.keep_from_start()
  end
end

--- Returns what kept LuaJIT from compiling, for a sampler of time that has finished.
---@param sampler luaperf.Sampler
---@param samples luaperf.Samples? Its samples, if they are at hand.
---@return luaperf.JitEvents?
function M.jit_events(sampler, samples)
  return jit_log and jit_log.report(sampler, samples or sampler:samples())
end

--- Closes a sampler, and drops its samples.
---@param sampler luaperf.Sampler
function M.close(sampler)
  if jit_log then
    jit_log.close(sampler)
  end
  sampler:close()
end

---@param sampler luaperf.Sampler
---@return luaperf.FunctionKeyer
function M.keyer(sampler)
  return function(fn)
    return sampler:key_of(fn)
  end
end

--- Ends the sampling, closes the sampler, and returns its samples with their names. Only a forked child is refused.
---@param sampler luaperf.Sampler
---@return luaperf.Samples?
---@return string? message
---@return integer? errno
function M.finish(sampler)
  local registry, message, errno = sampler:finish(true)
  local samples = registry and sampler:samples()
  if samples and registry then
    samples.names = stored_names.find(M.keyer(sampler), registry)
    samples.jit_events = M.jit_events(sampler, samples)
  end
  M.close(sampler)
  return samples, message, errno
end

return M
