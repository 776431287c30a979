-- Tests which functions an explanation names, on made-up recordings.
local explaining = require "spec.support.explaining"
local lu = require "luaunit"
local random = require "luaperf.util.random"
local support = require "spec.support"

local T = {}

local SOURCE = explaining.source({ "parse", "emit", "check" })

-- Returns a side whose processes all have the same costs, times `speeds[process]`.
local function steady(name, source, stacks, speeds, mode)
  return explaining.side(name, source, 8, function(process)
    local scaled = {}
    for i, stack in ipairs(stacks) do
      local value = stack[2] * explaining.CALLS * (speeds and speeds[process] or 1)
      scaled[i] = { line = stack[1], value = value, leaf = stack.leaf, samples = stack.samples }
    end
    return scaled
  end, mode)
end

local function names(functions)
  local list = {}
  for i, fn in ipairs(functions) do
    list[i] = fn.name .. " " .. fn.status
  end
  return list
end

function T.the_line_that_rose_is_named_although_another_is_hotter_and_both_moved()
  local base = steady("base", SOURCE, { { 2, 500 }, { 3, 100 }, { 6, 400 } })
  local moved = explaining.source({ "check", "emit", "parse" })
  local head = steady("head", moved, { { 10, 500 }, { 11, 200 }, { 6, 400 } })
  local functions = explaining.explain(base, head, 2100)
  lu.assertEquals(names(functions), { "parse same" })
  local fn = functions[1]
  lu.assertEquals({ fn.source, fn.line, fn.hottest_line }, { "lib.lua", 9, 11 })
  lu.assertEquals(fn.hottest_text, "return x * parse_second(x, 3, 4)")
  lu.assertAlmostEquals({ fn.base, fn.head, fn.change }, { 600, 700, 100 }, 1e-6)
  -- All processes agree, so the margin is that of sampling alone.
  lu.assertAlmostEquals({ fn.low, fn.high }, { 99.6, 100.4 }, 0.01)
end

function T.the_speed_of_the_machine_cancels_and_costs_add_up_to_the_measured_time()
  local speeds = { 1, 3, 1.5, 1, 9, 1, 2, 1.2 }
  local base = steady("base", SOURCE, { { 2, 600 }, { 6, 400 } }, speeds)
  local head = steady("head", SOURCE, { { 2, 600 }, { 6, 450 } }, speeds)
  local functions = explaining.explain(base, head, 205)
  lu.assertEquals(names(functions), { "emit same" })
  lu.assertAlmostEquals({ functions[1].base, functions[1].head }, { 40, 45 }, 1e-6)
end

function T.a_line_that_has_all_the_time_is_named_from_few_samples()
  local base = steady("base", SOURCE, { { 2, 1000, samples = 20 } })
  local head = steady("head", SOURCE, { { 2, 1050, samples = 21 } })
  lu.assertEquals(explaining.explain(base, head, 2050)[1].hottest_line, 2)
end

function T.a_tiny_change_in_time_is_not_named_but_one_in_bytes_is()
  local before = { { 2, 600 }, { 6, 400 } }
  local after = { { 2, 600 }, { 6, 405 } }
  lu.assertEquals(explaining.explain(steady("a", SOURCE, before), steady("b", SOURCE, after), 2005), {})
  local base = steady("a", SOURCE, before, nil, "alloc")
  local functions = explaining.explain(base, steady("b", SOURCE, after, nil, "alloc"), 1)
  lu.assertEquals(names(functions), { "emit same" })
  lu.assertAlmostEquals(functions[1].change, 5, 1e-6)
end

function T.a_few_samples_that_fall_evenly_prove_nothing()
  local base = steady("base", SOURCE, { { 2, 1000, samples = 10 } })
  local head = steady("head", SOURCE, { { 2, 900, samples = 9 }, { 6, 100, samples = 1 } })
  local functions, estimate = explaining.explain(base, head, 2000)
  lu.assertEquals(functions, {})
  lu.assertTrue(estimate.resolution > 100)
end

function T.what_could_have_been_missed_grows_with_the_cost_that_has_no_stack()
  local function resolution(unknown_share)
    local side = steady("side", SOURCE, { { 2, 600 }, { 6, 400 } })
    table.insert(side.profile.functions, { kind = "unknown", self = side.profile.total * unknown_share })
    return require("luaperf.results.explanation.changes").estimate(side, side, {}, 2000, 0.01).resolution
  end
  lu.assertAlmostEquals({ resolution(0), resolution(0.5) }, { 10, 20 }, 1e-6)
end

function T.new_gone_and_renamed_functions_are_shown_as_that()
  local edited = explaining.source({ "parse", "verify" }):gsub("function parse", "function read")
  edited = edited:gsub("x = x %+ verify_first.-\n.-\n", "while y do y = y.next end\n  error('no more')\n")
  local base = steady("base", SOURCE, { { 2, 600 }, { 6, 400 } })
  local head = steady("head", edited, { { 2, 900 }, { 6, 200 } })
  local functions = explaining.explain(base, head, 2100)
  lu.assertEquals(names(functions), { "read renamed", "verify new", "emit gone" })
  lu.assertEquals(functions[1].base_name, "parse")
  lu.assertEquals({ functions[2].base, functions[3].head }, { 0, 0 })
  lu.assertEquals(functions[3].hottest_text, "x = x + emit_first(x, 1, 2)")
end

function T.a_c_function_is_charged_to_its_caller_and_the_collector_is_not()
  local gsub = { kind = "c", stored_name = "string.gsub" }
  local collector = { kind = "collector" }
  local base = steady("base", SOURCE, { { 2, 500 }, { 6, 400 } })
  local after = { { 2, 500 }, { 3, 300, leaf = gsub }, { 6, 400 }, { 7, 100, leaf = collector } }
  local functions = explaining.explain(base, steady("head", SOURCE, after), 2200)
  lu.assertEquals(names(functions), { "parse same", "(collector) same" })
  lu.assertEquals({ functions[1].callee, functions[1].hottest_line }, { "string.gsub", 3 })
  lu.assertNil(functions[2].hottest_line)
end

-- Returns a side with 30 functions, whose processes each have 300 samples. Function k's share falls with k, and
-- differs from process to process. The function `slowed` gains 8% of the whole.
local function sampled(name, source, uniform, slowed)
  return explaining.side(name, source, 12, function()
    local weights = {}
    local total = 0
    for k = 1, 30 do
      weights[k] = (0.95 + 0.1 * uniform()) / k / 4 + (k == slowed and 0.08 or 0)
      total = total + weights[k]
    end
    local counts = {}
    for _ = 1, 300 do
      local left = uniform() * total
      local k = 1
      while k < 30 and left > weights[k] do
        left = left - weights[k]
        k = k + 1
      end
      counts[k] = (counts[k] or 0) + 1
    end
    local stacks = {}
    for k, count in pairs(counts) do
      table.insert(stacks, { line = 4 * k - 2, value = 1e6 * total * count / 300, samples = count })
    end
    return stacks
  end)
end

function T.LONG_among_many_noisy_functions_only_the_slowed_one_is_named()
  local all = {}
  for k = 1, 30 do
    all[k] = "f" .. k
  end
  local source = explaining.source(all)
  local uniform = random.new(7)
  local false_alarms = 0
  local found = 0
  for trial = 1, 20 do
    local base = sampled("base", source, uniform)
    false_alarms = false_alarms + #explaining.explain(base, sampled("head", source, uniform), 2000)
    local first = explaining.explain(base, sampled("head", source, uniform, trial + 2), 2080)[1]
    if first and first.name == "f" .. trial + 2 and first.low < 80 and first.high > 80 then
      found = found + 1
    end
  end
  support.assert_between(false_alarms, 0, 1)
  support.assert_between(found, 19, 20)
end

return T
