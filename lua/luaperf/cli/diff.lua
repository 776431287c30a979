--- luaperf diff
local diffing = require "luaperf.api.diff"
local flags = require "luaperf.cli.flags"
local gate_flags = require "luaperf.cli.gate_flags"
local project = require "luaperf.cli.project"
local results = require "luaperf.cli.results"
local rules = require "luaperf.api.rules"

local M = {}

---@param command table
function M.configure(command)
  command:argument("base", "A run file from `luaperf run -o base.json`, or another tool's results.")
  command:argument("head", "The results to judge. Either file may be gzipped, or - for standard input.")
  command:flag("--force", "Judge times even if the CPU, the Lua version or the collector's mode differs.")
  gate_flags.configure(command)
  flags.output(command)
  project.configure(command)
end

---@param args table
---@return integer status
function M.main(args)
  args = project.apply(args, { rules = rules.GATE })
  local options = results.options(gate_flags.combine(args), diffing.RULES)
  return results.conclude(options, diffing.diff(args.base, args.head, options))
end

return M
