--- Computes the columns that `luaperf periodic` prints: the events' counts, the result of -m, and
--- the expressions of --expr.
local check = require "luaperf.agent.check"
local errors = require "luaperf.util.errors"
local spelling = require "luaperf.agent.spelling"
local tables = require "luaperf.util.tables"

local M = {}

--- `value` is given a Reading and the seconds that it covers. It returns nil if a count is missing.
---@class luaperf.Column
---@field name string
---@field unit string?
---@field computed boolean? Its values are floats, and not counts.
---@field value fun(reading: luaperf.Reading, seconds: number): number?

--- The CSV and JSONL formats have fields of their own with these names.
local RESERVED_NAMES = { "timestamp", "elapsed_ns", "coverage" }

--- Each letter of -m returns the accumulator's new value. `previous` is the last period's result.
---@type table<string, fun(sum: number, count: number, previous: number): number>
-- stylua: ignore
local OPERATIONS = {
  t = function(_, count) return count end,
  a = function(sum, count) return sum + count end,
  s = function(sum, count) return sum - count end,
  m = function(sum, count) return sum * count end,
  d = function(sum, count) return sum / count end,
  z = function() return 0.0 end,
  i = function(sum) return sum end,
  n = function(sum) return sum end,
  T = function(sum, _, previous) return sum + previous end,
}
local NEEDS_COUNT = tables.set({ "t", "a", "s", "m", "d" })

--- Raises unless the letters of -m suit the events.
---@param letters string
---@param event_count integer
local function check_letters(letters, event_count)
  local shown = check.show(letters)
  if letters:find("[^tasmdzinT]") then
    errors.fail("-m %s: each letter must be one of t, a, s, m, d, z, i, n and T", shown)
  end
  local after_last_event = letters:sub(event_count + 1)
  if not after_last_event:find("^[Tz]?[in]*$") then
    errors.fail("-m %s: there are %d events, and only one T or z may follow the last", shown, event_count)
  end
end

--- Returns the column of -m. Its letters, one for each event, are applied in order to an accumulator
--- that starts at 0 in each period.
---@param letters string
---@param events luaperf.Event[]
---@return luaperf.Column? column It is nil if a leading "n" turns the math off.
local function new_accumulator(letters, events)
  check_letters(letters, #events)
  if letters:find("^n") then
    return nil
  end
  local previous = 0.0
  local function value(reading)
    local sum = 0.0
    for i = 1, #letters do
      local letter = letters:sub(i, i)
      local count = events[i] and reading[events[i].name]
      if NEEDS_COUNT[letter] and not count then
        return nil
      end
      sum = OPERATIONS[letter](sum, (count or 0) + 0.0, previous)
    end
    previous = sum
    return sum
  end
  return { name = "result", computed = true, value = value }
end

--- Returns a pattern that finds a name, but not inside a longer word.
---@param name string
---@return string
local function whole_word_pattern(name)
  local pattern = "%f[%w_]" .. name:gsub("%p", "%%%0")
  if name:find("[%w_]$") then
    return pattern .. "%f[^%w_]"
  end
  return pattern
end

--- Replaces each event's name by a variable, because a name such as page-faults is not one in Lua.
--- The name may also be written with underscores, as page_faults.
---@param code string
---@param events luaperf.Event[]
---@return string code
---@return table<string, string> event_names For each variable that the code uses, the name of its event.
local function with_variables(code, events)
  -- One name may be part of another, as "faults" is of "page-faults".
  local longest_first = tables.ranked(events, function(event)
    return #event.name
  end)
  local event_names = {}
  for i, event in ipairs(longest_first) do
    local variable = "__" .. i
    local with_underscores = event.name:gsub("[^%w_]", "_")
    for _, name in ipairs({ event.name, with_underscores }) do
      local replaced, times = code:gsub(whole_word_pattern(name), " " .. variable .. " ")
      code = replaced
      if times > 0 then
        event_names[variable] = event.name
      end
    end
  end
  return code, event_names
end

--- Returns the globals of an expression. Reading any name that is not set raises, with a suggestion.
---@param events luaperf.Event[]
---@return table
local function new_environment(events)
  local known = tables.join({ "seconds" }, tables.column(events, "name"))
  return setmetatable({ math = math }, {
    __index = function(_, word)
      errors.fail("'%s' is not one of the events%s", word, spelling.suggest(word, known))
    end,
  })
end

--- Returns the column for a definition such as "ipc=instructions/cycles". The expression can use the
--- events, `seconds` and `math`. Raises if it is faulty.
---@param definition string
---@param events luaperf.Event[]
---@return luaperf.Column
function M.expression(definition, events)
  local shown = check.show(definition)
  local name, code = definition:match("^ *([^= ]+) *=(.*)$")
  if not name then
    errors.fail("--expr %s must be NAME=EXPRESSION, as in ipc=instructions/cycles", shown)
  end
  local source, event_names = with_variables(code, events)
  local environment = new_environment(events)
  local compiled, message = load("return " .. source, "=expression", "t", environment)
  if not compiled then
    errors.fail("--expr %s: %s", shown, message)
  end
  ---@cast compiled function

  -- A trial in which every count is 1 finds mistakes before anything is counted.
  environment.seconds = 1.0
  for variable in pairs(event_names) do
    environment[variable] = 1.0
  end
  local ran, trial = pcall(compiled)
  if not ran then
    errors.fail("--expr %s: %s", shown, trial)
  elseif type(trial) ~= "number" then
    errors.fail("--expr %s: it must give a number", shown)
  end

  local function value(reading, seconds)
    environment.seconds = seconds
    for variable, event_name in pairs(event_names) do
      if not reading[event_name] then
        return nil
      end
      environment[variable] = reading[event_name] + 0.0
    end
    local _, result = pcall(compiled)
    return tonumber(result)
  end
  return { name = name, computed = true, value = value }
end

--- Returns the column that shows one event's count.
---@param event luaperf.Event
---@return luaperf.Column
local function count_column(event)
  local function value(reading)
    return reading[event.name]
  end
  return { name = event.name, unit = event.unit, value = value }
end

--- Returns the result of -m, or else a column for each event, and then a column for each expression.
---@param events luaperf.Event[]
---@param letters string? The argument of -m.
---@param expressions string[]
---@return luaperf.Column[]
function M.all(events, letters, expressions)
  local columns = {}
  local accumulator = letters and new_accumulator(letters, events)
  if accumulator then
    table.insert(columns, accumulator)
  else
    for _, event in ipairs(events) do
      table.insert(columns, count_column(event))
    end
  end
  for _, definition in ipairs(expressions) do
    table.insert(columns, M.expression(definition, events))
  end
  local taken = tables.set(RESERVED_NAMES)
  for _, column in ipairs(columns) do
    if taken[column.name] then
      errors.fail("--expr: the name '%s' is taken", column.name)
    end
    taken[column.name] = true
  end
  return columns
end

return M
