--- Puts the paths of a heap's snapshot into words. A path reads like the Lua that would reach its objects. No Lua
--- reaches into a function, so a path starts afresh at each. It runs in the tool.
local core = require "luaperf.core"
local paths = require "luaperf.util.paths"
local sources = require "luaperf.profile.sources"
local tables = require "luaperf.util.tables"
local vocabularies = require "luaperf.profile.vocabulary"

local M = {}

--- These are ObjectKind and LinkKind of csrc/agent/heap/objects.h.
M.KINDS = { [0] = "string", "table", "function", "userdata", "coroutine", "code", "variable", "cdata" }
-- stylua: ignore
M.LINKS = {
  [0] = "root", "field", "item", "key", "ephemeron", "metatable", "environment", "user value", "upvalue", "value",
  "local", "stack", "code", "name", "own",
}

--- The last step of a path.
---@class luaperf.HeapStep
---@field parent integer
---@field link string
---@field kind string
---@field line integer Where a Lua function is defined, or else -1.
---@field weak_table integer The path of an ephemeron's table.
---@field is_chain boolean
---@field is_cut boolean
---@field name string This and the next two may be empty.
---@field class string
---@field chunk string

---@class luaperf.HeapPath
---@field text string
---@field via string[] The paths that lead to the function at its start, the nearest first.
---@field class string? That of its objects, or their definition.

--- The paths of the links that have no name. `%s` is the path before the link.
local FORMS = {
  item = "%s[*]",
  key = "%s<key>",
  metatable = "getmetatable(%s)",
  environment = "getfenv(%s)",
  ["user value"] = "debug.getuservalue(%s)",
  value = "%s",
  stack = "(stack of %s)",
}

--- Returns the name of a chunk that was loaded from a file, or that is named as a host names its chunks. Any other
--- name may be data.
---@param chunk string
---@param directory string
---@return string
local function source_of(chunk, directory)
  local name = chunk:sub(2)
  local path = chunk:find("^@") and paths.resolve(name, directory)
  if path and core.file_kind(path) == "file" then
    return sources.short_path(path, directory)
  end
  return name ~= "" and vocabularies.new():allows_chunk(name) and name or "[chunk]"
end

---@param parent string
---@param name string
---@return string
local function with_field(parent, name)
  if not name:find("^[%a_][%w_]*$") or parent == "package.loaded" then
    return ("%s[%s]"):format(parent, ("%q"):format(name):gsub("\n", "n"))
  end
  return parent == "_G" and name or parent .. "." .. name
end

--- Returns a function that gives the words of each path.
---@param steps table<integer, luaperf.HeapStep>
---@param directory string Files are named from it.
---@return fun(id: integer): luaperf.HeapPath
function M.namer(steps, directory)
  local known = {}
  local source_names = {}

  ---@param step luaperf.HeapStep
  local function definition_of(step)
    if step.line < 0 then
      return nil
    end
    source_names[step.chunk] = source_names[step.chunk] or source_of(step.chunk, directory)
    local source = source_names[step.chunk]
    return step.line == 0 and "main chunk of " .. source or ("function at %s:%d"):format(source, step.line)
  end

  local path_of

  ---@param step luaperf.HeapStep
  ---@return string text
  ---@return string[] via
  local function words_of(step)
    if step.link == "root" then
      return step.name, {}
    elseif step.link == "own" then
      return "(held by luaperf)", {}
    end
    local parent = path_of(step.parent)
    if step.link == "field" then
      return with_field(parent.text, step.name), parent.via
    elseif step.link == "ephemeron" then
      local weak_table = steps[step.weak_table] and step.weak_table > 2 and path_of(step.weak_table).text
      return ("%s[%s]"):format(weak_table or "(weak table)", parent.text), parent.via
    elseif FORMS[step.link] then
      return FORMS[step.link]:format(parent.text), parent.via
    end
    local owner = definition_of(steps[step.parent])
    local variable = step.name ~= "" and step.link .. " " .. step.name or "an upvalue"
    if not owner then
      return ("%s, %s"):format(parent.text, variable), parent.via
    end
    -- A call is known by its coroutine.
    local way = steps[step.parent].link == "stack" and path_of(steps[step.parent].parent) or parent
    return ("%s, %s"):format(owner, variable), tables.join({ way.text }, way.via)
  end

  function path_of(id)
    if not known[id] then
      -- A weak table can be the value of one of its own keys.
      known[id] = { text = "(weak table)", via = {} }
      local step = steps[id]
      local text, via = words_of(step)
      local class = definition_of(step) or step.class ~= "" and step.class or nil
      known[id] = { text = core.utf8(text), via = via, class = class and core.utf8(class) }
    end
    return known[id]
  end
  return path_of
end

return M
