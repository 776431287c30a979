--- `luaperf bisect` finds the commits that changed a benchmark.
local bisecting = require "luaperf.api.bisect"
local errors = require "luaperf.util.errors"
local flags = require "luaperf.cli.flags"
local gate_flags = require "luaperf.cli.gate_flags"
local output = require "luaperf.report.output"
local project = require "luaperf.cli.project"
local report = require "luaperf.report.bisection"
local results = require "luaperf.cli.results"
local signals = require "luaperf.util.signals"
local statuses = require "luaperf.cli.statuses"
local tables = require "luaperf.util.tables"

local M = {}

local STDERR = 2

--- A project's format and output are meant for its runs, which a bisection must not replace.
local PROJECT_RULES = tables.merge(bisecting.RULES)
PROJECT_RULES.format = nil
PROJECT_RULES.output = nil

---@param command table
function M.configure(command)
  command:option("--base", "A revision that is not slower, or A...B for a merge base."):argname("REV")
  command:option("--head", "A later revision that is slower (default: HEAD)."):argname("REV")
  command:flag("--faster", "Search for the commits that made head faster.")
  gate_flags.configure(command, {
    fail_over = "Count a commit as slower only beyond this: 2%, or lua.bytes=0%.",
    metric = "The metric whose change is searched for (default: runtime).",
    strict = "Exit with 1 if any case stayed undecided or could not be judged.",
  })
  gate_flags.for_versions(command)
  flags.better(command)
  command:flag("--profile", "Explain the change that is found, whatever the project's settings say.")
  flags.no_profile(command, "Do not explain the change that is found.")
  flags.measuring(command)
  flags.output(command, bisecting.FORMATS)
  command:flag("--verbose", "Also list each comparison that the search made.")
  project.configure(command)
end

---@param bisection luaperf.Bisection
---@param options luaperf.BisectOptions
---@return integer status
local function status_of(bisection, options)
  if bisection.meta.interrupted then
    return statuses.interrupted()
  end
  local is_strict = options.strict or (options.project or {}).strict
  local outcomes = tables.set(tables.column(bisection.findings, "outcome"))
  local has_open_case = outcomes["undecided"] or outcomes["unjudged"]
  if bisection.outcome ~= "found" or bisection.range_is_largest or (is_strict and has_open_case) then
    return statuses.FAILED
  end
  return statuses.FINE
end

---@param args table
---@return integer status
function M.main(args)
  args = project.apply(args, { rules = PROJECT_RULES, measures = true })
  if not args.base then
    errors.fail("missing option '--base'\nSee 'luaperf bisect --help'.")
  end
  signals.catch_stop_requests()
  local options = results.options(gate_flags.combine(args), bisecting.RULES)
  local bisection, message, errno, unwritten = bisecting.bisect(args.spec, options)
  -- The user sees the answer and its doubts, wherever the result went.
  local printed = output.printed_target(options)
  local is_shown = bisection and printed and output.format_of(printed) ~= "json"
  if (bisection or unwritten) and not is_shown then
    local shown = output.on(STDERR, bisection or unwritten, options.sources)
    output.show(STDERR, function(colour)
      return report.render(shown, "table", colour, options.verbose)
    end)
  end
  if bisection then
    results.say_what_was_written(options)
    return status_of(bisection, options)
  end
  return results.fail(message, errno, unwritten)
end

return M
