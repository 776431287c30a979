--- Works out how a case is measured, from the flags, its spec and the project's settings.
local events = require "luaperf.counters.events"
local metrics = require "luaperf.results.metrics"
local setting_rules = require "luaperf.suite.setting_rules"
local tables = require "luaperf.util.tables"

local M = {}

--- These three are in seconds.
M.DEFAULT_TIME = 2
local DEFAULT_WARMUP = 0.1
local DEFAULT_TIMEOUT = 60

--- By default, `max_time` is this multiple of `time`.
local MAX_TIME_FACTOR = 5

--- The default events of a benchmark. Counting Lua instructions slows the code, so the library's defaults
--- leave them out. A benchmark counts them in calls that are not timed.
local BENCHMARK_EVENTS = events.DEFAULTS .. ",lua.instructions"

---@class luaperf.Settings
---@field time_ns number
---@field time_given boolean The user set the time. Otherwise a slow case may run over it.
---@field max_time_ns number Total measuring time allowed when a gate asks for more data.
---@field max_time_given boolean The user set `max_time`.
---@field timeout_ns integer
---@field warmup_ns number
---@field always_warm boolean The user set the warm-up, so every process gets all of it. Otherwise only the first does.
---@field processes integer?
---@field samples integer?
---@field events luaperf.Event[]
---@field events_named boolean The user named the events, so none is skipped. A default one may be, if it is slow.
---@field named_figures table<string, true> Those of metrics.LIFE_FIGURES that the user named with the events.
---@field figures table<string, true> Those of them that are measured whether or not they matter.
---@field directions luaperf.DirectionOptions
---@field percentiles boolean?
---@field gc luaperf.CollectorMode?
---@field backend "native"|"perf"?
---@field allow_no_modules boolean? A gate may pass although the case loads no module from either version.

--- Returns the settings that were given, without defaults. An option wins over the benchmark's own
--- setting, which wins over the project's.
---@param own luaperf.MeasureOptions The benchmark's settings, with those of its file.
---@param options luaperf.MeasureOptions|luaperf.RunOptions
---@return luaperf.MeasureOptions
function M.given(own, options)
  local project = setting_rules.pick(options.project or {})
  return tables.merge(project, setting_rules.pick(own), setting_rules.pick(options))
end

--- Returns a case's settings, with the defaults filled in. Raises if an event is unknown.
---@param own luaperf.MeasureOptions The benchmark's settings, with those of its file.
---@param options luaperf.MeasureOptions|luaperf.RunOptions
---@return luaperf.Settings
function M.resolve(own, options)
  local given = M.given(own, options)
  local event_names, figures = events.take_out(given.events or BENCHMARK_EVENTS, metrics.LIFE_FIGURES)
  local has_only_figures = #event_names == 0 and next(figures) ~= nil
  local time = given.time or M.DEFAULT_TIME
  return {
    time_ns = time * 1e9,
    time_given = given.time ~= nil,
    max_time_ns = (given.max_time or MAX_TIME_FACTOR * time) * 1e9,
    max_time_given = given.max_time ~= nil,
    timeout_ns = M.timeout_ns(own, options),
    warmup_ns = (given.warmup or DEFAULT_WARMUP) * 1e9,
    always_warm = given.warmup ~= nil,
    processes = given.processes and math.floor(given.processes),
    samples = given.samples and math.floor(given.samples),
    events = has_only_figures and {} or events.parse(event_names, options.backend == "perf"),
    named_figures = figures,
    figures = figures,
    events_named = given.events ~= nil,
    percentiles = given.percentiles,
    gc = given.gc,
    backend = options.backend,
    allow_no_modules = given.allow_no_modules,
    directions = { better = options.better, project = options.project },
  }
end

--- Returns how long one call of a spec's function, or the loading of a spec, may take.
---@param own luaperf.MeasureOptions
---@param options table
---@return integer
function M.timeout_ns(own, options)
  return math.ceil((M.given(own, options).timeout or DEFAULT_TIMEOUT) * 1e9)
end

--- Returns settings under which some metrics are measured, whatever events were chosen and however
--- long that takes. A gate needs this for the metrics that it judges.
---@param settings luaperf.Settings
---@param wanted table<string, any> By metric. Only the Lua VM's counts and the figures of a life are heeded.
---@return luaperf.Settings
function M.requiring(settings, wanted)
  local list = {}
  local present = {}
  for i, event in ipairs(settings.events) do
    list[i] = tables.merge(event, { required = wanted[event.name] ~= nil })
    present[event.name] = true
  end
  for _, event in ipairs(events.parse({ BENCHMARK_EVENTS, "lua.peak" })) do
    -- Only an event that the Lua VM counts has a `source`.
    if event.source and wanted[event.name] and not present[event.name] then
      table.insert(list, tables.merge(event, { required = true }))
    end
  end
  local figures = tables.merge(settings.figures)
  for _, name in ipairs(metrics.LIFE_FIGURES) do
    figures[name] = figures[name] or wanted[name] and true
  end
  return tables.merge(settings, { events = list, figures = figures })
end

--- Returns the collector's mode that was asked for. A target's own wins, because it is what the target stands for.
---@param settings luaperf.Settings
---@param contender luaperf.Contender
---@return luaperf.CollectorMode? mode Nil if none was, or if the target is a command.
function M.collector_mode(settings, contender)
  local case = contender.case
  if case.commands[contender.target] then
    return nil
  end
  return (case.target_gc or {})[contender.target] or settings.gc
end

--- How an event is counted: by a kernel counter, by an external perf, by the allocator, by the Lua hook, or
--- by the allocator in calls that are looked at one by one.
---@alias luaperf.CountingMethod "kernel"|"perf"|"heap"|"hook"|"peak"

--- Returns how an event is counted. An event with a `source` is counted by the Lua VM, and not by the kernel.
---@param settings luaperf.Settings
---@param event luaperf.Event
---@return luaperf.CountingMethod
local function method_of(settings, event)
  if event.source == "lua.instructions" then
    return "hook"
  elseif event.source == "lua.peak" then
    return "peak"
  elseif event.source then
    return "heap"
  end
  -- Waiting for perf's answer is itself a context switch, so perf never counts those.
  -- Nor is perf given an event that is `missing`, which is known to be uncountable here.
  if settings.backend == "perf" and not event.switches and not event.missing then
    return "perf"
  end
  return "kernel"
end

--- Returns the events that are counted by one method.
---@param settings luaperf.Settings
---@param method luaperf.CountingMethod
---@return luaperf.Event[]
function M.events_of(settings, method)
  return tables.filter(settings.events, function(event)
    return method_of(settings, event) == method
  end)
end

--- Returns the events that a long-lived worker counts in all of its calls. They slow it too little to matter.
---@param settings luaperf.Settings
---@param contender luaperf.Contender
---@return luaperf.Event[]
function M.lifelong_events(settings, contender)
  return tables.filter(settings.events, function(event)
    local is_allocation = event.source == "lua.bytes" or event.source == "lua.allocations"
    return is_allocation and not contender.case.commands[contender.target]
  end)
end

return M
