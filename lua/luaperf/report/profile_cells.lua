--- The cells that the tables of a profile share.
local grid = require "luaperf.util.grid"
local number = require "luaperf.util.number"
local tables = require "luaperf.util.tables"
local wording = require "luaperf.report.wording"

local M = {}

--- A name or a line of code keeps this share of the width, however long the places beside it are.
local LEAST_SHARE = 0.2

--- Formats a cost. No cost at all is a dash, because it means only that no sample fell there.
---@param value number
---@param unit string
---@return string
function M.cost(value, unit)
  return value == 0 and "-" or number.quantity(value, unit)
end

--- Formats a part of a whole as a percentage with one decimal.
---@param part number
---@param whole number
---@return string
function M.share(part, whole)
  if part == 0 or whole == 0 then
    return ""
  end
  return number.fixed(part / whole * 100, 1) .. "%"
end

--- Returns a source with a line, such as "json.lua:120". A line of 0 is left out. It is never cut, so that an editor
--- can jump to it.
---@param place { source: string, line: integer }
---@return string
function M.place(place)
  return place.line > 0 and ("%s:%d"):format(place.source, place.line) or place.source
end

---@param name string A function's name, or a description in parentheses.
---@param columns integer
---@return string
local function cut_name(name, columns)
  local cut = name:find("^%(") and wording.cut_end or wording.cut_start
  return cut(name, columns)
end

--- Returns the room that a table's other columns leave for one of them.
---@param titles string[]
---@param rows luaperf.Cell[][]
---@param column integer
---@return integer
function M.room(titles, rows, column)
  local room = grid.columns()
  for other, width in ipairs(grid.widths(tables.join({ titles }, rows))) do
    room = other == column and room or room - width - grid.GAP
  end
  return math.max(room, math.floor(grid.columns() * LEAST_SHARE))
end

--- Cuts the names in one column of some rows to the room that it has, in place.
---@param titles string[]
---@param rows luaperf.Cell[][]
---@param column integer
---@return luaperf.Cell[][] rows
function M.fit_names(titles, rows, column)
  local room = M.room(titles, rows, column)
  for _, row in ipairs(rows) do
    local name = row[column]
    if type(name) == "string" then
      row[column] = cut_name(name, room)
    else
      row[column] = { wording.cut_end(name[1], room), style = name.style }
    end
  end
  return rows
end

return M
