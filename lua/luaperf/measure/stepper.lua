--- Runs a worker in short steps from its very first call, and records each. The pilot reads those. This runs in the tool.
local tables = require "luaperf.util.tables"

local M = {}

--- A step is long enough that reading the clocks costs nothing much, and short enough to show a spike.
local STEP_NS = 200e3

--- It takes about this long to hand a step to a worker on another CPU. A worker that shares this process's CPU
--- gets its steps sooner, but is charged the same, so that it stops after as many calls.
local HANDOVER_NS = 100e3

--- One of the short batches in which a worker runs from its very first call.
---@class luaperf.Step: luaperf.Batch
---@field calls_so_far integer The calls that the process has made, including those of this step.

---@class luaperf.Stepper
---@field team luaperf.Team
---@field index integer The worker's place in the team.
---@field steps luaperf.Step[]
---@field calls_so_far integer
---@field step_calls integer The number of calls in the next step.
---@field elapsed_ns number The time that all the steps took.
---@field after_step fun()?
local Stepper = {}
Stepper.__index = Stepper

--- Returns a stepper for one worker of a team.
---@param team luaperf.Team
---@param index integer The place in the team of a worker that has made no call yet.
---@param after_step? fun() Is called after each step. Its time is not part of the step's.
---@return luaperf.Stepper
function M.new(team, index, after_step)
  return setmetatable({
    team = team,
    index = index,
    steps = {},
    calls_so_far = 0,
    step_calls = 1,
    elapsed_ns = 0,
    after_step = after_step,
  }, Stepper)
end

--- Returns the number of calls for the next step. One slow step does not lower it, because that may be a spike.
---@param steps luaperf.Step[]
---@return integer
local function next_step_calls(steps)
  local last = steps[#steps]
  if last.busy_ns < STEP_NS / 2 then
    return 2 * last.calls
  end
  local quickest_ns = math.huge
  for i = math.max(#steps - 2, 1), #steps do
    quickest_ns = math.min(quickest_ns, steps[i].busy_ns / steps[i].calls)
  end
  if quickest_ns * last.calls > 4 * STEP_NS then
    return math.ceil(STEP_NS / quickest_ns)
  end
  return last.calls
end

--- Runs one step. The result of the very first call is checked, so that wrong code fails at once.
function Stepper:step()
  local now = self.team.host.now
  local started_ns = now()
  local batch = self.team:batch(self.index, self.step_calls)
  local least_ns = self.team.cpu and batch.wall_ns + HANDOVER_NS or 0
  self.elapsed_ns = self.elapsed_ns + math.max(now() - started_ns, least_ns)
  self.calls_so_far = self.calls_so_far + batch.calls
  table.insert(self.steps, tables.merge(batch, { calls_so_far = self.calls_so_far }))
  self.step_calls = next_step_calls(self.steps)
  if #self.steps == 1 then
    self.team:check(self.index)
  end
  if self.after_step then
    self.after_step()
  end
end

--- Runs the steppers in turns, until each has reached its end. The one with the most time left goes next.
---@param steppers luaperf.Stepper[]
---@param ends_ns number[] For each stepper, the elapsed time at which it is done.
local function run_to_ends(steppers, ends_ns)
  while true do
    local behind
    local most_ns = 0
    for i, stepper in ipairs(steppers) do
      local left_ns = ends_ns[i] - stepper.elapsed_ns
      if left_ns > most_ns then
        behind = stepper
        most_ns = left_ns
      end
    end
    if not behind then
      return
    end
    behind:step()
  end
end

--- Runs the steppers in turns, until each has run for `total_ns` in all.
---@param steppers luaperf.Stepper[]
---@param total_ns number
function M.run_until(steppers, total_ns)
  local ends_ns = {}
  for i in ipairs(steppers) do
    ends_ns[i] = total_ns
  end
  run_to_ends(steppers, ends_ns)
end

--- Runs the steppers in turns, until each has run for `more_ns` more and made at least one more step.
---@param steppers luaperf.Stepper[]
---@param more_ns number
function M.run_in_turns(steppers, more_ns)
  local ends_ns = {}
  for i, stepper in ipairs(steppers) do
    ends_ns[i] = stepper.elapsed_ns + more_ns
    stepper:step()
  end
  run_to_ends(steppers, ends_ns)
end

--- Runs for a quarter as long again as it has so far, but not beyond a total of `limit_ns`.
---@param limit_ns number
function Stepper:extend(limit_ns)
  M.run_in_turns({ self }, math.min(self.elapsed_ns / 4, limit_ns - self.elapsed_ns))
end

return M
