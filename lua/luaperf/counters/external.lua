--- Counts with an external `perf stat`, which gives its counts only when it ends.
local core = require "luaperf.core"
local fs = require "luaperf.util.fs"
local counting = require "luaperf.agent.counting"
local perf_output = require "luaperf.counters.perf_output"
local programs = require "luaperf.agent.programs"
local reading = require "luaperf.agent.reading"
local tables = require "luaperf.util.tables"

local M = {}

local ENOENT = 2
local EPROTO = 71

local DEFAULT_TIMEOUT_SECONDS = 5

--- A message quotes at most this much of what perf printed.
local MAX_LOG_BYTES = 2000

---@class luaperf.PerfOptions: luaperf.ScopeOptions
---@field perf string? The program to run. The default is "perf".
---@field timeout number? How many seconds to wait for each of perf's answers. The default is 5.

--- Returns the argument for perf's -e. Outside a group, two names for one event are given once.
---@param events luaperf.Event[]
---@return string
local function event_list(events)
  local items = {}
  local seen = {}
  for i, event in ipairs(events) do
    local spelling = perf_output.spelling(event)
    if event.group then
      local previous = events[i - 1] or {}
      local following = events[i + 1] or {}
      local opening = previous.group ~= event.group and "{" or ""
      local closing = following.group ~= event.group and "}" or ""
      table.insert(items, opening .. spelling .. closing)
    elseif not seen[spelling] then
      table.insert(items, spelling)
    end
    seen[spelling] = true
  end
  return table.concat(items, ",")
end

--- Returns the message for a failure of perf, with perf's own words.
---@param program string
---@param what string What happened, such as "exited with status 1".
---@param log string What perf printed.
---@return string
local function failure_message(program, what, log)
  local message = program .. " " .. what
  -- perf prints "Events enabled" or "Events disabled" at each switch, which says nothing about a failure.
  local words = log:gsub("Events %a+abled\n", "")
  words = words:gsub("\n *Usage: .*", "")
  words = words:gsub("\n\n+", "\n")
  local trimmed = words:match("^.*[^ \n]")
  if trimmed then
    message = message .. ":\n" .. trimmed:sub(1, MAX_LOG_BYTES)
  end
  local too_old = log:find("unknown option `control") or (log:find("%-%-control") and log:find("Usage"))
  if too_old then
    message = message .. "\nThis backend needs perf 5.10 or later."
  end
  return message
end

--- Returns the command for a perf whose counters start off, and are switched through two FIFOs.
---@param path string
---@param events luaperf.Event[]
---@param options luaperf.PerfOptions
---@param scope luaperf.Scope?
---@return string[]
local function command_line(path, events, options, scope)
  local argv = { path, "stat", "--delay=-1", "--control=fifo:ctl,ack", "-x", "\t", "-e", event_list(events) }
  if scope and scope.cpus then
    table.insert(argv, "--cpu=" .. table.concat(scope.cpus, ","))
    return argv
  end
  table.insert(argv, ("--pid=%d"):format(options.pid or core.pid()))
  if not options.inherit then
    table.insert(argv, "--no-inherit")
  end
  return argv
end

--- Starts perf, with its counters off.
---@param events luaperf.Event[]
---@param options luaperf.PerfOptions
---@param scope? luaperf.Scope
---@param spawn? function Takes the place of core.perf_stat, to start perf from a worker.
---@return luaperf.PerfStat?
---@return string? message
---@return integer? errno
function M.start(events, options, scope, spawn)
  local program = options.perf or "perf"
  local path = program:find("/") and program or programs.find(program)
  if not (path and core.file_kind(path)) then
    local remedy = "install the package linux-perf (on Ubuntu, linux-tools-generic)"
    return nil, ("%s was not found; %s"):format(program, remedy), ENOENT
  end
  local argv = command_line(fs.absolute(path), events, options, scope)
  local timeout_ns = math.ceil((options.timeout or DEFAULT_TIMEOUT_SECONDS) * 1e9)
  local perf, what, errno, log = (spawn or core.perf_stat)(argv, timeout_ns)
  if perf then
    return perf
  end
  local lines = { failure_message(program, what, log) }
  for _, event in ipairs(events) do
    if event.unknown then
      table.insert(lines, event.unknown)
    end
  end
  return nil, table.concat(lines, "\n"), errno
end

--- Returns the counts in the results of perf's `finish`.
---@param events luaperf.Event[] The events that it was started with.
---@param output string?
---@param what string
---@param errno integer
---@param log string
---@return luaperf.Counted?
---@return string? message
---@return integer? errno
function M.counted(events, output, what, errno, log)
  if not output then
    return nil, failure_message("perf", what, log), errno
  elseif #perf_output.rows(output) == 0 then
    return nil, failure_message("perf", "ended without printing counts", output), EPROTO
  end
  return perf_output.parse(output, events)
end

--- Turns perf's counters on or off, and waits for its answer.
---@param perf luaperf.PerfStat
---@param on boolean
---@return boolean? switched
---@return string? message
---@return integer? errno
local function switch(perf, on)
  local switched, what, errno, log = perf:switch(on)
  if not switched then
    return nil, failure_message("perf", what, log), errno
  end
  return true
end

--- perf needs something to count. Without events for it, it gets this one, so the handle works as usual.
---@type luaperf.Event
local DUMMY = { name = "dummy", unit = "count", encodings = {} }

--- The handle that perf.counters returns with `backend = "perf"`. It has the methods of luaperf.Counters,
--- but `read` and `reset` raise.
---@class luaperf.PerfCounters
---@field perf luaperf.PerfStat
---@field perf_events luaperf.Event[] The events that perf counts.
---@field native luaperf.Counters It counts the events of the Lua VM, which perf cannot see.
---@field layout luaperf.Layout
local PerfCounters = {}
PerfCounters.__index = PerfCounters

---@return boolean?, string?, integer?
function PerfCounters:start()
  local started, message, errno = switch(self.perf, true)
  if not started then
    return nil, message, errno
  end
  return self.native:start()
end

---@return boolean?, string?, integer?
function PerfCounters:stop()
  self.native:stop()
  return switch(self.perf, false)
end

function PerfCounters.read()
  error("the perf backend gives its counts only at the end: use finish(), not read() or reset()", 2)
end
PerfCounters.reset = PerfCounters.read

--- Stops counting, closes the handle, and returns the counts.
---@param into? table
---@return luaperf.Reading?, string?, integer?
function PerfCounters:finish(into)
  local stopped, message, errno = self:stop()
  local _ <close> = self
  if not stopped then
    return nil, message, errno
  end
  local native_counts = assert(self.native:finish())
  local counts = reading.adopter(self.layout)(into)
  for name, count in pairs(native_counts) do
    rawset(counts, name, count)
  end
  local counted
  counted, message, errno = M.counted(self.perf_events, self.perf:finish())
  if not counted then
    return nil, message, errno
  end
  reading.add_counts(counts, counted)
  self.layout.missing = tables.merge(self.layout.missing, counted.missing)
  self.layout.notes = counted.notes
  return counts
end

function PerfCounters:close()
  self.native:close()
  self.perf:close()
end
PerfCounters.__close = PerfCounters.close

--- Starts perf, and returns a handle that is stopped.
---@param events luaperf.Event[]
---@param options luaperf.PerfOptions
---@param scope luaperf.Scope
---@return luaperf.PerfCounters?
---@return luaperf.Layout|string layout The layout, or the message if there is no handle.
---@return integer? errno
function M.open(events, options, scope)
  local perf_events = {}
  local other_events = {}
  for _, event in ipairs(events) do
    -- perf is given neither the Lua VM's events, which have a `source`, nor those known to be uncountable.
    if event.source or event.missing then
      table.insert(other_events, event)
    else
      table.insert(perf_events, event)
    end
  end
  local perf, message, errno = M.start(#perf_events > 0 and perf_events or { DUMMY }, options, scope)
  if not perf then
    return nil, message, errno
  end
  local native, native_layout = counting.some(other_events, { places = {}, foreign = scope.foreign })
  local layout = { events = events, missing = native_layout.missing, notes = {} }
  local counters = { perf = perf, perf_events = perf_events, native = native, layout = layout }
  return setmetatable(counters, PerfCounters), layout
end

return M
