--- luaperf diff
local comparing = require "luaperf.api.compare"
local flags = require "luaperf.cli.flags"
local results = require "luaperf.cli.results"

local M = {}

---@param command table
function M.configure(command)
  command:argument("base", "A run file, from `luaperf run -o base.json`, or another tool's results.")
  command:argument("head", "The run file to judge.")
  command:flag("--force", "Judge times even if the CPU, Lua version or collector mode differs.")
  results.gate_flags(command)
  flags.output(command)
end

---@param args table
---@return integer status
function M.main(args)
  local options = results.options(args, comparing.DIFF_RULES)
  return results.conclude(options, comparing.diff(args.base, args.head, options))
end

return M
