--- `run --profile`: gives each entry of a case its profile, from a pass that follows the timing.
local passes = require "luaperf.measure.profiling_pass"
local profiles = require "luaperf.profile"
local tables = require "luaperf.util.tables"
local warnings = require "luaperf.util.warnings"

local M = {}

--- An entry is profiled for this share of its case's time, and for at least SHORTEST_NS.
local TIME_SHARE = 0.5
local SHORTEST_NS = 250e6

--- The time is spread over this many processes, if the calls are quick enough.
local PROCESSES = 3

---@param job luaperf.Job
---@param contender luaperf.Contender
---@param name string
---@param mode luaperf.ProfileMode
---@return luaperf.ProfileData
local function profile_of(job, contender, name, mode)
  local duration_ns = math.max(TIME_SHARE * job.settings.time_ns, SHORTEST_NS)
  local pass = passes.start(job, { contender }, name)
  local count = math.max(math.min(math.floor(duration_ns / pass.round_ns), PROCESSES), 1)
  for _ = 1, count do
    pass:add_team({ mode = mode }, duration_ns / count)
  end
  local result = pass:result(1)
  local profile = profiles.per_call(result.profile, result.calls)
  if mode == "cpu" and pass.waits then
    local words = "the code waits, and a wait is not CPU time; --profile=wall includes it"
    profile.warnings = tables.join(profile.warnings, { words })
  end
  return profile
end

--- Returns an entry with its profile, or with a warning that says why it has none.
---@param job luaperf.Job
---@param contender luaperf.Contender
---@param entry luaperf.Entry
---@param mode luaperf.ProfileMode
---@return luaperf.Entry
local function with_profile(job, contender, entry, mode)
  local profile, reason = passes.attempt(profile_of, job, contender, entry.benchmark_name, mode)
  if profile then
    return tables.merge(entry, { profile = profile })
  end
  local warning = warnings.new("not_profiled", { reason = reason })
  return tables.merge(entry, warnings.fields(tables.join(warnings.of(entry), { warning })))
end

--- Returns the entries of a case, each with a profile if that was asked for. One that failed is left as it is.
---@param job luaperf.Job
---@param contenders luaperf.Contender[] One for each target.
---@param groups luaperf.Entry[][] As measure.case gives them.
---@param wanted luaperf.ProfileMode|boolean|nil The option `profile`.
---@return luaperf.Entry[][] groups
function M.add_profiles(job, contenders, groups, wanted)
  if not wanted then
    return groups
  end
  local mode = wanted == true and "cpu" or wanted --[[@as luaperf.ProfileMode]]
  local by_target = {}
  for _, contender in ipairs(contenders) do
    by_target[contender.target] = contender
  end
  local profiled = {}
  for i, entries in ipairs(groups) do
    profiled[i] = {}
    for j, entry in ipairs(entries) do
      profiled[i][j] = entry.error and entry or with_profile(job, by_target[entry.target], entry, mode)
    end
  end
  return profiled
end

return M
