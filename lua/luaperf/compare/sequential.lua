--- The one loop that measures a comparison until its question is settled: it judges the data, chooses a step, and has
--- the experiment take it. The gate and bisect both use it. All but M.settle is pure. It runs in the tool.
local findings_of = require "luaperf.results.gate.findings"
local gates = require "luaperf.results.gate"
local metrics = require "luaperf.results.metrics"
local plans = require "luaperf.measure.plan"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"
local verdict = require "luaperf.results.verdict"

local M = {}

--- A case is judged when these shares of its `time` are spent, so that one which is cleared can stop early.
local SHARES = { 0.05, 0.075, 0.11, 0.17, 0.25, 0.5, 1 }

--- An early look raises no alarm, because its estimate is too rough to set against the threshold. It is one more
--- chance of clearing a case by luck, so it uses an interval that is wider than the usual one.
---@type luaperf.Look
local EARLY_LOOK = { clearing_risk = 0.002 }

--- A round that is shorter than this share of the case's `time` is not worth another look.
local SHORTEST_ROUND_SHARE = 0.25

--- It takes this many lives to confirm a suspicion. The default `max_time` gives way to them.
local LIVES_TO_CONFIRM = 2

--- What the loop is to find out.
---@class luaperf.Question
---@field risk number The chance of a false alarm that each metric of the case may take, in all looks together.
---@field within_time boolean? No round follows the case's `time`, and no life either.
---@field is_settled (fun(findings: luaperf.GateFinding[]): boolean)? Replaces the gate's test, in early looks too.

--- Returns the share of a case's `time` after which it is first judged.
---@param plan luaperf.ExperimentPlan
---@return number
function M.first_share(plan)
  local settings = plan.job.settings
  -- A fit of the growth needs precise times, and not only a ratio.
  local needs_all_time = not next(plan.thresholds)
    or plan.case.complexity
    or settings.processes
    or settings.samples
  return needs_all_time and 1 or SHARES[1]
end

--- Returns the terms of the next look. Each round is a chance of a false alarm, so each takes half of the risk that
--- is left. All of them together stay below it.
---@param effort luaperf.Effort
---@param risk number
---@return luaperf.Look
function M.look(effort, risk)
  return effort.share < 1 and EARLY_LOOK or { alarm_risk = risk / 2 ^ effort.rounds }
end

--- Returns how many processes the next round of a slow case gets.
---@param settings luaperf.Settings
---@param effort luaperf.Effort
---@param round_ns number
---@return integer
local function processes_for_slow_case(settings, effort, round_ns)
  local process_ns = effort.timed_ns / effort.processes
  local wanted = math.max(plans.MIN_PROCESSES - effort.processes, math.floor(round_ns / process_ns))
  -- The default `max_time` gives way to the few processes that an interval needs. One that the user set does not.
  -- It gives way only once, because a round for a count adds no timed process.
  if not settings.max_time_given and effort.rounds == 1 then
    return wanted
  end
  local affordable = math.floor((settings.max_time_ns - effort.spent_ns) / process_ns)
  if effort.processes + affordable < verdict.MIN_PAIRS then
    return 0
  end
  return math.min(wanted, affordable)
end

--- Returns the settings for the next round of measuring, or nil if there is to be none.
--- Each round doubles the data, which keeps the number of looks at it small.
---@param settings luaperf.Settings Of the first round.
---@param effort luaperf.Effort
---@return luaperf.Settings?
function M.next_round(settings, effort)
  if settings.processes and settings.processes < verdict.MIN_PAIRS then
    -- The user asked for too few processes for an interval. The gate says so.
    return nil
  end
  local round_ns = math.min(effort.spent_ns, settings.max_time_ns - effort.spent_ns)
  if effort.slow and not settings.processes then
    local processes = processes_for_slow_case(settings, effort, round_ns)
    if processes < 1 then
      return nil
    end
    return tables.merge(settings, { processes = processes })
  elseif round_ns < SHORTEST_ROUND_SHARE * settings.time_ns then
    return nil
  end
  -- The first round gave a slow case its processes, so this one keeps to its time.
  return tables.merge(settings, { time_ns = round_ns, time_given = true })
end

--- Returns whether there is time for another life. The first has its time besides `max_time`.
---@param settings luaperf.Settings
---@param effort luaperf.Effort
---@return boolean
local function life_fits(settings, effort)
  if not effort.next_life_ns then
    return false
  elseif effort.lives < (settings.max_time_given and 1 or LIVES_TO_CONFIRM) then
    return true
  end
  return effort.lives_ns + effort.next_life_ns <= settings.max_time_ns
end

--- Returns whether head's usual call may do other work than base's. A new cost that comes rarely needs a test in
--- each call, so a case whose calls run the very same instructions has none.
---@param experiment luaperf.VersionExperiment
---@return boolean
local function calls_may_differ(experiment)
  for _, pair in ipairs(experiment.pairs) do
    local instructions = findings_of.compare(pair, "lua.instructions")
    if not instructions or instructions.ratio ~= 1 then
      return true
    end
  end
  return experiment.runs_native_code
end

--- Returns whether the timing may stop early: it has cleared something, and has left nothing else to say.
---@param judged luaperf.Judged
---@return boolean
local function is_cleared(judged)
  for metric in pairs(judged.open) do
    if metric ~= metrics.LATE_CALL then
      return false
    end
  end
  local findings = judged.findings
  return findings_of.has_outcome(findings, "cleared") and not findings_of.has_outcome(findings, "unjudged")
end

--- Returns the next step of the loop, or nil if there is none.
---@param experiment luaperf.VersionExperiment
---@param judged luaperf.Judged
---@param question luaperf.Question
---@return luaperf.NextStep?
local function next_step(experiment, judged, question)
  local settings = experiment.plan.job.settings
  local effort = experiment.effort
  local is_settled = question.is_settled and question.is_settled(judged.findings)
  local may_stop_early = is_settled or (not question.is_settled and is_cleared(judged))
  if effort.share < 1 and not (may_stop_early and effort.processes >= plans.MIN_PROCESSES) then
    for _, share in ipairs(SHARES) do
      if share > effort.share then
        return { share = share }
      end
    end
  end
  if question.within_time or is_settled then
    return nil
  end

  local open = tables.merge(judged.open)
  open[metrics.LATE_CALL] = nil
  if question.is_settled then
    open = experiment.plan.thresholds
  end
  local round = next(open) and M.next_round(settings, effort)
  if round and effort.share < 1 then
    return { share = 1 }
  elseif round then
    return { round = round, metrics = text.keys(open) }
  elseif question.is_settled then
    return nil
  end

  local findings = judged.findings
  local may_pass = not findings_of.has_outcome(findings, "regression")
    and not findings_of.has_outcome(findings, "unjudged")
  local is_unwatched = effort.life_is_overdue and may_pass and calls_may_differ(experiment)
  if (judged.open[metrics.LATE_CALL] or is_unwatched) and life_fits(settings, effort) then
    return { life = true }
  end
  return nil
end

--- Measures until a question is settled, or the time is up. Raises on an interrupt. The experiment then has the data
--- of the last whole step, which M.judge can judge.
---@param experiment luaperf.VersionExperiment
---@param question luaperf.Question
---@return luaperf.GateFinding[]
function M.settle(experiment, question)
  local plan = experiment.plan
  local name = summary.label(tables.merge(experiment.pairs[1].head, { benchmark_name = plan.case.name }))
  while true do
    local judged = M.judge(experiment, question)
    local step = not experiment:has_failed() and next_step(experiment, judged, question)
    if not step then
      return judged.findings
    elseif plan.observer and step.round and experiment.effort.rounds == 1 then
      plan.observer.say("not decided yet, so measuring on: " .. name)
    elseif plan.observer and step.life and experiment.effort.lives == 0 then
      plan.observer.say("looking for rare and growing costs: " .. name)
    end
    experiment:advance(step)
  end
end

--- Judges the data that an experiment has.
---@param experiment luaperf.VersionExperiment
---@param question luaperf.Question
---@return luaperf.Judged
function M.judge(experiment, question)
  return gates.judge(experiment.pairs, experiment.plan.thresholds, M.look(experiment.effort, question.risk))
end

return M
