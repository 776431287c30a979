--- luaperf report
local core = require "luaperf.core"
local dashboard = require "luaperf.api.report"
local errors = require "luaperf.util.errors"
local flags = require "luaperf.cli.flags"

local M = {}

---@param command table
function M.configure(command)
  command:argument("file", "Run files, or results of R8, Google Benchmark, hyperfine or Go."):args("*")
  command:option("--store", "Show the history in this store instead."):argname("URL")
  command:flag("--force", "Pool the files even if the commit, the machine or a unit differs.")
  flags.output(command, dashboard.FORMATS)
end

---@param args table
---@return integer status
function M.main(args)
  flags.catch_signals()
  local options = flags.options(args, dashboard.RULES)
  if not (options.output or options.format) and core.terminal_columns(1) then
    errors.fail("name the page to write, as in -o report.html")
  end
  options.format = options.format or not options.output and "html" or nil
  local data = errors.must(dashboard.report(args.file, options))
  for _, note in ipairs(options.store and data.notes or {}) do
    flags.complain("warning: " .. note)
  end
  return flags.FINE
end

return M
