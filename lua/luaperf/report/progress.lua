--- Shows on standard error how far a run is: a bar on a terminal, and elsewhere a line for each case.
local core = require "luaperf.core"
local text = require "luaperf.util.text"

local M = {}

local STDERR = 2
local BAR_COLUMNS = 20
local REDRAW_NS = 200000000

--- A bar erases itself, but a line in a log stays. So a run that is shorter than this gets no lines.
local SHORTEST_LOGGED_NS = 1e9

local ERASE_TO_END = "\27[K"

--- A case takes about this multiple of its time. The finished cases correct that guess.
local USUAL_OVERRUN = 1.2

---@param ns number
---@return string
local function show_duration(ns)
  local seconds = math.ceil(ns / 1e9)
  if seconds < 100 then
    return seconds .. " s"
  elseif seconds < 6000 then
    return (seconds + 30) // 60 .. " min"
  end
  return (seconds + 1800) // 3600 .. " h"
end

---@param share number
---@return string
local function bar(share)
  local filled = math.floor(share * BAR_COLUMNS)
  return ("█"):rep(filled) .. ("░"):rep(BAR_COLUMNS - filled)
end

--- Returns an observer. Close it to take the bar off the screen.
---@return luaperf.Observer
function M.new()
  local columns = os.getenv("TERM") ~= "dumb" and core.terminal_columns(STDERR)
  -- For each case, the sum of the times of the cases before it. The last item is the total.
  local planned_before_ns = { 0 }
  local started_ns = 0
  local shown_index
  local drawn_ns = 0
  -- A run that proves longer than it seemed also logs the cases that it has passed, so that the log is whole.
  local is_logging = false
  local held_back = {}
  local observer = {}

  function observer.plan(budgets_ns)
    for i, budget_ns in ipairs(budgets_ns) do
      planned_before_ns[i + 1] = planned_before_ns[i] + budget_ns
    end
    started_ns = core.now()
    shown_index = nil
    held_back = {}
  end

  function observer.say(line)
    if columns then
      -- The cursor goes back, so that what a benchmark prints starts at the margin.
      core.write(STDERR, "\r" .. text.wrap(line, math.max(columns - 1, 2))[1] .. ERASE_TO_END .. "\r")
    else
      core.write(STDERR, text.printable(line) .. "\n")
    end
  end

  function observer.advance(index, name, share)
    local now_ns = core.now()
    local redraw_is_due = columns and now_ns >= drawn_ns + REDRAW_NS
    if index == shown_index and not redraw_is_due then
      return
    end
    shown_index = index
    drawn_ns = now_ns
    local total_ns = planned_before_ns[#planned_before_ns]
    local case_ns = planned_before_ns[index + 1] - planned_before_ns[index]
    local done_ns = planned_before_ns[index] + share * case_ns
    -- The guess weighs as much as one finished case.
    local first_case_ns = planned_before_ns[2]
    local overrun = (now_ns - started_ns + USUAL_OVERRUN * first_case_ns) / (done_ns + first_case_ns)
    local left_ns = (total_ns - done_ns) * overrun
    local count = #planned_before_ns - 1
    -- A fraction such as 3/3 would read as work that is done, while this case has only begun.
    local place = count > 1 and ("case %d of %d, "):format(index, count) or ""
    local line = ("%s%s left: %s"):format(place, show_duration(left_ns), name)
    if columns then
      observer.say(bar(done_ns / total_ns) .. " " .. line)
      return
    end
    is_logging = is_logging or now_ns - started_ns + left_ns >= SHORTEST_LOGGED_NS
    if not is_logging then
      table.insert(held_back, ("%sdone: %s"):format(place, name))
      return
    end
    for _, earlier in ipairs(held_back) do
      observer.say(earlier)
    end
    held_back = {}
    observer.say(line)
  end

  return setmetatable(observer, {
    __close = function()
      if columns and shown_index then
        core.write(STDERR, "\r" .. ERASE_TO_END)
      end
    end,
  })
end

return M
