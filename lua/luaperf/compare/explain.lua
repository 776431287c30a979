--- Chooses which changes of a comparison to explain, and has them profiled.
---
--- An experiment is what was measured of one target on both sides. It has a pair of entries for each phase, or
--- just one pair. The time is explained by where it is spent, and lua.bytes by where they are allocated.
local metrics = require "luaperf.results.metrics"
local sides = require "luaperf.compare.profile_sides"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"
local verdicts = require "luaperf.results.verdict"

local M = {}

--- If both are explained, an entry keeps the profile of the first.
local EXPLAINED_METRICS = { "runtime", "lua.bytes" }

--- The metrics that follow what the code allocates. luaperf's others follow the work that it does.
local FOLLOWS_ALLOCATION = tables.set({ "lua.bytes", "lua.allocations", "lua.peak" })

--- No profile shows these. It is taken after the first call, and what is kept was allocated like the rest.
local UNEXPLAINED = tables.set({ "first-call", "lua.retained" })

--- Returns the metrics that explain the regressions of a case.
---@param name string
---@param findings luaperf.GateFinding[]
---@return table<string, true>? explaining Nil if the case has no regression.
local function explaining_regressions(name, findings)
  local explaining
  for _, finding in ipairs(findings) do
    if finding.name == name and finding.outcome == "regression" and not UNEXPLAINED[finding.metric] then
      explaining = explaining or {}
      if FOLLOWS_ALLOCATION[finding.metric] then
        explaining["lua.bytes"] = true
      elseif metrics.is_known(finding.metric) or finding.metric == "late-call" then
        explaining.runtime = true
      end
    end
  end
  return explaining
end

--- Returns the metrics of a pair that are to be explained.
---@param pair luaperf.Pair
---@param findings luaperf.GateFinding[]
---@param every_change boolean
---@return string[]
local function metrics_to_explain(pair, findings, every_change)
  local regressed = explaining_regressions(summary.label(pair.head), findings)
  if pair.base.error or pair.head.error or not (regressed or every_change) then
    return {}
  end
  local chosen = {}
  for _, metric in ipairs(EXPLAINED_METRICS) do
    local verdict = (verdicts.judge(pair.base, pair.head, metric) or {}).verdict
    local has_changed = verdict == "slower" or (verdict == "faster" and every_change)
    if has_changed or (regressed and regressed[metric]) then
      table.insert(chosen, metric)
    end
  end
  return chosen
end

--- Explains an experiment's regressions and, if asked, its other changes. This does not raise: an explanation
--- that failed or was interrupted has an `error`. Both versions must still be checked out.
---@param experiment luaperf.VersionExperiment
---@param findings luaperf.GateFinding[] Those of the gate, if there is one.
---@param every_change boolean Also explain the time and the lua.bytes of each pair in which they changed.
---@return luaperf.Explanation[] explanations
---@return table<luaperf.Entry, luaperf.ProfileData> profiles For each entry that was profiled.
function M.experiment(experiment, findings, every_change)
  local plan = experiment.plan
  local contenders = plan.sides:contenders(plan.case, plan.target)
  local explanations = {}
  local profiles = {}
  for _, pair in ipairs(experiment.pairs) do
    for _, metric in ipairs(metrics_to_explain(pair, findings, every_change)) do
      if plan.observer then
        plan.observer.say(("profiling, to explain the %s of %s"):format(metric, summary.label(pair.head)))
      end
      local explained = sides.explain(plan.job, contenders, pair, metric)
      table.insert(explanations, explained.explanation)
      profiles[pair.base] = profiles[pair.base] or explained.base
      profiles[pair.head] = profiles[pair.head] or explained.head
    end
  end
  return explanations, profiles
end

--- Explains a comparison, as far as its option `profile` and its gate ask for that.
---@param experiments luaperf.VersionExperiment[]
---@param findings luaperf.GateFinding[]
---@param wanted luaperf.ProfileMode|boolean|nil Without it, only regressions are explained.
---@return luaperf.Explanation[]? explanations Nil if none was asked for.
---@return table<luaperf.Entry, luaperf.ProfileData> profiles
function M.comparison(experiments, findings, wanted)
  if wanted == false then
    return nil, {}
  end
  local explanations = {}
  local profiles = {}
  for _, experiment in ipairs(experiments) do
    local own_explanations, own_profiles = M.experiment(experiment, findings, wanted ~= nil)
    tables.append(explanations, own_explanations)
    profiles = tables.merge(profiles, own_profiles)
  end
  if #explanations == 0 and not wanted then
    return nil, {}
  end
  return explanations, profiles
end

return M
