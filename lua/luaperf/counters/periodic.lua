--- Readings at a fixed interval.
local check = require "luaperf.util.check"
local core = require "luaperf.core"
local counting = require "luaperf.counters"
local scopes = require "luaperf.counters.scope"
local tables = require "luaperf.util.tables"

local M = {}

---@class luaperf.PeriodicOptions: luaperf.ScopeOptions
---@field interval number? Seconds between readings; 1.
---@field count integer? Readings to take. By default, or with 0, until the process ends or for ever.
---@field delta boolean? Each reading is of its own period, not the total so far.
---@field required boolean? Fail unless every event can be counted.

local RULES = tables.merge(scopes.RULES, {
  interval = check.seconds,
  count = check.integer(0, math.maxinteger),
  delta = check.of_type("boolean"),
  required = check.of_type("boolean"),
})

---@class luaperf.Sampler
---@field counters luaperf.Counters
---@field layout luaperf.Layout
---@field options luaperf.PeriodicOptions
---@field started_ns integer
---@field taken integer
---@field ended boolean?
local Sampler = {}
Sampler.__index = Sampler

--- Starts the clock.
---@param counters luaperf.Counters Counting already.
---@param layout luaperf.Layout
---@param options luaperf.PeriodicOptions
---@return luaperf.Sampler
function M.sampler(counters, layout, options)
  return setmetatable(
    { counters = counters, layout = layout, options = options, started_ns = core.now(), taken = 0 },
    Sampler
  )
end

--- With no pid and no CPUs, it counts the whole system.
---@param names? string|string[]
---@param options luaperf.PeriodicOptions
---@return luaperf.Sampler?
---@return string? message
---@return integer? errno
function M.open(names, options)
  local scope =
    { pid = options.pid, cpus = options.cpus or not options.pid and "all" or nil, inherit = options.inherit }
  local counters, layout, errno = counting.open(names, tables.merge(scope, { required = options.required }))
  if not counters then
    return nil, layout, errno
  end
  counters:start()
  return (M.sampler(counters, layout, options))
end

--- Counted from the start, so that a late reading does not delay the next.
---@return integer
function Sampler:deadline_ns()
  return self.started_ns + math.floor((self.taken + 1) * (self.options.interval or 1) * 1e9 + 0.5)
end

--- Whether the count is reached or, with none, the process has ended.
---@return boolean
function Sampler:done()
  return self.ended or self.taken > 0 and self.taken == self.options.count
end

---@param into? table
---@return luaperf.Reading
---@return integer elapsed_ns Since the start.
function Sampler:sample(into)
  local options = self.options
  self.taken, self.ended =
    self.taken + 1, options.pid and (options.count or 0) == 0 and scopes.gone(options.pid)
  local read = options.delta and core.counters_lap or self.counters.read
  return assert(read(self.counters, into)), core.now() - self.started_ns
end

function Sampler:close()
  self.ended = true
  self.counters:close()
end
Sampler.__close = Sampler.close

---@param names? string|string[]
---@param options? luaperf.PeriodicOptions
---@return (fun(): luaperf.Reading?, integer?)? iterator
---@return string? message
---@return integer? errno
---@return luaperf.Sampler? closing For the `for` loop.
function M.periodic(names, options)
  local sampler, message, errno = M.open(names, check.fields(options, RULES, "periodic: options"))
  if not sampler then
    return nil, message, errno
  end
  local function next_reading()
    if sampler:done() then
      return sampler:close()
    end
    repeat
    until core.sleep_until(sampler:deadline_ns())
    return sampler:sample()
  end
  return next_reading, nil, nil, sampler
end

return M
