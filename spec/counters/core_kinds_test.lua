-- Tests how kinds of core are found in made-up trees that stand in for /sys, and that results keep them apart.
local core = require "luaperf.core"
local core_kinds = require "luaperf.counters.core_kinds"
local hardware = require "luaperf.results.hardware"
local lu = require "luaunit"
local support = require "spec.support"
local sysfs = require "luaperf.counters.sysfs"
local tables = require "luaperf.util.tables"

local T = {}

local A55 = "0x00000000412fd050"
local A76 = "0x00000000414fd0b0"
local A76_OTHER_REVISION = "0x00000000413fd0b1"

-- Writes a /sys in which each CPU has a capacity and a MIDR, either of which may be false.
local function usable_of(name, cpus)
  local allowed = {}
  support.write(name .. "/devices/system/cpu/online", ("0-%d\n"):format(#cpus - 1))
  for i, traits in ipairs(cpus) do
    allowed[i] = i - 1
    for place, file in ipairs({ "cpu_capacity", "regs/identification/midr_el1" }) do
      if traits[place] then
        support.write(("%s/devices/system/cpu/cpu%d/%s"):format(name, i - 1, file), traits[place] .. "\n")
      end
    end
  end
  return core_kinds.usable(sysfs.at(support.path(name)), allowed)
end

function T.intel_gets_its_fastest_cores_that_are_allowed()
  support.write("sys/devices/cpu_core/cpus", "0-3\n")
  support.write("sys/devices/cpu_atom/cpus", "4-7\n")
  local function chosen(allowed)
    return core_kinds.choose(core_kinds.usable(sysfs.at(support.path("sys")), allowed))
  end
  lu.assertEquals(chosen({ 2, 3, 4, 5, 6 }), { name = "performance cores", cpus = { 2, 3 } })
  lu.assertEquals(chosen({ 5 }), { name = "efficiency cores", cpus = { 5 } })
  lu.assertEquals(chosen({ 3, 4, 5 }), { name = "efficiency cores", cpus = { 4, 5 } })
end

function T.arm_cores_are_told_apart_by_design_and_by_capacity()
  lu.assertEquals(usable_of("both", { { 1024, A76 }, { 400, A55 }, { 1000, A76 }, { 700, A76 } }), {
    { name = "cores of implementer 0x41 part 0xd0b and capacity 1024", cpus = { 0, 2 } },
    { name = "cores of implementer 0x41 part 0xd0b and capacity 700", cpus = { 3 } },
    { name = "cores of implementer 0x41 part 0xd05 and capacity 400", cpus = { 1 } },
  })
  lu.assertEquals(usable_of("capacity", { { 400 }, { 1024 } })[1].name, "cores of capacity 1024")
  lu.assertEquals(usable_of("design", { { false, A55 }, { false, A76 } })[1].cpus, { 1 })
end

function T.a_machine_with_one_kind_has_none_to_choose()
  lu.assertEquals(usable_of("alike", { { 1024, A76 }, { 1010, A76_OTHER_REVISION } }), {})
  lu.assertEquals(usable_of("silent", { {}, {} }), {})
  lu.assertNil(core_kinds.choose({}))
end

function T.the_allowed_cpus_follow_the_affinity()
  local cpu = core.current_cpu()
  local _ <close> = assert(core.pin(cpu))
  lu.assertEquals(core_kinds.allowed_cpus(), { cpu })
end

-- Runs a script in which /sys says that the last allowed CPU is of one kind and the others of another.
-- Returns what it printed, and the CPUs of the kind that a run must choose.
local function on_hybrid_machine(code)
  local cpus = assert(core_kinds.allowed_cpus())
  lu.skipIf(#cpus < 2, "two kinds of core take two CPUs")
  local last = table.remove(cpus)
  support.write("sys/devices/cpu_core/cpus", table.concat(cpus, ",") .. "\n")
  support.write("sys/devices/cpu_atom/cpus", last .. "\n")
  local result = support.script([[
    local perf, sysfs = require "luaperf", require "luaperf.counters.sysfs"
    local at = sysfs.at
    sysfs.at = function() return at("sys") end
    local allowed_cpus = require("luaperf.counters.core_kinds").allowed_cpus
    local before = #allowed_cpus()
  ]] .. code .. [[ assert(#allowed_cpus() == before, "the host's affinity changed")]])
  lu.assertEquals(result.status, 0, result.stderr)
  return result.stdout, cpus
end

function T.every_worker_and_command_of_a_run_stays_on_one_kind()
  support.write(
    "spec.lua",
    [[local NOTE = "grep Cpus_allowed_list /proc/self/status >>seen"
    local function note() os.execute(NOTE) end
    return { { name = "function", setup = note, run = os.clock, teardown = note }, { name = "command", shell = NOTE } }]]
  )
  local printed, cpus = on_hybrid_machine(
    [[
    io.write(perf.run("spec.lua", { time = 0.01, warmup = 0, processes = 3, events = "page-faults" }).meta.core_kind)]]
  )
  lu.assertEquals(printed, "performance cores")
  local lists = 0
  for list in support.read("seen"):gmatch(":%s*(%S+)") do
    lists = lists + 1
    for _, cpu in ipairs(sysfs.cpu_list(list)) do
      lu.assertTrue(tables.set(cpus)[cpu], list)
    end
  end
  support.assert_between(lists, 9, math.huge)
end

function T.measuring_in_the_callers_process_warns_of_mixed_kinds()
  local printed = on_hybrid_machine([[
    local meta = perf.bench(os.clock, { time = 0.01, warmup = 0, events = "page-faults" }).meta
    io.write(meta.core_kind or meta.warning_codes[1].code)]])
  lu.assertEquals(printed, "mixed_cores")
end

function T.a_thread_can_be_kept_on_several_cpus()
  local cpus = assert(core_kinds.allowed_cpus())
  local _ <close> = assert(core.pin(cpus[1]))
  assert(core.pin(table.unpack(cpus)))
  lu.assertEquals(core_kinds.allowed_cpus(), cpus)
end

-- Writes a run that was measured on a kind of core, and returns its meta.
local function write_run(name, kind, runtime)
  local rows = {}
  for process = 1, 5 do
    rows[process] = { run = name, process = process, iterations = 1, runtime = runtime + process }
  end
  local meta = { cpu = "Hybrid", core_kind = kind }
  local entry = { benchmark_name = "a", target = "default", results = rows }
  entry.summary = { runtime = { value = runtime + 3, unit = "ns" } }
  support.write(name, core.json({ format = 1, meta = meta, benchmarks = { entry } }))
  return meta
end

function T.runs_on_different_kinds_are_neither_pooled_nor_judged()
  local fast = write_run("fast.json", "performance cores", 1000)
  write_run("again.json", "performance cores", 2000)
  local function decoded(arguments)
    return support.decoded(support.luaperf(arguments .. " --format json")).run
  end
  lu.assertEquals(decoded("merge fast.json again.json").meta.core_kind, "performance cores")
  lu.assertEquals(decoded("diff fast.json again.json").comparisons[1].verdict, "slower")
  for _, other in ipairs({ { core_kind = "efficiency cores" }, {} }) do
    write_run("other.json", other.core_kind, 2000)
    support.assert_refused(support.luaperf("merge fast.json other.json"), "kind of core")
    lu.assertNil(decoded("merge --force fast.json other.json").meta.core_kind)
    local diff = decoded("diff fast.json other.json")
    lu.assertEquals(diff.comparisons[1].verdict, "unsure")
    lu.assertStrContains(table.concat(diff.meta.warnings), "kind of core")
    lu.assertNotEquals(hardware.machine(tables.merge(other, { cpu = "Hybrid" })), hardware.machine(fast))
  end
end

return T
