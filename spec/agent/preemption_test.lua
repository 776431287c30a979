-- Which of the time that a worker spends off the CPU is left out. Everything here shares one CPU.
local core = require "luaperf.core"
local lu = require "luaunit"
local support = require "spec.support"

local T = {}

local FEW = "--processes 2 --samples 3 --warmup 0 --time 10ms -e page-faults"

local PRELUDE = [[
local probe = require "probe"
local function start(kind) probe.open_mailbox("box" .. require("luaperf.core").pid()) probe.start_helper(kind) end
local function stop() probe.ask(-1) end
local function hand_over() probe.ask(500e3) end
]]

local function run_on_one_cpu(source, arguments)
  local _ <close> = assert(core.pin(core.current_cpu()))
  local result = support.run_spec(PRELUDE .. source, arguments or FEW)
  lu.assertEquals(result.status, 0, result.stderr)
  return result.entries
end

local function assert_charged(entry, least_ns)
  lu.assertEquals(#entry.results, 2 * 3)
  for _, row in ipairs(entry.results) do
    support.assert_between(row.runtime, least_ns, math.huge, entry.benchmark_name)
    lu.assertEquals(row.preempted, 0)
  end
end

function T.waiting_for_a_helper_of_any_kind_is_charged_and_said()
  local entries = run_on_one_cpu([[
    local function work() probe.spin(300e3) hand_over() end
    local benchmarks = {}
    for _, kind in ipairs({ "thread", "child", "daemon" }) do
      table.insert(benchmarks, { name = kind, setup = function() start(kind) end, run = work, teardown = stop })
    end
    return benchmarks]])
  for _, kind in ipairs({ "thread", "child", "daemon" }) do
    assert_charged(entries[kind], 799e3)
  end
  lu.assertStrContains(table.concat(entries.child.warnings), "that time is included")
end

function T.a_helper_that_starts_after_the_setup_is_charged_too()
  local entries = run_on_one_cpu([[
    local started
    local function start_once() started = started or start("daemon") or true end
    local function work() probe.spin(300e3) hand_over() end
    return {
      { name = "prepare", prepare = start_once, run = work, teardown = stop },
      { name = "late", phases = { { name = "start", run = start_once }, { name = "work", run = work } }, teardown = stop },
    }]])
  assert_charged(entries.prepare, 799e3)
  assert_charged(entries["late/work"], 799e3)
end

function T.a_helper_that_only_some_calls_use_is_charged()
  local entry = run_on_one_cpu(
    [[
    local calls = 0
    return { { name = "some", setup = function() start("child") end, teardown = stop,
      run = function() calls = calls + 1 probe.spin(100e3) if calls % 5 == 0 then hand_over() end end } }]],
    "--processes 1 --samples 10 --warmup 0 --time 10ms -e page-faults"
  ).some
  local calls = 0
  local total_ns = 0
  for _, row in ipairs(entry.results) do
    calls = calls + row.iterations
    total_ns = total_ns + row.runtime * row.iterations
  end
  lu.assertEquals(#entry.results, 10)
  support.assert_between(total_ns, 99e3 * calls + 500e3 * (calls // 5), math.huge)
end

function T.waiting_for_a_server_that_the_code_did_not_start_is_charged()
  local _ <close> = assert(core.pin(core.current_cpu()))
  support.script([[local probe = require "probe" probe.open_mailbox("box") probe.start_helper("daemon")]])
  local entry = run_on_one_cpu(
    [[return { { name = "client", setup = function() probe.open_mailbox("box") end, run = function() probe.ask(100e3) end } }]]
  ).client
  support.script([[local probe = require "probe" probe.open_mailbox("box") probe.ask(-1)]])
  assert_charged(entry, 99e3)
end

-- A process that wakes very often, as that of another test may, is taken for a server. Returns nil for a run in
-- which such a process made the worker's turns on the CPU short.
local function run_with_long_turns()
  local entry = run_on_one_cpu(
    [[return { { name = "plain", run = function() probe.spin(20e6) end } }]],
    "--processes 2 --samples 1 --warmup 0 --time 1ms -e task-clock,context-switches"
  ).plain
  for _, row in ipairs(entry.results) do
    local mean_turn_ns = row["task-clock"] / (row["context-switches"] + 1)
    if mean_turn_ns < 900e3 then
      return nil
    end
  end
  return entry
end

function T.the_time_of_an_unrelated_busy_process_is_left_out()
  local _ <close> = assert(core.pin(core.current_cpu()))
  local _ <close> = assert(core.spawn({ support.lua, "-e", "while true do end" }, {}))
  local entry = support.eventually("a run with long turns on the CPU", run_with_long_turns)
  local first, second = table.unpack(entry.results)
  lu.assertTrue(first.preempted + second.preempted > 4e6)
  -- The spinning goes by the wall clock, so all that was left out is missing from its 20 ms.
  support.assert_between(first.runtime + second.runtime, 0, 36e6)
  support.assert_between(first.runtime + first.preempted, 19.9e6, math.huge)
  lu.assertStrContains(table.concat(entry.warnings), "that time is left out")
end

return T
