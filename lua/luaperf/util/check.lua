--- Checks tables of options, so that a mistake names its key.
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"

local M = {}

--- What a value must be: the words for it, and the test.
---@alias luaperf.Rule { [1]: string, [2]: fun(value: any): any }

---@param name type
---@return luaperf.Rule
function M.of_type(name)
  return {
    "a " .. name,
    function(value)
      return type(value) == name
    end,
  }
end

---@param low integer
---@param high integer
---@return luaperf.Rule
function M.integer(low, high)
  return {
    ("a whole number from %d to %d"):format(low, high),
    function(value)
      return type(value) == "number" and value % 1 == 0 and value >= low and value <= high
    end,
  }
end

---@param choices string[]
---@return luaperf.Rule
function M.one_of(choices)
  return {
    "one of " .. table.concat(choices, ", "),
    function(value)
      for _, choice in ipairs(choices) do
        if value == choice then
          return true
        end
      end
    end,
  }
end

local MAX_SECONDS = 1e6

---@type luaperf.Rule
M.seconds = {
  "a number of seconds, above 0 and at most 1000000",
  function(value)
    return type(value) == "number" and value > 0 and value <= MAX_SECONDS
  end,
}

---@type luaperf.Rule
M.seconds_or_zero = {
  "a number of seconds from 0 to 1000000",
  function(value)
    return value == 0 or M.seconds[2](value)
  end,
}

---@type luaperf.Rule
M.strings = {
  "a string or a list of strings",
  function(value)
    for _, item in ipairs(tables.is_list(value) and value or { value == nil or value }) do
      if type(item) ~= "string" then
        return false
      end
    end
    return true
  end,
}

---@param value any
---@return string
function M.show(value)
  if type(value) == "string" then
    return "'" .. value:sub(1, 80) .. "'"
  elseif value == core.null then
    return "null"
  end
  local plain = value == nil or type(value) == "number" or type(value) == "boolean"
  return plain and tostring(value):gsub(",", ".") or "a " .. type(value)
end

---@param value any
---@param rule luaperf.Rule
---@param what string Names the value in a message.
function M.value(value, rule, what)
  if not rule[2](value) then
    errors.fail("%s must be %s, not %s", what, rule[1], M.show(value))
  end
end

--- Every key of `given` must have a rule, and obey it.
---@generic T: table
---@param given T?
---@param rules table<string, luaperf.Rule>
---@param where string Starts each message.
---@return T given An empty table for nil.
function M.fields(given, rules, where)
  if given == nil then
    return {}
  end
  M.value(given, M.of_type("table"), where)
  for key in pairs(given) do
    if not rules[key] then
      errors.fail("%s: unknown key %s%s", where, M.show(key), text.suggest(key, text.keys(rules)))
    end
  end
  for _, key in ipairs(text.keys(given)) do
    M.value(given[key], rules[key], ("%s: '%s'"):format(where, key))
  end
  return given
end

return M
