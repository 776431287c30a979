--- Finds JSON results in a text that also has a program's log, as when standard error went to the same file.
local errors = require "luaperf.util.errors"
local json = require "luaperf.util.json"

local M = {}

--- Every format that luaperf reads has a list of objects under one of these keys. A line of a log has not.
local LIST_KEYS = { "benchmarks", "results", "stacks" }

--- Returns whether a JSON object holds results, and so is not just a line of a log.
---@param object table
---@return boolean
local function holds_results(object)
  for _, key in ipairs(LIST_KEYS) do
    local list = object[key]
    if type(list) == "table" and type(list[1]) == "table" then
      return true
    end
  end
  return false
end

--- Returns whether the valid beginning of a damaged object is that of some results.
---@param beginning string
---@return boolean
local function begins_results(beginning)
  for _, key in ipairs(LIST_KEYS) do
    if beginning:find('"' .. key .. '"[ \t\r\n]*:[ \t\r\n]*%[') then
      return true
    end
  end
  return false
end

--- Returns the number of the line on which a position lies.
---@param text string
---@param position integer
---@return integer
local function line_at(text, position)
  local _, line_ends = text:sub(1, position - 1):gsub("\n", "")
  return line_ends + 1
end

--- Returns the position of the next object that starts a line. An indented one is a part of something else.
---@param text string
---@param from integer
---@return integer?
local function next_object(text, from)
  return text:match('[\r\n](){[ \t\r\n]*"', from)
end

--- Returns the results that a text holds as JSON, or nil if it has none. Raises if they are damaged, or if
--- there is a second set of them, because results must never be passed over.
---@param text string
---@return table? document
function M.find(text)
  local found
  local start = text:match('^[ \t\r\n]*(){[ \t\r\n]*"') or next_object(text, 1)
  while start do
    -- `position` is where the decoding stopped: at the end of the object, or at the fault.
    local object, position, fault = json.decode_object_at(text, start)
    if not object then
      if begins_results(text:sub(start, position)) then
        errors.fail("not valid JSON (%s, on line %d)", fault, line_at(text, position))
      end
      position = start
    elseif holds_results(object) then
      if found then
        errors.fail("a second set of results starts on line %d; split the file", line_at(text, start))
      end
      found = object
    end
    start = next_object(text, position)
  end
  return found
end

return M
