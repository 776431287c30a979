--- perf.counters and perf.stat.
local check = require "luaperf.util.check"
local errors = require "luaperf.util.errors"
local events = require "luaperf.counters.events"
local open = require "luaperf.counters.open"
local scopes = require "luaperf.counters.scope"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"

local M = {}

---@class luaperf.CounterOptions: luaperf.PerfOptions
---@field required boolean? Fail unless every event can be counted.
---@field backend "native"|"perf"? With "perf", an external `perf stat` counts.

M.BACKEND = check.one_of({ "native", "perf" })

local RULES = tables.merge(scopes.RULES, {
  required = check.of_type("boolean"),
  backend = M.BACKEND,
  perf = check.of_type("string"),
  timeout = check.seconds,
})

local ENOENT, EMFILE, ENFILE = 2, 24, 23
local TRIES = 5

--- Threads that start later inherit counters, but one that starts while they are being opened may
--- get some and not others. Then it is opened again.
---@param wanted luaperf.Event[]
---@param options luaperf.CounterOptions
---@return luaperf.Counters?
---@return luaperf.Layout|string layout Or the message.
---@return integer? errno
local function open_native(wanted, options)
  for try = 1, TRIES do
    local scope, message, errno = scopes.of(options)
    if not scope then
      return nil, message, errno
    end
    local counters, layout, first_errno = open.some(wanted, scope)
    local covered, complete = {}, true
    for _, place in ipairs(scope.places) do
      covered[place.pid] = true
    end
    for _, tid in ipairs(options.pid and scopes.threads(options.pid) or {}) do
      complete = complete and covered[tid]
    end
    for _, event in ipairs(not complete and wanted or {}) do
      layout.notes[event.name] =
        "threads kept starting while the counters were opened, so some may be left out"
    end
    if complete or try == TRIES then
      return counters, layout, first_errno
    end
    counters:close()
  end
  error("unreachable")
end

--- What perf could count is known only at its end, so `required` is tried on the kernel first.
---@param wanted luaperf.Event[]
---@param options luaperf.CounterOptions
---@return table? counters
---@return luaperf.Layout|string layout Or the message.
---@return integer? errno
local function open_external(wanted, options)
  if options.pid and options.cpus then
    errors.fail("counters: options: the perf backend takes 'pid' or 'cpus', not both")
  end
  local scope, message, errno = scopes.of(options)
  if not scope then
    return nil, message, errno
  end
  local counters, layout, perf_errno = require("luaperf.counters.external").open(wanted, options, scope)
  if counters and options.required then
    local _ <close>, tried = open.some(wanted, tables.merge(scope, { own = false }))
    for _, event in ipairs(wanted) do
      layout.missing[event.name] = not event.unknown and tried.missing[event.name] or nil
    end
  end
  return counters, layout, perf_errno
end

--- Fails if nothing can be counted, or if anything cannot and `all` is set.
---@param all boolean?
---@param counters luaperf.Counters?
---@param layout luaperf.Layout|string
---@param errno integer?
---@return luaperf.Counters?
---@return any layout Or the message.
---@return integer? errno
function M.vet(all, counters, layout, errno)
  local lacking = counters and #text.keys(layout.missing) or 0
  if
    counters
    and lacking > 0
    and (all or lacking == #layout.events or errno == EMFILE or errno == ENFILE)
  then
    counters:close()
    return nil,
      "cannot count " .. table.concat(require("luaperf.util.grid").by_reason(layout.missing), "; "),
      errno or ENOENT
  end
  return counters, layout, not counters and errno or nil
end

--- For luaperf's own use: perf.counters with the layout as its second result.
---@param names? string|string[]
---@param options luaperf.CounterOptions
---@return luaperf.Counters?
---@return any layout Or the message.
---@return integer? errno
function M.open(names, options)
  local external = options.backend == "perf"
  local foreign = options.pid or options.cpus
  local wanted = events.parse(names or foreign and events.KERNEL_DEFAULTS or events.DEFAULTS, external)
  return M.vet(names and options.required, (external and open_external or open_native)(wanted, options))
end

---@param names? string|string[]
---@param options? luaperf.CounterOptions
---@return luaperf.Counters?
---@return string? message
---@return integer? errno
function M.counters(names, options)
  local counters, message, errno = M.open(names, check.fields(options, RULES, "counters: options"))
  if not counters then
    return nil, message, errno
  end
  return counters
end

--- Counters for perf.stat, which calls its function even if nothing can be counted.
---@param fn function
---@param names? string|string[]
---@return luaperf.Counters
function M.for_call(fn, names)
  local meta = getmetatable(fn)
  if not (type(meta) == "table" and meta.__call) then
    check.value(fn, check.of_type("function"), "stat: fn")
  end
  return (open.some(events.parse(names or events.DEFAULTS)))
end

return M
