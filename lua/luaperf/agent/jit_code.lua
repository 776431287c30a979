--- Reads LuaJIT's bytecode: where an instruction is, which lines a loop has, and what the compiler has given up on.
--- Any Lua can load this module, for its keys.
local dialect = require "luaperf.agent.dialect"

-- The profiled program may replace or remove these globals.
local ipairs, next, type = ipairs, next, type
local floor, max, min = math.floor, math.max, math.min
local getinfo, getupvalue = debug.getinfo, debug.getupvalue
local registry = debug.getregistry()
local util = dialect.jit and require "jit.util" --[[@as table]]

local M = {}

--- The instructions that matter here. Their numbers are a part of the format of LuaJIT 2.1's compiled chunks.
local OPERATIONS = {
  [50] = "UCLO",
  [51] = "FNEW",
  [63] = "TSETM",
  [70] = "ITERN",
  [71] = "VARG",
  [79] = "FORL",
  [80] = "IFORL",
  [82] = "ITERL",
  [83] = "IITERL",
  [85] = "LOOP",
  [86] = "ILOOP",
  [90] = "IFUNCF",
}

local IS_LOOP = { FORL = true, IFORL = true, ITERL = true, IITERL = true, LOOP = true, ILOOP = true }

--- LuaJIT puts one of these where it will start no more traces.
local IS_BLACKLISTED = { IFORL = true, IITERL = true, ILOOP = true, IFUNCF = true }

--- A jump's operand is its distance plus this.
local JUMP_BIAS = 0x8000

--- A loop's lines are taken from this many instructions at each end.
local END_INSTRUCTIONS = 4

--- A chunk's name may be its whole text. A key has this many bytes from each end of it.
local CHUNK_END_BYTES = 100

--- These bound the search for functions.
local MAX_OBJECTS = 50000
local MAX_FIELDS_PER_TABLE = 2000
local MAX_STACK_LEVELS = 200

--- A Lua function, or the prototype of one.
---@alias luaperf.JitFunction function|userdata

--- Some lines of one function.
---@class luaperf.JitSpan
---@field fn string The function's key.
---@field first integer
---@field last integer

--- Where an instruction is.
---@class luaperf.JitPosition
---@field chunk string The chunk's key.
---@field fn string The function's key.
---@field pc integer
---@field line integer

---@param name string
---@return string
function M.chunk_key(name)
  if #name <= 2 * CHUNK_END_BYTES then
    return name
  end
  return name:sub(1, CHUNK_END_BYTES) .. #name .. name:sub(-CHUNK_END_BYTES)
end

---@param chunk string The name of its chunk.
---@param line integer
---@param last_line integer
---@return string
function M.function_key(chunk, line, last_line)
  return ("%d:%d:"):format(line, line == 0 and 0 or last_line) .. M.chunk_key(chunk)
end

---@param info table As jit.util.funcinfo gives it.
---@return string
local function key_of(info)
  return M.function_key(info.source, info.linedefined, info.lastlinedefined)
end

--- Returns a key that all the closures of a C function share, or nil for a Lua function.
---@param fn function
---@return string?
function M.c_function_key(fn)
  local info = util.funcinfo(fn)
  return info.addr and ("%.0f:%d"):format(info.addr, info.ffid or 0)
end

--- Returns where an instruction is, and the lines of its whole function.
---@param fn luaperf.JitFunction
---@param pc integer
---@return luaperf.JitPosition
---@return luaperf.JitSpan
function M.position(fn, pc)
  local info = util.funcinfo(fn, pc)
  local key = key_of(info)
  local line = info.currentline or info.linedefined
  local whole = { fn = key, first = info.linedefined, last = info.lastlinedefined }
  return { chunk = M.chunk_key(info.source), fn = key, pc = pc, line = line }, whole
end

--- Returns an instruction's name if it is one of OPERATIONS, its number, and where it would jump to.
---@param fn luaperf.JitFunction
---@param pc integer
---@return string? name
---@return integer number
---@return integer target
function M.instruction(fn, pc)
  local bits = (util.funcbc(fn, pc) or 0) % 2 ^ 32
  local number = bits % 256
  return OPERATIONS[number], number, pc + 1 + floor(bits / 65536) - JUMP_BIAS
end

--- Returns whether LuaJIT starts no traces at an instruction, because it has given up or because of jit.off.
---@param fn luaperf.JitFunction
---@param pc integer
---@return boolean
function M.is_blacklisted(fn, pc)
  return IS_BLACKLISTED[M.instruction(fn, pc)] == true
end

--- Returns the first and last instruction of the loop that an instruction closes or opens, or nil for any other.
---@param fn luaperf.JitFunction
---@param pc integer
---@return integer? first
---@return integer last
local function loop_at(fn, pc)
  local name, _, target = M.instruction(fn, pc)
  if name == "ITERN" then
    return loop_at(fn, pc + 1)
  elseif not IS_LOOP[name] then
    return nil, pc
  elseif target > pc then
    return pc, target - 1
  end
  return target, pc
end

--- Returns the lines of the loop that an instruction closes or opens, or nil for any other.
---@param fn luaperf.JitFunction
---@param pc integer
---@return luaperf.JitSpan?
function M.loop_span(fn, pc)
  local first, last = loop_at(fn, pc)
  if not first then
    return nil
  end
  local position = M.position(fn, pc)
  local span = { fn = position.fn, first = position.line, last = position.line }
  for step = 0, min(END_INSTRUCTIONS - 1, last - first) do
    span.first = min(span.first, util.funcinfo(fn, first + step).currentline)
    span.last = max(span.last, util.funcinfo(fn, last - step).currentline)
  end
  return span
end

--- Returns the line on which the function of an FNEW begins. The instruction's own line is that of its end.
---@param fn luaperf.JitFunction
---@param pc integer
---@return integer
function M.closure_line(fn, pc)
  local constant = floor(util.funcbc(fn, pc) % 2 ^ 32 / 65536)
  return util.funcinfo(util.funck(fn, -1 - constant)).linedefined
end

--- Returns the instructions that make closures in the loop of an instruction, or else in its whole function.
---@param fn luaperf.JitFunction
---@param pc integer
---@return integer[]
function M.closures_in(fn, pc)
  local first, last = loop_at(fn, pc)
  if not first then
    first, last = 1, util.funcinfo(fn).bytecodes - 1
  end
  local found = {}
  for at = first, last do
    if M.instruction(fn, at) == "FNEW" then
      found[#found + 1] = at
    end
  end
  return found
end

--- Calls `visit` with each Lua function that a bounded search reaches from the registry and the running calls.
---@param visit fun(fn: function)
local function each_function(visit)
  local queue = {}
  local is_queued = {}
  local function add(value)
    local kind = type(value)
    if (kind == "table" or kind == "function") and #queue < MAX_OBJECTS and not is_queued[value] then
      is_queued[value] = true
      queue[#queue + 1] = value
    end
  end
  for level = 1, MAX_STACK_LEVELS do
    add((getinfo(level, "f") or {}).func)
  end
  add(registry)
  for _, object in ipairs(queue) do
    if type(object) == "table" then
      local key, value = next(object)
      local count = 0
      while key ~= nil and count < MAX_FIELDS_PER_TABLE do
        add(value)
        count = count + 1
        key, value = next(object, key)
      end
    elseif getinfo(object, "S").what ~= "C" then
      visit(object)
      for index = 1, getinfo(object, "u").nups do
        local _, value = getupvalue(object, index)
        add(value)
      end
    end
  end
end

--- Calls `found` with each blacklisted instruction of some functions, as far as they can be found.
---@param wanted { chunk: string, line: integer, last_line: integer }[]
---@param found fun(fn: luaperf.JitFunction, pc: integer)
function M.find_blacklisted(wanted, found)
  local is_wanted = {}
  local has_wanted = {}
  for _, fn in ipairs(wanted) do
    is_wanted[M.function_key(fn.chunk, fn.line, fn.last_line)] = true
    has_wanted[fn.chunk] = true
  end
  local is_seen = {}
  local function examine(fn)
    local info = util.funcinfo(fn)
    if not has_wanted[info.source] or is_seen[info.proto or fn] then
      return
    end
    is_seen[info.proto or fn] = true
    for pc = 0, is_wanted[key_of(info)] and info.bytecodes - 1 or -1 do
      if M.is_blacklisted(fn, pc) then
        found(fn, pc)
      end
    end
    for index = 1, info.children and info.gcconsts or 0 do
      local constant = util.funck(fn, -index)
      if type(constant) == "proto" then
        examine(constant)
      end
    end
  end
  if wanted[1] then
    each_function(examine)
  end
end

return M
