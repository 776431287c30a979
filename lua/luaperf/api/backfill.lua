--- perf.backfill: measures each commit of a range, and adds the results to a store. It runs in the tool.
local anchorings = require "luaperf.history.anchoring"
local branches = require "luaperf.versions.branches"
local check = require "luaperf.agent.check"
local core = require "luaperf.core"
local disclosure = require "luaperf.results.disclosure"
local git = require "luaperf.versions.git"
local number = require "luaperf.util.number"
local output = require "luaperf.report.output"
local runs = require "luaperf.api.run"
local runners = require "luaperf.history.runner"
local settings_of = require "luaperf.suite.settings"
local signals = require "luaperf.util.signals"
local storing = require "luaperf.history.storing"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"

local M = {}

---@class luaperf.BackfillOptions: luaperf.RunOptions
---@field from string The oldest commit.
---@field to string? The newest commit; by default, HEAD.
---@field anchor (string|false)? What each commit takes turns with; by default, `from`. False means nothing.
---@field timeout number? Seconds for each commit, with its build; by default, 1000.

--- What came of one commit.
---@class luaperf.Backfilled
---@field commit string
---@field subject string?
---@field measured integer How many results were added.
---@field skipped integer How many targets of cases the store had already.
---@field warnings string[]?
---@field error string?

M.RULES = tables.merge(runs.RULES, { from = check.of_type("string"), to = check.of_type("string") })
-- A backfill prints no report, and decides by itself what is measured and under which version it is filed.
for _, key in ipairs(tables.join(text.keys(output.RULES), { "rev", "label", "try", "skip_existing" })) do
  M.RULES[key] = nil
end
M.RULES.sources = output.RULES.sources

local DEFAULT_TIMEOUT = 1000

--- Returns the numbers from low to high with the middle one first, and then both halves in turn.
--- A backfill that is stopped early has then covered the whole range, only more coarsely.
---@param low integer
---@param high integer
---@return integer[]
local function coarse_to_fine(low, high)
  if high == low then
    return { low }
  elseif high == low + 1 then
    return { low, high }
  end
  local middle = high - (high - low) // 2
  local left = coarse_to_fine(low, middle - 1)
  local right = coarse_to_fine(middle + 1, high)
  local order = { middle }
  for i = 1, #left do
    table.insert(order, left[i])
    if right[i] then
      table.insert(order, right[i])
    end
  end
  return order
end

--- Returns the commits of the range, in the order in which they are measured.
---@param options luaperf.BackfillOptions
---@return luaperf.LineCommit[]
function M.commits(options)
  local line = git.first_parent_line(options.from, options.to or "HEAD")
  local order = {}
  for i, place in ipairs(coarse_to_fine(1, #line + 1)) do
    -- The places count from the newest commit.
    order[i] = line[#line + 1 - place]
  end
  return order
end

--- Measures a commit until its time is up. A commit's fault is returned, so that the others go on.
---@param runner luaperf.Runner
---@param timeout_ns integer
---@return luaperf.Run? run What was measured, which may be only a part.
---@return string? failure
local function measure_in_time(runner, timeout_ns)
  signals.deadline_ns = core.now() + timeout_ns
  local finished, run, failure = pcall(runner.measure, runner)
  -- Building an anchor moves the deadline.
  local deadline_ns = signals.deadline_ns
  signals.deadline_ns = nil
  if not finished then
    failure = tostring(run)
    run = nil
  end
  local is_complete = run and not run.meta.interrupted
  if not is_complete and core.now() > deadline_ns then
    failure = "timed out after " .. number.quantity(timeout_ns, "ns")
  end
  return run, failure
end

--- Measures a commit, and files what was measured even if a part of it failed.
---@param runner luaperf.Runner
---@param timeout_ns integer
---@return luaperf.Backfilled
local function backfill_commit(runner, timeout_ns)
  local run, failure = measure_in_time(runner, timeout_ns)
  ---@type luaperf.Backfilled
  local outcome = {
    commit = assert(runner.tree.commit),
    subject = runner.meta.subject,
    measured = 0,
    skipped = runner.skipped,
    error = failure,
  }
  if not run then
    return outcome
  end
  for _, entry in ipairs(run.benchmarks) do
    if not entry.error then
      outcome.measured = outcome.measured + 1
    elseif not outcome.error then
      outcome.error = summary.label(entry) .. ": " .. entry.error
    end
  end
  local unsent = runner:file(run)
  outcome.error = unsent or outcome.error
  outcome.warnings = run.meta.warnings
  return outcome
end

--- Returns what came of a commit, in words. A warning is worded only for the first commit that has it.
---@param outcome luaperf.Backfilled
---@param shown_warnings table<string, true> Gains the commit's warnings.
---@return string
local function describe(outcome, shown_warnings)
  local parts = {}
  if outcome.measured > 0 then
    table.insert(parts, outcome.measured .. " measured")
  end
  if outcome.skipped > 0 then
    table.insert(parts, outcome.skipped .. " there already")
  end
  if outcome.error then
    table.insert(parts, "FAILED: " .. outcome.error)
  end
  if #parts == 0 then
    table.insert(parts, "nothing to measure")
  end
  for _, warning in ipairs(outcome.warnings or {}) do
    if not shown_warnings[warning] then
      shown_warnings[warning] = true
      table.insert(parts, warning)
    end
  end
  return table.concat(parts, "; ")
end

--- Writes a line about a commit to standard error.
---@param outcome luaperf.Backfilled
---@param done integer
---@param total integer
---@param shown_warnings table<string, true>
local function show_progress(outcome, done, total, shown_warnings)
  local subject = text.wrap(outcome.subject or "", 40)[1] or ""
  local line = ("[%d/%d] %s %s: %s"):format(
    done,
    total,
    outcome.commit:sub(1, 10),
    subject,
    describe(outcome, shown_warnings)
  )
  local printable = disclosure.message(line):gsub("\t", "  "):gsub("[^\n]+", text.printable)
  core.write(2, printable .. "\n")
end

--- Returns a warning for each named event that cannot be counted here. No commit is measured for its sake.
---@param options luaperf.BackfillOptions
---@return string[]
local function warnings_of_uncountable(options)
  local settings = settings_of.resolve({}, options)
  if not settings.events_named then
    return {}
  end
  local reasons = storing.uncountable_events(settings)
  local list = {}
  for i, name in ipairs(text.keys(reasons)) do
    list[i] = ("%s cannot be counted here: %s"):format(name, reasons[name])
  end
  return list
end

--- Measures what the store lacks of each commit. Raises on a mistake in the options.
---@param paths? string|string[]
---@param options luaperf.BackfillOptions
---@return luaperf.Backfilled[]
function M.backfill(paths, options)
  options = check.fields(options, M.RULES, "backfill: options")
  check.value(options.from, M.RULES.from, "backfill: options: 'from'")
  check.value(options.store, M.RULES.store, "backfill: options: 'store'")
  -- A project's timeout is for one call of a benchmark, so it does not stand in for this one.
  local timeout_ns = math.ceil((options.timeout or DEFAULT_TIMEOUT) * 1e9)
  local commits = M.commits(options)
  -- A commit that is only on the branch named in --to is filed there.
  local branch = branches.named(options.to)
  local anchoring <close> = anchorings.open(paths, options, timeout_ns, options.from)

  local uncountable = warnings_of_uncountable(options)
  local outcomes = {}
  local shown_warnings = {}
  for i, listed in ipairs(commits) do
    local run_options = tables.merge(options, { rev = listed.commit, skip_existing = true })
    local runner <close> = runners.open(paths, run_options, anchoring, branch)
    -- A store that cannot be written is no fault of this commit, so it ends the whole backfill.
    runner.store.backend.check_writable()
    outcomes[i] = backfill_commit(runner, timeout_ns)
    if #uncountable > 0 then
      outcomes[i].warnings = tables.join(outcomes[i].warnings or {}, uncountable)
    end
    signals.check_interrupt()
    if options.progress then
      show_progress(outcomes[i], i, #commits, shown_warnings)
    end
  end
  return outcomes
end

return M
