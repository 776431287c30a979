--- Explains the changes of a comparison: it profiles base and head side by side, until their difference is explained or
--- the time is up. The time is explained by where it is spent, and lua.bytes by where they are allocated. lua.retained is
--- explained by where it is allocated, and by who holds it. It runs in the tool.
local changes = require "luaperf.results.explanation.changes"
local core = require "luaperf.core"
local explanations = require "luaperf.results.explanation"
local holding = require "luaperf.compare.holding"
local jit_explanations = require "luaperf.results.explanation.jit"
local match = require "luaperf.profile.match"
local metrics = require "luaperf.results.metrics"
local passes = require "luaperf.measure.profiling_pass"
local profile_warnings = require "luaperf.profile.warnings"
local profiles = require "luaperf.profile"
local redacted = require "luaperf.results.explanation.redacted"
local settings_of = require "luaperf.suite.settings"
local sources = require "luaperf.profile.sources"
local statistics = require "luaperf.results.statistics"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"
local teams = require "luaperf.measure.team"
local verdicts = require "luaperf.results.verdict"

local M = {}

--- If several are explained, an entry keeps the profile of the first.
local EXPLAINED_METRICS = { "runtime", "lua.bytes", "lua.retained" }

--- The metrics that follow what the code allocates. luaperf's others follow the work that it does.
local FOLLOWS_ALLOCATION = tables.set({ "lua.bytes", "lua.allocations", "lua.peak" })

--- How long each metric may be profiled. A case whose `time` is above the default gets that many times as long. A slow
--- case overruns this, to get its MIN_TEAMS.
local BUDGETS_NS = { runtime = 3.9e9, ["lua.bytes"] = 0.8e9, ["lua.retained"] = 0.8e9 }

--- A longer budget has a further look each time that the data have grown by this factor. It is also how much more time
--- is suggested for an explanation that has run out of it.
local TIME_FACTOR = 4

--- The samples a second. What they cost is the same on both sides, and is scaled away.
local RATE = 5000

--- About this many allocations are sampled in each second of calls, if the recorder allows that.
local ALLOCATION_RATE = 100000
local MOST_SAMPLES_PER_MIB = 10000

local MIN_TEAMS = 5

--- A profile with this many samples has no warning about their number.
local MANY = 100

--- A first look at the data comes after at most this many short teams, and this share of BUDGETS_NS. It takes
--- a share of the risk. A large change needs no more.
local FIRST_LOOK = { teams = 8, team_share = 1 / 80, budget_share = 0.3, risk_share = 0.1 }

--- Each later team makes calls for this share of BUDGETS_NS. On LuaJIT the processes differ more than their samples do,
--- so there the teams are more and shorter.
local TEAM_SHARE = 1 / 20
local COMPILED_TEAM_SHARE = 1 / 50

--- A look is enough if it could miss no change above this share of the whole change.
local ENOUGH_RESOLUTION = 1 / 3

--- Returns a profile that also has the text of the files that only the other version's samples fell in.
--- Without it, each function of such a file would seem to be new or gone.
---@param profile luaperf.ProfileData
---@param directory string The version's directory.
---@param other luaperf.ProfileData
---@param other_directory string
---@return luaperf.ProfileData
local function with_unsampled_files(profile, directory, other, other_directory)
  local texts = tables.merge(profile.sources)
  for name, text in pairs(other.sources) do
    local path = directory .. "/" .. name
    if not texts[name] and core.file_kind(path) == "file" then
      texts[name] = core.read_file(path, sources.MAX_BYTES)
    elseif not texts[name] and name:find("%.lua$") and not core.file_kind(other_directory .. "/" .. name) then
      -- The file is in neither version, so both have the same one.
      texts[name] = text
    end
  end
  return tables.merge(profile, { sources = texts })
end

--- Returns the reasons to doubt a side's profile. Too few samples are none, since the intervals allow for that.
---@param side luaperf.ProfiledProcesses
---@return string[]
local function doubts_of(side)
  return profile_warnings.of(tables.merge(side.profile, { samples = math.max(side.profile.samples, MANY) }))
end

--- Returns the warnings of both sides' profiles. One that only one side has names that side.
---@param base luaperf.ProfiledProcesses
---@param head luaperf.ProfiledProcesses
---@return string[]
local function warnings_of(base, head)
  local of_base = doubts_of(base)
  local of_head = doubts_of(head)
  local in_base = tables.set(of_base)
  local in_head = tables.set(of_head)
  local all = {}
  for _, warning in ipairs(of_head) do
    table.insert(all, in_base[warning] and warning or "on head, " .. warning)
  end
  for _, warning in ipairs(of_base) do
    if not in_head[warning] then
      table.insert(all, "on base, " .. warning)
    end
  end
  return all
end

--- Returns a side's profile per call.
---@param side luaperf.ProfiledProcesses
---@param scale number Each value is multiplied by it.
---@return luaperf.ProfileData
local function per_call(side, scale)
  return tables.merge(profiles.per_call(side.profile, side.calls / scale), { calls = side.calls })
end

--- What profiling found of one metric of one case.
---@class luaperf.Explained
---@field explanation luaperf.Explanation
---@field base luaperf.ProfileData? Each side's profile, per call.
---@field head luaperf.ProfileData?
---@field is_precise boolean? More data would not change what is named first.
---@field is_sufficient boolean? The functions that are named have most of the change.

--- Judges all that a pass has recorded so far.
---@param pass luaperf.ProfilingPass
---@param measured_sum number What a call of base and one of head cost together, as they were measured.
---@param risk number
---@return luaperf.Explained
local function look(pass, measured_sum, risk)
  local base = pass:result(1)
  local head = pass:result(2)
  local base_directory = pass.contenders[1].directory or "."
  local head_directory = pass.contenders[2].directory or "."
  local whole_base = with_unsampled_files(base.profile, base_directory, head.profile, head_directory)
  local whole_head = with_unsampled_files(head.profile, head_directory, base.profile, base_directory)
  local matches = match.functions(whole_base, whole_head, true)
  local functions, estimate = explanations.functions(
    tables.merge(base, { profile = whole_base }),
    tables.merge(head, { profile = whole_head }),
    matches,
    measured_sum,
    risk
  )
  local named_change = 0
  for _, fn in ipairs(functions) do
    named_change = named_change + fn.change
  end
  local profiled_sum = changes.profiled_sum(base, head)
  local is_scaled = base.profile.unit == "ns" and profiled_sum > 0 and measured_sum > 0
  local scale = is_scaled and measured_sum / profiled_sum or 1
  return {
    explanation = {
      functions = functions,
      jit = jit_explanations.places(base, head, matches, measured_sum, risk),
      mode = base.profile.mode,
      processes = pass:team_count(),
      resolution = estimate.resolution,
      warnings = warnings_of(base, head),
    },
    base = per_call(base, scale),
    head = per_call(head, scale),
    is_precise = #functions > 0 and estimate.resolution <= ENOUGH_RESOLUTION * math.abs(estimate.total),
    is_sufficient = #functions > 0 and named_change / estimate.total > 1 / 2,
  }
end

---@param pass luaperf.ProfilingPass
---@param metric luaperf.ExplainedMetric
---@param measured_sum number
---@return luaperf.SamplerOptions
local function sampling_for(pass, metric, measured_sum)
  if metric == "runtime" then
    -- Elapsed time also has the time that other work took, so it is used only where it must be.
    return { mode = pass.waits and "wall" or "cpu", rate = RATE, native = true }
  end
  local mib_per_second = measured_sum / (1 << 20) / pass.round_ns * 1e9
  local per_mib = math.min(ALLOCATION_RATE / mib_per_second, MOST_SAMPLES_PER_MIB)
  return { mode = metric == "lua.bytes" and "alloc" or "heap", rate = math.max(math.floor(per_mib), 1) }
end

--- Returns the times of the looks after the first, as multiples of BUDGETS_NS.
---@param time number The case's, in seconds.
---@return number[]
local function later_looks(time)
  local multiples = { math.max(time / settings_of.DEFAULT_TIME, 1) }
  while multiples[1] >= TIME_FACTOR do
    table.insert(multiples, 1, multiples[1] / TIME_FACTOR)
  end
  return multiples
end

---@param job luaperf.Job Its settings have one target's share of the case's time.
---@param contenders luaperf.Contender[]
---@param pair luaperf.Pair
---@param metric luaperf.ExplainedMetric
---@return luaperf.Explained
local function profile_sides(job, contenders, pair, metric)
  local now = job.host.now
  local started_ns = now()
  local budget_ns = BUDGETS_NS[metric]
  local pass = passes.new(job, contenders, { pair.base, pair.head })
  -- That figure is measured with the compiler off, and the interpreter knows each line.
  pass.interprets = metric == metrics.RETAINED
  local measured_sum = pair.base.summary[metric].value + pair.head.summary[metric].value
  local sampling = sampling_for(pass, metric, measured_sum)

  local first_deadline_ns = started_ns + FIRST_LOOK.budget_share * budget_ns
  local first_limits = { least = MIN_TEAMS, most = FIRST_LOOK.teams, deadline_ns = first_deadline_ns }
  pass:add_teams(sampling, FIRST_LOOK.team_share * budget_ns, first_limits)
  local look_started_ns = now()
  local explained = look(pass, measured_sum, FIRST_LOOK.risk_share * statistics.RISK)

  local time = job.settings.time_ns * #contenders[1].case.targets / 1e9
  local multiples = later_looks(time)
  local team_ns = (teams.any_compiled(contenders) and COMPILED_TEAM_SHARE or TEAM_SHARE) * budget_ns
  for _, multiple in ipairs(multiples) do
    if explained.is_precise then
      return explained
    end
    -- The next look has more data than the last, and takes longer.
    local look_ns = 2 * (now() - look_started_ns)
    pass:add_teams(
      sampling,
      team_ns,
      { least = MIN_TEAMS, deadline_ns = started_ns + multiple * budget_ns - look_ns }
    )
    look_started_ns = now()
    explained = look(pass, measured_sum, (1 - FIRST_LOOK.risk_share) * statistics.RISK / #multiples)
  end
  if not (explained.is_precise or explained.is_sufficient) then
    explained.explanation.longer_time =
      math.ceil(TIME_FACTOR * math.max(time, settings_of.DEFAULT_TIME) - 0.5)
  end
  return explained
end

---@param job luaperf.Job
---@param contenders luaperf.Contender[]
---@param pair luaperf.Pair
---@param metric luaperf.ExplainedMetric
---@return luaperf.Explained
local function explain(job, contenders, pair, metric)
  local explained = profile_sides(job, contenders, pair, metric)
  if metric == metrics.RETAINED then
    explained.explanation.holders = holding.holders(passes.new(job, contenders, { pair.base, pair.head }))
  end
  return explained
end

--- Explains how one metric of a pair differs. This does not raise: a failure is the explanation's `error`.
--- Both versions must still be checked out.
---@param plan luaperf.ExperimentPlan
---@param pair luaperf.Pair
---@param metric luaperf.ExplainedMetric
---@return luaperf.Explained
function M.metric(plan, pair, metric)
  if plan.observer then
    plan.observer.say(("profiling, to explain the %s of %s"):format(metric, summary.label(pair.head)))
  end
  local contenders = plan.sides:contenders(plan.case, plan.target)
  local explained, reason = passes.attempt(explain, plan.job, contenders, pair, metric)
  explained = explained or { explanation = { functions = {}, error = reason } }
  local subject = { metric = metric, unit = explanations.UNITS[metric] }
  local explanation = tables.merge(summary.identity(pair.head), subject, explained.explanation)
  -- The profiles tell what may be shown of the explanation, and not every result keeps them.
  explanation.redaction = redacted.of(explanation, explained.base, explained.head)
  return tables.merge(explained, { explanation = explanation })
end

--- Returns the metrics of a pair that are to be explained.
---@param pair luaperf.Pair
---@param regressed string[] The metrics in which it regressed.
---@param every_change boolean Also explain the time and the lua.bytes wherever they changed.
---@return string[]
function M.metrics_to_explain(pair, regressed, every_change)
  local is_wanted = every_change
  local explains_regression = {}
  for _, metric in ipairs(regressed) do
    -- No profile shows the first call, since it is taken after that.
    if metric ~= metrics.FIRST_CALL then
      is_wanted = true
      if metric == metrics.RETAINED then
        explains_regression[metric] = true
      elseif FOLLOWS_ALLOCATION[metric] then
        explains_regression["lua.bytes"] = true
      elseif metrics.is_known(metric) or metric == metrics.LATE_CALL then
        explains_regression.runtime = true
      end
    end
  end
  if pair.base.error or pair.head.error or not is_wanted then
    return {}
  end
  local chosen = {}
  for _, metric in ipairs(EXPLAINED_METRICS) do
    local verdict = (verdicts.judge(pair.base, pair.head, metric) or {}).verdict
    local has_changed = verdict == "slower"
      or (verdict == "faster" and every_change and metric ~= metrics.RETAINED)
    if has_changed or explains_regression[metric] then
      table.insert(chosen, metric)
    end
  end
  return chosen
end

--- Explains an experiment, as far as the option `profile` and the gate ask for that.
---@param experiment luaperf.VersionExperiment
---@param findings luaperf.GateFinding[]
---@param wanted luaperf.SampledMode|boolean|nil Without it, only regressions are explained.
---@return luaperf.Explanation[]
---@return luaperf.Pair[] pairs The experiment's, in which each entry that was profiled has its profile.
function M.experiment(experiment, findings, wanted)
  local regressed = {}
  for _, finding in ipairs(findings) do
    if finding.outcome == "regression" then
      regressed[finding.name] = tables.join(regressed[finding.name] or {}, { finding.metric })
    end
  end
  local all = {}
  local profiled_pairs = {}
  for i, pair in ipairs(experiment.pairs) do
    local base = tables.merge(pair.base)
    local head = tables.merge(pair.head)
    local chosen = M.metrics_to_explain(pair, regressed[summary.label(pair.head)] or {}, wanted ~= nil)
    for _, metric in ipairs(wanted ~= false and chosen or {}) do
      local explained = M.metric(experiment.plan, pair, metric)
      table.insert(all, explained.explanation)
      base.profile = base.profile or explained.base
      head.profile = head.profile or explained.head
    end
    profiled_pairs[i] = tables.merge(pair, { base = base, head = head })
  end
  return all, profiled_pairs
end

return M
