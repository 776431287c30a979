--- Shows on standard error how far a run is: a bar on a terminal, else a line for each case.
local core = require "luaperf.core"
local text = require "luaperf.util.text"

local M = {}

local BAR_COLUMNS = 20
local REDRAW_NS = 200000000

--- A case takes about this multiple of its budget, until the finished ones say better.
local USUAL_STRETCH = 1.2

---@param ns number
---@return string
local function duration(ns)
  local seconds = math.ceil(ns / 1e9)
  return seconds < 100 and seconds .. " s"
    or seconds < 6000 and (seconds + 30) // 60 .. " min"
    or (seconds + 1800) // 3600 .. " h"
end

--- Close it to take the bar off the screen.
---@return luaperf.Observer
function M.new()
  local columns = os.getenv("TERM") ~= "dumb" and core.terminal_columns(2)
  local before_ns, started_ns, shown, drawn_ns = { 0 }, 0, nil, 0
  local observer = {}

  function observer.plan(budgets_ns)
    for i, budget_ns in ipairs(budgets_ns) do
      before_ns[i + 1] = before_ns[i] + budget_ns
    end
    started_ns, shown = core.now(), nil
  end

  function observer.advance(index, name, share)
    local now_ns, total_ns = core.now(), before_ns[#before_ns]
    if index == shown and (not columns or now_ns < drawn_ns + REDRAW_NS) then
      return
    end
    shown, drawn_ns = index, now_ns
    local done_ns = before_ns[index] + share * (before_ns[index + 1] - before_ns[index])
    local stretch = (now_ns - started_ns + USUAL_STRETCH * before_ns[2]) / (done_ns + before_ns[2])
    local line = ("[%d/%d] %s left: %s"):format(
      index,
      #before_ns - 1,
      duration((total_ns - done_ns) * stretch),
      name
    )
    if columns then
      local filled = math.floor(done_ns / total_ns * BAR_COLUMNS)
      line = ("█"):rep(filled) .. ("░"):rep(BAR_COLUMNS - filled) .. " " .. line
      -- The cursor goes back, so what a benchmark prints starts at the margin.
      core.write(2, "\r" .. text.wrap(line, math.max(columns - 1, 2))[1] .. "\27[K\r")
    else
      core.write(2, text.printable(line) .. "\n")
    end
  end

  return setmetatable(observer, {
    __close = function()
      if columns and shown then
        core.write(2, "\r\27[K")
      end
    end,
  })
end

return M
