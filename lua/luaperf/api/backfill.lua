--- perf.backfill: a run of each commit in a range, into a store.
local check = require "luaperf.util.check"
local core = require "luaperf.core"
local git = require "luaperf.bench.versions.git"
local number = require "luaperf.util.number"
local output = require "luaperf.api.output"
local runs = require "luaperf.api.run"
local sessions = require "luaperf.bench.session"
local signals = require "luaperf.util.signals"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"

local M = {}

---@class luaperf.BackfillOptions: luaperf.RunOptions
---@field from string The oldest commit.
---@field to string? The newest; HEAD.
---@field timeout number? Seconds for each commit, with its build; 1000.

---@class luaperf.Backfilled
---@field commit string
---@field subject string?
---@field measured integer Results that were added.
---@field skipped integer Targets of cases that the store had.
---@field warnings string[]?
---@field error string?

M.RULES = tables.merge(runs.RULES, { from = check.of_type("string"), to = check.of_type("string") })
for _, key in ipairs(tables.join(text.keys(output.RULES), { "rev", "label", "try", "skip_existing" })) do
  M.RULES[key] = nil
end

local TIMEOUT = 1000

--- The middle first, and then both halves in turn, so that any start of the list covers the range.
---@param low integer
---@param high integer
---@return integer[]
local function coarse_to_fine(low, high)
  if high - low < 2 then
    return { low, high > low and high or nil }
  end
  local middle = high - (high - low) // 2
  local order, left, right = { middle }, coarse_to_fine(low, middle - 1), coarse_to_fine(middle + 1, high)
  for i = 1, #left do
    order[#order + 1] = left[i]
    order[#order + 1] = right[i]
  end
  return order
end

--- In the order in which they are measured.
---@param options luaperf.BackfillOptions
---@return string[]
function M.commits(options)
  local range = git.range(options.from, options.to or "HEAD")
  local order = {}
  for i, place in ipairs(coarse_to_fine(1, #range)) do
    order[i] = range[place]
  end
  return order
end

---@param session luaperf.Session
---@param timeout_ns integer
---@return luaperf.Backfilled
local function fill(session, timeout_ns)
  local outcome = { commit = session.tree.commit, subject = session.meta.subject, measured = 0 }
  signals.deadline_ns = core.now() + timeout_ns
  local finished, run, message = pcall(session.measure, session)
  local late = core.now() > signals.deadline_ns and (not finished or not run or run.meta.interrupted)
  signals.deadline_ns = nil
  run, message = finished and run or nil, not finished and tostring(run) or message
  for _, entry in ipairs(run and run.benchmarks or {}) do
    outcome.measured = outcome.measured + (entry.error and 0 or 1)
    message = message or entry.error and summary.label(entry) .. ": " .. entry.error
  end
  outcome.error = run and session:file(run)
    or late and "timed out after " .. number.quantity(timeout_ns, "ns")
    or message
  outcome.skipped, outcome.warnings = session.skipped, run and run.meta.warnings
  return outcome
end

---@param outcome luaperf.Backfilled
---@return string
local function describe(outcome)
  local parts = { outcome.measured > 0 and outcome.measured .. " measured" or nil }
  parts[#parts + 1] = outcome.skipped > 0 and outcome.skipped .. " there already" or nil
  parts[#parts + 1] = outcome.error and "FAILED: " .. outcome.error
  return table.concat(
    tables.join(parts[1] and parts or { "nothing to measure" }, outcome.warnings or {}),
    "; "
  )
end

---@param paths? string|string[]
---@param options luaperf.BackfillOptions
---@return luaperf.Backfilled[]
function M.backfill(paths, options)
  options = check.fields(options, M.RULES, "backfill: options")
  check.value(options.from, M.RULES.from, "backfill: options: 'from'")
  check.value(options.store, M.RULES.store, "backfill: options: 'store'")
  local commits, outcomes = M.commits(options), {}
  for i, commit in ipairs(commits) do
    local session <close> =
      sessions.open(paths, tables.merge(options, { rev = commit, skip_existing = true }))
    session.store.shelf.check()
    -- A commit that is only on the branch named in --to is filed there.
    session.meta.branch = session.meta.branch and not options.branch and git.branch_named(options.to)
      or session.meta.branch
    outcomes[i] = fill(session, math.ceil((options.timeout or TIMEOUT) * 1e9))
    signals.check_interrupt()
    if options.progress then
      local line = ("[%d/%d] %s %s: %s"):format(
        i,
        #commits,
        commit:sub(1, 10),
        text.wrap(outcomes[i].subject or "", 40)[1] or "",
        describe(outcomes[i])
      )
      core.write(2, line:gsub("\t", "  "):gsub("[^\n]+", text.printable) .. "\n")
    end
  end
  return outcomes
end

return M
