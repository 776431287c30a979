--- Checks options and decoded files against rules, so that a mistake names its place. Both the tool and the
--- agent use it.
local core = require "luaperf.agent.core"
local spelling = require "luaperf.agent.spelling"

local M = {}

--- A rule says what a value must be. It holds a description, such as "a string", and then a test.
---@class luaperf.Rule
---@field [1] string
---@field [2] fun(value: any): any
---@field fields table<string, luaperf.Rule>? The rules for the fields of a table, by key.
---@field required string[]? The fields that it must have.
---@field items luaperf.Rule? The rule for all that it holds under other keys.
---@field choices any[]? The values that it allows, if they are few.

--- Above this, a float no longer holds every whole number.
M.MAX_WHOLE = 9007199254740992

--- Returns whether a value is a number other than NaN and the infinities.
---@param value any
---@return boolean
function M.is_finite(value)
  return type(value) == "number" and math.abs(value + 0.0) < math.huge
end

--- Returns whether a decoded value is a JSON object.
---@param value any
---@return boolean
function M.is_object(value)
  return type(value) == "table" and value[1] == nil
end

--- Returns whether a value is a table whose keys are exactly 1 to n.
---@param value any
---@return boolean
function M.is_list(value)
  if type(value) ~= "table" then
    return false
  end
  local size = 0
  for _ in pairs(value) do
    size = size + 1
    if value[size] == nil then
      return false
    end
  end
  return true
end

--- Returns the rule that a value has a Lua type.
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

--- Returns the rule that a value is a whole number from `low` to `high`. A float such as 2.0 is one.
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

--- Returns the rule that a value is one of the given words.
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
      return false
    end,
    choices = choices,
  }
end

--- Returns the rule for a decoded JSON object. A field without a rule is allowed, since it may come from a
--- later version.
---@param fields table<string, luaperf.Rule>
---@param ... string The fields that are required.
---@return luaperf.Rule
function M.object(fields, ...)
  return { "an object", M.is_object, fields = fields, required = { ... } }
end

--- Returns the rule for a decoded JSON object whose values are all of one kind.
---@param rule luaperf.Rule
---@return luaperf.Rule
function M.map_of(rule)
  return { "an object", M.is_object, items = rule }
end

--- Returns the rule for a list whose items are all of one kind.
---@param rule luaperf.Rule
---@return luaperf.Rule
function M.list_of(rule)
  return { "a list", M.is_list, items = rule }
end

--- Returns whether a value passes a rule's test, which does not look at its fields or items.
---@param value any
---@param rule luaperf.Rule
---@return boolean
function M.obeys(value, rule)
  local test = rule[2]
  return test(value) and true or false
end

M.STRING = M.of_type("string")
M.BOOLEAN = M.of_type("boolean")
M.NUMBER = { "a finite number", M.is_finite }
M.LIST = { "a list", M.is_list }
M.OBJECT = { "an object", M.is_object }

---@type luaperf.Rule
M.AMOUNT = {
  "a finite number of 0 or more",
  function(value)
    return M.is_finite(value) and value >= 0
  end,
}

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
    return value == 0 or M.obeys(value, M.seconds)
  end,
}

---@type luaperf.Rule
M.strings = {
  "a string or a list of strings",
  function(value)
    if not M.is_list(value) then
      return type(value) == "string"
    end
    for _, item in ipairs(value) do
      if type(item) ~= "string" then
        return false
      end
    end
    return true
  end,
}

--- Returns a short description of a value, for a message.
---@param value any
---@return string
function M.show(value)
  if type(value) == "string" then
    return "'" .. value:sub(1, 80) .. "'"
  elseif value == core.null then
    return "null"
  elseif value == nil or type(value) == "number" or type(value) == "boolean" then
    -- The host's locale may have a decimal comma.
    return (tostring(value):gsub(",", "."))
  end
  return "a " .. type(value)
end

--- Checks what a decoded table holds.
---@param container table
---@param rule luaperf.Rule
---@param where string
local function check_contents(container, rule, where)
  for key, value in pairs(container) do
    local field_rule = rule.fields and rule.fields[key]
    local inner = field_rule or rule.items
    if field_rule and value == core.null then
      container[key] = nil
    elseif inner and (inner.fields or inner.items or not inner[2](value)) then
      -- A file may have millions of values, so a place is named only where a message may need it.
      local form = type(key) == "number" and "%s[%d]" or "%s.%s"
      M.value(value, inner, form:format(where, key))
    end
    if type(value) == "number" and value % 1 == 0 and math.abs(value) <= M.MAX_WHOLE then
      container[key] = math.floor(value)
    end
  end
  for _, key in ipairs(rule.required or {}) do
    if container[key] == nil then
      error(("%s.%s must be %s, but is missing"):format(where, key, rule.fields[key][1]), 0)
    end
  end
end

--- Raises unless a value obeys a rule. If the rule has `fields` or `items`, the value is changed in place: a
--- field that is null is dropped, and whole numbers become integers, because cjson reads every number as a float.
---@param value any
---@param rule luaperf.Rule
---@param what string Names the value in a message.
function M.value(value, rule, what)
  if not M.obeys(value, rule) then
    error(("%s must be %s, not %s"):format(what, rule[1], M.show(value)), 0)
  elseif (rule.fields or rule.items) and type(value) == "table" then
    check_contents(value, rule, what)
  end
end

---@param map table<string, any>
---@return string[]
local function sorted_keys(map)
  local keys = {}
  for key in pairs(map) do
    table.insert(keys, key)
  end
  table.sort(keys, core.precedes)
  return keys
end

--- Checks options. Raises unless every key of `given` has a rule, and its value obeys that rule.
---@generic T: table
---@param given T?
---@param rules table<string, luaperf.Rule>
---@param where string Starts each message.
---@return T given It is an empty table if `given` was nil.
function M.fields(given, rules, where)
  if given == nil then
    return {}
  end
  M.value(given, M.of_type("table"), where)
  for key in pairs(given) do
    if not rules[key] then
      local hint = spelling.suggest(key, sorted_keys(rules))
      error(("%s: unknown key %s%s"):format(where, M.show(key), hint), 0)
    end
  end
  for _, key in ipairs(sorted_keys(given)) do
    M.value(given[key], rules[key], ("%s: '%s'"):format(where, key))
  end
  return given
end

return M
