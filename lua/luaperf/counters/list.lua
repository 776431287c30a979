--- Implements perf.list, which gives the events that have a name here and tries whether each works.
local check = require "luaperf.agent.check"
local events = require "luaperf.counters.events"
local grid = require "luaperf.util.grid"
local counting = require "luaperf.agent.counting"
local scopes = require "luaperf.counters.scope"
local spelling = require "luaperf.agent.spelling"
local sysfs = require "luaperf.counters.sysfs"
local text = require "luaperf.util.text"

local M = {}

--- Closing a tracepoint takes some 60 ms, so they are tried only if no more than this many match.
local MAX_TRIED_TRACEPOINTS = 10

--- A longer name gets a line to itself.
local MAX_NAME_COLUMNS = 44

--- The column "works" takes this much of a line, with the gaps beside it.
local WORKS_COLUMNS = 11

---@class luaperf.ListedEvent: luaperf.NamedEvent
---@field works boolean? It is nil for a tracepoint that was not tried.
---@field reason string? Why it does not work, and what would help.

--- Tries to open an event. Returns why it cannot be counted here, or nil if it can.
---@param name string
---@param scope? luaperf.Scope
---@param machine? luaperf.Sysfs
---@return string?
function M.obstacle(name, scope, machine)
  local event = events.parse(name, true, machine)[1]
  if event.unknown then
    return "it needs a unit mask or another term, as in NAME:MASK; see the CPU's manual"
  end
  -- An event of a whole CPU package, such as its energy, cannot be counted for one thread.
  local counts_a_package = event.encodings[1] and event.encodings[1].package_cpus
  if counts_a_package then
    scope = scopes.of({ cpus = "all" }) or scope
  end
  local _ <close>, layout = counting.some({ event }, scope)
  return layout.missing[name]
end

--- Numbers the distinct reasons why events do not work, and makes a footnote of each.
---@param listed luaperf.ListedEvent[]
---@return table<string, string> marks For each reason, its mark, such as "[1]".
---@return string[] footnotes
local function footnotes_for(listed)
  local marks = {}
  local footnotes = {}
  local any_untried = false
  for _, event in ipairs(listed) do
    if event.works == nil then
      any_untried = true
    elseif event.reason and not marks[event.reason] then
      marks[event.reason] = ("[%d]"):format(#footnotes + 1)
      table.insert(footnotes, grid.note(marks[event.reason], event.reason))
    end
  end
  if any_untried then
    local footnote = "? was not tried; narrow the pattern to %d tracepoints"
    table.insert(footnotes, footnote:format(MAX_TRIED_TRACEPOINTS))
  end
  return marks, footnotes
end

---@param listed luaperf.ListedEvent[]
---@param marks table<string, string>
---@return string
local function render_table(listed, marks)
  local name_columns = #"event"
  for _, event in ipairs(listed) do
    name_columns = math.max(name_columns, math.min(#event.name, MAX_NAME_COLUMNS))
  end
  local rows = { { "event", "works", "description" } }
  for _, event in ipairs(listed) do
    local name = event.name
    if #name > name_columns then
      table.insert(rows, { name })
      name = ""
    end
    local works = "?"
    if event.works then
      works = "yes"
    elseif event.reason then
      works = "no " .. marks[event.reason]
    end
    local description = event.description == "" and "-" or event.description
    grid.add_wrapped_row(rows, { name, works }, description, grid.columns() - name_columns - WORKS_COLUMNS)
  end
  return grid.render(rows, "l")
end

---@param listed luaperf.ListedEvent[] Its metatable may have a `hint`, which is shown last.
---@return string
local function show(listed)
  local marks, footnotes = footnotes_for(listed)
  local hint = getmetatable(listed).hint
  if hint then
    table.insert(footnotes, hint)
  end
  local shown = #listed > 0 and render_table(listed, marks) or "no event matches"
  if #footnotes == 0 then
    return shown
  end
  return shown .. "\n\n" .. table.concat(footnotes, "\n")
end

---@param event luaperf.NamedEvent
---@param pattern string
---@return boolean
local function matches(event, pattern)
  if pattern == event.kind or text.matches(event.name, pattern) then
    return true
  end
  return spelling.lower(event.name):find(spelling.lower(pattern), 1, true) ~= nil
end

--- Returns the events that match, as a list that prints as a table.
---@param pattern? string A kind, a Lua pattern, or part of a name in any letter case.
---@param machine? luaperf.Sysfs
---@return luaperf.ListedEvent[]
function M.list(pattern, machine)
  if pattern ~= nil then
    check.value(pattern, check.of_type("string"), "list: pattern")
  end
  machine = machine or sysfs.at()
  local listed = {}
  local tracepoints = 0
  for _, event in ipairs(events.named(machine, true, pattern ~= nil)) do
    if not pattern or matches(event, pattern) then
      local also = event.alias and (" (also %s)"):format(event.alias) or ""
      table.insert(listed, { name = event.name, kind = event.kind, description = event.description .. also })
      if event.kind == "tracepoint" then
        tracepoints = tracepoints + 1
      end
    end
  end
  for _, event in ipairs(listed) do
    if event.kind ~= "tracepoint" or tracepoints <= MAX_TRIED_TRACEPOINTS then
      event.reason = M.obstacle(event.name, nil, machine)
      event.works = not event.reason
    end
  end
  local hint
  if not pattern and machine:tracing() then
    hint = "Tracepoints are listed when a pattern is given, such as sched:"
  end
  return setmetatable(listed, { __tostring = show, hint = hint })
end

return M
