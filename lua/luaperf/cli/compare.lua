--- luaperf compare
local comparing = require "luaperf.api.compare"
local flags = require "luaperf.cli.flags"
local results = require "luaperf.cli.results"

local M = {}

---@param command table
function M.configure(command)
  command
    :option("--base", "The git revision, or the directory, to compare against.")
    :argname("REV|DIR")
    :count(1)
  command:option("--head", "The one to judge (default: the current directory as it is)."):argname("REV|DIR")
  results.gate_flags(command)
  command:flag("--allow-no-modules", "Let the gate pass a case that loads no module from either tree.")
  flags.measuring(command)
  flags.output(command)
end

---@param args table
---@return integer status
function M.main(args)
  flags.catch_signals()
  local options = results.options(args, comparing.COMPARE_RULES)
  return results.conclude(options, comparing.compare(args.spec, options))
end

return M
