--- Counts the events of the Lua VM in workers. It runs in the tool. Counting slows the code, so it is done after a
--- worker's timing, in passes of its own.
---
--- A pass covers about a millisecond of calls, so it misses what comes more rarely. A life counts all of its calls.
--- If its count does not agree with the passes, they are replaced by long ones.
local lives_of = require "luaperf.measure.lives"
local number = require "luaperf.util.number"
local outcomes = require "luaperf.counters.outcomes"
local plans = require "luaperf.measure.plan"
local rows = require "luaperf.measure.rows"
local settings_of = require "luaperf.suite.settings"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"
local teams = require "luaperf.measure.team"

local M = {}

--- The calls of one pass take at least this long when they are not counted.
local PASS_NS = 1e6

--- Counting instructions is slow, so unless they are required, their pass covers only this share of that.
local SHORT_HOOK_SHARE = 0.25

--- A hook on every instruction slows pure Lua by about this factor. It is assumed for calls too slow to try.
local ASSUMED_HOOK_SLOWDOWN = 12

--- Counting allocations slows code by about this factor.
local HEAP_SLOWDOWN = 1.1

--- Instructions cost too much to count in the pilot, so they get a long-lived process of their own. Unless they are
--- required, that may take this share of the case's time, or this long if that is more.
local HOOK_LIFE_SHARE = 0.05
local HOOK_LIFE_NS = 0.1e9

--- A count that is neither exact nor required may be off by this share before it is counted again.
local TOLERANCE = 0.02

M.NO_VM = "a command has no Lua VM that luaperf can count"

---@type luaperf.Event[]
local BYTES = { { name = "bytes", unit = "bytes", source = "lua.bytes", encodings = {} } }

--- Returns the most that all passes of a case may take. A required pass ignores it.
---@param settings luaperf.Settings
---@return number
local function allowance_ns(settings)
  return math.max(settings.time_ns / 2, 0.5e9)
end

--- What a few counted calls showed. A field is absent if it was not needed, or the calls are too slow to try.
---@class luaperf.CountingPreview
---@field hook_slowdown number? How many times slower a call is while its instructions are counted.
---@field run_bytes number? What one call of run allocates.
---@field prepare_bytes number? What one call of prepare allocates.

--- Counts a few calls in the pilot, to learn what the passes will cost and what prepare allocates. Without the trial,
--- the instructions of a slow call that is mostly in C would be skipped as too costly.
---@param team luaperf.Team
---@param i integer
---@param cost_ns number The cost of a call that is not counted.
---@return luaperf.CountingPreview
function M.preview(team, i, cost_ns)
  local preview = {}
  local calls = math.ceil(PASS_NS / 4 / cost_ns)
  local hook_events = settings_of.events_of(team.settings, "hook")
  -- Each trial is made only if a single call, slowed by the counting, takes a small part of the allowance.
  local can_hook = #hook_events > 0 and not teams.is_compiled(team.contenders[i])
  if can_hook and cost_ns <= allowance_ns(team.settings) / 25 then
    team:call(i, "select_events", hook_events)
    local slowdown = team:batch(i, calls).busy_ns / calls / cost_ns
    preview.hook_slowdown = math.min(math.max(slowdown, 1), 2 * ASSUMED_HOOK_SLOWDOWN)
  end
  if team.contenders[i].case.prepared and cost_ns <= allowance_ns(team.settings) / 5 then
    team:call(i, "select_events", BYTES)
    local in_run = team:batch(i, calls).counts.bytes
    -- The totals include what prepare allocated, which a batch's own count leaves out.
    local _, totals = team:call(i, "select_events", {})
    preview.run_bytes = in_run / calls
    preview.prepare_bytes = (totals.bytes - in_run) / calls
  end
  return preview
end

--- Some untimed calls of one contender. A "heap" pass counts allocations and collections, and a "hook" pass counts
--- instructions. They are apart because the hook grows the stack.
---@class luaperf.CountingPass
---@field contender integer
---@field events luaperf.Event[]
---@field method "heap"|"hook"
---@field is_required boolean It runs however long it takes, because the user or a gate asked for its events.
---@field processes integer The number of processes that run it.
---@field calls integer
---@field stride integer Each process makes this many more calls than the last, so that a cost that varies cannot look exact.
---@field skip_range integer Up to this many calls go uncounted first, so that each is as likely to be counted.
---@field cost_ns number The cost of a call while it is counted.
---@field total_ns number What the pass takes in all processes together.

--- Returns a pass whose calls are a whole number of the code's periods; see luaperf.CallPattern.
---@param contender integer
---@param pilot luaperf.PilotResult
---@param events luaperf.Event[]
---@param method "heap"|"hook"
---@param settings luaperf.Settings
---@return luaperf.CountingPass
local function new_pass(contender, pilot, events, method, settings)
  local is_required = settings.events_named
  for _, event in ipairs(events) do
    is_required = is_required or event.required
  end
  local pattern = pilot.pattern
  -- The collector's cycle must be covered to count collections, but it changes no instruction.
  local min_calls = pattern.period
  local pass_ns = PASS_NS
  local slowdown = HEAP_SLOWDOWN
  if method == "hook" then
    min_calls = 1
    pass_ns = is_required and PASS_NS or SHORT_HOOK_SHARE * PASS_NS
    slowdown = pilot.preview.hook_slowdown or ASSUMED_HOOK_SLOWDOWN
  end
  local periods = math.ceil(math.max(pass_ns / pattern.cost_ns, min_calls) / pattern.code_period)
  local calls = periods * pattern.code_period
  local stride = periods >= 4 and pattern.code_period or 0
  local cost_ns = pattern.cost_ns * slowdown
  local mean_calls = calls + (summary.PROCESSES_FOR_EXACT - 1) / 2 * stride
  return {
    contender = contender,
    events = events,
    method = method,
    is_required = is_required,
    processes = summary.PROCESSES_FOR_EXACT,
    calls = calls,
    stride = stride,
    skip_range = 0,
    cost_ns = cost_ns,
    total_ns = summary.PROCESSES_FOR_EXACT * mean_calls * cost_ns,
  }
end

--- Returns the passes that it would take to count every event, the cheapest first.
---@param pilots luaperf.PilotResult[]
---@param settings luaperf.Settings
---@return luaperf.CountingPass[]
local function all_passes(pilots, settings)
  local passes = {}
  for i, pilot in ipairs(pilots) do
    for _, method in ipairs({ "heap", "hook" }) do
      local events = settings_of.events_of(settings, method)
      local is_possible = not pilot.pattern.is_command
        and not (method == "hook" and pilot.pattern.is_compiled)
      if #events > 0 and is_possible then
        table.insert(passes, new_pass(i, pilot, events, method, settings))
      end
    end
  end
  table.sort(passes, function(a, b)
    return a.total_ns < b.total_ns
  end)
  return passes
end

--- Returns the most that a pass and those before it may take. Counting the allocations of a slow call takes
--- no longer than timing it, so such a pass may overrun the default time, as the timing does.
---@param pass luaperf.CountingPass
---@param settings luaperf.Settings
---@return number
local function limit_ns(pass, settings)
  if pass.method == "heap" and pass.cost_ns >= plans.SLOW_CALL_NS and not settings.time_given then
    return plans.SLOW_CASE_NS
  end
  return allowance_ns(settings)
end

--- Returns the pass, or else a cheaper one that fits, or else nil. Allocations that cannot be counted in
--- enough processes to be called exact are counted in one. Each contender has the whole limit for that.
---@param pass luaperf.CountingPass
---@param earlier_ns number What the passes before it take.
---@param settings luaperf.Settings
---@return luaperf.CountingPass?
local function fitted(pass, earlier_ns, settings)
  if pass.is_required or earlier_ns + pass.total_ns <= limit_ns(pass, settings) then
    return pass
  end
  local once_ns = pass.calls * pass.cost_ns
  if pass.method == "heap" and once_ns <= limit_ns(pass, settings) then
    return tables.merge(pass, { processes = 1, total_ns = once_ns })
  end
  return nil
end

--- Returns a pass that covers most of a life, for a cost that a short pass missed. The period of that cost
--- is not known. So the processes start at different calls, and their lengths differ widely.
---@param pass luaperf.CountingPass
---@param life_calls integer
---@return luaperf.CountingPass
local function lengthened(pass, life_calls)
  local processes = summary.PROCESSES_FOR_EXACT
  local stride = math.ceil(life_calls / 10)
  local calls = math.max(4 * stride, pass.calls)
  local mean_calls = life_calls / 2 + calls + (processes - 1) / 2 * stride
  return tables.merge(pass, {
    processes = processes,
    calls = calls,
    stride = stride,
    skip_range = life_calls,
    total_ns = processes * mean_calls * pass.cost_ns,
  })
end

--- The batches that one process counted, by the method of their pass.
---@alias luaperf.CountedBatches table<"heap"|"hook", luaperf.Batch[]>

--- Runs passes in a team's workers.
---@param team luaperf.Team
---@param passes luaperf.CountingPass[]
---@return luaperf.CountedBatches[] counted By contender.
local function run_passes(team, passes)
  local counted = {}
  for i in ipairs(team.contenders) do
    counted[i] = {}
  end
  for _, pass in ipairs(passes) do
    team:run_calls(pass.contender, math.floor(team.offset * pass.skip_range), pass.cost_ns)
    team:call(pass.contender, "select_events", pass.events)
    counted[pass.contender][pass.method] = team:run_calls(pass.contender, pass.calls, pass.cost_ns)
  end
  return counted
end

---@class luaperf.Counting
---@field job luaperf.Job
---@field start_team fun(): luaperf.Team
---@field compares_versions boolean
---@field passes luaperf.CountingPass[]
---@field total_ns number What the passes take as they were first planned.
---@field skipped table<string, string>[] For each contender, the events that are not counted and the reason.
---@field counted luaperf.CountedBatches[][] By contender, and then by process.
---@field lives table<"heap"|"hook", luaperf.Batch[][]> The latest that each method was checked against.
---@field done table<luaperf.CountingPass, integer> The number of processes that have run each pass.
local Counting = {}
Counting.__index = Counting

--- Chooses the passes that there is time for, the cheapest first.
---@param job luaperf.Job
---@param pilots luaperf.PilotResult[] One for each contender.
---@param start_team fun(): luaperf.Team
---@return luaperf.Counting
function M.new(job, pilots, start_team)
  local counting = setmetatable({
    job = job,
    start_team = start_team,
    compares_versions = pilots[1].contender.side == "base",
    passes = {},
    total_ns = 0,
    skipped = {},
    counted = {},
    lives = {},
    done = {},
  }, Counting)
  for i, pilot in ipairs(pilots) do
    counting.skipped[i] = {}
    counting.counted[i] = {}
    for _, event in ipairs(pilot.pattern.is_compiled and settings_of.events_of(job.settings, "hook") or {}) do
      counting.skipped[i][event.name] = outcomes.COMPILED
    end
  end
  for _, pass in ipairs(all_passes(pilots, job.settings)) do
    local chosen = fitted(pass, counting.total_ns, job.settings)
    if chosen then
      table.insert(counting.passes, chosen)
      counting.total_ns = counting.total_ns + chosen.total_ns
    else
      local needed = number.quantity(pass.total_ns, "ns")
      local reason = ("counting would take up to %s; name it with -e, or raise --time"):format(needed)
      for _, event in ipairs(pass.events) do
        counting.skipped[pass.contender][event.name] = reason
      end
    end
  end
  return counting
end

--- Returns the passes that the next team is to run, and notes that it does. Returns nil if none is left.
---@return luaperf.CountingPass[]?
function Counting:take_passes()
  local taken = {}
  for _, pass in ipairs(self.passes) do
    local done = self.done[pass] or 0
    if done < (self.job.host.single and 1 or pass.processes) then
      self.done[pass] = done + 1
      local calls = pass.calls + done % summary.PROCESSES_FOR_EXACT * pass.stride
      table.insert(taken, tables.merge(pass, { calls = calls }))
    end
  end
  return #taken > 0 and taken or nil
end

--- Adds what a team counted, as one more process of each contender.
---@param counted luaperf.CountedBatches[] By contender.
function Counting:add(counted)
  for i, processes in ipairs(self.counted) do
    table.insert(processes, counted[i])
  end
end

--- Has a team that was timed run the passes that are left, if any are.
---@param team luaperf.Team
function Counting:count_in(team)
  local passes = self:take_passes()
  if passes then
    self:add(run_passes(team, passes))
  end
end

--- Starts teams that only count, until each pass has had its processes. No result is checked, because a worker with
--- no pass of its own has none.
function Counting:finish()
  for passes in self.take_passes, self do
    local team <close> = self.start_team()
    self:add(run_passes(team, passes))
  end
end

--- Returns what the processes of a pass counted of one event.
---@param counting luaperf.Counting
---@param pass luaperf.CountingPass
---@param name string
---@return luaperf.Estimate? estimate Nil if they lost the count.
local function estimate_of(counting, pass, name)
  local counts = {}
  for process, passes in ipairs(counting.counted[pass.contender]) do
    local batches = passes[pass.method]
    if batches then
      local row = { run = "", process = process, iterations = rows.total(batches, "calls") }
      table.insert(counts, tables.merge(row, rows.mean_counts(batches)))
    end
  end
  local series = summary.series({ results = counts }, name)
  return #series.ids > 0 and summary.estimate(series, "count") or nil
end

--- Returns whether a long life counted what the processes of a pass did.
---@param counting luaperf.Counting
---@param pass luaperf.CountingPass
---@param life luaperf.Batch[]
---@return boolean
local function agrees(counting, pass, life)
  if #life == 0 or rows.total(life, "calls") <= pass.skip_range then
    return true
  end
  local in_life = rows.mean_counts(life)
  for _, event in ipairs(pass.events) do
    local count = in_life[event.name]
    local estimate = count and estimate_of(counting, pass, event.name)
    -- A life that is hardly longer than the pass says no more than the pass, unless that found no variation.
    if
      estimate and (estimate.exact or rows.total(life, "calls") > summary.PROCESSES_FOR_EXACT * pass.calls)
    then
      local is_strict = estimate.exact or event.required
      local margin = (estimate.high or estimate.value) - estimate.value
      if math.abs(count - estimate.value) > margin + (is_strict and 0 or TOLERANCE * estimate.value) then
        return false
      end
    end
  end
  return true
end

--- Drops what a pass has counted.
---@param counting luaperf.Counting
---@param pass luaperf.CountingPass
local function forget(counting, pass)
  for _, passes in ipairs(counting.counted[pass.contender]) do
    passes[pass.method] = nil
  end
end

--- Returns the batches with only the counts of some events.
---@param batches luaperf.Batch[]
---@param events luaperf.Event[]
---@return luaperf.Batch[]
local function only_counts_of(batches, events)
  local function pick(sum)
    local counts = {}
    for _, event in ipairs(events) do
      counts[event.name] = sum.counts[event.name]
    end
    return tables.merge(sum, { counts = counts })
  end
  local picked = {}
  for i, batch in ipairs(batches) do
    picked[i] = pick(batch)
    picked[i].phases = batch.phases and {}
    for phase, sum in ipairs(batch.phases or {}) do
      picked[i].phases[phase] = pick(sum)
    end
  end
  return picked
end

--- Adds a life to the counts that never varied, which shows that they held over all its calls. Beside counts that vary,
--- a life would outweigh the other processes.
---@param counting luaperf.Counting
---@param passes luaperf.CountingPass[] Those that agree with their contender's life.
---@param lives luaperf.Batch[][] By contender.
local function add_lives(counting, passes, lives)
  local counted = {}
  for i in ipairs(counting.counted) do
    counted[i] = {}
  end
  for _, pass in ipairs(passes) do
    local life = lives[pass.contender]
    local constant = {}
    for _, event in ipairs(pass.events) do
      local estimate = life[1] and life[1].counts[event.name] and estimate_of(counting, pass, event.name)
      if estimate and estimate.exact then
        table.insert(constant, event)
      end
    end
    counted[pass.contender][pass.method] = #constant > 0 and only_counts_of(life, constant) or nil
  end
  counting:add(counted)
end

--- Checks the passes of one method against a life of each contender. A pass that missed something is replaced by a long
--- one. All the contenders then count again, so that their processes stay paired. Where that would take too long, the
--- life's own count stands in for the pass.
---@param method "heap"|"hook"
---@param lives luaperf.Batch[][] By contender.
---@return luaperf.CountingPass[] agreeing
---@return boolean agreed All the passes did.
function Counting:replace_disagreeing(method, lives)
  local settings = self.job.settings
  local again = {}
  local agreeing = {}
  local missing = {}
  local total_ns = 0
  local is_required = false
  for place, pass in ipairs(self.passes) do
    local life = lives[pass.contender]
    if pass.method == method and agrees(self, pass, life) then
      table.insert(agreeing, pass)
      again[place] = tables.merge(pass)
    elseif pass.method == method then
      table.insert(missing, pass)
      again[place] = lengthened(pass, rows.total(life, "calls"))
      total_ns = total_ns + again[place].total_ns
      is_required = is_required or pass.is_required
    end
  end

  -- A comparison of versions spends its time on the ratio of the times.
  local is_affordable = total_ns <= settings.time_ns and not self.compares_versions
  if #missing > 0 and not self.job.host.single and (is_required or is_affordable) then
    for place, pass in pairs(again) do
      forget(self, pass)
      self.passes[place] = pass
    end
    self:finish()
  else
    for _, pass in ipairs(missing) do
      forget(self, pass)
      self.counted[pass.contender][1][method] = only_counts_of(lives[pass.contender], pass.events)
    end
  end
  return agreeing, #missing == 0
end

--- Takes in a life of each contender that counted by one method.
---@param method "heap"|"hook"
---@param lives luaperf.Batch[][] By contender.
---@return boolean agreed
function Counting:check(method, lives)
  self.lives[method] = lives
  local agreeing, agreed = self:replace_disagreeing(method, lives)
  add_lives(self, agreeing, lives)
  return agreed
end

--- Runs the passes that a gate requires in more processes, and checks them again. The first few may have met a rare
--- cost by chance, and agreed with the life only because their interval was wide.
function Counting:more()
  local methods = {}
  for _, pass in ipairs(self.passes) do
    if pass.is_required then
      pass.processes = pass.processes + summary.PROCESSES_FOR_EXACT
      methods[pass.method] = self.lives[pass.method]
    end
  end
  self:finish()
  for method, lives in pairs(methods) do
    self:replace_disagreeing(method, lives)
  end
end

--- Counts instructions in one long-lived process of each contender, and checks their passes against that. In a run, a
--- part of a life is better than none. A comparison of versions spends that time on the ratio.
---@param pilots luaperf.PilotResult[]
function Counting:check_instructions(pilots)
  local settings = self.job.settings
  local limit_each_ns = math.max(HOOK_LIFE_SHARE * settings.time_ns, HOOK_LIFE_NS) / #pilots
  local passes = {}
  for _, pass in ipairs(self.passes) do
    local calls = rows.total(pilots[pass.contender].life, "calls")
    local fitting = math.floor(limit_each_ns / pass.cost_ns)
    if pass.is_required then
      calls =
        math.max(calls, math.min(lives_of.USUAL_CALLS, math.floor(settings.time_ns / #pilots / pass.cost_ns)))
    elseif calls > fitting then
      calls = self.compares_versions and 0 or fitting
    end
    if pass.method == "hook" and calls > pass.calls then
      table.insert(passes, tables.merge(pass, { calls = calls }))
    end
  end
  if #passes == 0 then
    return
  end
  local lives = {}
  local team <close> = self.start_team()
  for i, counted in ipairs(run_passes(team, passes)) do
    lives[i] = counted.hook or {}
  end
  team:close()
  self:check("hook", lives)
end

return M
