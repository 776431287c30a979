--- Matches the rows that `perf stat` printed to the events that it was asked to count.
local events_of = require "luaperf.counters.events"
local reading = require "luaperf.agent.reading"

local M = {}

local ENOENT = 2

--- perf prints a clock to 10 µs, so the printed value is at most this far from the true one.
local CLOCK_ROUNDING_NS = 5000

--- perf may cut a percentage down to a whole number, which loses up to this share.
local SHARE_ROUNDING = 0.01

--- One line of the output of `perf stat -x` with tabs: a value, its unit, the event, how long that was counted,
--- and which percentage of the time this is.
local ROW = "^([^\t]+)\t([^\t]*)\t([^\t]+)\t([0-9]+)\t([0-9.,]+)"

---@class luaperf.PerfRow
---@field event string
---@field value integer? The count as perf scaled it. A clock's is in nanoseconds.
---@field absent string? Why there is no value: "not supported" or "not counted".
---@field run_ns number How long the event was counted.
---@field share number The share of the time in which the event was counted, from 0 to 1.

--- perf runs in the C locale, but a script that wraps it may give it one with a decimal comma.
---@param field string
---@return number?
local function decimal(field)
  return field:find("^[0-9.,]+$") and tonumber((field:gsub(",", "."))) or nil
end

---@param field string
---@param unit string
---@return integer?
local function count_in(field, unit)
  local value = decimal(field)
  if value and unit == "msec" then
    value = value * 1e6
  end
  if math.type(value) == "float" then
    value = math.floor(value + 0.5)
  end
  return value and math.tointeger(value)
end

--- Returns the lines of perf's output that have an event's count, or the reason why there is none.
---@param output string
---@return luaperf.PerfRow[]
function M.rows(output)
  local rows = {}
  for line in output:gmatch("[^\n]+") do
    local field, unit, event, run_ns, percent = line:match(ROW)
    if field and decimal(percent) then
      local row = { event = event, run_ns = tonumber(run_ns), share = decimal(percent) / 100 }
      row.value = count_in(field, unit)
      row.absent = field:match("^<(.+)>$")
      if row.value or row.absent then
        table.insert(rows, row)
      end
    end
  end
  return rows
end

--- Returns an event's name as perf takes it and prints it, with its modifier.
---@param event luaperf.Event
---@return string
function M.spelling(event)
  local name = event.spelling or event.name
  if not event.mode then
    return name
  elseif name:find("/$") then
    return name .. event.mode
  end
  return name .. ":" .. event.mode
end

--- Splits a name into the event and its mode. The PMU that a hybrid CPU wraps around it is removed,
--- so "cpu_core/cycles/u" gives "cycles" and "u".
---@param name string
---@return string base
---@return string mode It is empty if the name has no modifier.
local function split_name(name)
  local base, mode = events_of.split_modifier(name)
  mode = mode or ""
  local inner = base:match("^cpu_%l+/([^=]*)/$") or base:match("^armv%d[%w_]*/([^=]*)/$")
  if inner then
    local inner_base, inner_mode = split_name(inner)
    return inner_base, inner_mode .. mode
  elseif base == "cpu-cycles" then
    return "cycles", mode
  end
  return base, mode
end

--- Returns an event's rows. A hybrid CPU has one for each kind of core.
---@param rows luaperf.PerfRow[]
---@param event luaperf.Event
---@return luaperf.PerfRow[]
---@return boolean user_only It is true if perf added :u, as it does without permission for the kernel.
local function rows_of(rows, event)
  local wanted = M.spelling(event)
  local base, mode = split_name(wanted)
  local pmu_prefix = wanted:match("^[^/]*/") or ""
  local exact = {}
  local user_only = {}
  for _, row in ipairs(rows) do
    local row_base, row_mode = split_name(row.event)
    if row_base == base and row.event:sub(1, #pmu_prefix) == pmu_prefix then
      if row_mode == mode then
        table.insert(exact, row)
      elseif mode == "" and row_mode == "u" then
        table.insert(user_only, row)
      end
    end
  end
  if #exact == 0 and #user_only > 0 then
    return user_only, true
  end
  return exact, false
end

--- Makes one count of an event's rows. On a hybrid CPU each row is scaled to the whole run, so their
--- sum is too high. Their mean, weighted by how long each ran, is the sum of the raw counts scaled once.
---@param rows luaperf.PerfRow[]
---@return integer? count It is nil if no row has a value.
---@return number coverage
local function combine(rows)
  local values = {}
  local weighted_sum = 0.0
  local total_run_ns = 0
  local share = 0
  for _, row in ipairs(rows) do
    if row.value then
      local run_ns = row.run_ns
      table.insert(values, row.value)
      weighted_sum = weighted_sum + (row.value + 0.0) * run_ns
      total_run_ns = total_run_ns + run_ns
      share = share + row.share
    end
  end
  if #values < 2 or total_run_ns == 0 then
    return values[1], math.min(math.max(share, SHARE_ROUNDING), 1)
  end
  local ran_throughout = share > 1 - SHARE_ROUNDING * #values
  return math.floor(weighted_sum / total_run_ns + 0.5), ran_throughout and 1 or share
end

--- Returns a clock's count to the nanosecond. Its row's run time is the same figure, not rounded.
---@param count integer
---@param row luaperf.PerfRow
---@return integer
local function unrounded_clock(count, row)
  if math.abs(row.run_ns - count) <= CLOCK_ROUNDING_NS then
    return row.run_ns --[[@as integer]]
  end
  return count
end

--- Says why an event has no count that can be used.
---@param event luaperf.Event
---@param row luaperf.PerfRow?
---@param user_only boolean
---@return string
local function why_missing(event, row, user_only)
  local reasons = require "luaperf.counters.reasons"
  if not row then
    return "perf printed no count for it; try the native backend"
  end
  local unsupported = row.absent == "not supported"
  local needs_kernel = event.kernel_only or (unsupported and not event.hardware)
  if user_only and needs_kernel then
    -- Counting the kernel needs a kernel.perf_event_paranoid of 1 or less.
    return reasons.not_permitted(1)
  elseif unsupported then
    return "perf says <not supported>: " .. reasons.refusal(event, ENOENT, "", 2)
  elseif row.absent then
    local reason = "the counters were never on while the process ran, or it never had a turn"
    return ("perf says <%s>: %s"):format(row.absent, reason)
  end
  -- What remains is duration_time, which perf measures on the wall clock.
  return "perf includes the time in which the counters were off; use task-clock or perf.now"
end

---@param event luaperf.Event
---@param user_only boolean
---@return string?
local function note_on(event, user_only)
  if event.switches then
    return "includes the waits for perf's answers"
  elseif user_only and event.unit ~= "ns" then
    return reading.USER_ONLY
  end
  return event.note
end

--- Returns the counts in perf's output, and the reason for each event that has none.
---@param output string
---@param events luaperf.Event[] The events that perf was asked to count.
---@return luaperf.Counted
function M.parse(output, events)
  local all_rows = M.rows(output)
  local counted = { counts = {}, coverage = {}, missing = {}, notes = {} }
  for _, event in ipairs(events) do
    local rows, user_only = rows_of(all_rows, event)
    local count, coverage = combine(rows)
    local misleading = (user_only and event.kernel_only) or event.spelling == "duration_time"
    if not count or misleading then
      counted.missing[event.name] = why_missing(event, rows[1], user_only)
    else
      counted.counts[event.name] = event.unit == "ns" and unrounded_clock(count, rows[1]) or count
      counted.notes[event.name] = note_on(event, user_only)
      if coverage < 1 then
        counted.coverage[event.name] = coverage
      end
    end
  end
  return counted
end

return M
