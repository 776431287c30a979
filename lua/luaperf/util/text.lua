--- Strings, handled the same way in every locale.
local core = require "luaperf.core"

local M = {}

---@param list string[] Sorted in place, by bytes: `<` would follow the host's locale.
---@return string[] list
function M.sort(list)
  table.sort(list, core.precedes)
  return list
end

---@param map table<string, any>
---@return string[]
function M.keys(map)
  local keys = {}
  for key in pairs(map) do
    keys[#keys + 1] = key
  end
  return M.sort(keys)
end

--- A key by which "n=20" sorts before "n=100".
---@param name string
---@return string
function M.natural(name)
  return (name:gsub("[0-9]+", function(digits)
    return ("%04d"):format(#digits) .. digits
  end))
end

---@param text string
---@return string
function M.lower(text)
  return (text:gsub("[A-Z]", function(letter)
    return string.char(letter:byte() + 32)
  end))
end

--- Edits between two words, where swapping two neighbours is one edit.
---@param a string
---@param b string
---@return integer
local function distance(a, b)
  local older, above = {}, {}
  for j = 0, #b do
    above[j] = j
  end
  for i = 1, #a do
    local row = { [0] = i }
    for j = 1, #b do
      row[j] = math.min(above[j] + 1, row[j - 1] + 1, above[j - 1] + (a:byte(i) == b:byte(j) and 0 or 1))
      if i > 1 and j > 1 and a:byte(i) == b:byte(j - 1) and a:byte(i - 1) == b:byte(j) then
        row[j] = math.min(row[j], older[j - 2] + 1)
      end
    end
    older, above = above, row
  end
  return above[#b]
end

--- The end of a message about an unknown word.
---@param word any
---@param known string[]
---@return string hint Such as " (did you mean 'time'?)"; empty when nothing is known.
function M.suggest(word, known)
  local wanted = M.lower(tostring(word):sub(1, 80))
  local best, least = nil, math.huge
  for _, candidate in ipairs(known) do
    local lower = M.lower(candidate)
    local edits = #wanted > 2 and lower:find(wanted, 1, true) and 2 - #wanted / #lower
      or distance(wanted, lower)
    if edits < least then
      best, least = candidate, edits
    end
  end
  if not best then
    return ""
  end
  return (least <= #wanted / 2 and " (did you mean '%s'?)" or " (the nearest is '%s')"):format(best)
end

--- One line of valid UTF-8 with nothing in it that a terminal would obey.
---@param text string
---@return string
function M.printable(text)
  local function escape(character)
    return ("\\x%02x"):format(character:byte(-1))
  end
  return (core.utf8(text):gsub("[\0-\31\127]", escape):gsub("\xc2[\x80-\x9f]", escape))
end

--- Breaks text into lines at spaces, and inside a word that is longer than a line.
---@param text string
---@param columns integer
---@return string[]
function M.wrap(text, columns)
  local lines = {}
  for paragraph in text:gsub("\t", " "):gmatch("[^\n]+") do
    local line, used = "", 0
    for gap, word in M.printable(paragraph):gmatch("( *)([^ ]+)") do
      if used > 0 and used + #gap + core.width(word) > columns then
        lines[#lines + 1], line, used, gap = line, "", 0, ""
      end
      for character in (gap .. word):gmatch(utf8.charpattern) do
        local width = core.width(character)
        if used + width > columns then
          lines[#lines + 1], line, used = line, "", 0
        end
        line, used = line .. character, used + width
      end
    end
    lines[#lines + 1] = line
  end
  return lines
end

--- Whether a name contains `filter`, as plain text or as a Lua pattern.
---@param name string
---@param filter string
---@return boolean
function M.matches(name, filter)
  local valid, found = pcall(string.find, name, filter)
  return (valid and found or name:find(filter, 1, true)) ~= nil
end

--- What PowerShell's ">" writes.
---@param bytes string
---@return string
local function from_utf16(bytes)
  local unit, high = bytes:byte() == 0xff and "<I2" or ">I2", nil
  return (
    bytes:sub(3, #bytes // 2 * 2):gsub("..", function(two)
      local code, pending = unit:unpack(two), high
      high = code >> 10 == 0x36 and code or nil
      return high and "" or utf8.char(pending and 0x10000 + ((pending & 0x3ff) << 10 | code & 0x3ff) or code)
    end)
  )
end

--- A file's text as UTF-8 without a byte order mark.
---@param bytes string
---@return string
function M.from_file(bytes)
  if bytes:find("^\xff\xfe") or bytes:find("^\xfe\xff") then
    return from_utf16(bytes)
  end
  return bytes:find("^\xef\xbb\xbf") and bytes:sub(4) or bytes
end

return M
