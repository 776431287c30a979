--- `luaperf merge` pools files of results or profiles.
local flags = require "luaperf.cli.flags"
local merging = require "luaperf.api.merge"
local profile_results = require "luaperf.cli.profile_results"
local results = require "luaperf.cli.results"

local M = {}

---@param command table
function M.configure(command)
  command
    :argument("file", "Run files, profiles, or results of R8, Google Benchmark, hyperfine or Go.")
    :args("+")
  command:flag("--force", "Pool them even if the commit, the code, the machine or a unit differs.")
  flags.better(command)
  flags.filing(command)
  profile_results.output_flags(command, merging.FORMATS)
end

---@param args table
---@return integer status
function M.main(args)
  local options = results.options(args, merging.RULES)
  return profile_results.conclude(options, merging.merge(args.file, options))
end

return M
