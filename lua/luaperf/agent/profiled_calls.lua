--- Makes a subject's calls under the profiler. Only the measured function and what it calls are recorded.
--- A worker loads this module only if it is to profile.
local profiler = require "luaperf.agent.profiler"

local M = {}

--- Leaves the function that starts the sampler, and all its callers, out of the stacks.
local ONLY_CALLEES = { below = 1 }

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

--- Records some calls that have nothing between them, in one round.
---@param calls integer
function ProfiledCalls:run_together(calls)
  local sampler = self.sampler
  local run = self.phases[1].run
  local state = self.subject.state
  local started, message = sampler:start(ONLY_CALLEES)
  if not started then
    granted(nil, message)
  end
  for _ = 1, calls do
    run(state)
  end
  sampler:stop()
end

--- Makes one call with its `prepare` and all its phases, and records one phase of it.
function ProfiledCalls:run_once()
  local value = self.subject.state
  local prepare = self.subject.benchmark.prepare
  if prepare then
    value = prepare(value)
  end
  for i = 1, #self.phases do
    if i == self.phase then
      value = self.sampler:call(self.phases[i].run, value)
    else
      value = self.phases[i].run(value)
    end
  end
end

--- Makes some calls. No result is kept, because the mode `heap` would count it.
---@param calls integer
function ProfiledCalls:run(calls)
  self.subject.step = "run"
  if #self.phases == 1 and not self.subject.benchmark.prepare then
    self:run_together(calls)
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
