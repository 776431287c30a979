--- What the terminal's tables of a profile and of a difference share. Names and source are the user's text.
--- They are made printable here, and cut to fit a line.
local core = require "luaperf.core"
local grid = require "luaperf.util.grid"
local number = require "luaperf.util.number"
local text = require "luaperf.util.text"

local M = {}

--- How many functions a table shows, unless it is told otherwise.
M.DEFAULT_TOP = 15

--- The most columns that a name and a place may take.
M.NAME_COLUMNS = 36
M.PLACE_COLUMNS = 32

--- A longer text is cut before it is looked at, since a line of generated code may have megabytes.
local MAX_BYTES = 2000

---@class luaperf.ProfileTableOptions
---@field top integer? How many functions to show.
---@field colour boolean?

--- Returns a text that fits some columns. What does not fit is cut from its end.
---@param words string
---@param columns integer
---@return string
function M.cut_end(words, columns)
  local shown = text.printable(words:sub(1, MAX_BYTES))
  if core.width(shown) <= columns then
    return shown
  end
  local kept = ""
  for character in shown:gmatch(utf8.charpattern) do
    if core.width(kept .. character) >= columns then
      break
    end
    kept = kept .. character
  end
  return kept .. "…"
end

--- Does the same, but cuts from the start. The end of a path or of a dotted name says the most.
---@param words string
---@param columns integer
---@return string
function M.cut_start(words, columns)
  local shown = text.printable(words:sub(-MAX_BYTES))
  if core.width(shown) <= columns then
    return shown
  end
  repeat
    shown = shown:sub(utf8.offset(shown, 2))
  until core.width(shown) < columns
  return "…" .. shown
end

---@param name string A function's name, or a description in parentheses.
---@return string
function M.name(name)
  local cut = name:find("^%(") and M.cut_end or M.cut_start
  return cut(name, M.NAME_COLUMNS)
end

--- Returns a source with a line, such as "json.lua:120". A line of 0 is left out.
---@param source string
---@param line integer
---@return string
function M.place(source, line)
  return M.cut_start(line > 0 and ("%s:%d"):format(source, line) or source, M.PLACE_COLUMNS)
end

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

--- Returns a count with its noun, such as "1 sample" or "2,000 samples".
---@param count integer
---@param noun string
---@return string
function M.counted(count, noun)
  return ("%s %s%s"):format(number.whole(count), noun, count == 1 and "" or "s")
end

--- Joins the parts of a table's text, and adds the warnings.
---@param parts string[]
---@param warnings string[]
---@param colour boolean?
---@return string
function M.with_warnings(parts, warnings, colour)
  local notes = {}
  for i, warning in ipairs(warnings) do
    notes[i] = grid.note("warning:", text.printable(warning), "yellow", colour)
  end
  local body = table.concat(parts, "\n\n") .. "\n"
  if #notes == 0 then
    return body
  end
  return body .. "\n" .. table.concat(notes, "\n") .. "\n"
end

return M
