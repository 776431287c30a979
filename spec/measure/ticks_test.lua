-- Tests how batches are kept clear of the kernel's tick.
local core = require "luaperf.core"
local lu = require "luaunit"
local plans = require "luaperf.measure.plan"
local random = require "luaperf.util.random"
local settings_of = require "luaperf.suite.settings"
local support = require "spec.support"
local ticks = require "luaperf.measure.ticks"

local T = {}

local PERIOD_NS = 4000000

function T.no_tick_falls_in_a_short_batch_and_few_batches_wait()
  local uniform = random.new(1)
  local waits = 0
  for _ = 1, 2000 do
    local now_ns = math.floor(uniform() * 1e12)
    local start_ns = ticks.start_time(now_ns, 350e3, PERIOD_NS)
    lu.assertEquals((start_ns + 350e3) // PERIOD_NS, start_ns // PERIOD_NS)
    support.assert_between(start_ns - now_ns, 0, 500e3)
    waits = waits + (start_ns > now_ns and 1 or 0)
  end
  support.assert_between(waits, 150, 300)
end

function T.the_turns_of_close_rivals_fit_between_the_ticks_of_any_kernel()
  local pattern = { cost_ns = 10e3, warmup_calls = 1, period = 1, step_calls = 20 }
  local overhead = { own_ns = 3e6, user_ns = 0 }
  for _, tick_ns in ipairs({ 1000000, PERIOD_NS, 10000000 }) do
    local quota =
      plans.make({ pattern, pattern }, overhead, 1e9, settings_of.resolve({}, {}), tick_ns).quotas[1]
    local turn_ns = quota.calls / quota.batches * pattern.cost_ns
    lu.assertTrue(ticks.start_time(tick_ns - 1, turn_ns, tick_ns) > tick_ns, tick_ns)
  end
end

function T.a_long_batch_never_waits()
  lu.assertEquals(ticks.start_time(PERIOD_NS - 1, 2e6, PERIOD_NS), PERIOD_NS - 1)
end

function T.the_kernel_names_its_period()
  support.assert_between(core.tick_period(), 900e3, 10e6)
end

return T
