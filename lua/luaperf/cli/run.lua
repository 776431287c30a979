--- luaperf run
local check = require "luaperf.util.check"
local flags = require "luaperf.cli.flags"
local output = require "luaperf.report.output"
local results = require "luaperf.cli.results"
local runs = require "luaperf.report.run"
local text = require "luaperf.util.text"

local M = {}

---@param command table
function M.configure(command)
  flags.measuring(command)
  command
    :option("--backend", "native (the default), or perf to count with an external `perf stat`.")
    :argname("NAME")
    :convert(flags.converter("--backend", runs.RULES.backend, tostring))
  command:flag("--list", "Name the cases and their targets, and measure nothing.")
  flags.output(command)
end

---@param args table
---@return integer status
function M.main(args)
  flags.catch_signals()
  local options = results.options(args, runs.RULES)
  if not args.list then
    return results.conclude(options, runs.run(args.spec, options))
  end
  local lines = {}
  for _, case in ipairs(runs.cases(args.spec, options)) do
    local targets = table.concat(case.targets, ", ")
    lines[#lines + 1] = text.printable(case.name .. (targets ~= "default" and "  (" .. targets .. ")" or ""))
      .. "\n"
  end
  check.must(output.print(table.concat(lines)))
  return flags.FINE
end

return M
