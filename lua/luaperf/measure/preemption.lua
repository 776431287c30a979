--- Decides whether the time in which a worker was kept off the CPU is left out, or charged to the code.
--- It is left out only if nothing suggests that the CPU went to a thread or process that works for the code.
---
--- A worker is preempted when the kernel gives its CPU to another task. A handover is a call that seems to
--- have caused that itself, as by waking a server. Helpers are threads or processes that the code started.
local M = {}

--- Code is taken to wait for a server if at least this share of all its calls handed the CPU over.
local HANDOVER_SHARE = 0.5

--- A server may share the CPU with only some processes. One process has few calls, so a larger share of them
--- must be handovers.
local PROCESS_HANDOVER_SHARE = 0.75
local MIN_PROCESS_HANDOVERS = 4

--- Adds up the calls and the handovers of one process's batches.
---@param timed luaperf.Timed
---@return { calls: integer, handovers: integer, has_helpers: boolean }
local function evidence_of(timed)
  local evidence = { calls = 0, handovers = 0, has_helpers = false }
  for _, batch in ipairs(timed.batches) do
    evidence.calls = evidence.calls + batch.calls
    evidence.handovers = evidence.handovers + batch.handovers
    evidence.has_helpers = evidence.has_helpers or batch.has_helpers
  end
  return evidence
end

--- Returns, for each process, whether its preempted time is charged to the code.
---@param measurement luaperf.Measurement
---@return boolean[]
function M.charged(measurement)
  local has_helpers = measurement.pilot.threaded or measurement.pilot.has_helpers
  local handovers = 0
  local charged = {}
  for process, timed in ipairs(measurement.timed) do
    local evidence = evidence_of(timed)
    has_helpers = has_helpers or evidence.has_helpers
    handovers = handovers + evidence.handovers
    charged[process] = evidence.handovers
      >= math.max(PROCESS_HANDOVER_SHARE * evidence.calls, MIN_PROCESS_HANDOVERS)
  end
  if has_helpers or handovers >= HANDOVER_SHARE * measurement.calls then
    for process in ipairs(charged) do
      charged[process] = true
    end
  end
  return charged
end

--- Returns whether the preempted time is charged to the code in most processes.
---@param measurement luaperf.Measurement
---@return boolean
function M.is_mostly_charged(measurement)
  local charged = 0
  for _, is_charged in ipairs(M.charged(measurement)) do
    charged = charged + (is_charged and 1 or 0)
  end
  return 2 * charged > #measurement.timed
end

--- Returns the shares of the elapsed time in which the code was kept off the CPU.
---@param measurement luaperf.Measurement
---@return number left_out
---@return number charged
function M.shares(measurement)
  local left_out_ns = 0
  local charged_ns = 0
  local wall_ns = 1 -- This avoids a division by zero.
  local is_charged = M.charged(measurement)
  for process, timed in ipairs(measurement.timed) do
    local preempted_ns = 0
    for _, batch in ipairs(timed.batches) do
      preempted_ns = preempted_ns + batch.preempted_ns
      wall_ns = wall_ns + batch.wall_ns
    end
    if is_charged[process] then
      charged_ns = charged_ns + preempted_ns
    else
      left_out_ns = left_out_ns + preempted_ns
    end
  end
  return left_out_ns / wall_ns, charged_ns / wall_ns
end

return M
