--- `luaperf run` measures the benchmarks in spec files, or lists them.
local cases_of = require "luaperf.suite.cases"
local errors = require "luaperf.util.errors"
local flags = require "luaperf.cli.flags"
local messages = require "luaperf.cli.messages"
local output = require "luaperf.report.output"
local project = require "luaperf.cli.project"
local results = require "luaperf.cli.results"
local runs = require "luaperf.api.run"
local signals = require "luaperf.util.signals"
local statuses = require "luaperf.cli.statuses"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"

local M = {}

---@param command table
function M.configure(command)
  flags.measuring(command)
  flags.better(command)
  local backend_help = "Who counts: native (the default), or perf for an external `perf stat`."
  flags.value(command, "--backend NAME", backend_help, runs.RULES.backend, tostring)
  command:option("--rev", "Measure this git revision, instead of the working tree."):argname("REV")
  flags.anchor(command, "Take turns with this git revision, and keep the ratio to it for a history.")
  flags.profile(command)
  flags.shard(command)
  flags.jobs(command, "1")
  flags.filing(command)
  command:flag("--skip-existing", "Measure only what the store lacks.")
  command:flag("--list", "Name the cases and their targets, and measure nothing.")
  flags.output(command)
  project.configure(command)
end

M.extract = flags.spell_out_profile

---@param paths string[]
---@param options luaperf.RunOptions
---@return integer status
local function list_cases(paths, options)
  local cases, message = runs.cases(paths, options)
  if not cases then
    return results.fail(message)
  end
  local lines = {}
  for _, case in ipairs(cases) do
    local targets = table.concat(case.targets, ", ")
    local suffix = targets ~= "default" and "  (" .. targets .. ")" or ""
    for _, identity in ipairs(cases_of.identities(case, case.targets[1])) do
      local name = summary.label(tables.merge(identity, { target = "default" }))
      table.insert(lines, text.printable(name .. suffix) .. "\n")
    end
  end
  errors.must(output.print(table.concat(lines)))
  return statuses.FINE
end

---@param args table
---@return integer status
function M.main(args)
  if args.list and (args.output or args.format) then
    messages.complain("warning: --list prints plain lines, so --format and --output are not used")
  end
  args = project.apply(args, { rules = runs.RULES, measures = true })
  signals.catch_stop_requests()
  local options = results.options(args, runs.RULES)
  if args.list then
    return list_cases(args.spec, options)
  end
  return results.conclude(options, runs.run(args.spec, options))
end

return M
