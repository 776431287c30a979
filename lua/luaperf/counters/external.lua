--- Starts, switches and ends an external `perf stat`. It gives its counts only when it ends.
---
--- To switch perf is to turn its counters on or off. A function that fails returns nil, a message and an errno.
local core = require "luaperf.core"
local fs = require "luaperf.util.fs"
local perf_output = require "luaperf.counters.perf_output"
local programs = require "luaperf.agent.programs"
local reading = require "luaperf.counters.reading"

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

--- Turns perf's counters on or off, and waits for its answer.
---@param perf luaperf.PerfStat
---@param on boolean
---@return boolean? switched
---@return string? message
---@return integer? errno
function M.switch(perf, on)
  local switched, what, errno, log = perf:switch(on)
  if not switched then
    return nil, failure_message("perf", what, log), errno
  end
  return true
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

--- Ends perf, and returns its counts.
---@param perf luaperf.PerfStat It is closed, whatever happens.
---@param events luaperf.Event[] The events that it was started with.
---@return luaperf.Counted?
---@return string? message
---@return integer? errno
function M.collect(perf, events)
  local _ <close> = perf
  return M.counted(events, perf:finish())
end

--- Works like `collect`, but adds the counts to a Reading, and the reasons and notes to its layout.
---@param perf luaperf.PerfStat
---@param events luaperf.Event[]
---@param layout luaperf.Layout
---@param into luaperf.Reading
---@return luaperf.Reading?
---@return string? message
---@return integer? errno
function M.finish(perf, events, layout, into)
  local counted, message, errno = M.collect(perf, events)
  if not counted then
    return nil, message, errno
  end
  reading.add_counts(into, counted)
  for name, reason in pairs(counted.missing) do
    layout.missing[name] = reason
  end
  for name, note in pairs(counted.notes) do
    layout.notes[name] = note
  end
  return into
end

return M
