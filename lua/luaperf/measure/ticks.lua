--- Keeps short batches of calls clear of the kernel's tick. It runs in the tool.
---
--- The tick is a timer interrupt that comes on every CPU at each multiple of its period, which is 1 to 10 ms. On a
--- virtual machine it takes tens of microseconds. Which of two rivals it falls on is chance, and that chance is
--- much of the noise in their ratio. The code has no influence on when a tick comes, so waiting for it to pass
--- leaves out no cost of the code's.
local M = {}

--- It takes about this long for an order to reach a worker.
local HANDOVER_NS = 40e3

--- A batch may take this many times as long as expected.
local SLACK = 1.15

--- A tick has begun at the latest this long after it is due.
local LATENESS_NS = 15e3

--- Returns the time at which a batch should start. That is now, unless the next tick would fall in it. A batch
--- of over half a period would have to wait too often.
---@param now_ns integer
---@param batch_ns number How long the batch is expected to take.
---@param period_ns integer
---@return number
function M.start_time(now_ns, batch_ns, period_ns)
  local needed_ns = HANDOVER_NS + SLACK * batch_ns
  if needed_ns > period_ns / 2 then
    return now_ns
  end
  local next_tick_ns = (now_ns // period_ns + 1) * period_ns
  return now_ns + needed_ns > next_tick_ns and next_tick_ns + LATENESS_NS or now_ns
end

--- Waits until a batch may start. It does not sleep, because an idle CPU is slow to wake.
---@param host luaperf.Host
---@param batch_ns number How long the batch is expected to take.
function M.await_gap(host, batch_ns)
  if not host.tick_ns then
    return
  end
  local start_ns = M.start_time(host.now(), batch_ns, host.tick_ns)
  repeat
  until host.now() >= start_ns
end

return M
