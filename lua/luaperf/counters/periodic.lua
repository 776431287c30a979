--- Implements perf.periodic, which reads counters at a fixed interval.
local check = require "luaperf.agent.check"
local core = require "luaperf.core"
local counting = require "luaperf.agent.counting"
local scopes = require "luaperf.counters.scope"
local tables = require "luaperf.util.tables"

local M = {}

---@class luaperf.PeriodicOptions: luaperf.ScopeOptions
---@field interval number? The seconds between readings. The default is 1.
---@field count integer? How many readings to take. By default, or with 0, they go on until the process ends.
---@field delta boolean? If true, each reading covers its own period, and not the total so far.
---@field required boolean? If true, opening fails unless every event can be counted.

local RULES = tables.merge(scopes.RULES, {
  interval = check.seconds,
  count = check.integer(0, math.maxinteger),
  delta = check.of_type("boolean"),
  required = check.of_type("boolean"),
})

--- A sampler takes readings, and knows when the next is due. Its caller does the waiting.
---@class luaperf.Sampler
---@field counters luaperf.Counters
---@field layout luaperf.Layout
---@field options luaperf.PeriodicOptions
---@field started_ns integer
---@field taken integer How many readings it has taken.
---@field ended boolean? It was closed, or its process has ended.
local Sampler = {}
Sampler.__index = Sampler

--- Returns a sampler whose schedule starts now.
---@param counters luaperf.Counters They are already started.
---@param layout luaperf.Layout
---@param options luaperf.PeriodicOptions
---@return luaperf.Sampler
function M.sampler(counters, layout, options)
  return setmetatable(
    { counters = counters, layout = layout, options = options, started_ns = core.now(), taken = 0 },
    Sampler
  )
end

--- Opens and starts counters, and returns their sampler. With no pid and no CPUs, it counts the whole system.
---@param names? string|string[]
---@param options luaperf.PeriodicOptions
---@return luaperf.Sampler?
---@return string? message
---@return integer? errno
function M.open(names, options)
  local cpus = options.cpus
  if not cpus and not options.pid then
    cpus = "all"
  end
  local counters, layout, errno = counting.open(names, tables.merge(options, { cpus = cpus }))
  if not counters then
    return nil, layout, errno
  end
  counters:start()
  return (M.sampler(counters, layout, options))
end

--- Returns when the next reading is due. That is counted from the start, so that a late reading does
--- not delay the ones after it.
---@return integer
function Sampler:deadline_ns()
  local seconds = (self.taken + 1) * (self.options.interval or 1)
  return self.started_ns + math.floor(seconds * 1e9 + 0.5)
end

--- Returns whether `count` readings were taken or, if there is no count, the process has ended.
---@return boolean
function Sampler:done()
  return self.ended or (self.taken > 0 and self.taken == self.options.count)
end

--- Takes a reading now.
---@param into? table
---@return luaperf.Reading
---@return integer elapsed_ns The time since the start.
function Sampler:sample(into)
  local options = self.options
  self.taken = self.taken + 1
  -- This is checked before reading, so that the last reading has the process's final counts.
  if options.pid and (options.count or 0) == 0 then
    self.ended = scopes.gone(options.pid)
  end
  -- counters_lap returns the counts since the last lap, and `read` those since the start.
  local read = options.delta and core.counters_lap or self.counters.read
  return assert(read(self.counters, into)), core.now() - self.started_ns
end

function Sampler:close()
  self.ended = true
  self.counters:close()
end
Sampler.__close = Sampler.close

--- Implements perf.periodic. Its results are meant for a generic `for`.
---@param names? string|string[]
---@param options? luaperf.PeriodicOptions
---@return (fun(): luaperf.Reading?, integer?)? iterator
---@return string? message
---@return integer? errno
---@return luaperf.Sampler? closing The `for` loop closes it when it ends.
function M.periodic(names, options)
  local sampler, message, errno = M.open(names, check.fields(options, RULES, "periodic: options"))
  if not sampler then
    return nil, message, errno
  end
  local function next_reading()
    if sampler:done() then
      return sampler:close()
    end
    local due = false
    while not due do -- A signal cuts a sleep short.
      due = core.sleep_until(sampler:deadline_ns())
    end
    return sampler:sample()
  end
  return next_reading, nil, nil, sampler
end

return M
