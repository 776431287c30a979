--- luaperf backfill: measures a range of past commits into a store.
local backfilling = require "luaperf.api.backfill"
local errors = require "luaperf.util.errors"
local flags = require "luaperf.cli.flags"
local output = require "luaperf.report.output"
local project = require "luaperf.cli.project"
local signals = require "luaperf.util.signals"
local statuses = require "luaperf.cli.statuses"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"

local M = {}

---@param command table
function M.configure(command)
  command:option("--from", "The oldest commit to measure."):argname("REV"):count(1)
  command:option("--to", "The newest commit to measure (default: HEAD)."):argname("REV")
  flags.anchor(command, "Measure each commit in turns with this revision (default: --from).")
  flags.filing(command, true)
  flags.measuring(
    command,
    "Give up on a commit that takes longer than this, with its build (default: 1000s)."
  )
  flags.profile(command)
  flags.better(command)
  flags.sources(command)
  flags.shard(command)
  flags.jobs(command, "1")
  project.configure(command)
  command:flag(
    "--list",
    "List the commits in the order in which they would be measured, and measure nothing."
  )
end

M.extract = flags.spell_out_profile

---@param options luaperf.BackfillOptions
local function list_commits(options)
  for _, listed in ipairs(backfilling.commits(options)) do
    errors.must(output.print(listed.commit .. " " .. text.printable(listed.subject) .. "\n"))
  end
end

---@param args table
---@return integer status
function M.main(args)
  signals.catch_stop_requests()
  args = project.apply(args, { rules = backfilling.RULES, measures = true })
  local options = tables.merge(flags.options(args, backfilling.RULES), { progress = true })
  if args.list then
    list_commits(options)
    return statuses.FINE
  elseif not options.store then
    errors.fail("missing option '--store'; give it here, or as store in .luaperf.lua")
  end

  local outcomes = backfilling.backfill(args.spec, options)
  local failed = #tables.column(outcomes, "error")
  local conclusion = ("%d of %d commits are in the store"):format(#outcomes - failed, #outcomes)
  if failed > 0 then
    conclusion = conclusion .. ("; %d failed, and are tried again next time"):format(failed)
  end
  errors.must(output.print(conclusion .. ".\n"))
  return failed > 0 and statuses.FAILED or statuses.FINE
end

return M
