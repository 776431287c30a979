-- Measures what recording and exporting zones costs. A zone is set against Tracy's, and against the floor:
-- two calls of a C function that only reads the CPU's time-stamp counter.
local core = require "luaperf.core"
local floor = require "floor"
local harness = require "spec.figures.harness"
local probe = require "probe"
local quantile = require "luaperf.util.quantile"
local subprocess = require "luaperf.util.subprocess"
local support = require "spec.support"
local threads = require "threads"
local trace = require "luaperf.trace"

local ZONES = 2000

-- Returns a function that calls `enter` and then `leave`, once for each zone.
local function pairs_of(enter, leave, zones)
  return function()
    for _ = 1, zones or ZONES do
      enter("physics")
      leave()
    end
  end
end

local ours = pairs_of(trace.enter, trace.leave)

local function scoped()
  local zone = trace.zone
  for _ = 1, ZONES do
    local _ <close> = zone("physics")
  end
end

-- Returns an enabled tracer that has recorded enough to wrap a default ring buffer, as in a program that
-- has run for a while.
local function recording(options)
  local tracer = harness.enabled_tracer(options)
  pairs_of(trace.enter, trace.leave, 1100000)()
  return tracer
end

-- Returns the time of `a` divided by that of `b`, and words that also give the time of a zone in each.
local function versus(a, b, turns)
  local ratio, a_ns, b_ns = harness.interleave(a, b, turns or 2000)
  return ratio, ("%.2f× (%.1f ns and %.1f ns)"):format(ratio, a_ns / ZONES, b_ns / ZONES)
end

local function floor_figure()
  local _ <close> = recording()
  local ratio, words = versus(ours, pairs_of(floor.read_counter, floor.read_counter))
  return ratio <= 1.35, words
end

-- Returns a `measure` function for a kind of zone, "pair" or "scoped". Tracy's client listens on the
-- network, so the measuring is done by another process, in a network namespace of its own.
local function against_tracy(kind, least_ratio)
  return function()
    if not package.searchpath("tracy", package.cpath) then
      return nil, "Tracy is not installed"
    end
    local code = ("print(require('spec.figures.trace_figures').beside_tracy(%q))"):format(kind)
    local output, message =
      subprocess.capture({ "unshare", "-rn", "env", "TRACY_ONLY_LOCALHOST=1", support.lua, "-e", code })
    local ratio, words = (output or ""):match("^(.-)\t(.*)")
    if not ratio then
      return nil, message
    end
    return tonumber(ratio) >= least_ratio, words
  end
end

local function disabled_figure()
  local ratio, words = versus(ours, pairs_of(floor.empty, floor.empty))
  return ratio <= 1.15, words
end

local function memory_figure()
  collectgarbage()
  local before_kb = harness.status_kb("self", "VmRSS")
  local _ <close> = recording()
  local full_kb = harness.status_kb("self", "VmRSS")
  local allocations = probe.allocations(pairs_of(trace.enter, trace.leave, 100000000))
  local growth_kb = harness.status_kb("self", "VmRSS") - full_kb
  local zone_bytes = (full_kb - before_kb) * 1024 / 1e6
  local met = allocations == 0 and zone_bytes <= 32 and growth_kb < 256
  return met, ("%d allocations; %.1f B; %+d kB over 100 million"):format(allocations, zone_bytes, growth_kb)
end

local function export_figure()
  local tracer <close> = recording({ capacity = 20000 })
  local events = require("cjson").decode(tracer:json()).traceEvents
  local ratio, theirs_ns, ours_ns = harness.interleave(function()
    require("cjson").encode(events)
  end, function()
    tracer:json()
  end, 60)
  local words = "%.1f× (%.0f ns and %.0f ns an event)"
  return ratio >= 4, words:format(ratio, theirs_ns / #events, ours_ns / #events)
end

local function export_memory_figure()
  local tracer <close> = recording({ capacity = 10000000 })
  pairs_of(trace.enter, trace.leave, 10000000)()
  local before_kb = harness.status_kb("self", "VmHWM")
  local started_ns = core.now()
  assert(tracer:write("/dev/null"))
  local growth_kb = harness.status_kb("self", "VmHWM") - before_kb
  return growth_kb < 1024, ("%+d kB, in %.2f s"):format(growth_kb, (core.now() - started_ns) / 1e9)
end

-- Both threads take turns between tracing and the floor, so that what they cost each other by sharing
-- a machine is left out.
local function threads_figure()
  local _ <close> = recording()
  local code = "return (require('spec.figures.trace_figures').over_floor())"
  local ratios = {}
  for i = 1, 7 do
    local alone = threads.run(code)
    local first, second = threads.run(code, code)
    ratios[i] = math.max(tonumber(first), tonumber(second)) / tonumber(alone)
  end
  local ratio = quantile.median(ratios)
  return ratio <= 1.1, ("%.2f×"):format(ratio)
end

local figures = {
  {
    name = "zone: enter and leave, against the floor",
    target = "at most 1.35×",
    measure = floor_figure,
  },
  {
    name = "zone: Tracy's, against enter and leave",
    target = "at least 3.5×",
    measure = against_tracy("pair", 3.5),
  },
  {
    name = "zone: Tracy's, against a <close> zone",
    target = "at least 3.5×",
    measure = against_tracy("scoped", 3.5),
  },
  {
    name = "zone: disabled, against two empty calls",
    target = "at most 1.15×",
    measure = disabled_figure,
  },
  {
    name = "zone: memory",
    target = "no Lua allocation; at most 32 B; flat",
    measure = memory_figure,
  },
  { name = "zone: each of two threads, against one", target = "at most 1.1×", measure = threads_figure },
  { name = "export: cjson.encode, against ours", target = "at least 4×", measure = export_figure },
  {
    name = "export: extra memory for 10 million events",
    target = "constant",
    measure = export_memory_figure,
  },
}

-- This runs in the process that against_tracy starts.
function figures.beside_tracy(kind)
  local _ <close> = recording()
  local tracy = require "tracy"
  return versus(pairs_of(tracy.ZoneBeginN, tracy.ZoneEnd), kind == "pair" and ours or scoped, 300)
end

-- This runs in each thread that threads_figure starts. It first wraps that thread's ring buffer.
function figures.over_floor()
  pairs_of(trace.enter, trace.leave, 1100000)()
  return versus(ours, pairs_of(floor.read_counter, floor.read_counter), 1000)
end

return figures
