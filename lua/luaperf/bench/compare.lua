--- Measures two versions side by side, on head's specs.
local bench = require "luaperf.bench"
local gates = require "luaperf.results.gate"
local measure = require "luaperf.bench.measure"
local signals = require "luaperf.util.signals"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"
local verdict = require "luaperf.results.verdict"
local versions = require "luaperf.bench.versions.sides"
local warnings = require "luaperf.results.warnings"

local M = {}

---@class luaperf.CompareOptions: luaperf.RunOptions, luaperf.GateOptions
---@field base string A git revision, or a directory.
---@field head string? The same; by default, the current directory as it is.

--- One target of one case or phase, and how to measure it again.
---@class luaperf.Match: luaperf.Pair
---@field again fun()

---@param sides luaperf.Sides
---@param job luaperf.Job
---@param case luaperf.Case
---@param index integer Of the target. The targets share the case's time.
---@return luaperf.Match[]
local function play(sides, job, case, index, doubts)
  local matches, own_job = {}, tables.merge(job)
  own_job.settings = tables.merge(job.settings, { time_ns = job.settings.time_ns / #case.targets })
  own_job.progress = job.progress
    and function(share)
      job.progress((index - 1 + share) / #case.targets)
    end
  local function measured()
    local contenders = sides:contenders(case, case.targets[index])
    local groups, loaded = measure.case(own_job, contenders)
    tables.append(doubts, sides:inspect(contenders, loaded, job.settings))
    return groups
  end
  for phase, entries in ipairs(measured()) do
    local match = { base = entries[1], head = entries[2] }
    function match.again()
      match.base, match.head = table.unpack(measured()[phase])
    end
    function match.judge(metric, risk)
      return verdict.judge(match.base, match.head, metric, risk)
    end
    matches[phase] = match
  end
  return matches
end

---@param run luaperf.Run
---@param matches luaperf.Match[]
---@param in_base table<string, true>?
local function record(run, matches, in_base)
  run.added = {}
  for _, match in ipairs(matches) do
    local name = summary.label(match.head)
    local added = in_base and not in_base[name]
    run.added[#run.added + 1] = added and name or nil
    -- That base cannot run what it never had is no failure.
    bench.add(run, added and match.base.error and { match.head } or { match.base, match.head })
    if in_base then
      in_base[name] = nil
    end
  end
  run.removed = text.keys(not run.meta.interrupted and in_base or {})
end

---@param sides luaperf.Sides
---@param paths string[]
---@param observer luaperf.Observer?
---@return luaperf.Run
local function measure_sides(sides, paths, observer)
  local options, matches, doubts = sides.options, {}, {}
  local cases, in_base = sides:cases(paths)
  local run = bench.each_case(cases, options, observer, function(_, job, case)
    for index in ipairs(case.targets) do
      local played = play(sides, job, case, index, doubts)
      table.move(played, 1, #played, #matches + 1, matches)
    end
  end)
  local finished, gate = pcall(gates.apply, not run.meta.interrupted and matches or {}, options)
  if not finished and gate ~= signals.INTERRUPTED then
    error(gate, 0)
  end
  run.meta.interrupted = not finished or run.meta.interrupted
  record(run, matches, in_base)
  local meta, general = sides:describe()
  run.meta = tables.merge(run.meta, meta, warnings.fields(tables.join(doubts, general)))
  run.gate = not run.meta.interrupted and gate and gates.conclude(gate, run, warnings.fields(doubts).warnings)
    or nil
  return run
end

---@param paths string[]
---@param options luaperf.CompareOptions
---@param observer luaperf.Observer?
---@return luaperf.Run?
---@return string? message Why a build failed.
function M.run(paths, options, observer)
  bench.resolve_settings({}, options)
  local sides <close> = versions.open(options)
  local ready, message = sides:prepare()
  if not ready then
    return nil, message
  end
  return measure_sides(sides, paths, observer)
end

return M
