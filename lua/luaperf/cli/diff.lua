--- `luaperf diff` judges the change between two files of results, or shows that between two profiles.
local diffing = require "luaperf.api.diff"
local flags = require "luaperf.cli.flags"
local gate_flags = require "luaperf.cli.gate_flags"
local profile_results = require "luaperf.cli.profile_results"
local project = require "luaperf.cli.project"
local results = require "luaperf.cli.results"
local setting_rules = require "luaperf.suite.setting_rules"
local tables = require "luaperf.util.tables"

local M = {}

local PROJECT_RULES = tables.merge(setting_rules.GATE_OPTIONS, { better = diffing.RULES.better })

---@param command table
function M.configure(command)
  command:argument(
    "base",
    "A run file from `luaperf run -o base.json`, a profile, or another tool's results."
  )
  command:argument("head", "The results to judge. Either file may be gzipped, or - for standard input.")
  command:flag(
    "--force",
    "Judge even if the workload, the CPU, the Lua version or the collector's mode differs."
  )
  gate_flags.configure(command)
  flags.better(command)
  profile_results.output_flags(command, diffing.FORMATS)
  project.configure(command)
end

---@param args table
---@return integer status
function M.main(args)
  args = project.apply(args, { rules = PROJECT_RULES })
  local options = results.options(gate_flags.combine(args), diffing.RULES)
  return profile_results.conclude(options, diffing.diff(args.base, args.head, options))
end

return M
