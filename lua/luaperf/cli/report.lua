--- luaperf report
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local flags = require "luaperf.cli.flags"
local messages = require "luaperf.cli.messages"
local project = require "luaperf.cli.project"
local reporting = require "luaperf.api.report"
local signals = require "luaperf.util.signals"
local statuses = require "luaperf.cli.statuses"

local M = {}

---@param command table
function M.configure(command)
  command:argument("file", "Run files, or results of R8, Google Benchmark, hyperfine or Go."):args("*")
  command:option("--store", "Show the history in this store instead."):argname("URL")
  command:flag("--force", "Pool the files even if the commit, the machine or a unit differs.")
  flags.output(command, reporting.FORMATS)
  project.configure(command)
end

---@param args table
---@return integer status
function M.main(args)
  if #args.file == 0 then
    args = project.apply(args, { rules = { store = reporting.RULES.store } })
  end
  signals.catch_stop_requests()
  local options = flags.options(args, reporting.RULES)
  if not options.output and not options.format then
    if core.terminal_columns(1) then
      errors.fail("name the page to write, as in -o report.html")
    end
    options.format = "html"
  end
  local data = errors.must(reporting.report(args.file, options))
  if options.store then
    for _, note in ipairs(data.notes) do
      messages.complain("warning: " .. note)
    end
  end
  return statuses.FINE
end

return M
