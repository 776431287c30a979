--- Prepares a list of cases to be measured, and collects their entries in a run. It runs in the tool.
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local format_version = require "luaperf.util.format_version"
local fs = require "luaperf.util.fs"
local hosts = require "luaperf.measure.hosts"
local counting = require "luaperf.agent.counting"
local random = require "luaperf.util.random"
local runtimes = require "luaperf.runtime"
local settings_of = require "luaperf.suite.settings"
local signals = require "luaperf.util.signals"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"
local verdict = require "luaperf.results.verdict"
local warnings = require "luaperf.util.warnings"

local M = {}

--- What a run says about itself as a whole.
---@class luaperf.Meta
---@field luaperf string The version of luaperf.
---@field date string UTC, in ISO 8601.
---@field lua string? The runtime, such as "Lua 5.4", unless its entries have several.
---@field lua_release string? Such as "5.4.8".
---@field gc string? The collector's mode.
---@field cpu string?
---@field core_kind string? On a CPU with several kinds of core, the one kind that the run was kept on.
---@field cpu_mhz number? From another tool: the CPU's clock rate during the run.
---@field host string? The machine's name, from tools that do not name the CPU.
---@field kernel string?
---@field commit string? The commit that was measured.
---@field dirty boolean? Tracked files differ from that commit.
---@field changes string? A digest of those differences.
---@field branch string? Absent for the main branch.
---@field subject string? The first line of the commit's message.
---@field committed integer? When the commit was made, in seconds since 1970.
---@field depth integer? How many commits lead to it along first parents, itself included.
---@field parents string[]? The parents of the commit.
---@field fork string? For a commit off the main branch, the last commit that the two share.
---@field remote string? The web address of the repository, without credentials.
---@field label string? The version to file it under, instead of the commit.
---@field skipped integer? How many targets of cases were not measured, because the store had them.
---@field request string? In a stored run, a digest of what was asked for; see history/storing.lua.
---@field try boolean? The run is filed apart from every branch.
---@field jobs integer? How many cases were measured at once, if several were.
---@field backend "perf"? An external perf did the counting.
---@field base { label: string, commit: string?, dirty: boolean? }? Only in a comparison of versions.
---@field head { label: string, commit: string?, dirty: boolean? }? Only in a comparison of versions.
---@field warnings string[]? The words of the warnings about the run as a whole.
---@field warning_codes luaperf.Warning[]? The same warnings, as codes and values.
---@field interrupted boolean? The run was stopped, and lacks cases.

---@class luaperf.Run
---@field format integer
---@field meta luaperf.Meta
---@field benchmarks luaperf.Entry[]
---@field comparisons luaperf.Comparison[]
---@field added string[]? In a comparison of versions: the cases that only head has.
---@field removed string[]? In a comparison of versions: the cases that only base has.
---@field gate luaperf.Gate?
---@field complexity luaperf.Complexity[]? How the time grows, for the benchmarks that ask.
---@field explanations luaperf.Explanation[]? In a comparison of versions, if any was asked for.

--- An observer is told how a run goes, so that it can show progress.
---@class luaperf.Observer
---@field plan fun(budgets_ns: number[]) It is called with each case's time, before anything is measured.
---@field advance fun(index: integer, name: string, share: number) It is called with the share of a case that is done.
---@field say fun(words: string) It is called about work that was not in the plan.

--- Returns the settings of each case. They are all checked here, so that a mistake in the last case
--- is found before the others are measured.
---@param cases luaperf.Case[]
---@param options luaperf.MeasureOptions
---@return luaperf.Settings[]
function M.resolve_settings(cases, options)
  -- A mistake in the options themselves is not blamed on the first case.
  settings_of.resolve({}, options)
  runtimes.all(settings_of.given({}, options).lua)
  local all = {}
  for i, case in ipairs(cases) do
    local valid, settings = pcall(settings_of.resolve, case.options, options)
    if not valid then
      errors.fail("%s:%d: benchmark '%s': %s", case.file, case.line, case.benchmark, settings)
    end
    if next(case.phases) or next(case.commands) then
      -- An external perf gives one total for one process, which suits neither phases nor commands.
      settings.backend = nil
    end
    all[i] = settings
  end
  return all
end

--- Adds the entries of one case to a run, with each one's comparison against the first.
---@param run luaperf.Run
---@param entries luaperf.Entry[]
function M.add(run, entries)
  local baseline = entries[1]
  for _, entry in ipairs(entries) do
    local added = tables.merge(entry)
    added.call_facts = nil
    -- The run names the collector's mode once. An entry names it only if it differs.
    run.meta.gc = run.meta.gc or entry.gc
    if entry.gc == run.meta.gc then
      added.gc = nil
    end
    -- The same goes for the release of Lua, if the run has only one runtime.
    run.meta.lua_release = run.meta.lua and (run.meta.lua_release or entry.lua_release)
    if entry.lua_release == run.meta.lua_release then
      added.lua_release = nil
    end
    table.insert(run.benchmarks, added)
    if entry ~= baseline and not entry.error and not baseline.error then
      tables.append(run.comparisons, verdict.compare(baseline, entry))
    end
  end
end

--- Returns a contender for each target of a case.
---@param case luaperf.Case
---@param shared? table More fields for each contender.
---@return luaperf.Contender[]
function M.rivals(case, shared)
  local contenders = {}
  for i, target in ipairs(case.targets) do
    contenders[i] =
      tables.merge(shared or {}, { case = case, target = target, runtime = case.runtimes[target] })
  end
  return contenders
end

--- Returns the CPU's name. An Arm kernel gives only the numbers of its maker and its design.
---@return string?
local function cpu_model()
  local info = fs.read("/proc/cpuinfo") or ""
  local name = info:match("model name%s*: ([^\n]+)")
  if name then
    return name
  end
  local maker = info:match("CPU implementer%s*: (%w+)")
  local part = info:match("CPU part%s*: (%w+)")
  if maker and part then
    return ("Arm implementer %s part %s"):format(maker, part)
  end
  return nil
end

--- Returns a run with no entries.
---@param cases luaperf.Case[] Those that it is for.
---@param kinds? luaperf.CoreKind[] The kinds of core on which it measures; by default, the one that workers get.
---@return luaperf.Run
function M.new_run(cases, kinds)
  local is_used = {}
  for _, case in ipairs(cases) do
    for _, target in ipairs(case.targets) do
      is_used[case.runtimes[target].name] = true
    end
  end
  local runtime_names = text.keys(is_used)
  kinds = kinds or { hosts.core_kind() }
  local meta = {
    luaperf = require("luaperf")._VERSION:match("[^ ]+$"),
    date = os.date("!%Y-%m-%dT%H:%M:%SZ"),
    lua = #runtime_names == 1 and runtime_names[1] or nil,
    cpu = cpu_model(),
    kernel = fs.line("/proc/sys/kernel/osrelease"),
  }
  if #kinds == 1 then
    meta.core_kind = kinds[1].name
  elseif #kinds > 1 then
    meta = tables.merge(meta, warnings.fields({ warnings.new("mixed_cores") }))
  end
  return { format = format_version.CURRENT, meta = meta, benchmarks = {}, comparisons = {} }
end

--- Returns a random id for the rows of a run.
---@return string
function M.new_id()
  local uniform = random.new()
  return ("%012x"):format(math.floor(uniform() * 2 ^ 48))
end

--- Opens a case's events in this process, to be kept open while it is measured. The kernel patches its
--- own code for the first user of an event, and back after the last, which can take milliseconds.
--- Keeping the events open spares every worker that delay.
---@param settings luaperf.Settings
---@return luaperf.Counters counters Close them after the case.
---@return luaperf.Settings settings With the events that cannot be counted marked, so that no worker tries them.
function M.hold_events(settings)
  local counters, layout = counting.some(settings.events)
  local events = {}
  for i, event in ipairs(settings.events) do
    events[i] = tables.merge(event)
    if not event.unknown then
      events[i].missing = layout.missing[event.name]
    end
  end
  return counters, tables.merge(settings, { events = events })
end

--- Returns true if the `perf` program can be started with the events of each case, or else nil and the reason.
---@param all luaperf.Settings[]
---@return boolean? works
---@return string? message
---@return integer? errno
function M.try_perf(all)
  local tried = {}
  for _, settings in ipairs(all) do
    local events = settings_of.events_of(settings, "perf")
    local key = core.json(events)
    if #events > 0 and not tried[key] then
      local perf <close>, message, errno = require("luaperf.counters.external").start(events, {})
      if not perf then
        return nil, message, errno
      end
      tried[key] = true
    end
  end
  return true
end

--- Calls a function, and returns false if it was interrupted. Any other error is raised.
---@param fn function
---@param ... any
---@return boolean finished
---@return any result
function M.unless_interrupted(fn, ...)
  local finished, result = pcall(fn, ...)
  if not finished and result ~= signals.INTERRUPTED then
    error(result, 0)
  end
  return finished, result
end

return M
