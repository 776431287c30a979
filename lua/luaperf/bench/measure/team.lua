--- A fresh worker for each contender, alive together and given work in turn.
local random = require "luaperf.util.random"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"

local M = {}

--- The heap's size at the start shifts an allocating body's time by a few percent, repeatably. So
--- it is drawn anew for each team, and is the same within one.
local MAX_BALLAST = 600

--- Long work goes out in pieces, each far below any sensible timeout.
local PIECE_NS = 10e6

---@class luaperf.Batch
---@field calls integer
---@field wall_ns integer
---@field preempted_ns integer
---@field busy_ns integer
---@field heap_bytes number
---@field reference_ns number? The reference workload's time, when last taken.
---@field counts table<string, integer>
---@field coverage table<string, number>
---@field phases luaperf.Batch[]? The part of it that each had.
---@field own table<string, number>? A command's own metrics, in all its calls.
---@field floored boolean? Its peak memory was too low to see.

---@class luaperf.Team
---@field host luaperf.Host
---@field settings luaperf.Settings
---@field workers luaperf.Worker[]
---@field order integer[] In which they take turns outside the timing; random, to favour none.
---@field cpu integer? To which they are pinned.
---@field user_ns number Spent so far on what the budget leaves out: setup, check and the like.
local Team = {}
Team.__index = Team

--- Use it in a `<close>` variable, and then call start.
---@param host luaperf.Host
---@param settings luaperf.Settings
---@return luaperf.Team
function M.new(host, settings)
  return setmetatable({ host = host, settings = settings, workers = {}, order = {}, user_ns = 0 }, Team)
end

--- All are twins of the first, so that a lucky or unlucky address layout is theirs alike.
--- They load at once, but set up one after another: setups may share files.
---@param contenders luaperf.Contender[]
function Team:start(contenders)
  self.order = random.order(#contenders, self.host.random)
  local ballast = math.floor(self.host.random() * (MAX_BALLAST + 1))
  for _, i in ipairs(self.order) do
    self.workers[i] = self.host.start(contenders[i], self.settings.timeout_ns, self.workers[self.order[1]])
  end
  for _, i in ipairs(self.host.load and self.order or {}) do
    self.host.load(self.workers[i])
  end
  for _, i in ipairs(self.order) do
    self.user_ns = self.user_ns + self.workers[i]:call("setup")
    self.workers[i]:post("ballast", ballast)
  end
end

--- Rivals on one CPU meet the same neighbours, caches and clock speed.
function Team:pin()
  self.cpu = self.host.cpu()
  for _, i in ipairs(self.order) do
    self.workers[i]:post("pin", self.cpu)
  end
end

---@param i integer
---@param order string
---@param ... any
---@return any ...
function Team:call(i, order, ...)
  return self.workers[i]:call(order, ...)
end

---@param i integer
---@param calls integer
---@param with_perf? boolean
---@return luaperf.Batch
function Team:batch(i, calls, with_perf)
  local wall_ns, preempted_ns, busy_ns, heap_bytes, counts, coverage, more =
    self.workers[i]:call("batch", calls, with_perf)
  local batch = more and tables.merge(more) or {}
  batch.calls, batch.wall_ns, batch.preempted_ns = calls, wall_ns, preempted_ns
  batch.busy_ns, batch.heap_bytes, batch.counts, batch.coverage = busy_ns, heap_bytes, counts, coverage
  return self.host.single and tables.copy(batch) or batch
end

--- Makes any number of calls.
---@param i integer
---@param calls integer
---@param cost_ns number Of one, roughly.
---@return luaperf.Batch[]
function Team:pieces(i, calls, cost_ns)
  local batches, piece = {}, math.ceil(math.min(PIECE_NS, self.settings.timeout_ns / 20) / cost_ns)
  for done = 0, calls - 1, piece do
    batches[#batches + 1] = self:batch(i, math.min(piece, calls - done))
  end
  return batches
end

--- The whole warm-up that the user asked for. Like a setup, it is outside the budget.
---@param i integer
---@param cost_ns number
function Team:warm_up(i, cost_ns)
  local started_ns, calls, left_ns = self.host.now(), 1, self.settings.warmup_ns
  while left_ns > 0 do
    self:pieces(i, calls, cost_ns)
    left_ns = started_ns + self.settings.warmup_ns - self.host.now()
    calls = math.min(2 * calls, math.ceil(left_ns / cost_ns))
  end
  self.user_ns = self.user_ns + self.host.now() - started_ns
end

--- Checks each worker's last result, and tears it down.
---@param last_word? fun(i: integer) Is called in between.
---@return table<string, number>[] metrics The benchmark's own, by worker.
function Team:finish(last_word)
  local taken, metrics = tables.merge(summary.RESERVED, summary.EVIDENCE, { runtime = true }), {}
  for _, event in ipairs(self.settings.events) do
    taken[event.name] = true
  end
  for _, i in ipairs(self.order) do
    local elapsed_ns
    elapsed_ns, metrics[i] = self.workers[i]:call("conclude", taken)
    self.user_ns = self.user_ns + elapsed_ns
    if last_word then
      last_word(i)
    end
  end
  for _, i in ipairs(self.order) do
    self.user_ns = self.user_ns + self.workers[i]:call("teardown")
    self.workers[i]:dismiss()
  end
  return metrics
end

function Team:close()
  for _, member in pairs(self.workers) do
    member:dismiss()
  end
  for _, member in pairs(self.workers) do
    member:close()
  end
  self.workers = {}
end
Team.__close = Team.close

return M
