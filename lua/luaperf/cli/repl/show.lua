--- Turns the value of an entry of the REPL into text.
local grid = require "luaperf.util.grid"
local text = require "luaperf.util.text"

local M = {}

--- At most this many of a table's fields are shown, and tables are opened to this depth.
local MAX_FIELDS = 50
local MAX_DEPTH = 2

local INDENT = "  "

---@param value any
---@return boolean
local function is_plain_table(value)
  local meta = debug.getmetatable(value)
  return type(value) == "table" and not (meta and (rawget(meta, "__tostring") or rawget(meta, "__name")))
end

--- Returns a value as it is shown inside a table. It takes one line.
---@param value any
---@return string
local function show_briefly(value)
  if type(value) == "string" then
    return (("%q"):format(value):gsub("\n", "n"))
  elseif is_plain_table(value) then
    return next(value) == nil and "{}" or "{...}"
  end
  local shown = tostring(value)
  return shown:find("\n") and "{...}" or shown
end

--- Returns a table's first keys: those of its list, and then the others in the order of their labels.
---@param value table
---@return { key: any, label: string }[] fields
---@return integer more How many are left out.
local function first_fields(value)
  local fields = {}
  local length = 0
  while rawget(value, length + 1) ~= nil do
    length = length + 1
  end
  for i = 1, math.min(length, MAX_FIELDS) do
    fields[i] = { key = i, label = "" }
  end
  local others = {}
  for key in next, value do
    if math.type(key) ~= "integer" or key < 1 or key > length then
      local is_name = type(key) == "string" and key:find("^[%a_][%w_]*$")
      local label = (is_name and key or "[" .. show_briefly(key) .. "]") .. " = "
      table.insert(others, { key = key, label = label, order = text.natural(label) })
    end
  end
  table.sort(others, function(a, b)
    return a.order < b.order
  end)
  table.move(others, 1, math.min(#others, MAX_FIELDS - #fields), #fields + 1, fields)
  return fields, length + #others - #fields
end

--- Returns the items of a table on one line if they fit, and otherwise on as few lines as they need.
---@param items string[]
---@param indent string
---@param room integer The columns that are left on the first line.
---@return string
local function lay_out(items, indent, room)
  local one_line = "{ " .. table.concat(items, ", ") .. " }"
  if grid.width(one_line) <= room and not one_line:find("\n") then
    return one_line
  end
  local lines = {}
  local may_continue = false
  for _, item in ipairs(items) do
    local is_short = not item:find("\n") and not item:find("{ ", 1, true)
    local longer = may_continue and is_short and lines[#lines] .. " " .. item .. ","
    if longer and grid.width(longer) <= grid.columns() then
      lines[#lines] = longer
    else
      table.insert(lines, indent .. INDENT .. item .. ",")
    end
    may_continue = is_short
  end
  return "{\n" .. table.concat(lines, "\n") .. "\n" .. indent .. "}"
end

---@param value any
---@param depth integer How many tables it is inside.
---@param room integer
---@return string
local function show_nested(value, depth, room)
  if not is_plain_table(value) or depth == MAX_DEPTH or next(value) == nil then
    return show_briefly(value)
  end
  local fields, more = first_fields(value)
  local items = {}
  for i, field in ipairs(fields) do
    local room_left = grid.columns() - #INDENT * (depth + 1) - grid.width(field.label .. ",")
    items[i] = field.label .. show_nested(rawget(value, field.key), depth + 1, room_left)
  end
  if more > 0 then
    table.insert(items, ("... %d more"):format(more))
  end
  return lay_out(items, INDENT:rep(depth), room)
end

--- Returns a value as text. A table that has no way to print itself is shown two levels deep.
---@param value any
---@return string
function M.value(value)
  if is_plain_table(value) then
    return show_nested(value, 0, grid.columns())
  end
  return tostring(value)
end

return M
