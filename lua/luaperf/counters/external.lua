--- Counters through an external `perf stat`. It gives its counts only at the end.
local core = require "luaperf.core"
local fs = require "luaperf.util.fs"
local open = require "luaperf.counters.open"
local reading = require "luaperf.counters.reading"
local subprocess = require "luaperf.util.subprocess"

local M = {}

local ENOENT, EPROTO = 2, 71

---@class luaperf.PerfOptions: luaperf.ScopeOptions
---@field perf string? The program; "perf".
---@field timeout number? Seconds to wait for each answer of perf's; 5.

--- The event as perf takes it.
---@param event luaperf.Event
---@return string
local function spelling(event)
  local name = event.spelling or event.name
  return name .. (event.mode and (name:find("/$") and "" or ":") .. event.mode or "")
end

--- A row's event in two parts, without the PMU that a hybrid CPU wraps around it.
---@param name string
---@return string base
---@return string mode
local function unwrap(name)
  local base, mode = name:match("^(.*/):?([uk]*)$")
  if not base then
    base, mode = name:match("^(.*):([uk]+)$")
  end
  base, mode = base or name, mode or ""
  local inner = base:match("^cpu_%l+/([^=]*)/$") or base:match("^armv%d[%w_]*/([^=]*)/$")
  if inner then
    local inner_base, inner_mode = unwrap(inner)
    return inner_base, inner_mode .. mode
  end
  return base == "cpu-cycles" and "cycles" or base, mode
end

--- The rows of an event. Unasked, an unprivileged perf adds :u to every name.
---@param rows luaperf.PerfRow[]
---@param event luaperf.Event
---@return luaperf.PerfRow[]
---@return boolean restricted
local function rows_of(rows, event)
  local wanted = spelling(event)
  local base, mode = unwrap(wanted)
  local pmu = wanted:match("^[^/]*/") or ""
  for _, accepted in ipairs({ mode, mode == "" and "u" or nil }) do
    local found = {}
    for _, row in ipairs(rows) do
      local row_base, row_mode = unwrap(row.event)
      found[#found + 1] = row_base == base and row_mode == accepted and row.event:sub(1, #pmu) == pmu and row
        or nil
    end
    if found[1] then
      return found, accepted ~= mode
    end
  end
  return {}, false
end

--- Each row of a hybrid CPU is scaled to the whole run, so their sum is too high. Their mean, weighted
--- by how long each ran, is the sum of the raw counts scaled once.
---@param rows luaperf.PerfRow[]
---@return integer? count
---@return number coverage
local function combine(rows)
  local counted, weighted, run_ns, share = {}, 0.0, 0, 0
  for _, row in ipairs(rows) do
    if row.value then
      counted[#counted + 1], share = row, share + row.share
      weighted, run_ns = weighted + (row.value + 0.0) * (row.run_ns or 1), run_ns + (row.run_ns or 1)
    end
  end
  if not counted[2] or run_ns == 0 then
    return counted[1] and counted[1].value, math.min(math.max(share, 0.01), 1)
  end
  -- Each percentage may have been cut to a whole number.
  return math.floor(weighted / run_ns + 0.5), share > 1 - 0.01 * #counted and 1 or share
end

---@param event luaperf.Event
---@param row luaperf.PerfRow?
---@param restricted boolean
---@return string
local function absence(event, row, restricted)
  local reasons = require "luaperf.counters.reasons"
  if not row then
    return "perf printed no count for it; try the native backend"
  elseif restricted and (event.kernel_only or not event.hardware and row.absent == "not supported") then
    return reasons.not_permitted(1)
  elseif row.absent == "not supported" then
    return "perf says <not supported>: " .. reasons.refusal(event, ENOENT, "", 2)
  elseif row.absent then
    return ("perf says <%s>: the counters were never on while the process ran, or it never had a turn"):format(
      row.absent
    )
  end
  return "perf includes the time in which the counters were off; use task-clock or perf.now"
end

--- Fills a Reading from perf's output.
---@param output string
---@param events luaperf.Event[] Those that perf was asked for.
---@param layout luaperf.Layout
---@param into luaperf.Reading
function M.read(output, events, layout, into)
  local all = core.perf_rows(output)
  for _, event in ipairs(events) do
    local rows, restricted = rows_of(all, event)
    local count, coverage = combine(rows)
    if not count or restricted and event.kernel_only or event.spelling == "duration_time" then
      layout.missing[event.name] = absence(event, rows[1], restricted)
    else
      -- A clock is printed to 10 µs, but its run time is the same figure in ns.
      local run_ns = event.unit == "ns" and rows[1].run_ns
      rawset(into, event.name, run_ns and math.abs(run_ns - count) <= 5000 and run_ns or count)
      reading.set_coverage(into, event.name, coverage)
      layout.notes[event.name] = event.switches and "includes the waits for perf's answers"
        or restricted and event.unit ~= "ns" and reading.USER_ONLY
        or event.note
    end
  end
end

---@param events luaperf.Event[]
---@return string list For perf's -e.
local function event_list(events)
  local items, seen = {}, {}
  for i, event in ipairs(events) do
    local opens = event.group and event.group ~= (events[i - 1] or {}).group
    local closes = event.group and event.group ~= (events[i + 1] or {}).group
    if event.group or not seen[spelling(event)] then
      items[#items + 1], seen[spelling(event)] =
        (opens and "{" or "") .. spelling(event) .. (closes and "}" or ""), true
    end
  end
  return table.concat(items, ",")
end

---@param program string
---@param what string
---@param errno integer
---@param log string
---@return nil
---@return string message
---@return integer errno
local function refusal(program, what, errno, log)
  local words =
    log:gsub("Events %a+abled\n", ""):gsub("\n *Usage: .*", ""):gsub("\n\n+", "\n"):match("^.*[^ \n]")
  local old = log:find("unknown option `control") or log:find("%-%-control") and log:find("Usage")
  local message = ("%s %s%s"):format(program, what, words and ":\n" .. words:sub(1, 2000) or "")
  return nil, message .. (old and "\nThis backend needs perf 5.10 or later." or ""), errno
end

--- Starts perf, with its counters off.
---@param events luaperf.Event[]
---@param options luaperf.PerfOptions
---@param scope? luaperf.Scope
---@return luaperf.PerfStat?
---@return string? message
---@return integer? errno
function M.start(events, options, scope)
  local program = options.perf or "perf"
  local path = program:find("/") and program or subprocess.find_program(program)
  if not (path and core.file_kind(path)) then
    return nil,
      ("%s was not found; install the package linux-perf (on Ubuntu, linux-tools-generic)"):format(program),
      ENOENT
  end
  local argv = {
    fs.absolute(path),
    "stat",
    "--delay=-1",
    "--control=fifo:ctl,ack",
    "-x",
    "\t",
    "-e",
    event_list(events),
  }
  if scope and scope.cpus then
    argv[#argv + 1] = "--cpu=" .. table.concat(scope.cpus, ",")
  else
    argv[#argv + 1] = ("--pid=%d"):format(options.pid or core.pid())
    argv[#argv + 1] = not options.inherit and "--no-inherit" or nil
  end
  local perf, what, errno, log = core.perf_stat(argv, math.ceil((options.timeout or 5) * 1e9))
  if perf then
    return perf
  end
  local _, message = refusal(program, what, errno, log)
  for _, event in ipairs(events) do
    message = message .. (event.unknown and "\n" .. event.unknown or "")
  end
  return nil, message, errno
end

--- Ends perf, and adds its counts to a Reading.
---@param perf luaperf.PerfStat
---@param events luaperf.Event[]
---@param layout luaperf.Layout
---@param into luaperf.Reading
---@return luaperf.Reading?
---@return string? message
---@return integer? errno
function M.finish(perf, events, layout, into)
  local _ <close> = perf
  local output, what, errno, log = perf:finish()
  if not output then
    return refusal("perf", what, errno, log)
  elseif not core.perf_rows(output)[1] then
    return refusal("perf", "ended without printing counts", EPROTO, output)
  end
  M.read(output, events, layout, into)
  return into
end

---@class luaperf.ExternalCounters
---@field perf luaperf.PerfStat
---@field own luaperf.Counters For the events that perf cannot count.
---@field asked luaperf.Event[]
---@field layout luaperf.Layout
local External = {}
External.__index = External

---@param on boolean
---@return boolean?, string?, integer?
function External:switch(on)
  local done, what, errno, log = self.perf:switch(on)
  if not done then
    return refusal("perf", what, errno, log)
  end
  return true
end

---@return boolean?, string?, integer?
function External:start()
  local done, message, errno = self:switch(true)
  if not done then
    return nil, message, errno
  end
  return self.own:start()
end

---@return boolean?, string?, integer?
function External:stop()
  self.own:stop()
  return self:switch(false)
end

function External.read()
  error("the perf backend gives its counts only at the end: use finish(), not read() or reset()", 2)
end
External.reset = External.read

---@param into? table
---@return luaperf.Reading?, string?, integer?
function External:finish(into)
  local done, message, errno = self:stop()
  local _ <close> = self
  if not done then
    return nil, message, errno
  end
  local own, counts = assert(self.own:finish()), reading.adopter(self.layout)(into)
  for name, count in pairs(own) do
    rawset(counts, name, count)
  end
  return M.finish(self.perf, self.asked, self.layout, counts)
end

function External:close()
  self.own:close()
  self.perf:close()
end
External.__close = External.close

---@param events luaperf.Event[]
---@param options luaperf.PerfOptions
---@param scope luaperf.Scope
---@return luaperf.ExternalCounters?
---@return luaperf.Layout|string layout Or the message.
---@return integer? errno
function M.open(events, options, scope)
  local asked, others = {}, {}
  for _, event in ipairs(events) do
    table.insert((event.source or event.missing) and others or asked, event)
  end
  -- perf needs something to count, if only so that the handle behaves as ever.
  local perf, message, errno =
    M.start(asked[1] and asked or { { name = "dummy", unit = "count", encodings = {} } }, options, scope)
  if not perf then
    return nil, message, errno
  end
  local own, own_layout = open.some(others, { places = {}, foreign = scope.foreign })
  local layout = { events = events, missing = own_layout.missing, notes = {} }
  return setmetatable({ perf = perf, own = own, asked = asked, layout = layout }, External), layout
end

return M
