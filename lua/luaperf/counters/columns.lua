--- The columns of `luaperf periodic`: events, the -m accumulator, and --expr expressions.
local check = require "luaperf.util.check"
local errors = require "luaperf.util.errors"
local text = require "luaperf.util.text"

local M = {}

---@class luaperf.Column
---@field name string
---@field unit string?
---@field computed boolean? A float, not a count.
---@field value fun(reading: luaperf.Reading, seconds: number): number?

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

--- A letter for each event, applied in order to an accumulator that starts at 0 in each period.
---@param letters string
---@param events luaperf.Event[]
---@return luaperf.Column? column Nil if a leading "n" turns the math off.
function M.accumulator(letters, events)
  local stray, surplus = letters:match("[^tasmdzinT]"), letters:sub(#events + 1)
  if stray then
    errors.fail("-m %s: each letter must be one of t, a, s, m, d, z, i, n and T", check.show(letters))
  elseif not surplus:find("^[Tz]?[in]*$") then
    errors.fail(
      "-m %s: there are %d events, and only one T or z may follow the last",
      check.show(letters),
      #events
    )
  end
  local previous = 0.0
  local function value(reading)
    local sum = 0.0
    for i = 1, #letters do
      local letter, count = letters:sub(i, i), events[i] and reading[events[i].name]
      if not count and letter:find("[tasmd]") then
        return nil
      end
      sum = OPERATIONS[letter](sum, count and count + 0.0, previous)
    end
    previous = sum
    return sum
  end
  return not letters:find("^n") and { name = "result", computed = true, value = value } or nil
end

--- Puts a variable in the place of each event's name, which is seldom a Lua name.
---@param code string
---@param events luaperf.Event[]
---@return string code
---@return table<string, string> used Variable: event.
local function with_variables(code, events)
  local longest_first, used = table.move(events, 1, #events, 1, {}), {}
  table.sort(longest_first, function(a, b)
    return #a.name > #b.name
  end)
  for i, event in ipairs(longest_first) do
    for _, spelling in ipairs({ event.name, (event.name:gsub("[^%w_]", "_")) }) do
      local pattern = "%f[%w_]"
        .. spelling:gsub("%p", "%%%0")
        .. (spelling:find("[%w_]$") and "%f[^%w_]" or "")
      code = code:gsub(pattern, function()
        used["__" .. i] = event.name
        return " __" .. i .. " "
      end)
    end
  end
  return code, used
end

--- Such as "ipc=instructions/cycles". It also has `seconds` and `math`.
---@param definition string
---@param events luaperf.Event[]
---@return luaperf.Column
function M.expression(definition, events)
  local name, code = definition:match("^ *([^= ]+) *=(.*)$")
  if not name then
    errors.fail("--expr %s must be NAME=EXPRESSION, as in ipc=instructions/cycles", check.show(definition))
  end
  local known, ones, source, used = { "seconds" }, {}, with_variables(code, events)
  for i, event in ipairs(events) do
    known[i + 1], ones[event.name] = event.name, 1
  end
  local variables = setmetatable({ math = math }, {
    __index = function(_, word)
      errors.fail("'%s' is not one of the events%s", word, text.suggest(word, known))
    end,
  })
  local compiled, message = load("return " .. source, "=expression", "t", variables)
  local function evaluate(reading, seconds)
    variables.seconds = seconds
    for variable, event in pairs(used) do
      variables[variable] = reading[event] + 0.0
    end
    return pcall(compiled --[[@as function]])
  end
  local works, result = false, message
  if compiled then
    works, result = evaluate(ones, 1.0)
  end
  if not works or type(result) ~= "number" then
    errors.fail("--expr %s: %s", check.show(definition), works and "it must give a number" or result)
  end
  local function value(reading, seconds)
    for _, event in pairs(used) do
      if not reading[event] then
        return nil
      end
    end
    return tonumber((select(2, evaluate(reading, seconds))))
  end
  return { name = name, computed = true, value = value }
end

---@param events luaperf.Event[]
---@param letters string?
---@param expressions string[]
---@return luaperf.Column[]
function M.all(events, letters, expressions)
  local columns, taken =
    { letters and M.accumulator(letters, events) }, { timestamp = true, elapsed_ns = true, coverage = true }
  for i, event in ipairs(columns[1] and {} or events) do
    local function value(reading)
      return reading[event.name]
    end
    columns[i] = { name = event.name, unit = event.unit, value = value }
  end
  for _, definition in ipairs(expressions) do
    columns[#columns + 1] = M.expression(definition, events)
  end
  for _, column in ipairs(columns) do
    if taken[column.name] then
      errors.fail("--expr: the name '%s' is taken", column.name)
    end
    taken[column.name] = true
  end
  return columns
end

return M
