--- The first process of each contender. It warms up in full and runs far longer than the others
--- will, to learn how they must be run.
local flights = require "luaperf.bench.measure.stepper"
local options = require "luaperf.bench.suite.settings"
local period = require "luaperf.bench.measure.patterns"
local tables = require "luaperf.util.tables"
local teams = require "luaperf.bench.measure.team"
local vm_pass = require "luaperf.bench.measure.counting_passes"

local M = {}

-- Shares of the case's time, for all contenders together.
local USUAL_SHARE, AFTER_WARMUP_SHARE, LONGEST_SHARE = 0.15, 0.04, 0.4

--- A finding that makes each worker longer by this share of the time must be seen in more processes.
local COSTLY_SHARE, WITNESSES = 0.004, 2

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
---@field command boolean? Each call is a fresh process, and a row of its own.
---@field growth_bytes number?
---@field stray luaperf.Spike? A cost of the code's own that did not come a second time.
---@field trial luaperf.Trial?
---@field metrics table<string, number>
---@field gc string?
---@field loaded table<string, string>? The file of each module that it loaded.

--- Flies on for the second coming of a lump that was seen once.
---@param flight luaperf.Flight
---@param first luaperf.Spike
---@param longest_ns number
---@return number? period
local function await_return(flight, first, longest_ns)
  repeat
    for _, spike in ipairs(period.spikes(flight.trace)) do
      local alike = math.abs(math.log(spike.excess_ns / first.excess_ns)) < math.log(2)
      if alike and spike.call > 1.1 * first.call + 2 * spike.calls then
        return spike.call - first.call
      end
    end
  until not flight:extend(longest_ns)
end

--- What a pilot's trace suggests.
---@class luaperf.Findings
---@field settle integer
---@field lumps luaperf.Lump[]
---@field doubtful luaperf.Lump[]
---@field costly number A finding of more calls than this needs witnesses.

---@param flight luaperf.Flight
---@return luaperf.Findings
local function first_opinion(flight)
  local trace, settings, single = flight.trace, flight.team.settings, flight.team.host.single
  local steady_ns = period.cost(trace, flight.warm + 1)
  local costly = single and math.huge or math.max(COSTLY_SHARE * settings.time_ns / steady_ns, 1)
  local settle = settings.always_warm and 0 or period.settling(trace, steady_ns, flight.warm)
  local found = { settle = settle, lumps = {}, doubtful = {}, costly = costly }
  for _, lump in ipairs(period.lumps(trace)) do
    if (lump.period or lump.first.call) > costly then
      table.insert(found.doubtful, lump)
    elseif lump.period then
      table.insert(found.lumps, lump)
    end
  end
  return found
end

--- The calls that a witness must make; 0 if none is needed.
---@param found luaperf.Findings
---@param step integer
---@return number
local function reach(found, step)
  local calls = found.settle > found.costly and found.settle or 0
  for _, lump in ipairs(found.doubtful) do
    calls = math.max(calls, (lump.plain and 1.2 or 1.01) * lump.first.call + 3 * step)
  end
  return calls
end

--- Keeps only the findings that another fresh process bears out. What the machine does to one
--- process at some call, it does not do to the next at the same call.
---@param found luaperf.Findings
---@param first luaperf.Flight Ended, so that one target never has two setups at once.
---@param contender luaperf.Contender
---@param longest_ns number
---@param last boolean This witness settles it.
---@return number user_ns
local function call_witness(found, first, contender, longest_ns, last)
  local team <close> = teams.new(first.team.host, first.team.settings)
  team:start({ contender })
  team:call(1, "watch", {})
  local witness, calls, doubtful = flights.new(team, 1), reach(found, first.calls), {}
  repeat
    witness:step()
  until witness.done >= calls or witness.elapsed_ns > 2 * first.elapsed_ns
  local steady_ns, spikes = period.cost(first.trace, first.warm + 1), period.spikes(witness.trace)
  if found.settle > found.costly then
    found.settle = math.min(found.settle, period.settling(witness.trace, steady_ns, #witness.trace))
  end
  for _, lump in ipairs(found.doubtful) do
    if period.recurs(lump, spikes) and (lump.period or lump.first.call > found.settle) then
      local settled = last or lump.plain
      lump.period = lump.period or settled and await_return(witness, lump.first, longest_ns) or nil
      table.insert(settled and found.lumps or doubtful, lump)
    end
  end
  found.doubtful = doubtful
  team:finish()
  return team.user_ns
end

--- Fills in how the other processes must be run.
---@param pace luaperf.Pace
---@param flight luaperf.Flight
---@param found luaperf.Findings
local function set_pace(pace, flight, found)
  local trace, settings, heap = flight.trace, flight.team.settings, period.heap(flight.trace)
  local any, own = heap.period or 1, 1
  for _, lump in ipairs(found.lumps) do
    any, own = math.max(any, lump.period or 1), math.max(own, not lump.collector and lump.period or 1)
    pace.stray = not lump.period and lump.first or pace.stray
  end
  local first_steady = 1
  while first_steady <= flight.warm and trace[first_steady].done <= math.max(found.settle, 1) do
    first_steady = first_steady + 1
  end
  pace.cost_ns, pace.settle, pace.step = period.cost(trace, first_steady), found.settle, flight.calls
  pace.period, pace.own_period, pace.growth_bytes =
    math.floor(any + 0.5), math.floor(own + 0.5), heap.growth_bytes
  if pace.command then
    pace.threaded, pace.step = true, 1
  elseif not settings.always_warm and pace.cost_ns < settings.time_ns / 25 then
    -- Until its first collection a heap grows into new pages, which it never does again.
    local first_cycle = math.min(heap.first or 0, trace[flight.warm].done)
    pace.settle = math.max(pace.settle, first_cycle, math.ceil(MIN_SETTLE_NS / pace.cost_ns))
  end
end

--- Warms every worker up, and then flies on.
---@param team luaperf.Team
---@param each_ns number A contender's part of the case's time.
---@return luaperf.Flight[]
---@return luaperf.Pace[]
local function fly_together(team, each_ns)
  local settings, all, paces, elsewhere_ns = team.settings, {}, {}, {}
  for i in ipairs(team.workers) do
    all[i], paces[i] = flights.new(team, i), {}
    paces[i].missing, paces[i].notes = team:call(i, "watch", options.events_of(settings, "kernel"))
    elsewhere_ns[i] = team:call(i, "cpu_elsewhere")
  end
  if settings.warmup_ns > 0 then
    flights.fly(all, settings.warmup_ns)
  end
  for _, flight in ipairs(all) do
    flight.warm = #flight.trace
    team.user_ns = team.user_ns + (settings.always_warm and flight.elapsed_ns or 0)
  end
  flights.fly(all, math.max(USUAL_SHARE * each_ns - settings.warmup_ns, AFTER_WARMUP_SHARE * each_ns))
  for i, flight in ipairs(all) do
    paces[i].threaded = team:call(i, "cpu_elsewhere") - elsewhere_ns[i] > 0.05 * flight.elapsed_ns
    repeat
    until not (period.heap(flight.trace).growth_bytes and flight:extend(LONGEST_SHARE * each_ns))
    paces[i].steady = table.move(flight.trace, flight.warm + 1, #flight.trace, 1, {})
    paces[i].cost_ns = period.cost(paces[i].steady)
  end
  return all, paces
end

---@param team luaperf.Team
---@param i integer
---@param calibration luaperf.Calibration Gains the events that perf counts.
---@return number round_ns What switching perf on and off takes.
local function calibrate_perf(team, i, calibration)
  local events = options.events_of(team.settings, "perf")
  if not events[1] then
    return 0
  end
  team:call(i, "start_perf", events)
  local window, round_ns = team:call(i, "calibrate_perf")
  calibration.window = tables.merge(calibration.window, window)
  return round_ns
end

--- Uses up a team that was just started.
---@param team luaperf.Team
---@param contenders luaperf.Contender[]
---@return luaperf.Pace[]
function M.run(team, contenders)
  local each_ns = team.settings.time_ns / #contenders
  local all, paces = fly_together(team, each_ns)
  local switching_ns = {}
  for i, pace in ipairs(paces) do
    pace.calibration = team:call(i, "calibrate")
    pace.command = contenders[i].case.commands[contenders[i].target]
    switching_ns[i] = calibrate_perf(team, i, pace.calibration)
    pace.trial = not pace.command and vm_pass.try(team, i, pace, contenders[i].case.prepared) or nil
    pace.gc = not team.host.single and not pace.command and team:call(i, "collector") or nil
  end
  local metrics = team:finish(function(i)
    paces[i].loaded = contenders[i].directory and team:call(i, "required") or nil
  end)
  team:close()
  for i, pace in ipairs(paces) do
    local found = pace.command and { settle = 0, lumps = {}, doubtful = {}, costly = 1 }
      or first_opinion(all[i])
    for witness = 1, WITNESSES do
      if reach(found, all[i].calls) > 0 then
        local longest_ns, last = LONGEST_SHARE * each_ns, witness == WITNESSES
        team.user_ns = team.user_ns + call_witness(found, all[i], contenders[i], longest_ns, last)
      end
    end
    pace.metrics = metrics[i]
    set_pace(pace, all[i], found)
    pace.cost_ns = pace.cost_ns + (contenders[i].case.prepared and switching_ns[i] or 0)
  end
  return paces
end

return M
