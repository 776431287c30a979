--- luaperf: what Lua code costs, and whether that changed. Each part loads on first use.
--- This file is valid Lua 5.1, as the agent is.
local closing = require "luaperf.agent.closing"
local core = require "luaperf.agent.core"
local tool = require "luaperf.agent.tool"
-- This notes the standard library now, before the program can remove parts of it.
require "luaperf.agent.standard_library"

---@class luaperf
local M = { _VERSION = "luaperf 0.2.0" }

--- Loads a module and calls one of its functions. Passing this to core.unmetered keeps the loading out of
--- the counts of any counters that are running.
---@param module string
---@param name string
---@param ... any
---@return any ...
local function call(module, name, ...)
  return require(module)[name](...)
end

--- Returns a module that works only on the tool's own Lua. Raises on any other.
---@param module string
---@param name string The function of the library that needs it.
---@param command string? The subcommand that does the same, if its name is another.
---@return table
local function of_tool(module, name, command)
  tool.refuse_if_foreign("perf." .. name, command or name)
  return (require(module))
end

--- Returns the time in nanoseconds on the monotonic clock.
---@type fun(): integer
M.now = core.now

--- Opens counters. They count nothing until they are started.
---@param events? string|string[] They are spelt as for perf. By default, a useful set is counted.
---@param options? luaperf.CounterOptions
---@return luaperf.Counters? counters
---@return string? message
---@return integer? errno
function M.counters(events, options)
  return core.unmetered(call, "luaperf.agent.counting", "counters", events, options)
end

--- Finishes the counters, and returns their reading followed by the other arguments.
---@param counters luaperf.Counters
---@param ... any
---@return luaperf.Reading, any ...
local function with_reading(counters, ...)
  return assert(counters:finish()), ...
end

---@param counters luaperf.Counters
---@param fn function
---@param ... any
---@return luaperf.Reading, any ...
local function count_call(counters, fn, ...)
  return with_reading(counters, core.counters_call(counters, fn, ...))
end

--- Counts one call of `fn(...)`, which may not yield.
---@param fn function
---@param events? string|string[]
---@param ... any
---@return luaperf.Reading reading
---@return any ... The results of `fn`.
function M.stat(fn, events, ...)
  local counters = core.unmetered(call, "luaperf.agent.counting", "for_call", fn, events)
  return closing.with(counters, count_call, fn, ...)
end

--- Profiles one call of `fn(...)`. An error in `fn` is passed on.
---@param fn function
---@param options? luaperf.ProfilerOptions
---@param ... any
---@return luaperf.Profile profile
---@return any ... The results of `fn`.
function M.profile(fn, options, ...)
  return core.unmetered(require, "luaperf.agent.profiling").profile(fn, options, ...)
end

--- Opens a profiler. It samples nothing until it is started.
---@param options? luaperf.ProfilerOptions
---@return luaperf.Profiler? profiler
---@return string? message
---@return integer? errno
function M.profiler(options)
  return core.unmetered(call, "luaperf.agent.profiling", "profiler", options)
end

--- Collects the garbage, and returns a profile of who holds all that is left.
---@return luaperf.Profile? profile
---@return string? message Why the heap cannot be read, as when memory runs out.
function M.heap()
  return core.unmetered(call, "luaperf.agent.profiling", "heap")
end

--- Returns an iterator that gives a reading at a fixed interval, each with the nanoseconds since the start.
--- With no `pid` and no `cpus`, it counts the whole system.
---@param events? string|string[]
---@param options? luaperf.PeriodicOptions
---@return (fun(): luaperf.Reading?, integer?)? iterator
---@return string? message
---@return integer? errno
---@return table? closing A `for` loop closes this when it ends.
function M.periodic(events, options)
  return of_tool("luaperf.counters.periodic", "periodic").periodic(events, options)
end

--- Lists the events that have a name on this machine, and says whether each can be counted.
---@param pattern? string
---@return luaperf.ListedEvent[]
function M.list(pattern)
  return of_tool("luaperf.counters.list", "list").list(pattern)
end

--- Says what this machine can count, what makes it noisy, and what would help.
---@return luaperf.Diagnosis[]
function M.doctor()
  return of_tool("luaperf.counters.doctor", "doctor").doctor(require("luaperf.runtime").installed())
end

--- Measures a function or a benchmark in this process. One process gives no interval.
---@param benchmark function|luaperf.Benchmark
---@param options? luaperf.BenchOptions
---@return luaperf.Run
function M.bench(benchmark, options)
  return of_tool("luaperf.api.bench", "bench", "run --lua PROGRAM").bench(benchmark, options)
end

--- Measures spec files in fresh processes, as `luaperf run` does.
---@param paths? string|string[] Spec files and directories; by default, `bench`.
---@param options? luaperf.RunOptions
---@return luaperf.Run? run A case that failed is in it, with an `error`.
---@return string? message Why the output cannot be written.
---@return integer? errno
function M.run(paths, options)
  return of_tool("luaperf.api.run", "run", "run --lua PROGRAM").run(paths, options)
end

--- Measures two versions side by side, as `luaperf compare` does.
---@param paths? string|string[] Head's spec files and directories; by default, `bench`.
---@param options luaperf.CompareOptions
---@return luaperf.Run? run If there is a threshold, `gate.passed` has the outcome.
---@return string? message Why a build failed, or the output cannot be written.
---@return integer? errno
function M.compare(paths, options)
  return of_tool("luaperf.api.compare", "compare", "compare --lua PROGRAM").compare(paths, options)
end

--- Judges two run files, or sets two profiles against each other, as `luaperf diff` does.
---@param base string
---@param head string
---@param options? luaperf.DiffOptions
---@return luaperf.Run|luaperf.ProfileDifference|nil result
---@return string? message Why the output cannot be written.
---@return integer? errno
function M.diff(base, head, options)
  return of_tool("luaperf.api.diff", "diff").diff(base, head, options)
end

--- Pools run files, other tools' results, or profiles, as `luaperf merge` does.
---@param paths string|string[]
---@param options? luaperf.MergeOptions
---@return luaperf.Run|luaperf.Profile|nil pooled
---@return string? message Why the output or the store cannot be written.
---@return integer? errno
function M.merge(paths, options)
  return of_tool("luaperf.api.merge", "merge").merge(paths, options)
end

--- Measures a range of commits into a store, as `luaperf backfill` does.
---@param paths? string|string[] Spec files and directories; by default, `bench`.
---@param options luaperf.BackfillOptions
---@return luaperf.Backfilled[] commits In the order in which they were tried.
function M.backfill(paths, options)
  return of_tool("luaperf.api.backfill", "backfill", "backfill --lua PROGRAM").backfill(paths, options)
end

--- Finds the commits that made a benchmark slower, as `luaperf bisect` does.
---@param paths? string|string[] Head's spec files and directories; by default, `bench`.
---@param options luaperf.BisectOptions
---@return luaperf.Bisection? bisection Its `outcome` says whether it has a `commit`.
---@return string? message Why an end could not be built, or the output cannot be written.
---@return integer? errno
function M.bisect(paths, options)
  return of_tool("luaperf.api.bisect", "bisect", "bisect --lua PROGRAM").bisect(paths, options)
end

--- Gives the data of a page about run files or a store, and writes it, as `luaperf report` does. For
--- files of profiles, it gives their luaperf.Profile.
---@param paths? string|string[] Nil with `store`.
---@param options? luaperf.ReportOptions
---@return table? data
---@return string? message Why the output cannot be written.
---@return integer? errno
function M.report(paths, options)
  return of_tool("luaperf.api.report", "report").report(paths, options)
end

return M
