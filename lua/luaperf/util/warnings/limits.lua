--- The words of the warnings about what luaperf could not arrange for a measurement.
local number = require "luaperf.util.number"

---@type luaperf.Wordings
local M = {}

function M.slow_case_limit(values)
  local noun = values.processes == 1 and "process" or "processes"
  local words = "the calls are so slow that only %d %s fitted in the limit of %s for a case, "
    .. "so it is uncertain; set --processes 5 to wait for more"
  return words:format(values.processes, noun, number.quantity(values.limit_ns, "ns"))
end

function M.mixed_cores()
  return "this process may move between fast and slow cores, so its times may come from both; "
    .. "use perf.run, or start it with taskset on one kind of core"
end

return M
