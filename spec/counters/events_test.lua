-- Tests event names, mostly against made-up trees that stand in for /sys.
local core = require "luaperf.core"
local events = require "luaperf.counters.events"
local lu = require "luaunit"
local counting = require "luaperf.agent.counting"
local perf = require "luaperf"
local probe = require "probe"
local random = require "luaperf.util.random"
local support = require "spec.support"
local sysfs = require "luaperf.counters.sysfs"

local T = {}

local FORMAT = {
  ["format/event"] = "config:0-7,32-35",
  ["format/umask"] = "config:8-15",
  ["format/edge"] = "config:18",
  ["format/ldlat"] = "config1:0-15",
}

-- Writes a /sys with these PMUs. Returns a function that parses names there, and gives the first event and all.
local function parser_for(pmus)
  for name, files in pairs(pmus) do
    for _, set in ipairs({ FORMAT, files }) do
      for file, contents in pairs(set) do
        support.write(("sys/bus/event_source/devices/%s/%s"):format(name, file), contents .. "\n")
      end
    end
  end
  support.write("sys/kernel/tracing/events/sched/sched_switch/id", "316\n")
  support.write("sys/kernel/tracing/events/syscalls/sys_enter_read/id", "700\n")
  local root = sysfs.at(support.path("sys"))
  return function(names)
    local parsed = events.parse(names, false, root)
    return parsed[1], parsed
  end
end

-- Returns the parser for a machine with one kind of core.
local function usual_parser()
  return parser_for({
    cpu = {
      type = "4",
      ["events/mem-loads"] = "event=0xcd,umask=0x1,ldlat=3",
      ["events/open"] = "event=1,umask=?",
    },
    power = {
      type = "9",
      cpumask = "0,64",
      ["events/energy-pkg"] = "event=2",
      ["events/energy-pkg.scale"] = "2.3e-10",
      ["events/energy-pkg.unit"] = "Joules",
    },
    imc_0 = { type = "10", cpumask = "0", ["events/reads"] = "event=4" },
    imc_1 = { type = "11", cpumask = "0", ["events/reads"] = "event=4" },
  })
end

function T.each_kind_of_name_is_encoded_as_the_kernel_defines_it()
  local parse = usual_parser()
  for name, expected in pairs({
    ["Cycles"] = { 0, 0 },
    ["branch-instructions"] = { 0, 4 },
    ["CS"] = { 1, 3 },
    ["l1-dcache-load-misses"] = { 3, 0x10000 },
    ["LLC-stores"] = { 3, 0x102 },
    ["dTLB-prefetch-misses"] = { 3, 0x10203 },
    ["r1A8"] = { 4, 0x1a8 },
    ["rffffffffffffffff"] = { 4, -1 },
    ["cpu/event=0x3c,umask=0/"] = { 4, 0x3c },
    ["CPU/EVENT=0x1c0,umask=2,edge/"] = { 4, 0x1000402c0 },
    ["cpu/config=0x1234,period=5/"] = { 4, 0x1234 },
    ["cpu/r1a8/"] = { 4, 0x1a8 },
    ["cpu/mem-loads,ldlat=30/"] = { 4, 0x1cd, 30 },
    ["mem-loads"] = { 4, 0x1cd, 3 },
    ["cpu/open,umask=7/"] = { 4, 0x701 },
    ["Sched:Sched_Switch"] = { 2, 316 },
  }) do
    local event = parse(name)
    local encoding = event.encodings[1]
    lu.assertEquals({ encoding.type, encoding.config, encoding.config1 }, expected, name)
    lu.assertEquals({ event.name, #event.encodings }, { name, 1 })
  end
end

function T.lists_have_groups_and_modifiers()
  local _, parsed = usual_parser()({
    " {cycles, cpu/event=1,umask=2/k}:u ,faults:K",
    "cpu/mem-loads/:u,faults:K,sched:sched_switch:k",
  })
  local seen = {}
  for i, event in ipairs(parsed) do
    seen[i] = { event.name, event.mode, event.group }
  end
  lu.assertEquals(seen, {
    { "cycles", "u", 1 },
    { "cpu/event=1,umask=2/k", "k", 1 },
    { "faults:K", "k" },
    { "cpu/mem-loads/:u", "u" },
    { "sched:sched_switch:k", "k" },
  })
end

function T.what_would_read_a_false_zero_is_known()
  local parse = usual_parser()
  lu.assertTrue(parse("sched:sched_switch").kernel_only and parse("cpu-migrations").kernel_only)
  lu.assertFalse(parse("syscalls:sys_enter_read").kernel_only)
  lu.assertStrContains(parse("context-switches:u").missing, "only in the kernel")
end

function T.an_event_outside_the_cores_has_its_cpus_and_scale()
  local event = usual_parser()("power/energy-pkg/")
  lu.assertEquals(
    { event.encodings[1].package_cpus, event.note },
    { { 0, 64 }, "one count is 2.3e-10 Joules" }
  )
  local _ <close>, layout = counting.some({ event })
  lu.assertStrContains(layout.missing[event.name], "whole package")
end

function T.a_faulty_name_is_explained()
  local parse = usual_parser()
  for name, words in pairs({
    ["cpu/evnt=1/"] = "no event or term 'evnt' (did you mean 'event'?)",
    ["cpu/umask=256/"] = "fits config:8-15",
    ["cpu/event=x/"] = "whole number",
    ["cpu/open/"] = "needs a value for 'umask'",
    ["cup/event=1/"] = "no PMU named 'cup' (did you mean 'cpu'?)",
    ["cpu/event=1"] = "not closed",
    ["{cycles"] = "do not pair up",
    ["{{cycles}}"] = "do not pair up",
    ["{cycles}:x"] = "must be :u or :k",
    ["cycles:pp"] = "unknown event",
    ["reads"] = "several PMUs have it",
    ["sched:sched_swich"] = "did you mean 'sched:sched_switch'?",
    ["lua.bytes:u"] = "takes no modifier",
    [("x"):rep(501)] = "up to 500",
  }) do
    lu.assertErrorMsgContains(words, parse, name)
  end
end

function T.any_string_is_parsed_or_refused_in_words()
  local parse = usual_parser()
  local uniform = random.new(8)
  local pieces = {
    "cpu",
    "/",
    ",",
    "{",
    "}",
    ":",
    "u",
    "k",
    "=",
    "0x",
    "9",
    "event",
    "cycles",
    "r",
    " ",
    "%",
    "\0",
    "..",
    "sched",
  }
  for _ = 1, 400 do
    local parts = {}
    for i = 1, 1 + math.floor(uniform() * 6) do
      parts[i] = pieces[1 + math.floor(uniform() * #pieces)]
    end
    local valid, result = pcall(parse, table.concat(parts))
    if valid then
      lu.assertNotNil(result.name)
    else
      -- A message with a position is a bug in luaperf, and not a refusal.
      lu.assertNil(result:find("%.lua:%d+:"), result)
    end
  end
end

function T.a_hybrid_cpu_gets_an_encoding_for_each_kind_of_core()
  local parse =
    parser_for({ cpu_atom = { type = "8", cpus = "2-3" }, cpu_core = { type = "4", cpus = "0-1" } })
  lu.assertEquals(parse("instructions").encodings, {
    { type = 0, config = 8 << 32 | 1, pmu = "cpu_atom", cpus = { 2, 3 } },
    { type = 0, config = 4 << 32 | 1, pmu = "cpu_core", cpus = { 0, 1 } },
  })
  for _, name in ipairs({ "r3c", "cpu/event=0x3c/" }) do
    local encodings = parse(name).encodings
    lu.assertEquals({ encodings[1].type, encodings[2].type, encodings[2].config }, { 8, 4, 0x3c })
  end
  local one_kind = parse("cpu_core/cycles/u")
  lu.assertEquals(
    { #one_kind.encodings, one_kind.encodings[1].config, one_kind.unscaled },
    { 1, 4 << 32, true }
  )
end

-- Both made-up kinds of core are the real software PMU, in which r5 is minor faults. So each fault counts twice.
function T.the_raw_counts_of_a_hybrid_cpu_are_added()
  support.needs("page-faults")
  local event = parser_for({ cpu_a = { type = "1", cpus = "0" }, cpu_b = { type = "1", cpus = "1" } })("r5")
  local counters <close> = counting.some({ event })
  counters:start()
  probe.touch(500)
  local reading = counters:finish()
  support.assert_faults(reading.r5 / 2, 500)
  lu.assertEquals(reading:coverage("r5"), 1)
end

function T.a_real_sysfs_event_counts()
  support.needs("msr/tsc/")
  local reading = perf.stat(probe.spin, "msr/tsc/,task-clock", 2e6)
  support.assert_between(reading["msr/tsc/"] / reading["task-clock"], 0.3, 7, "GHz")
end

function T.a_real_tracepoint_counts()
  local mount = "mount -t tracefs tracefs /sys/kernel/tracing"
  lu.skipIf(
    support.shell("unshare -m " .. mount).status ~= 0,
    "cannot mount tracefs in a namespace of its own"
  )
  support.write("s.lua", "for _ = 1, 7 do require('probe').uid() end")
  local line = ("%s && %s stat --format csv -e syscalls:sys_enter_geteuid s.lua"):format(
    mount,
    support.command
  )
  lu.assertStrContains(
    support.shell("unshare -m sh -c " .. support.quote(line)).stdout,
    "syscalls:sys_enter_geteuid,7,"
  )
end

function T.vendor_names_go_through_libpfm4()
  lu.skipIf(not core.vendor_events(), "libpfm4 is not installed")
  support.needs("page-faults")
  support.assert_faults(perf.stat(probe.touch, "perf::page-faults", 100)["perf::page-faults"], 100)
  lu.skipIf(support.shell("uname -m").stdout ~= "x86_64\n", "the names of Intel's events need an x86 libpfm4")
  support.write(
    "s.lua",
    [[
    local event = require("luaperf.counters.events").parse("inst_retired:any_p:u")[1]
    local listed = require("luaperf").list("INST_RETIRED")[1]
    print(event.encodings[1].type, event.encodings[1].config & 0xffff, event.mode, listed.kind)]]
  )
  lu.assertEquals(
    support.shell("LIBPFM_FORCE_PMU=skl " .. support.lua .. " s.lua").stdout,
    "4\t192\tu\tvendor\n"
  )
end

return T
