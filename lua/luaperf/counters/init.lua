--- perf.counters and perf.stat.
local check = require "luaperf.util.check"
local events = require "luaperf.counters.events"
local open = require "luaperf.counters.open"

local M = {}

---@class luaperf.CounterOptions
---@field required boolean? Fail unless every event can be counted.

local RULES = { required = check.of_type("boolean") }

---@param names? string|string[]
---@param options? luaperf.CounterOptions
---@return luaperf.Counters?
---@return string? message
---@return integer? errno
function M.counters(names, options)
  options = check.fields(options, RULES, "counters: options")
  local wanted = events.parse(names or events.DEFAULTS)
  local counters, layout, errno = open.some(wanted)
  local lacking = #require("luaperf.util.text").keys(layout.missing)
  if lacking == #wanted or lacking > 0 and options.required and names then
    counters:close()
    return nil,
      "cannot count " .. table.concat(require("luaperf.util.grid").by_reason(layout.missing), "; "),
      errno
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
