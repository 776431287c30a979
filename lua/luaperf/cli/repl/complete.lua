--- Tab completion for the REPL: its commands, event names, and Lua names.
local names = require "luaperf.counters.names"
local sysfs = require "luaperf.counters.sysfs"
local text = require "luaperf.util.text"

local M = {}

local event_names

---@param words string[]
---@param start string
---@param before string Is put in front of each.
---@return string[]
local function starting_with(words, start, before)
  local matches = {}
  for _, word in ipairs(words) do
    matches[#matches + 1] = word:sub(1, #start) == start and before .. word or nil
  end
  return matches
end

--- The names that indexing a value would find, without running any of its code.
---@param value any
---@return table<string, any>
local function fields_of(value)
  local fields = {}
  for _ = 1, 8 do
    for key, field in next, type(value) == "table" and value or {} do
      if
        type(key) == "string"
        and key:find("^[%a_][%w_]*$")
        and not key:find("^__")
        and fields[key] == nil
      then
        fields[key] = field
      end
    end
    local meta = debug.getmetatable(value)
    value = meta and rawget(meta, "__index")
  end
  return fields
end

---@param line string Up to the cursor.
---@return boolean
local function in_string(line)
  return line:gsub("\\.", ""):gsub("([\"']).-%1", ""):find("[\"']") ~= nil
end

---@param line string Up to the cursor.
---@param word string The end of it, which is to be replaced.
---@param commands string[]
---@param globals table
---@return string[]
function M.matches(line, word, commands, globals)
  if line:find("^:%a*$") then
    return starting_with(commands, word:sub(2), ":")
  elseif line:find("^:events ") or line:find("^:list ") or in_string(line) then
    event_names = event_names or names.known(sysfs.at(), true)
    local before, start = word:match("^(.*,)(.*)$")
    return starting_with(event_names, start or word, before or "")
  end
  local chain = word:reverse():match("^[%w_.:]*"):reverse():gsub("^.*%.%.", "")
  local value, start = globals, chain:match("[%w_]*$")
  for name in chain:gmatch("([%w_]+)[.:]") do
    value = fields_of(value)[name]
  end
  return starting_with(text.keys(fields_of(value)), start, word:sub(1, #word - #start))
end

return M
