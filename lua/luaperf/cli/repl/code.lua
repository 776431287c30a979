--- Compiles the Lua code in an entry of the REPL.
local M = {}

--- What messages give as the file of an entry.
M.SOURCE = "repl"

local CHUNK_NAME = "=" .. M.SOURCE

--- An expression's name in a table is cut to this many characters.
local LONGEST_NAME = 60

--- Returns whether a message of the compiler means only that the code needs more lines.
---@param message string?
---@return boolean
function M.is_incomplete(message)
  return tostring(message):find("<eof>$") ~= nil
end

--- Compiles code as an expression if it is one, and otherwise as statements.
---@param code string
---@return function? compiled
---@return string statements What was compiled, or the message if nothing was.
function M.compile(code)
  local expression, expression_error = load("return " .. code, CHUNK_NAME)
  if expression then
    return expression, "return " .. code
  end
  local statements, statements_error = load(code, CHUNK_NAME)
  if statements then
    return statements, code
  elseif M.is_incomplete(expression_error) then
    return nil, tostring(expression_error)
  end
  return nil, tostring(statements_error)
end

--- Some code that is to be measured.
---@class luaperf.Expression
---@field name string Its text, on one line.
---@field compile fun(): function Returns a new function that evaluates it.

---@param code string
---@return string
local function name_of(code)
  local name = code:gsub("%s+", " "):match("^ ?(.-) ?$")
  if (utf8.len(name) or #name) <= LONGEST_NAME then
    return name
  end
  local cut = utf8.len(name) and utf8.offset(name, LONGEST_NAME) or LONGEST_NAME
  return name:sub(1, cut - 1) .. "…"
end

--- Compiles code into a function like one in a spec. A chunk would not do, because it takes any number of
--- arguments, which makes each call slower.
---@param code string
---@return luaperf.Expression?
---@return string? message
function M.expression(code)
  local compiled, statements = M.compile(code)
  if not compiled then
    return nil, statements
  end
  local definition = "return function() " .. statements .. "\nend"
  local is_valid, message = load(definition, CHUNK_NAME)
  if not is_valid then
    return nil, message
  end
  local function compile()
    return load(definition, CHUNK_NAME)()
  end
  return { name = name_of(code), compile = compile }
end

--- Splits code at each "vs" that follows a whole expression, and so not at one in a string or in brackets.
---@param code string
---@return string[]
local function split(code)
  local parts = {}
  local start = 1
  for first, after in code:gmatch("%s()vs%f[%s\0]()") do
    local part = code:sub(start, first - 1)
    if part:find("%S") and M.compile(part) then
      table.insert(parts, part)
      start = after
    end
  end
  table.insert(parts, code:sub(start))
  return parts
end

--- Compiles code such as "a(x) vs b(x)". Each expression gets a name of its own, even if two are the same.
---@param code string
---@return luaperf.Expression[]?
---@return string? message
function M.rivals(code)
  local expressions = {}
  local taken = {}
  for i, part in ipairs(split(code)) do
    if not part:find("%S") then
      return nil, "an expression is expected near <eof>"
    end
    local expression, message = M.expression(part)
    if not expression then
      return nil, message
    end
    if taken[expression.name] then
      expression.name = ("%s #%d"):format(expression.name, i)
    end
    taken[expression.name] = true
    expressions[i] = expression
  end
  return expressions
end

return M
