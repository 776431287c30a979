--- `luaperf report` shows a run, a profile or the history in a store.
local errors = require "luaperf.util.errors"
local flags = require "luaperf.cli.flags"
local messages = require "luaperf.cli.messages"
local profile_results = require "luaperf.cli.profile_results"
local project = require "luaperf.cli.project"
local reporting = require "luaperf.api.report"
local results = require "luaperf.cli.results"
local signals = require "luaperf.util.signals"
local statuses = require "luaperf.cli.statuses"

local M = {}

---@param command table
function M.configure(command)
  command
    :argument("file", "Run files, profiles, or results of R8, Google Benchmark, hyperfine or Go.")
    :args("*")
  command:option("--store", "Show the history in this store instead."):argname("URL")
  command:flag("--force", "Pool the files even if the commit, the machine or a unit differs.")
  flags.better(command)
  profile_results.output_flags(command, reporting.FORMATS)
  profile_results.query_flags(command)
  project.configure(command)
end

---@param args table
---@return integer status
function M.main(args)
  if #args.file == 0 then
    args = project.apply(args, { rules = { store = reporting.RULES.store, better = reporting.RULES.better } })
  end
  signals.catch_stop_requests()
  local options = results.options(args, reporting.RULES)
  local data = errors.must(reporting.report(args.file, options))
  if profile_results.is_profile(data) then
    return profile_results.conclude(options, data)
  end
  results.say_what_was_written(options)
  if options.store then
    for _, note in ipairs(data.notes) do
      messages.complain("warning: " .. note)
    end
  end
  return statuses.FINE
end

return M
