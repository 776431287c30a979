--- Finds what Tab can complete in the REPL: its commands and their flags, event names and Lua names.
local events = require "luaperf.counters.events"
local options_of = require "luaperf.cli.repl.options"
local sysfs = require "luaperf.counters.sysfs"
local text = require "luaperf.util.text"

local M = {}

--- A chain of __index tables is followed only this far, because it may be a cycle.
local MAX_INDEX_DEPTH = 8

--- The event names are slow to list, so that is done on first use.
---@type string[]?
local event_names

--- Returns the words that begin with `start`, each with `prefix` in front.
---@param words string[]
---@param start string
---@param prefix string
---@return string[]
local function starting_with(words, start, prefix)
  local matches = {}
  for _, word in ipairs(words) do
    if word:sub(1, #start) == start then
      table.insert(matches, prefix .. word)
    end
  end
  return matches
end

--- Returns whether a key can follow a dot, and is not a metamethod.
---@param key any
---@return boolean
local function is_field_name(key)
  return type(key) == "string" and key:find("^[%a_][%w_]*$") ~= nil and not key:find("^__")
end

--- Returns the fields that indexing a value would find, without running any of its code.
---@param value any
---@return table<string, any>
local function fields_of(value)
  local fields = {}
  for _ = 1, MAX_INDEX_DEPTH do
    if type(value) == "table" then
      for key, field in next, value do
        if is_field_name(key) and fields[key] == nil then
          fields[key] = field
        end
      end
    end
    local meta = debug.getmetatable(value)
    value = meta and rawget(meta, "__index")
  end
  return fields
end

---@param line string
---@return boolean
local function ends_inside_string(line)
  local without_escapes = line:gsub("\\.", "")
  local without_closed_strings = without_escapes:gsub("([\"']).-%1", "")
  return without_closed_strings:find("[\"']") ~= nil
end

--- Completes the last name in a comma-separated list of events.
---@param word string
---@return string[]
local function complete_event(word)
  event_names = event_names or events.names(sysfs.at(), true)
  local earlier, start = word:match("^(.*,)(.*)$")
  return starting_with(event_names, start or word, earlier or "")
end

--- Completes the last name in a chain such as "perf.st".
---@param word string
---@param globals table
---@return string[]
local function complete_lua_name(word, globals)
  local tail = word:reverse():match("^[%w_.:]*"):reverse()
  -- Two dots are the operator, so the chain starts after them.
  local chain = tail:gsub("^.*%.%.", "")
  local value = globals
  for name in chain:gmatch("([%w_]+)[.:]") do
    value = fields_of(value)[name]
  end
  local start = chain:match("[%w_]*$")
  return starting_with(text.keys(fields_of(value)), start, word:sub(1, #word - #start))
end

--- Returns the words that could replace the one at the cursor.
---@param line string The line up to the cursor.
---@param word string The end of that line, which is to be replaced.
---@param commands table<string, luaperf.ReplCommand>
---@param globals table
---@return string[]
function M.matches(line, word, commands, globals)
  local command_text = line:match("^ *(:.*)") or line:match("^ *[%w_]+ *= *(:.*)") or ""
  local name = command_text:match("^:(%a+) ")
  local flags = commands[name] and commands[name].flags and options_of.declared(commands[name].flags)
  local last_flag = flags and flags[line:match(" (%-[%a-]+)[= ] *%S*$")]
  local wants_event = name == "events" or name == "list" or (last_flag and last_flag._target == "events")
  if command_text:find("^:%a*$") then
    return starting_with(text.keys(commands), word:sub(2), ":")
  elseif flags and word:find("^%-%-%a*$") then
    return starting_with(text.keys(flags), word, "")
  elseif last_flag and last_flag.completions then
    return starting_with(last_flag.completions, word, "")
  elseif wants_event or ends_inside_string(line) then
    return complete_event(word)
  end
  return complete_lua_name(word, globals)
end

return M
