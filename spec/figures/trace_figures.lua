-- What a zone costs, beside the floor and beside Tracy.
local core = require "luaperf.core"
local floor = require "floor"
local fs = require "luaperf.util.fs"
local harness = require "spec.figures.harness"
local probe = require "probe"
local subprocess = require "luaperf.util.subprocess"
local support = require "spec.support"
local trace = require "luaperf.trace"

local ZONES = 2000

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

-- A default tracer whose ring has wrapped, as in a program that has run for a while.
local function recording(options)
  local tracer = trace.new(options)
  tracer:install()
  tracer:enable()
  pairs_of(trace.enter, trace.leave, 1100000)()
  return tracer
end

local function versus(a, b, turns)
  local ratio, a_ns, b_ns = harness.interleave(a, b, turns or 2000)
  return ratio, ("%.2f× (%.1f ns and %.1f ns)"):format(ratio, a_ns / ZONES, b_ns / ZONES)
end

local function status_kb(key)
  return tonumber(fs.read("/proc/self/status"):match(key .. ":%s*(%d+)"))
end

-- In a process of its own, with no network.
local function against_tracy(kind, least)
  return function()
    local code = ("print(require('spec.figures.trace_figures').beside_tracy(%q))"):format(kind)
    if not package.searchpath("tracy", package.cpath) then
      return nil, "Tracy is not installed"
    end
    local output, message =
      subprocess.capture({ "unshare", "-rn", "env", "TRACY_ONLY_LOCALHOST=1", support.lua, "-e", code })
    local ratio, words = (output or ""):match("^(.-)\t(.*)")
    return ratio and tonumber(ratio) >= least, words or message
  end
end

local function export_figure()
  local tracer <close> = recording({ capacity = 20000 })
  local events = require("cjson").decode(tracer:json()).traceEvents
  local ratio, theirs_ns, ours_ns = harness.interleave(function()
    require("cjson").encode(events)
  end, function()
    tracer:json()
  end, 60)
  return ratio >= 4,
    ("%.1f× (%.0f ns and %.0f ns an event)"):format(ratio, theirs_ns / #events, ours_ns / #events)
end

-- Both threads take turns between tracing and the floor, so that what they cost each other by sharing
-- a machine is left out.
local function threads_figure()
  local _ <close> = recording()
  local code = "return (require('spec.figures.trace_figures').over_floor())"
  local ratios = {}
  for i = 1, 7 do
    local alone, first, second = require("threads").run(code), require("threads").run(code, code)
    ratios[i] = math.max(tonumber(first), tonumber(second)) / tonumber(alone)
  end
  local ratio = require("luaperf.util.quantile").median(ratios)
  return ratio <= 1.1, ("%.2f×"):format(ratio)
end

local figures = {
  {
    name = "zone: enter and leave, against the floor",
    target = "at most 1.6×",
    measure = function()
      local _ <close> = recording()
      local ratio, words = versus(ours, pairs_of(floor.read_counter, floor.read_counter))
      return ratio <= 1.6, words
    end,
  },
  {
    name = "zone: Tracy's, against enter and leave",
    target = "at least 3.5×",
    measure = against_tracy("pair", 3.5),
  },
  {
    name = "zone: Tracy's, against a <close> zone",
    target = "at least 2.5×",
    measure = against_tracy("scoped", 2.5),
  },
  {
    name = "zone: disabled, against two empty calls",
    target = "at most 1.15×",
    measure = function()
      local ratio, words = versus(ours, pairs_of(floor.empty, floor.empty))
      return ratio <= 1.15, words
    end,
  },
  {
    name = "zone: memory",
    target = "no Lua allocation; at most 32 B; flat",
    measure = function()
      collectgarbage()
      local before_kb = status_kb("VmRSS")
      local _ <close> = recording()
      local full_kb = status_kb("VmRSS")
      local allocations = probe.allocations(pairs_of(trace.enter, trace.leave, 100000000))
      local bytes, growth_kb = (full_kb - before_kb) * 1024 / 1e6, status_kb("VmRSS") - full_kb
      local words = ("%d allocations; %.1f B; %+d kB over 100 million"):format(allocations, bytes, growth_kb)
      return allocations == 0 and bytes <= 32 and growth_kb < 256, words
    end,
  },
  { name = "zone: each of two threads, against one", target = "at most 1.1×", measure = threads_figure },
  { name = "export: cjson.encode, against ours", target = "at least 4×", measure = export_figure },
  {
    name = "export: extra memory for 10 million events",
    target = "constant",
    measure = function()
      local tracer <close> = recording({ capacity = 10000000 })
      pairs_of(trace.enter, trace.leave, 10000000)()
      local before_kb, started_ns = status_kb("VmHWM"), core.now()
      assert(tracer:write("/dev/null"))
      local growth_kb = status_kb("VmHWM") - before_kb
      return growth_kb < 1024, ("%+d kB, in %.2f s"):format(growth_kb, (core.now() - started_ns) / 1e9)
    end,
  },
}

function figures.beside_tracy(kind)
  local _ <close>, tracy = recording(), require "tracy"
  return versus(pairs_of(tracy.ZoneBeginN, tracy.ZoneEnd), kind == "pair" and ours or scoped, 300)
end

function figures.over_floor()
  pairs_of(trace.enter, trace.leave, 1100000)()
  return versus(ours, pairs_of(floor.read_counter, floor.read_counter), 1000)
end

return figures
