--- luaperf backfill
local backfilling = require "luaperf.api.backfill"
local errors = require "luaperf.util.errors"
local flags = require "luaperf.cli.flags"
local output = require "luaperf.api.output"
local tables = require "luaperf.util.tables"

local M = {}

---@param command table
function M.configure(command)
  command:option("--from", "The oldest commit to measure."):argname("REV"):count(1)
  command:option("--to", "The newest (default: HEAD)."):argname("REV")
  flags.filing(command, true)
  flags.measuring(command, "Give up on a commit that takes longer, with its build (default: 1000s).")
  flags.shard(command)
  command:flag("--list", "Name the commits in their order, and measure nothing.")
end

---@param args table
---@return integer status
function M.main(args)
  flags.catch_signals()
  local options, failed = tables.merge(flags.options(args, backfilling.RULES), { progress = true }), 0
  if args.list then
    for _, commit in ipairs(backfilling.commits(options)) do
      local subject = require("luaperf.bench.versions.git").facts(commit).subject
      errors.must(
        output.print(commit .. " " .. require("luaperf.util.text").printable(subject or "") .. "\n")
      )
    end
    return flags.FINE
  end
  local outcomes = backfilling.backfill(args.spec, options)
  for _, outcome in ipairs(outcomes) do
    failed = failed + (outcome.error and 1 or 0)
  end
  local rest = failed > 0 and ("; %d failed, and are tried again next time"):format(failed) or ""
  errors.must(
    output.print(("%d of %d commits are in the store%s.\n"):format(#outcomes - failed, #outcomes, rest))
  )
  return failed > 0 and flags.FAILED or flags.FINE
end

return M
