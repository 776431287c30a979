--- The small pieces of text that all reports write in the same way.
local core = require "luaperf.core"
local number = require "luaperf.util.number"
local runtimes = require "luaperf.results.runtimes"
local text = require "luaperf.util.text"

local M = {}

local SHORT_HASH_DIGITS = 10

--- A longer text is cut before it is looked at, since a line of generated code may have megabytes.
local MAX_BYTES = 2000

--- Returns a count with its noun, such as "1 sample" or "2,000 samples".
---@param count integer
---@param noun string
---@return string
function M.counted(count, noun)
  return ("%s %s%s"):format(number.whole(count), noun, count == 1 and "" or "s")
end

--- Returns the runtimes of some results, such as "Lua 5.1, Lua 5.4 and LuaJIT 2.1".
---@param items { lua: string? }[]
---@return string
function M.runtimes(items)
  local names = runtimes.of(items)
  local last = table.remove(names) or ""
  return #names > 0 and table.concat(names, ", ") .. " and " .. last or last
end

--- Returns the end of a title, such as ", on Lua 5.4 and LuaJIT 2.1". It is empty if no runtime was chosen.
---@param items { lua: string?, lua_from: string? }[]
---@return string
function M.on_runtimes(items)
  return runtimes.any_chosen(items) and ", on " .. M.runtimes(items) or ""
end

--- Returns a change with its sign, such as "+41.0 µs".
---@param change number
---@param unit string
---@return string
function M.signed(change, unit)
  return (change > 0 and "+" or "") .. number.quantity(change, unit)
end

---@param commit string
---@return string
function M.short_hash(commit)
  return commit:sub(1, SHORT_HASH_DIGITS)
end

--- Returns printable text that fits some columns. What does not fit is cut from its end.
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

return M
