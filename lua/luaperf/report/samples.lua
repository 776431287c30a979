--- The ways in which `luaperf periodic` prints a sample.
local core = require "luaperf.core"
local grid = require "luaperf.util.grid"
local number = require "luaperf.util.number"
local text = require "luaperf.util.text"

local M = {}

---@class luaperf.Sample
---@field values table<integer, number> By column; nil for what could not be counted.
---@field coverage table<string, number>? The shares below 1.
---@field elapsed_ns integer

---@alias luaperf.SampleWriter fun(sample: luaperf.Sample): string

--- Its second result is a header.
---@alias luaperf.SampleFormat fun(columns: luaperf.Column[]): luaperf.SampleWriter, string?

---@return number seconds Since 1970, to the microsecond.
local function timestamp()
  return core.unix_now() // 1000 / 1e6
end

--- That of Android's `perf periodic`: a space before each count, and none before the result of -m.
---@type luaperf.SampleFormat
function M.plain(columns)
  local parts = {}
  return function(sample)
    for i, column in ipairs(columns) do
      local gap = i == 1 and column.computed and "" or " "
      parts[i] = gap .. (column.computed and number.fixed(sample.values[i] or (0 / 0), 6) or sample.values[i])
    end
    return table.concat(parts) .. "\n"
  end
end

---@type luaperf.SampleFormat
function M.csv(columns)
  local names = {}
  for i, column in ipairs(columns) do
    names[i] = column.name
  end
  return function(sample)
    return core.csv(timestamp(), sample.elapsed_ns, table.unpack(sample.values, 1, #columns))
  end,
    core.csv("timestamp", "elapsed_ns", table.unpack(names))
end

---@type luaperf.SampleFormat
function M.jsonl(columns)
  return function(sample)
    ---@type table<string, any>
    local record = { timestamp = timestamp(), elapsed_ns = sample.elapsed_ns, coverage = sample.coverage }
    for i, column in ipairs(columns) do
      record[column.name] = sample.values[i] or core.null
    end
    return core.json(record) .. "\n"
  end
end

local BLOCKS = { "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█" }
local HISTORY = 200

--- The last `width` values, from zero (or the lowest, if that is negative) to the highest.
---@param history (number|false)[]
---@param width integer
---@return string line
---@return number highest
function M.sparkline(history, width)
  local first, low, high, marks = math.max(#history - width + 1, 1), 0, 0, {}
  for i = first, #history do
    low, high = math.min(low, history[i] or 0), math.max(high, history[i] or 0)
  end
  for i = first, #history do
    local value = history[i]
    marks[#marks + 1] = value
        and BLOCKS[1 + math.floor(high > low and (value - low) / (high - low) * 7 + 0.5 or 0)]
      or " "
  end
  return table.concat(marks) .. (" "):rep(width - #marks), high
end

--- Redraws a line for each column in place.
---@type luaperf.SampleFormat
function M.plot(columns)
  local histories, name_width, drawn = {}, 0, false
  for i, column in ipairs(columns) do
    histories[i], name_width = {}, math.max(name_width, math.min(core.width(column.name), 24))
  end
  return function(sample)
    local lines, screen, colour = {}, core.terminal_columns(1) or 80, grid.colourful(1)
    local width = math.max(math.min(screen - name_width - 30, HISTORY), 1)
    for i, column in ipairs(columns) do
      local value, history, name = sample.values[i], histories[i], text.wrap(column.name, 24)[1]
      history[#history + 1] = value and value - value == 0 and value or false
      if #history > HISTORY then
        table.remove(history, 1)
      end
      local marks, highest = M.sparkline(history, width)
      local latest = value and number.quantity(value, column.unit) or "-"
      lines[i] = ("%s%s %s  %s  %s\27[K\n"):format(
        name,
        (" "):rep(name_width + 10 - core.width(name) - core.width(latest)),
        latest,
        grid.paint(marks, "green", colour),
        grid.paint("max " .. number.quantity(highest, column.unit), "dim", colour)
      )
    end
    local rewind = drawn and ("\r\27[%dA"):format(#columns) or ""
    drawn = true
    return rewind .. table.concat(lines)
  end
end

return M
