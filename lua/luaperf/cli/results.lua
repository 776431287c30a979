--- Ends a command that gives results: says what went wrong, and picks the exit status.
local changes = require "luaperf.report.changes"
local core = require "luaperf.core"
local flags = require "luaperf.cli.flags"
local grid = require "luaperf.util.grid"
local output = require "luaperf.api.output"
local remarks = require "luaperf.report.remarks"
local signals = require "luaperf.util.signals"

local M = {}

--- Without its sign, "2" could be 2% or 200%.
---@param word string
---@return number? share
local function percentage(word)
  local percent = word == "0" and 0 or tonumber(word:match("^([%d.]+)%%$") or "")
  return percent and percent / 100
end

---@param command table
function M.gate_flags(command)
  command
    :option("--fail-over", "Exit with 3 if a case is confidently slower by more than this, as in 2%.")
    :argname("PERCENT")
    :convert(flags.converter("--fail-over", { "a percentage, such as 2%", tonumber }, percentage))
  command:option("--metric", "What --fail-over looks at (default: runtime)."):argname("NAME")
end

--- Options for a library call whose results the user is to see.
---@param args table
---@param rules table<string, luaperf.Rule>
---@return table
function M.options(args, rules)
  local options = flags.options(args, rules)
  options.format, options.progress =
    options.format or not options.output and "table" or nil, rules.progress and true
  return options
end

--- Takes the options of such a call, and its results.
---@param options luaperf.OutputOptions|luaperf.RunOptions
---@param run luaperf.Run?
---@param message string?
---@param errno integer?
---@param unwritten luaperf.Run?
---@return integer status
function M.conclude(options, run, message, errno, unwritten)
  if not run then
    if unwritten and errno then
      core.write(2, output.render(unwritten, "table", grid.colourful(2)))
    end
    flags.complain(tostring(message))
    return (unwritten or not errno) and flags.FAILED or flags.USAGE
  end
  local to_file, terminal = options.output and options.output ~= "-", core.terminal_columns(1)
  if terminal and to_file then
    output.print(output.render(run, "table", grid.colourful(1)))
  elseif to_file or options.format ~= "table" or not (terminal or core.same_file(1, 2)) then
    for _, remark in ipairs(remarks.problems(run)) do
      flags.complain(remark.label .. " " .. remark.words)
    end
    local outcome, passed = changes.outcome(run)
    if run.meta.base and outcome and not passed then
      flags.complain(outcome)
    end
  end
  local stored = options.store and 0
  for _, entry in ipairs(stored and run.benchmarks or {}) do
    stored = stored + (entry.error and 0 or 1)
  end
  if stored and stored > 0 then
    local place = require("luaperf.results.store.filing").cell(run.meta, "BENCHMARK", "TARGET")
    flags.complain(
      ("stored %d result%s in %s, under %s"):format(stored, stored > 1 and "s" or "", options.store, place)
    )
  end
  if run.meta.interrupted then
    return 128 + (signals.caught_signal() or signals.SIGINT)
  elseif run.gate and run.gate.regressions[1] then
    return flags.REGRESSION
  elseif run.gate and not run.gate.passed or run.meta.base and not run.comparisons[1] then
    return flags.FAILED
  end
  for _, entry in ipairs(run.benchmarks) do
    if entry.error then
      return flags.FAILED
    end
  end
  return flags.FINE
end

return M
