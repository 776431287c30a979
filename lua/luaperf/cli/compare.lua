--- `luaperf compare` measures two versions side by side, and judges the change.
local comparing = require "luaperf.api.compare"
local errors = require "luaperf.util.errors"
local flags = require "luaperf.cli.flags"
local gate_flags = require "luaperf.cli.gate_flags"
local project = require "luaperf.cli.project"
local results = require "luaperf.cli.results"
local signals = require "luaperf.util.signals"

local M = {}

---@param command table
function M.configure(command)
  command
    :option("--base", "The version to compare with: a git revision, A...B for a merge base, or a directory.")
    :argname("REV|DIR")
  command
    :option("--head", "The version to judge (default: the current directory as it is).")
    :argname("REV|DIR")
  gate_flags.configure(command)
  gate_flags.for_versions(command)
  flags.better(command)
  command:flag("--profile", "Explain each case that changed: name the functions and the lines.")
  flags.no_profile(command, "Do not explain a regression, which a gate otherwise does.")
  flags.measuring(command)
  flags.jobs(command, "4")
  flags.output(command)
  project.configure(command)
end

---@param args table
---@return integer status
function M.main(args)
  args = project.apply(args, { rules = comparing.RULES, measures = true })
  if not args.base then
    errors.fail("missing option '--base'\nSee 'luaperf compare --help'.")
  end
  signals.catch_stop_requests()
  local options = results.options(gate_flags.combine(args), comparing.RULES)
  return results.conclude(options, comparing.compare(args.spec, options))
end

return M
