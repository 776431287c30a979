--- The kind of subject that runs the phases of a benchmark, in the agent. Each call of each phase is timed by itself.
--- So the collector's work is charged to the phase in which it comes, and the phases add up to the whole.
local core = require "luaperf.agent.core"
local subjects = require "luaperf.agent.subject"

local M = {}

--- The total of some windows.
---@class luaperf.WindowSum
---@field wall_ns integer
---@field preempted_ns integer
---@field handovers integer
---@field counts table<string, integer>
---@field coverage table<string, number>

--- Its tables are made once and filled again by each batch, so that a batch allocates nothing.
---@class luaperf.PhasesSubject: luaperf.Subject
---@field whole luaperf.WindowSum The total of all the phases.
---@field details { phases: luaperf.WindowSum[] } The total of each phase.
local PhasesSubject = setmetatable({}, subjects.Subject)
PhasesSubject.__index = PhasesSubject

---@return luaperf.WindowSum
local function new_sum()
  return { wall_ns = 0, preempted_ns = 0, handovers = 0, counts = {}, coverage = {} }
end

--- Returns a subject that runs phases.
---@param fields table The fields that every subject has. It becomes the subject.
---@return luaperf.PhasesSubject
function M.new(fields)
  local sums = {}
  for i in ipairs(fields.body.phases) do
    sums[i] = new_sum()
  end
  fields.whole = new_sum()
  fields.details = { phases = sums }
  return setmetatable(fields, PhasesSubject)
end

--- Sets a sum to zero, with a count for each event that the subject's last window had.
---@param sum luaperf.WindowSum
---@param subject luaperf.Subject
local function reset(sum, subject)
  sum.wall_ns = 0
  sum.preempted_ns = 0
  sum.handovers = 0
  for name in pairs(sum.coverage) do
    sum.coverage[name] = nil
  end
  for name in pairs(sum.counts) do
    sum.counts[name] = nil
  end
  for name in pairs(subject.counts) do
    sum.counts[name] = 0
  end
end

--- Adds the subject's last window to a sum. A count that any window lost is lost from the sum.
---@param sum luaperf.WindowSum
---@param subject luaperf.Subject
---@param wall_ns integer
---@param preempted_ns integer
---@param handovers integer
local function add(sum, subject, wall_ns, preempted_ns, handovers)
  local counts = sum.counts
  local coverage = sum.coverage
  for name, count in pairs(counts) do
    local in_window = subject.counts[name]
    counts[name] = in_window and count + in_window
    if coverage[name] or subject.coverage[name] then
      local covered_ns = (coverage[name] or 1) * sum.wall_ns + (subject.coverage[name] or 1) * wall_ns
      coverage[name] = covered_ns / math.max(sum.wall_ns + wall_ns, 1)
    end
  end
  sum.wall_ns = sum.wall_ns + wall_ns
  sum.preempted_ns = sum.preempted_ns + preempted_ns
  sum.handovers = sum.handovers + handovers
end

--- Runs all the phases `calls` times. Each phase gets the result of the one before.
---@param calls integer
function PhasesSubject:batch(calls)
  local started_ns = core.now()
  local prepare = self.benchmark.prepare
  local whole = self.whole
  local sums = self.details.phases
  local all_compiling_ns = 0
  self.step = "run"
  self.result = nil
  for call = 1, calls do
    local value = self.state
    if prepare then
      value = prepare(value)
    end
    for i, phase in ipairs(self.body.phases) do
      local result, wall_ns, preempted_ns, _, handovers, waited_ns, compiling_ns =
        subjects.time_batch(self.counters, 1, phase.run, value, nil, self.counts, self.coverage)
      value = result
      self.waited_ns = self.waited_ns + waited_ns
      all_compiling_ns = all_compiling_ns + (compiling_ns or 0)
      if call == 1 then
        reset(sums[i], self)
        if i == 1 then
          reset(whole, self)
        end
      end
      add(sums[i], self, wall_ns, preempted_ns, handovers)
      add(whole, self, wall_ns, preempted_ns, handovers)
    end
    -- Only the last result is kept, so that no earlier one stays alive during the next call.
    if call == calls then
      self.result = value
    end
  end
  local busy_ns = core.now() - started_ns - whole.preempted_ns
  local heap_bytes = collectgarbage("count") * 1024
  local has_helpers = whole.preempted_ns > 0 and self:has_helpers()
  return whole.wall_ns,
    whole.preempted_ns,
    busy_ns,
    heap_bytes,
    whole.counts,
    whole.coverage,
    whole.handovers,
    has_helpers,
    self.details,
    all_compiling_ns
end

return M
