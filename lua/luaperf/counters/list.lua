--- perf.list: the events that have a name here, and whether each can be counted.
local check = require "luaperf.util.check"
local core = require "luaperf.core"
local events = require "luaperf.counters.events"
local fs = require "luaperf.util.fs"
local generic = require "luaperf.counters.generic"
local grid = require "luaperf.util.grid"
local open = require "luaperf.counters.open"
local scopes = require "luaperf.counters.scope"
local sysfs = require "luaperf.counters.sysfs"
local text = require "luaperf.util.text"

local M = {}

--- Closing a tracepoint takes some 60 ms, so only this many are tried.
local MAX_TRIED_TRACEPOINTS = 10

---@class luaperf.ListedEvent
---@field name string
---@field kind "lua"|"software"|"hardware"|"cache"|"pmu"|"vendor"|"tracepoint"
---@field description string
---@field works boolean? Nil for a tracepoint that was not tried.
---@field reason string? Why not, and what would help.

---@param machine luaperf.Sysfs
---@param with_tracepoints boolean
---@return luaperf.ListedEvent[]
local function known_events(machine, with_tracepoints)
  local all, vendor = {}, core.vendor_events() or {}
  for i, known in ipairs(generic.list) do
    local also = known.alias and " (also " .. known.alias .. ")" or ""
    all[i] = { name = known.name, kind = known.kind, description = known.description .. also }
  end
  for _, pmu in ipairs(machine:pmus()) do
    for _, alias in ipairs(sysfs.aliases(pmu)) do
      local description = ("Event of the %s PMU: %s"):format(
        pmu.name,
        fs.line(pmu.path .. "/events/" .. alias)
      )
      all[#all + 1] = { name = ("%s/%s/"):format(pmu.name, alias), kind = "pmu", description = description }
    end
  end
  for _, name in ipairs(text.keys(vendor)) do
    all[#all + 1] = { name = name, kind = "vendor", description = vendor[name] }
  end
  for _, name in ipairs(with_tracepoints and machine:tracepoints() or {}) do
    all[#all + 1] = { name = name, kind = "tracepoint", description = "Kernel tracepoint" }
  end
  return all
end

--- Why an event cannot be counted here; nil if it can.
---@param name string
---@param scope? luaperf.Scope
---@param machine? luaperf.Sysfs
---@return string?
function M.obstacle(name, scope, machine)
  local event = events.parse(name, true, machine)[1]
  if event.unknown then
    return "it needs a unit mask or another term, as in NAME:MASK; see the CPU's manual"
  end
  local packaged = event.encodings[1] and event.encodings[1].package_cpus
  local _ <close>, layout = open.some({ event }, packaged and scopes.of({ cpus = "all" }) or scope)
  return layout.missing[name]
end

---@param listed luaperf.ListedEvent[]
---@return string
local function show(listed)
  local rows, reasons, numbers, width, untried = { { "event", "works", "description" } }, {}, {}, 5, false
  for _, event in ipairs(listed) do
    width, untried = math.max(width, math.min(#event.name, 44)), untried or event.works == nil
  end
  for _, event in ipairs(listed) do
    if event.reason and not numbers[event.reason] then
      numbers[event.reason] = ("[%d]"):format(#reasons + 1)
      reasons[#reasons + 1] = grid.note(numbers[event.reason], event.reason)
    end
    local name, works =
      event.name, event.works and "yes" or event.reason and "no " .. numbers[event.reason] or "?"
    if #name > width then
      rows[#rows + 1], name = { name }, ""
    end
    for _, line in
      ipairs(text.wrap(event.description == "" and "-" or event.description, grid.COLUMNS - width - 11))
    do
      rows[#rows + 1], name, works = { name, works, line }, "", ""
    end
  end
  reasons[#reasons + 1] = untried
      and ("? was not tried; narrow the pattern to %d tracepoints"):format(MAX_TRIED_TRACEPOINTS)
    or nil
  reasons[#reasons + 1] = getmetatable(listed).hint
  return (listed[1] and grid.render(rows, "l") or "no event matches")
    .. (reasons[1] and "\n\n" or "")
    .. table.concat(reasons, "\n")
end

---@param pattern? string Text, or a Lua pattern, in a name; or a kind. Letter case is ignored.
---@param machine? luaperf.Sysfs
---@return luaperf.ListedEvent[]
function M.list(pattern, machine)
  if pattern ~= nil then
    check.value(pattern, check.of_type("string"), "list: pattern")
  end
  machine = machine or sysfs.at()
  local listed, tracepoints = {}, 0
  for _, event in ipairs(known_events(machine, pattern ~= nil)) do
    local wanted = not pattern or pattern == event.kind or text.matches(event.name, pattern)
    if wanted or text.lower(event.name):find(text.lower(pattern), 1, true) then
      listed[#listed + 1], tracepoints = event, tracepoints + (event.kind == "tracepoint" and 1 or 0)
    end
  end
  for _, event in ipairs(listed) do
    if event.kind ~= "tracepoint" or tracepoints <= MAX_TRIED_TRACEPOINTS then
      event.reason = M.obstacle(event.name, nil, machine)
      event.works = not event.reason
    end
  end
  local hint = not pattern
    and machine:tracing()
    and "Tracepoints are listed when a pattern is given, such as sched:"
  return setmetatable(listed, { __tostring = show, hint = hint or nil })
end

return M
