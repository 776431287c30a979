--- Sorts, compares and wraps strings, in the same way in every locale.
local core = require "luaperf.core"

local M = {}

--- Sorts a list in place by its bytes. The `<` operator would follow the host's locale.
---@param list string[]
---@return string[] list
function M.sort(list)
  table.sort(list, core.precedes)
  return list
end

--- Returns the keys of a table, sorted.
---@param map table<string, any>
---@return string[]
function M.keys(map)
  local keys = {}
  for key in pairs(map) do
    keys[#keys + 1] = key
  end
  return M.sort(keys)
end

--- Returns the values of a table, in the order of their keys.
---@generic T
---@param map table<string, T>
---@return T[]
function M.values(map)
  local values = {}
  for i, key in ipairs(M.keys(map)) do
    values[i] = map[key]
  end
  return values
end

--- Returns a sort key by which "n=20" comes before "n=100": each number is prefixed with its length.
---@param name string
---@return string
function M.natural(name)
  return (name:gsub("[0-9]+", function(digits)
    return ("%04d"):format(#digits) .. digits
  end))
end

---@param character string
---@return string
local function escape(character)
  return ("\\x%02x"):format(character:byte(-1))
end

--- Returns the text as one line of valid UTF-8, with every control character escaped, so that a
--- terminal obeys nothing in it.
---@param text string
---@return string
function M.printable(text)
  local without_ascii_controls = core.utf8(text):gsub("[\0-\31\127]", escape)
  return (without_ascii_controls:gsub("\xc2[\x80-\x9f]", escape))
end

--- Breaks text into lines at spaces. A word that is longer than a line is broken too, unless it has a path with
--- its line, which an editor could then not jump to.
---@param text string
---@param columns integer
---@param is_strict boolean? No line may be wider, so such a path is broken too.
---@return string[]
function M.wrap(text, columns, is_strict)
  local lines = {}
  local line = ""
  local used = 0
  local function end_line()
    table.insert(lines, line)
    line = ""
    used = 0
  end
  for paragraph in text:gsub("\t", " "):gmatch("[^\n]+") do
    for gap, word in M.printable(paragraph):gmatch("( *)([^ ]+)") do
      local piece = gap .. word
      if used > 0 and used + #gap + core.width(word) > columns then
        end_line()
        piece = word
      end
      local stays_whole = not is_strict and word:find("[%w%]]:%d") ~= nil
      for character in piece:gmatch(utf8.charpattern) do
        local width = core.width(character)
        if used + width > columns and not stays_whole then
          end_line()
        end
        line = line .. character
        used = used + width
      end
    end
    end_line()
  end
  return lines
end

--- Returns whether a name contains `filter`, as a Lua pattern or as plain text.
---@param name string
---@param filter string
---@return boolean
function M.matches(name, filter)
  local is_pattern, found = pcall(string.find, name, filter)
  if is_pattern and found then
    return true
  end
  return name:find(filter, 1, true) ~= nil
end

--- Returns some names with commas between them. Those beyond the limit are only counted.
---@param names string[]
---@param limit integer
---@return string
function M.some_of(names, limit)
  if #names <= limit then
    return table.concat(names, ", ")
  end
  return ("%s and %d more"):format(table.concat(names, ", ", 1, limit), #names - limit)
end

return M
