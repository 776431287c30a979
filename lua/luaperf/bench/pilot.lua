--- The first process of each contender. It warms up in full and runs far longer than the others
--- will, to learn how they must be run.
local period = require "luaperf.bench.period"
local teams = require "luaperf.bench.team"
local vm_pass = require "luaperf.bench.vm_pass"

local M = {}

--- Long enough that reading the clocks vanishes, and short enough to show a lump.
local STEP_NS = 200e3

-- Shares of the case's time, for all contenders together.
local USUAL_SHARE, AFTER_WARMUP_SHARE, LONGEST_SHARE = 0.15, 0.04, 0.4

--- A finding that makes each worker longer by this share of the time needs a second witness.
local COSTLY_SHARE = 0.004

--- Every worker first runs this long, for its caches and branch predictors.
local MIN_SETTLE_NS = 300e3

--- How a contender must be run, and what else its pilot saw.
---@class luaperf.Pace
---@field cost_ns number Per call, with prepare.
---@field settle integer Calls that a fresh process makes before it is measured.
---@field period integer A worker measures a multiple of this many calls.
---@field own_period integer The same, without the collector's cycle.
---@field step integer A period below this many calls would have gone unseen.
---@field steady luaperf.Step[] The steps after the warm-up.
---@field calibration luaperf.Calibration
---@field missing table<string, string>
---@field notes table<string, string>
---@field threaded boolean
---@field growth_bytes number?
---@field stray luaperf.Spike? A cost of the code's own that did not come a second time.
---@field trial luaperf.Trial?
---@field metrics table<string, number>
---@field gc string?

--- One worker's steps so far.
---@class luaperf.Flight
---@field team luaperf.Team
---@field index integer
---@field trace luaperf.Step[]
---@field calls integer In the next step.
---@field elapsed_ns number
---@field warm integer Steps that were warm-up.

---@param team luaperf.Team
---@param index integer
---@return luaperf.Flight
local function new_flight(team, index)
  return { team = team, index = index, trace = {}, calls = 1, elapsed_ns = 0, warm = 0 }
end

---@param flight luaperf.Flight
---@return integer
local function calls_done(flight)
  return flight.trace[1] and flight.trace[#flight.trace].done or 0
end

--- Runs one batch, and sizes the next. One slow batch does not shrink it: that may be a lump.
---@param flight luaperf.Flight
local function step(flight)
  local team, trace, started_ns = flight.team, flight.trace, flight.team.host.now()
  local batch = team:batch(flight.index, flight.calls) --[[@as luaperf.Step]]
  batch.done = calls_done(flight) + batch.calls
  trace[#trace + 1], flight.elapsed_ns = batch, flight.elapsed_ns + team.host.now() - started_ns
  local quickest_ns = batch.busy_ns / batch.calls
  for i = math.max(#trace - 2, 1), #trace - 1 do
    quickest_ns = math.min(quickest_ns, trace[i].busy_ns / trace[i].calls)
  end
  if batch.busy_ns < STEP_NS / 2 then
    flight.calls = 2 * flight.calls
  elseif quickest_ns * flight.calls > 4 * STEP_NS then
    flight.calls = math.ceil(STEP_NS / quickest_ns)
  end
  if #trace == 1 then
    team.user_ns = team.user_ns + team:call(flight.index, "check")
  end
end

--- Gives each flight at least one more step, and goes on in turns until each has had `more_ns`.
---@param flights luaperf.Flight[]
---@param more_ns number
local function fly(flights, more_ns)
  local until_ns = {}
  for i, flight in ipairs(flights) do
    until_ns[i] = flight.elapsed_ns + more_ns
    step(flight)
  end
  repeat
    local behind, most_ns = nil, 0
    for i, flight in ipairs(flights) do
      if until_ns[i] - flight.elapsed_ns > most_ns then
        behind, most_ns = flight, until_ns[i] - flight.elapsed_ns
      end
    end
    if behind then
      step(behind)
    end
  until not behind
end

---@param flight luaperf.Flight
---@param longest_ns number
local function extend(flight, longest_ns)
  fly({ flight }, math.min(flight.elapsed_ns / 4, longest_ns - flight.elapsed_ns))
end

--- Whether the code works in other threads or processes, which pinning would slow.
---@param flights luaperf.Flight[]
---@param run fun()
---@return boolean[]
local function find_threads(flights, run)
  local before_ns, threaded = {}, {}
  for i, flight in ipairs(flights) do
    before_ns[i] = flight.team:call(i, "cpu_elsewhere")
  end
  run()
  for i, flight in ipairs(flights) do
    threaded[i] = flight.team:call(i, "cpu_elsewhere") - before_ns[i] > 0.05 * flight.elapsed_ns
  end
  return threaded
end

--- The first `calls` calls of another fresh process.
---@param flight luaperf.Flight
---@param contender luaperf.Contender
---@param calls number
---@return luaperf.Step[]
local function second_opinion(flight, contender, calls)
  local team <close> = teams.new(flight.team.host, flight.team.settings)
  team:start({ contender })
  team:call(1, "watch", {})
  local second = new_flight(team, 1)
  repeat
    step(second)
  until calls_done(second) >= calls or second.elapsed_ns > 2 * flight.elapsed_ns
  team:finish()
  flight.team.user_ns = flight.team.user_ns + team.user_ns
  return second.trace
end

--- The slow start and the lumps that are the code's own. What the machine does to one process at
--- some call, it does not do to the next at the same call.
---@param flight luaperf.Flight
---@param contender luaperf.Contender
---@return integer settle
---@return luaperf.Lump[]
local function own_costs(flight, contender)
  local trace, settings = flight.trace, flight.team.settings
  local steady_ns = period.cost(trace, flight.warm + 1)
  local costly = math.max(COSTLY_SHARE * settings.time_ns / steady_ns, 1)
  local settle = settings.always_warm and 0 or period.settling(trace, steady_ns, flight.warm)
  local lumps, doubtful, reach = {}, {}, settle > costly and settle or 0
  for _, lump in ipairs(period.lumps(trace)) do
    if (lump.period or lump.first.call) > costly and not flight.team.host.single then
      doubtful[#doubtful + 1], reach = lump, math.max(reach, 1.1 * lump.first.call + 3 * flight.calls)
    elseif lump.period then
      lumps[#lumps + 1] = lump
    end
  end
  if reach == 0 or flight.team.host.single then
    return settle, lumps
  end
  local second = second_opinion(flight, contender, reach)
  local spikes = period.spikes(second)
  for _, lump in ipairs(doubtful) do
    lumps[#lumps + 1] = period.recurs(lump.first, spikes) and lump or nil
  end
  return math.min(settle, period.settling(second, steady_ns, #second)), lumps
end

--- Flies on for the second coming of a lump that was seen once.
---@param flight luaperf.Flight
---@param lump luaperf.Lump
---@param longest_ns number
local function await_return(flight, lump, longest_ns)
  while true do
    for _, spike in ipairs(period.spikes(flight.trace)) do
      if spike.call > lump.first.call and math.abs(math.log(spike.excess_ns / lump.first.excess_ns)) < math.log(2) then
        lump.period = spike.call - lump.first.call
        return
      end
    end
    if flight.elapsed_ns >= longest_ns then
      return
    end
    extend(flight, longest_ns)
  end
end

---@param flight luaperf.Flight
---@param contender luaperf.Contender
---@param longest_ns number
---@return luaperf.Pace
local function study(flight, contender, longest_ns)
  local trace, settings = flight.trace, flight.team.settings
  local heap = period.heap(trace)
  while heap.growth_bytes and flight.elapsed_ns < longest_ns do
    extend(flight, longest_ns)
    heap = period.heap(trace)
  end
  local settle, lumps = own_costs(flight, contender)
  local any, own, stray = heap.period or 1, 1, nil
  for _, lump in ipairs(lumps) do
    if not lump.period and lump.first.call > settle then
      await_return(flight, lump, longest_ns)
      stray = not lump.period and lump.first or stray
    end
    any, own = math.max(any, lump.period or 1), math.max(own, not lump.collector and lump.period or 1)
  end
  local first_steady = 1
  while first_steady <= flight.warm and trace[first_steady].done <= math.max(settle, 1) do
    first_steady = first_steady + 1
  end
  local cost_ns = period.cost(trace, first_steady)
  if not settings.always_warm and cost_ns < settings.time_ns / 25 then
    -- Until its first collection a heap grows into new pages, which it never does again.
    local first_cycle = math.min(heap.first or 0, trace[flight.warm].done)
    settle = math.max(settle, first_cycle, math.ceil(MIN_SETTLE_NS / cost_ns))
  end
  return {
    cost_ns = cost_ns,
    settle = settle,
    period = math.floor(any + 0.5),
    own_period = math.floor(own + 0.5),
    step = flight.calls,
    steady = table.move(trace, flight.warm + 1, #trace, 1, {}),
    growth_bytes = heap.growth_bytes,
    stray = stray,
  } --[[@as luaperf.Pace]]
end

--- Uses up a team that was just started.
---@param team luaperf.Team
---@param contenders luaperf.Contender[]
---@return luaperf.Pace[]
function M.run(team, contenders)
  local settings, flights, watched, paces = team.settings, {}, {}, {}
  local each_ns = settings.time_ns / #contenders
  for i in ipairs(contenders) do
    flights[i], watched[i] = new_flight(team, i), { team:call(i, "watch", vm_pass.kernel_events(settings)) }
  end
  local threaded = find_threads(flights, function()
    if settings.warmup_ns > 0 then
      fly(flights, settings.warmup_ns)
    end
    for _, flight in ipairs(flights) do
      flight.warm = #flight.trace
      team.user_ns = team.user_ns + (settings.always_warm and flight.elapsed_ns or 0)
    end
    fly(flights, math.max(USUAL_SHARE * each_ns - settings.warmup_ns, AFTER_WARMUP_SHARE * each_ns))
  end)
  for i, flight in ipairs(flights) do
    local pace = study(flight, contenders[i], LONGEST_SHARE * each_ns)
    pace.missing, pace.notes, pace.threaded = watched[i][1], watched[i][2], threaded[i]
    pace.calibration = team:call(i, "calibrate")
    pace.trial = vm_pass.try(team, i, pace, contenders[i].case.prepared)
    pace.gc = not team.host.single and team:call(i, "collector") or nil
    paces[i] = pace
  end
  for i, metrics in ipairs(team:finish()) do
    paces[i].metrics = metrics
  end
  return paces
end

return M
