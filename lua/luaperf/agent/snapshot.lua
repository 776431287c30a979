--- Rebuilds, in a worker, the functions and variables that cli/repl/snapshot.lua copied from the prompt.
---
--- A snapshot is a sequence of values, each a tag and its data. An object is a value with an identity, and is
--- referred to by its number. The snapshot first has a record that makes each object, and then the steps that
--- fill them in. So objects may refer to each other in any order.
local M = {}

--- The format of each tag's data, for string.pack. The tags "nil", "true" and "false" have none.
M.FORMATS = { integer = "j", float = "n", string = "s4", object = "I4" }

M.TAGS = { ["nil"] = 0, ["true"] = 1, ["false"] = 2, integer = 3, float = 4, string = 5, object = 6 }

--- This stands in the place of a module's name for the metatable that all strings share.
M.STRING_METATABLE = "(strings)"

-- These are kept from before the snapshot is restored, because it may replace them.
local byte = string.byte
local unpack = string.unpack
local rawset = rawset
local debug_setmetatable = debug.setmetatable
local setupvalue = debug.setupvalue
local upvaluejoin = debug.upvaluejoin

--- Returns a function that gives the next value of a snapshot.
---@param data string
---@param objects any[]
---@return fun(): any
local function reader(data, objects)
  local formats = {}
  for name, format in pairs(M.FORMATS) do
    formats[M.TAGS[name]] = format
  end
  local constants = { [M.TAGS["true"]] = true, [M.TAGS["false"]] = false }
  local object_tag = M.TAGS.object
  local position = 1
  return function()
    local tag = byte(data, position)
    if not formats[tag] then
      position = position + 1
      return constants[tag]
    end
    local value
    value, position = unpack(formats[tag], data, position + 1)
    if tag == object_tag then
      return objects[value]
    end
    return value
  end
end

--- Each of these reads the rest of an object's record, and returns the object.
---@type table<string, fun(read: fun(): any): any>
local MAKERS = {}

function MAKERS.table()
  return {}
end

function MAKERS.string(read)
  return read()
end

function MAKERS.bytecode(read)
  return assert(load(read(), "=repl", "b"))
end

--- The record has the name of a module and one of its keys, or nil for the module itself.
function MAKERS.export(read)
  local name = read()
  local key = read()
  local module = name == M.STRING_METATABLE and getmetatable("") or require(name)
  if key == nil then
    return module
  elseif type(module) ~= "table" or module[key] == nil then
    error(("%s.%s is not there when %s is loaded anew"):format(name, key, name), 0)
  end
  return module[key]
end

--- Each of these reads the arguments of a step, and carries it out.
---@type table<string, fun(read: fun(): any)>
local STEPS = {}

--- The arguments are a table, and then keys and values until a nil.
function STEPS.fields(read)
  local target = read()
  for key in read do
    rawset(target, key, read())
  end
end

function STEPS.metatable(read)
  debug_setmetatable(read(), read())
end

function STEPS.upvalue(read)
  setupvalue(read(), read(), read())
end

function STEPS.shared_upvalue(read)
  upvaluejoin(read(), read(), read(), read())
end

--- What the copy was made for.
---@class luaperf.SnapshotRoot
---@field benchmark luaperf.Benchmark
---@field inputs any[] The values of the variables that were copied.
---@field left_out table<string, true> The prompt's other variables.

--- Makes it an error to read a variable that the prompt has and the snapshot lacks. It would read as nil, and
--- other code would be measured than the user meant.
---@param left_out table<string, true>
local function guard_globals(left_out)
  local function on_missing(_, name)
    if left_out[name] then
      error(("'%s' was not copied from the prompt; name it in the expression"):format(name), 2)
    end
  end
  debug_setmetatable(_G, { __index = on_missing })
end

--- Restores the snapshot in a file, and returns its benchmark as a spec does.
---@param path string
---@return luaperf.Benchmark[]
function M.restore(path)
  local file <close> = assert(io.open(path, "rb"))
  local objects = {}
  local read = reader(file:read("a"), objects)
  for number = 1, read() do
    objects[number] = MAKERS[read()](read)
  end
  for step in read do
    STEPS[step](read)
  end
  ---@type luaperf.SnapshotRoot
  local root = objects[1]
  guard_globals(root.left_out)
  -- The state is watched for calls that use up their input, and globals are not.
  function root.benchmark.setup()
    return root.inputs
  end
  return { root.benchmark }
end

return M
