-- Tests how batches are kept clear of the kernel's tick.
local core = require "luaperf.core"
local lu = require "luaunit"
local random = require "luaperf.util.random"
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

function T.a_long_batch_never_waits()
  lu.assertEquals(ticks.start_time(PERIOD_NS - 1, 2e6, PERIOD_NS), PERIOD_NS - 1)
end

function T.the_kernel_names_its_period()
  support.assert_between(core.tick_period(), 900e3, 10e6)
end

return T
