-- Tests the clock by which luaperf tells what a worker or a build has written.
local core = require "luaperf.core"
local support = require "spec.support"

local T = {}

function T.a_change_is_never_stamped_before_the_time_that_was_read_ahead_of_it()
  -- The changes fall at all moments between the kernel's ticks.
  for number = 1, 100 do
    core.sleep_until(core.now() + core.tick_period() // 7)
    local earliest_ns = core.file_time()
    local path = support.path("file" .. number)
    assert(io.open(path, "w")):close()
    support.assert_between(core.file_status(path).changed_ns, earliest_ns, core.unix_now())
  end
end

return T
