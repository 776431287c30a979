--- Checks what a caller of perf.counters asks for. agent/counting.lua opens it.
---
--- The words of this folder: A PMU is a unit that has counters. A hybrid CPU has several kinds of core, with a PMU
--- for each. A generic event has the same name on every machine, a raw event is given by the CPU's number for it,
--- and a vendor event by its name in the CPU's manual. A tracepoint is a named place in the kernel's code.
local check = require "luaperf.agent.check"
local counting = require "luaperf.agent.counting"
local errors = require "luaperf.util.errors"
local events = require "luaperf.counters.events"
local scopes = require "luaperf.counters.scope"
local tables = require "luaperf.util.tables"

local M = {}

---@class luaperf.CounterOptions: luaperf.PerfOptions
---@field required boolean? If true, opening fails unless every event can be counted.
---@field backend "native"|"perf"? With "perf", an external `perf stat` does the counting.

M.BACKEND = check.one_of({ "native", "perf" })

local RULES = tables.merge(scopes.RULES, {
  required = check.of_type("boolean"),
  backend = M.BACKEND,
  perf = check.of_type("string"),
  timeout = check.seconds,
})

--- Returns the options of perf.counters. Raises if they break its rules.
---@param options? luaperf.CounterOptions
---@return luaperf.CounterOptions
function M.checked(options)
  return check.fields(options, RULES, "counters: options")
end

--- Returns the events with some names, or those that are counted by default.
---@param names? string|string[]
---@param options luaperf.CounterOptions
---@return luaperf.Event[]
function M.events_for(names, options)
  -- The Lua VM cannot be counted from outside its process.
  local defaults = (options.pid or options.cpus) and events.KERNEL_DEFAULTS or events.DEFAULTS
  return events.parse(names or defaults, options.backend == "perf")
end

--- Starts an external perf. What perf could count is known only when it ends, so with `required`
--- the events are first tried on the kernel.
---@param wanted luaperf.Event[]
---@param options luaperf.CounterOptions
---@return table? counters
---@return luaperf.Layout|string layout The layout, or the message if there are no counters.
---@return integer? errno
function M.open_with_perf(wanted, options)
  if options.pid and options.cpus then
    errors.fail("counters: options: the perf backend takes 'pid' or 'cpus', not both")
  end
  local scope, message, errno = scopes.of(options)
  if not scope then
    return nil, message, errno
  end
  local counters, layout, perf_errno = require("luaperf.counters.external").open(wanted, options, scope)
  if counters and options.required then
    local _ <close>, trial = counting.some(wanted, tables.merge(scope, { own = false }))
    for _, event in ipairs(wanted) do
      -- A name that luaperf does not know is left for perf to judge.
      if not event.unknown then
        layout.missing[event.name] = trial.missing[event.name]
      end
    end
  end
  return counters, layout, perf_errno
end

return M
