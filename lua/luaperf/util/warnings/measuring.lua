--- The words of the warnings about a measurement. Each says what is doubtful, and what would help.
local number = require "luaperf.util.number"

---@type luaperf.Wordings
local M = {}

---@param ns number
---@return string
local function time(ns)
  return number.quantity(ns, "ns")
end

---@param count number
---@return string
local function bytes(count)
  return number.quantity(count, "bytes")
end

function M.too_fast(values)
  local words = "too fast to resolve: even an empty function takes %s; repeat the work inside run"
  return words:format(time(values.empty_call_ns))
end

function M.slower_than_budget(values)
  local remedy = "raise --time"
  if values.processes == 1 then
    remedy = "that call is the only sample; raise --time, or set --processes for an interval"
  end
  return ("one call is slower than the whole budget of %s: %s"):format(time(values.budget_ns), remedy)
end

function M.few_processes(values)
  local noun = values.processes == 1 and "process" or "processes"
  local flag = values.processes_given and "--processes" or "--time"
  return ("measured in only %d %s, so it is uncertain; raise %s"):format(values.processes, noun, flag)
end

function M.collector_changed(values)
  local words = "'gc' is %s, but the code left the collector %s; remove its call of collectgarbage"
  return words:format(values.asked, values.found)
end

function M.varying_time()
  return "the time varies widely; raise --time, or stop other work on this machine"
end

function M.preempted(values)
  -- The share is rounded down to a tenth, so that cases which met the same load get the same words.
  local share = math.floor(values.share * 10) / 10
  local words = "other work had the CPU for over %s of the time; that time is left out, "
    .. "but the work also slows this code by emptying the CPU's caches, so stop it if you can"
  return words:format(number.percent(share))
end

function M.preemption_charged(values)
  local words = "other threads or processes had the CPU for %s of the time; that time is included, "
    .. "because they may work for this code; if they do not, stop them and measure again"
  return words:format(number.percent(values.share))
end

function M.left_running(values)
  local words = "the command left processes running, which were killed, so the time leaves out their work; "
  if values.has_bash_redirect then
    return words .. "sh reads `&>` as `&` and then `>`, so write `>FILE 2>&1`"
  end
  return words .. "end the command with `wait`, or start a server in setup"
end

function M.slow_first_call(values)
  local words = "the first call took %s but later ones %s, and the time is that of the later ones; "
    .. "if run uses up its input, make a fresh one for each call in prepare"
  return words:format(time(values.first_ns), time(values.later_ns))
end

function M.prepare_allocates(values)
  local words = "prepare allocates %s and run %s, so part of run's garbage is collected during prepare, "
    .. "which is not timed; reuse a table in prepare"
  return words:format(bytes(values.prepare_bytes), bytes(values.run_bytes))
end

function M.other_threads()
  return "the code works in other threads or processes, which the counts leave out; rely on the time"
end

function M.growing_heap(values)
  local words = "the heap kept growing (by %s), so the time leaves out the cost of collecting it later; "
    .. "raise --time, or keep less data alive"
  return words:format(bytes(values.growth_bytes))
end

function M.single_spike(values)
  local words = "near call %d the code took %s longer than usual, but only once; "
    .. "if that cost comes again later, raise --time to include it"
  return words:format(values.call, time(values.excess_ns))
end

function M.cost_depends_on_age(values)
  local words = "a call took %s in a long-lived process but %s in fresh ones; "
    .. "set --warmup, or reset state in prepare"
  return words:format(time(values.long_lived_ns), time(values.fresh_ns))
end

function M.shared_heap()
  return "in one process rivals share a heap, and pay for each other's garbage; use perf.run for a verdict"
end

return M
