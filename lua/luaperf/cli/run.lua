--- luaperf run
local errors = require "luaperf.util.errors"
local flags = require "luaperf.cli.flags"
local output = require "luaperf.api.output"
local results = require "luaperf.cli.results"
local runs = require "luaperf.api.run"
local text = require "luaperf.util.text"

local M = {}

---@param command table
function M.configure(command)
  flags.measuring(command)
  command
    :option("--backend", "native (the default), or perf to count with an external `perf stat`.")
    :argname("NAME")
    :convert(flags.converter("--backend", runs.RULES.backend, tostring))
  command:option("--rev", "Measure this git revision, instead of the working tree."):argname("REV")
  flags.shard(command)
  flags.filing(command)
  command:flag("--skip-existing", "Measure only what the store lacks.")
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
  local lines, cases, message = {}, runs.cases(args.spec, options)
  if not cases then
    return results.conclude(options, nil, message)
  end
  for _, case in ipairs(cases) do
    local targets = table.concat(case.targets, ", ")
    for _, name in ipairs(require("luaperf.worker.spec").names(case, case.targets[1])) do
      lines[#lines + 1] = text.printable(name .. (targets ~= "default" and "  (" .. targets .. ")" or ""))
        .. "\n"
    end
  end
  errors.must(output.print(table.concat(lines)))
  return flags.FINE
end

return M
