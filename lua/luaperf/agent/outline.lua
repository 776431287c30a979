--- Copies what a spec returned into plain data that the agent can send. The tool checks it in suite/cases.lua.
local M = {}

--- No table of a valid spec is deeper: the spec, a benchmark, its targets, a target, its phases, and a phase.
local MAX_DEPTH = 6

--- A string, a number or a boolean stands for itself. Any other value becomes a luaperf.OutlineNode.
---@alias luaperf.Outline luaperf.OutlineNode|string|number|boolean|nil

---@class luaperf.OutlineNode
---@field type type
---@field line integer? Where a function is defined, if that is in the spec's file.
---@field keys luaperf.Outline[]? A table's keys.
---@field values luaperf.Outline[]? A table's value for each of those.
---@field inherited luaperf.Outline The table that its metatable has as `__index`.

---@param value any
---@param file string
---@param depth integer
---@param enclosing table<table, true> The tables that contain the value. One that contains itself is empty there.
---@return luaperf.Outline
local function outline(value, file, depth, enclosing)
  local node = { type = type(value) }
  if node.type == "function" then
    local info = debug.getinfo(value, "S")
    node.line = info.source == "@" .. file and info.linedefined or nil
  elseif node.type == "table" and depth <= MAX_DEPTH and not enclosing[value] then
    enclosing[value] = true
    node.keys = {}
    node.values = {}
    for key, item in pairs(value) do
      table.insert(node.keys, outline(key, file, MAX_DEPTH + 1, enclosing))
      table.insert(node.values, outline(item, file, depth + 1, enclosing))
    end
    local meta = getmetatable(value)
    if type(meta) == "table" and type(meta.__index) == "table" then
      node.inherited = outline(meta.__index, file, depth, enclosing)
    end
    enclosing[value] = nil
  elseif node.type == "nil" or node.type == "string" or node.type == "number" or node.type == "boolean" then
    return value
  end
  return node
end

---@param returned any
---@param file string The name of the spec's chunk, without its "@".
---@return luaperf.Outline
function M.of(returned, file)
  return outline(returned, file, 1, {})
end

--- Returns whether a file's result looks like a module's rather than like a spec's, even a faulty one's.
---@param returned any
---@return boolean
function M.is_module(returned)
  if type(returned) ~= "table" then
    return type(returned) == "function"
  end
  local has_body = returned.run or returned.targets or returned.phases or returned.command or returned.shell
  local is_lone_benchmark = returned.name and has_body
  return next(returned) ~= nil and returned[1] == nil and not is_lone_benchmark
end

return M
