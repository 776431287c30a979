--- perf.run: measures specs in fresh processes, stores the results and writes them.
local anchorings = require "luaperf.history.anchoring"
local check = require "luaperf.agent.check"
local counters = require "luaperf.counters"
local directions = require "luaperf.results.directions"
local filing = require "luaperf.results.filing"
local output = require "luaperf.report.output"
local profiles = require "luaperf.profile"
local runners = require "luaperf.history.runner"
local selecting = require "luaperf.suite.selection"
local setting_rules = require "luaperf.suite.setting_rules"
local tables = require "luaperf.util.tables"

local M = {}

---@class luaperf.RunOptions: luaperf.MeasureOptions, luaperf.OutputOptions, luaperf.FilingOptions, luaperf.DirectionOptions
---@field filter (string|string[])? Only the cases whose name contains one of these texts or Lua patterns.
---@field target (string|string[])? Only these targets.
---@field group (string|string[])? These groups, instead of "default".
---@field shard string? "K/N" is the Kth of N parts of the cases.
---@field rev string? A git revision to measure, instead of the working tree.
---@field anchor (string|false)? A git revision to take turns with. Each entry then has its ratio to that one.
---@field build string? A shell command that is run once, before anything else.
---@field path (string|string[])? More directories in which `require` looks first.
---@field skip_existing boolean? Measure only what the store lacks.
---@field backend "native"|"perf"? With "perf", an external `perf stat` counts the timed batches.
---@field profile (luaperf.SampledMode|boolean)? Also profile each entry, in a pass of its own. True means "cpu".
---@field jobs integer? Measure up to this many cases at once, each on a core of its own.
---@field progress boolean? Show progress on standard error.
---@field owns_process boolean? Set by the command alone: the call may choose the CPUs of this process, and a
--- gate reports a failure in place of raising it.
---@field project table? Set by the command alone: the settings of .luaperf.lua, which a spec may override.

---@type luaperf.Rule
local PROFILE = {
  "true, false, or one of " .. table.concat(profiles.SAMPLED_MODES, ", "),
  function(value)
    return type(value) == "boolean" or tables.set(profiles.SAMPLED_MODES)[value] == true
  end,
}

--- The options of every call that measures specs.
---@type table<string, luaperf.Rule>
M.MEASURING_RULES = tables.merge(setting_rules.RULES, output.RULES, {
  filter = check.strings,
  target = check.strings,
  group = check.strings,
  better = directions.RULE,
  build = check.of_type("string"),
  path = check.strings,
  profile = PROFILE,
  jobs = check.integer(1, 1024),
  progress = check.of_type("boolean"),
  owns_process = check.of_type("boolean"),
  project = setting_rules.PROJECT,
})

M.RULES = tables.merge(M.MEASURING_RULES, filing.RULES, {
  anchor = {
    "a git revision, or false",
    function(value)
      return value == false or type(value) == "string"
    end,
  },
  backend = counters.BACKEND,
  rev = check.of_type("string"),
  shard = { "K/N with K from 1 to N, such as 2/4", selecting.parse_shard },
  skip_existing = check.of_type("boolean"),
})

--- Returns the cases that a run would measure.
---@param paths string|string[]|nil
---@param options luaperf.RunOptions
---@return luaperf.Case[]? cases
---@return string? message Why the build failed.
function M.cases(paths, options)
  local runner <close> = runners.open(paths, options)
  return runner:prepare()
end

---@param paths? string|string[]
---@param options? luaperf.RunOptions
---@return luaperf.Run? run
---@return string? message
---@return integer? errno
---@return luaperf.Run? unwritten The run, if only writing or storing it failed.
function M.run(paths, options)
  options = check.fields(options, M.RULES, "run: options")
  check.value(paths or {}, check.strings, "run: paths")
  output.refuse_to_overwrite_code(options.output, tables.as_list(paths))
  local store_failure
  local run, message, errno, unwritten = output.deliver(options, function(observer)
    local anchoring <close> = anchorings.open(paths, options)
    local runner <close> = runners.open(paths, options, anchoring)
    local measured, why, code = runner:measure(observer)
    if measured then
      store_failure = runner:file(measured)
    end
    return measured, why, code
  end)
  if not store_failure then
    return run, message, errno, unwritten
  elseif run then
    return nil, store_failure, nil, run
  end
  return nil, message .. "\n" .. store_failure, errno, unwritten
end

return M
