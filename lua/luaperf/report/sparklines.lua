--- Draws sparklines, and the live plot of `luaperf periodic --plot`, which has one for each column.
local core = require "luaperf.core"
local grid = require "luaperf.util.grid"
local number = require "luaperf.util.number"
local text = require "luaperf.util.text"

local M = {}

local STDOUT = 1
local BLOCKS = { "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█" }

--- A column keeps this many of its latest values.
local MAX_VALUES = 200

-- These are widths on the screen. The figures are the latest value and the highest, with their gaps.
local MAX_NAME_WIDTH = 24
local LATEST_WIDTH = 10
local FIGURES_WIDTH = 30

local CLEAR_TO_END_OF_LINE = "\27[K"
local MOVE_UP = "\r\27[%dA"

--- Returns the mark for a value on a scale from `low` to `high`.
---@param value number
---@param low number
---@param high number
---@return string
local function block(value, low, high)
  -- Halving keeps the difference of two huge values finite.
  local height = high > low and (value / 2 - low / 2) / (high / 2 - low / 2) or 0
  return BLOCKS[1 + math.floor(height * (#BLOCKS - 1) + 0.5)]
end

--- Draws values on a scale that starts at the lowest of them, so that a small change shows.
---@param values (number|false)[] A false value is drawn as a dot.
---@param least_span number The scale is at least this high.
---@return string
function M.fitted(values, least_span)
  local low = math.huge
  local high = -math.huge
  for _, value in ipairs(values) do
    low = math.min(low, value or low)
    high = math.max(high, value or high)
  end
  local marks = {}
  for i, value in ipairs(values) do
    marks[i] = value and block(value, low, math.max(high, low + least_span)) or "·"
  end
  return table.concat(marks)
end

--- Draws the last `width` values. The scale runs from zero, or from the lowest value if that is
--- negative, to the highest.
---@param values (number|false)[] A false value is drawn as a gap.
---@param width integer
---@return string line
---@return number highest
function M.line(values, width)
  local first = math.max(#values - width + 1, 1)
  local low = 0
  local high = 0
  for i = first, #values do
    low = math.min(low, values[i] or 0)
    high = math.max(high, values[i] or 0)
  end
  local marks = {}
  for i = first, #values do
    local value = values[i]
    table.insert(marks, value and block(value, low, high) or " ")
  end
  return table.concat(marks) .. (" "):rep(width - #marks), high
end

--- Adds a value to a column's latest ones. One that is missing, infinite or NaN becomes a gap.
---@param values (number|false)[]
---@param value number?
local function remember(values, value)
  local finite = value and value > -math.huge and value < math.huge
  table.insert(values, finite and value or false)
  if #values > MAX_VALUES then
    table.remove(values, 1)
  end
end

--- Returns a writer whose text redraws the plot in place.
---@type luaperf.SampleFormat
function M.plot(columns)
  local values = {}
  local name_width = 0
  for i, column in ipairs(columns) do
    values[i] = {}
    name_width = math.max(name_width, math.min(core.width(column.name), MAX_NAME_WIDTH))
  end
  local drawn_before = false
  return function(sample)
    -- The terminal may have been resized since the last sample.
    local screen_width = core.terminal_columns(STDOUT) or 80
    local width = math.max(math.min(screen_width - name_width - FIGURES_WIDTH, MAX_VALUES), 1)
    local colour = grid.colourful(STDOUT)
    local lines = {}
    for i, column in ipairs(columns) do
      local value = sample.values[i]
      remember(values[i], value)
      local marks, highest = M.line(values[i], width)
      local name = text.wrap(column.name, MAX_NAME_WIDTH)[1]
      local latest = value and number.quantity(value, column.unit) or "-"
      local padding = (" "):rep(name_width + LATEST_WIDTH - core.width(name) - core.width(latest))
      local line = grid.paint(marks, "green", colour)
      local scale = grid.paint("max " .. number.quantity(highest, column.unit), "dim", colour)
      lines[i] = ("%s%s %s  %s  %s%s\n"):format(name, padding, latest, line, scale, CLEAR_TO_END_OF_LINE)
    end
    local rewind = drawn_before and MOVE_UP:format(#columns) or ""
    drawn_before = true
    return rewind .. table.concat(lines)
  end
end

return M
