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

--- Returns a sort key by which "n=20" comes before "n=100": each number is prefixed with its length.
---@param name string
---@return string
function M.natural(name)
  return (name:gsub("[0-9]+", function(digits)
    return ("%04d"):format(#digits) .. digits
  end))
end

--- Converts ASCII letters to lower case. string.lower would follow the host's locale.
---@param text string
---@return string
function M.lower(text)
  return (text:gsub("[A-Z]", function(letter)
    return string.char(letter:byte() + 32)
  end))
end

--- Returns the number of edits that turn one word into another. An edit inserts, deletes or replaces
--- a byte, or swaps two neighbours.
---@param a string
---@param b string
---@return integer
local function edit_distance(a, b)
  -- Place j of row i is the distance between the first i bytes of `a` and the first j of `b`.
  local two_above = {}
  local above = {}
  for j = 0, #b do
    above[j] = j
  end
  for i = 1, #a do
    local row = { [0] = i }
    for j = 1, #b do
      local replacements = a:byte(i) == b:byte(j) and 0 or 1
      row[j] = math.min(above[j] + 1, row[j - 1] + 1, above[j - 1] + replacements)
      local swapped = i > 1 and j > 1 and a:byte(i) == b:byte(j - 1) and a:byte(i - 1) == b:byte(j)
      if swapped then
        row[j] = math.min(row[j], two_above[j - 2] + 1)
      end
    end
    two_above = above
    above = row
  end
  return above[#b]
end

--- Returns how far a typed word is from a known one. A word that is part of the known one counts as
--- one or two edits, however much of it is left out.
---@param typed string
---@param known string
---@return number
local function typing_distance(typed, known)
  if #typed > 2 and known:find(typed, 1, true) then
    return 2 - #typed / #known
  end
  return edit_distance(typed, known)
end

--- Returns the end of a message about an unknown word, such as " (did you mean 'time'?)".
---@param word any
---@param known string[]
---@return string hint It is empty if `known` is.
function M.suggest(word, known)
  local typed = M.lower(tostring(word):sub(1, 80))
  local nearest
  local least = math.huge
  for _, candidate in ipairs(known) do
    local distance = typing_distance(typed, M.lower(candidate))
    if distance < least then
      nearest = candidate
      least = distance
    end
  end
  if not nearest then
    return ""
  elseif least <= #typed / 2 then
    return (" (did you mean '%s'?)"):format(nearest)
  end
  return (" (the nearest is '%s')"):format(nearest)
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

--- Breaks text into lines at spaces. A word that is longer than a line is broken too.
---@param text string
---@param columns integer
---@return string[]
function M.wrap(text, columns)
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
      for character in piece:gmatch(utf8.charpattern) do
        local width = core.width(character)
        if used + width > columns then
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
