--- Collects a case's counts from the Lua VM, and checks them against a long life.
---
--- A counting pass covers about a millisecond of calls, so it misses what comes more rarely. A long-lived process
--- counts all of its calls. If its count does not agree with the passes, they are replaced by long ones.
local counting_passes = require "luaperf.measure.counting_passes"
local lives_of = require "luaperf.measure.lives"
local rows = require "luaperf.measure.rows"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"
local team_run = require "luaperf.measure.team_run"

local M = {}

--- Instructions cost too much to count in the pilot, so they get a long-lived process of their own. Unless they are
--- required, that may take this share of the case's time, or this long if that is more.
local HOOK_LIFE_SHARE = 0.05
local HOOK_LIFE_NS = 0.1e9

--- A count that is neither exact nor required may be off by this share before it is counted again.
local TOLERANCE = 0.02

---@class luaperf.Counting
---@field job luaperf.Job
---@field compares_versions boolean
---@field passes luaperf.CountingPass[]
---@field total_ns number What the passes take as they were first planned.
---@field skipped table<string, string>[] For each contender, the events that are not counted and the reason.
---@field counted luaperf.CountedBatches[][] By contender, and then by process.
---@field done table<luaperf.CountingPass, integer> The number of processes that have run each pass.
local Counting = {}
Counting.__index = Counting

---@param job luaperf.Job
---@param contenders luaperf.Contender[]
---@param pilots luaperf.PilotResult[]
---@return luaperf.Counting
function M.new(job, contenders, pilots)
  local counting = counting_passes.plan(pilots, job.settings)
  local counted = {}
  for i in ipairs(pilots) do
    counted[i] = {}
  end
  local fields = { job = job, compares_versions = contenders[1].side == "base", counted = counted, done = {} }
  return setmetatable(tables.merge(counting, fields), Counting)
end

--- Returns the passes that the next team is to run, and notes that it does. Returns nil if none is left.
---@return luaperf.CountingPass[]?
function Counting:take_passes()
  local taken = {}
  for _, pass in ipairs(self.passes) do
    local nth = (self.done[pass] or 0) + 1
    if nth <= (self.job.host.single and 1 or pass.processes) then
      self.done[pass] = nth
      table.insert(taken, counting_passes.for_process(pass, nth))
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

--- Starts teams that only count, until each pass has had its processes.
---@param next_task fun(): luaperf.TeamTask
function Counting:finish(next_task)
  for passes in self.take_passes, self do
    self:add(team_run.count(self.job, tables.merge(next_task(), { passes = passes })))
  end
end

--- Runs the passes that a gate requires in more processes.
---@param next_task fun(): luaperf.TeamTask
function Counting:more(next_task)
  for _, pass in ipairs(self.passes) do
    if counting_passes.is_required(pass, self.job.settings) then
      pass.processes = pass.processes + summary.PROCESSES_FOR_EXACT
    end
  end
  self:finish(next_task)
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
      local row = { run = "", process = process, iterations = rows.total_calls(batches) }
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
  if #life == 0 or rows.total_calls(life) <= pass.skip_range then
    return true
  end
  local in_life = rows.mean_counts(life)
  for _, event in ipairs(pass.events) do
    local count = in_life[event.name]
    local estimate = count and estimate_of(counting, pass, event.name)
    -- A life that is hardly longer than the pass says no more than the pass, unless that found no variation.
    if estimate and (estimate.exact or rows.total_calls(life) > summary.PROCESSES_FOR_EXACT * pass.calls) then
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
---@param next_task fun(): luaperf.TeamTask
---@return boolean agreed
function Counting:check(method, lives, next_task)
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
      again[place] = counting_passes.lengthened(pass, rows.total_calls(life))
      total_ns = total_ns + again[place].total_ns
      is_required = is_required or counting_passes.is_required(pass, settings)
    end
  end

  -- A comparison of versions spends its time on the ratio of the times.
  local is_affordable = total_ns <= settings.time_ns and not self.compares_versions
  if #missing > 0 and not self.job.host.single and (is_required or is_affordable) then
    for place, pass in pairs(again) do
      forget(self, pass)
      self.passes[place] = pass
    end
    self:finish(next_task)
  else
    for _, pass in ipairs(missing) do
      forget(self, pass)
      self.counted[pass.contender][1][method] = only_counts_of(lives[pass.contender], pass.events)
    end
  end
  add_lives(self, agreeing, lives)
  return #missing == 0
end

--- Counts instructions in one long-lived process of each contender, and checks their passes against that. In a run, a
--- part of a life is better than none. A comparison of versions spends that time on the ratio.
---@param pilots luaperf.PilotResult[]
---@param next_task fun(): luaperf.TeamTask
function Counting:check_instructions(pilots, next_task)
  local settings = self.job.settings
  local allowance_ns = math.max(HOOK_LIFE_SHARE * settings.time_ns, HOOK_LIFE_NS) / #pilots
  local passes = {}
  for _, pass in ipairs(self.passes) do
    local calls = rows.total_calls(pilots[pass.contender].life)
    local fitting = math.floor(allowance_ns / pass.cost_ns)
    if counting_passes.is_required(pass, settings) then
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
  for i, counted in ipairs(team_run.count(self.job, tables.merge(next_task(), { passes = passes }))) do
    lives[i] = counted.hook or {}
  end
  self:check("hook", lives, next_task)
end

return M
