--- Makes a subject's calls under the profiler. Only the measured function and what it calls are recorded.
--- A worker loads this module only if it is to profile.
local dialect = require "luaperf.agent.dialect"
local profiler = require "luaperf.agent.profiler"

local M = {}

--- Leaves the function that starts the sampler, the one that it calls, and all its callers out of the stacks.
local round = { below = 0 }

local results = { false, false, false }

---@param run function
---@param input any
---@param last any[] It gets the last call's result.
---@param calls integer
local function call_in_turn(run, input, last, calls)
  for _ = 2, calls do
    run(input)
  end
  last[1] = run(input)
end

--- Returns the function that makes some calls. On LuaJIT it is the one that has timed them, with its compiled code.
---@type fun(run: function, calls: integer): function
local caller_of = dialect.jit and require("luaperf.agent.compiled").caller_of
  or function()
    return call_in_turn
  end

---@class luaperf.ProfiledCalls
---@field subject luaperf.Subject
---@field sampler luaperf.Sampler
---@field phases { run: function }[] A benchmark without phases counts as having one.
---@field phase integer The place of the phase that is recorded.
local ProfiledCalls = {}
ProfiledCalls.__index = ProfiledCalls

--- Raises if the system refused.
---@generic T
---@param result T?
---@param message string?
---@return T
local function granted(result, message)
  if not result then
    error("the profiler does not work here: " .. tostring(message), 0)
  end
  return result
end

---@param subject luaperf.Subject It is not a command.
---@param options luaperf.SamplerOptions
---@param phase integer? The phase to record, if the benchmark has phases.
---@return luaperf.ProfiledCalls
function M.new(subject, options, phase)
  return setmetatable({
    subject = subject,
    sampler = granted(profiler.new(options)),
    phases = subject.body.phases or { { run = subject.run } },
    phase = phase or 1,
  }, ProfiledCalls)
end

--- Makes some calls that have nothing between them, and returns the last result.
---@param run function
---@param input any
---@param calls integer
---@param sampler luaperf.Sampler? It records them in one round.
---@return any
local function make_calls(run, input, calls, sampler)
  local caller = caller_of(run, calls)
  if sampler then
    round.callee = run
    local started, message = sampler:start(round)
    if not started then
      granted(nil, message)
    end
  end
  caller(run, input, results, calls)
  if sampler then
    sampler:stop()
  end
  local result = results[1]
  results[1], results[2], results[3] = nil, nil, nil
  return result
end

--- Makes one call with its `prepare` and all its phases, and records one phase of it.
function ProfiledCalls:run_once()
  local value = self.subject.state
  local prepare = self.subject.benchmark.prepare
  if prepare then
    value = prepare(value)
  end
  for i = 1, #self.phases do
    value = make_calls(self.phases[i].run, value, 1, i == self.phase and self.sampler or nil)
  end
end

--- Makes some calls. No result is kept, because the mode `heap` would count it.
---@param calls integer
function ProfiledCalls:run(calls)
  local subject = self.subject
  subject.step = "run"
  if subject.run and not subject.benchmark.prepare then
    make_calls(subject.run, subject.state, calls, self.sampler)
    return
  end
  for _ = 1, calls do
    self:run_once()
  end
end

--- Closes the sampler, and returns what it has of all the calls.
---@return luaperf.Samples
function ProfiledCalls:finish()
  return granted(profiler.finish(self.sampler))
end

return M
