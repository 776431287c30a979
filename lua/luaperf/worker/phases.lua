--- Makes a subject run the phases of a benchmark, each call of each in a window of its own. So the
--- collector's work is charged to the phase in which it comes, and the phases add up to the whole.
local core = require "luaperf.core"

local M = {}

--- Adds one window to a sum. A count that any window lost is lost.
---@param sum table
---@param subject luaperf.Subject
---@param wall_ns integer
---@param preempted_ns integer
---@param first boolean
local function add(sum, subject, wall_ns, preempted_ns, first)
  local counts, coverage = sum.counts, sum.coverage
  if first then
    sum.wall_ns, sum.preempted_ns = 0, 0
    for name in pairs(coverage) do
      coverage[name] = nil
    end
    for name in pairs(counts) do
      counts[name] = nil
    end
    for name in pairs(subject.counts) do
      counts[name] = 0
    end
  end
  for name, count in pairs(counts) do
    counts[name] = subject.counts[name] and count + subject.counts[name]
    if coverage[name] or subject.coverage[name] then
      local covered_ns = (coverage[name] or 1) * sum.wall_ns + (subject.coverage[name] or 1) * wall_ns
      coverage[name] = covered_ns / math.max(sum.wall_ns + wall_ns, 1)
    end
  end
  sum.wall_ns, sum.preempted_ns = sum.wall_ns + wall_ns, sum.preempted_ns + preempted_ns
end

---@param subject luaperf.Subject|table
---@param body luaperf.Body
function M.adapt(subject, body)
  local whole, more = { counts = {}, coverage = {} }, { phases = {} }
  for i in ipairs(body.phases) do
    more.phases[i] = { counts = {}, coverage = {} }
  end

  function subject.batch(self, calls)
    local started_ns, prepare = core.now(), self.benchmark.prepare
    self.step, self.result = "run", nil
    for call = 1, calls do
      local value = self.state
      if prepare then
        value = prepare(value)
      end
      for i, phase in ipairs(body.phases) do
        local wall_ns, preempted_ns
        value, wall_ns, preempted_ns =
          core.time_batch(self.counters, 1, phase.run, value, nil, self.counts, self.coverage)
        add(more.phases[i], self, wall_ns, preempted_ns, call == 1)
        add(whole, self, wall_ns, preempted_ns, call == 1 and i == 1)
      end
      if call == calls then
        self.result = value
      end
    end
    local busy_ns, heap_bytes = core.now() - started_ns - whole.preempted_ns, collectgarbage("count") * 1024
    return whole.wall_ns, whole.preempted_ns, busy_ns, heap_bytes, whole.counts, whole.coverage, more
  end
end

return M
