--- Carries out the agent's orders that look at calls one by one: for their times, and for the heap's peak in each.
---
--- Each call here is a batch of its own, so functions, phases and commands all work. A subject without phases
--- counts as having one.
local core = require "luaperf.agent.core"

local M = {}

--- While peaks are sought, the heap is collected whenever it has grown by this factor.
local MAX_GROWTH = 1.0625

--- The list that `time` fills for each subject. It is used again, so that timing makes no garbage.
---@type table<luaperf.Subject, integer[]>
local buffers = setmetatable({}, { __mode = "k" })

--- Times calls one by one. The next order reuses the list that this returns, and may leave old items at its end.
---@param subject luaperf.Subject
---@param calls integer
---@param charges_preemption boolean Whether a call's time includes that in which other work had the CPU.
---@return integer[] times_ns For each call in turn, the time of each of its phases.
function M.time(subject, calls, charges_preemption)
  local phases = subject.body.phases
  local times_ns = buffers[subject] or {}
  buffers[subject] = times_ns
  for place = #times_ns + 1, calls * (phases and #phases or 1) do
    times_ns[place] = 0
  end
  local share_left_out = charges_preemption and 0 or 1
  for call = 1, calls do
    local wall_ns, preempted_ns, _, _, _, _, _, _, details = subject:batch(1)
    if phases then
      for i, phase in ipairs(assert(details).phases) do
        times_ns[(call - 1) * #phases + i] = phase.wall_ns - share_left_out * phase.preempted_ns
      end
    else
      times_ns[call] = wall_ns - share_left_out * preempted_ns
    end
  end
  return times_ns
end

--- The size in kB beyond which each subject's heap is next collected.
---@type table<luaperf.Subject, number>
local heap_limits = setmetatable({}, { __mode = "k" })

--- Frees what earlier calls left, unless that is little. If the collector freed it during a call, the heap
--- would rise by less than the call needs.
---@param subject luaperf.Subject
local function collect_if_grown(subject)
  if core.collects() and collectgarbage("count") > (heap_limits[subject] or 0) then
    subject.result = nil
    collectgarbage()
    heap_limits[subject] = MAX_GROWTH * collectgarbage("count")
  end
end

--- Returns the most that the heap rose in any of some calls. The subject must be counting the event.
---@param subject luaperf.Subject
---@param calls integer
---@param event string The name under which lua.peak is counted.
---@return integer[] peaks In bytes, for each phase.
function M.peaks(subject, calls, event)
  local peaks = {}
  for i = 1, subject.body.phases and #subject.body.phases or 1 do
    peaks[i] = 0
  end
  if not heap_limits[subject] then
    -- A collection shrinks Lua's stack. This call grows it again, so that it is not charged to the others.
    collect_if_grown(subject)
    subject:batch(1)
  end
  for _ = 1, calls do
    collect_if_grown(subject)
    local _, _, _, _, counts, _, _, _, details = subject:batch(1)
    for i, peak in ipairs(peaks) do
      local of_phase = details and details.phases[i].counts or counts
      peaks[i] = math.max(peak, of_phase[event])
    end
  end
  return peaks
end

return M
