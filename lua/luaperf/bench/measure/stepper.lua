--- One worker run in short steps from its very first call, with a trace of them.
local M = {}

--- Long enough that reading the clocks vanishes, and short enough to show a lump.
local STEP_NS = 200e3

---@class luaperf.Flight
---@field team luaperf.Team
---@field index integer Of the worker in the team.
---@field trace luaperf.Step[]
---@field done integer Calls so far.
---@field calls integer In the next step.
---@field elapsed_ns number
---@field warm integer Steps that were warm-up.
local Flight = {}
Flight.__index = Flight

---@param team luaperf.Team
---@param index integer
---@return luaperf.Flight
function M.new(team, index)
  return setmetatable(
    { team = team, index = index, trace = {}, done = 0, calls = 1, elapsed_ns = 0, warm = 0 },
    Flight
  )
end

--- Runs one batch, and sizes the next. One slow batch does not shrink it: that may be a lump.
function Flight:step()
  local team, trace, started_ns = self.team, self.trace, self.team.host.now()
  local batch = team:batch(self.index, self.calls) --[[@as luaperf.Step]]
  self.done, self.elapsed_ns = self.done + batch.calls, self.elapsed_ns + team.host.now() - started_ns
  trace[#trace + 1], batch.done = batch, self.done
  local quickest_ns = math.huge
  for i = math.max(#trace - 2, 1), #trace do
    quickest_ns = math.min(quickest_ns, trace[i].busy_ns / trace[i].calls)
  end
  if batch.busy_ns < STEP_NS / 2 then
    self.calls = 2 * self.calls
  elseif quickest_ns * self.calls > 4 * STEP_NS then
    self.calls = math.ceil(STEP_NS / quickest_ns)
  end
  if #trace == 1 then
    team.user_ns = team.user_ns + team:call(self.index, "check")
  end
end

--- Gives each flight at least one more step, and goes on in turns until each has had `more_ns`.
---@param flights luaperf.Flight[]
---@param more_ns number
function M.fly(flights, more_ns)
  local until_ns = {}
  for i, flight in ipairs(flights) do
    until_ns[i] = flight.elapsed_ns + more_ns
    flight:step()
  end
  repeat
    local behind, most_ns = nil, 0
    for i, flight in ipairs(flights) do
      if until_ns[i] - flight.elapsed_ns > most_ns then
        behind, most_ns = flight, until_ns[i] - flight.elapsed_ns
      end
    end
    if behind then
      behind:step()
    end
  until not behind
end

--- Goes on for a quarter as long again.
---@param longest_ns number
---@return boolean extended False once the flight has lasted that long.
function Flight:extend(longest_ns)
  if self.elapsed_ns >= longest_ns then
    return false
  end
  M.fly({ self }, math.min(self.elapsed_ns / 4, longest_ns - self.elapsed_ns))
  return true
end

return M
