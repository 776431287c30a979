--- Gives the native frames of a recording their names, and picks those that are worth showing. The cost of a frame that
--- is left out goes to its caller. It runs in the tool.
local symbols = require "luaperf.profile.symbols"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"
local warnings = require "luaperf.util.warnings"

local M = {}

local MAX_NAMED_FILES = 3

--- The functions of Lua's API that can call a function: directly, as a metamethod, or as a message handler.
local CALLING_API = {}
for name in
  ([[call callk pcall pcallk cpcall resume error load gc close closeslot closethread resetthread settop arith compare
  equal lessthan concat len getfield getglobal geti gettable setfield setglobal seti settable]]):gmatch(
    "[a-z]+"
  )
do
  CALLING_API["lua_" .. name] = true
end

--- The C library's functions that lead to `main` or to a thread's function. There are at most this many such frames.
local START_UP = tables.set({ "__libc_start_main", "__libc_start_call_main", "start_thread" })
local MAX_START_UP_FRAMES = 3

--- The C library's files.
local SYSTEM_FILES = { "^libc[.-]", "^libm[.-]", "^libpthread[.-]", "^ld%-" }

--- Returns a recording in which each native function has its symbol.
---@param recording luaperf.ProfileRecording
---@param natives luaperf.RecordedFunction[]
---@param cache luaperf.SymbolCache
---@return luaperf.ProfileRecording
local function named(recording, natives, cache)
  local found = symbols.find(natives, cache)
  local functions = {}
  local unreadable = {}
  for place, fn in ipairs(recording.functions) do
    local symbol = found[fn]
    functions[place] = symbol and tables.merge(fn, { symbol = symbol }) or fn
    if symbol and symbol.is_unreadable then
      unreadable[symbol.source] = true
    end
  end
  local all = recording.warnings or {}
  if next(unreadable) then
    local files = text.some_of(text.keys(unreadable), MAX_NAMED_FILES)
    all = tables.join(all, { warnings.new("symbols_unreadable", { files = files }) })
  end
  return tables.merge(recording, { functions = functions, warnings = all })
end

--- Returns a recording with the same stacks in the same order, but with other frames.
---@param recording luaperf.ProfileRecording
---@param frames_of fun(frames: integer[], functions: luaperf.RecordedFunction[]): integer[]
---@return luaperf.ProfileRecording
local function with_frames(recording, frames_of)
  local stacks = {}
  for i, stack in ipairs(recording.stacks) do
    stacks[i] = tables.merge(stack, { frames = frames_of(stack.frames, recording.functions) })
  end
  return tables.merge(recording, { stacks = stacks })
end

--- Returns the depth of the first frame that is the program's own, after what starts it. A stack with native frames
--- needs no "(host)" to stand for them.
---@param frames integer[]
---@param functions luaperf.RecordedFunction[]
---@return integer
local function first_of_program(frames, functions)
  local function symbol_at(depth)
    return frames[depth] and functions[frames[depth]].symbol
  end
  local root = symbol_at(2) and functions[frames[1]].stored_name == "(host)" and 2 or 1
  local first = root
  for depth = root, root + MAX_START_UP_FRAMES - 1 do
    local symbol = symbol_at(depth)
    local caller = symbol_at(depth - 1)
    -- A stripped C library has no symbol for __libc_start_call_main.
    local is_after_start = symbol and caller and caller.name == "__libc_start_main"
    local is_hidden = is_after_start and symbol.is_unnamed and symbol.source == caller.source
    if is_hidden or (symbol and START_UP[symbol.name]) then
      first = depth + 1
    end
  end
  return frames[first] and first or root
end

--- Returns whether a native function is where Lua's own machinery starts, if a call of Lua's comes after it. The
--- compiler may have inlined the API's function, so those inside Lua count too.
---@param name string
---@return boolean
local function starts_machinery(name)
  return CALLING_API[name] or name:find("^lua[A-KM-Z]_") ~= nil or name:find("^lj_") ~= nil
end

--- Returns whether a native frame only goes on with the call that its caller's frame stands for.
---@param fn luaperf.RecordedFunction
---@param caller luaperf.RecordedFunction?
---@return boolean
local function continues(fn, caller)
  local symbol = assert(fn.symbol)
  if not caller then
    return false
  elseif symbol.is_stub then
    return true
  end
  local has_same_name = caller.symbol ~= nil and caller.symbol.name == symbol.name
  return has_same_name and (symbol.is_part or symbol.source == "[vdso]") and caller.address ~= fn.address
end

---@param frames integer[]
---@param functions luaperf.RecordedFunction[]
---@return integer[]
local function readable_frames(frames, functions)
  local kept = {}
  local machinery -- Where it starts in `kept`, among the native frames since the last other one.
  for depth = first_of_program(frames, functions), #frames do
    local fn = functions[frames[depth]]
    if not fn.symbol then
      local is_call = fn.kind == "lua" or (fn.kind == "c" and not fn.place_name)
      while is_call and machinery and #kept >= machinery do
        table.remove(kept)
      end
      machinery = nil
      table.insert(kept, frames[depth])
    elseif #kept == 0 or not continues(fn, functions[frames[depth - 1]]) then
      table.insert(kept, frames[depth])
      machinery = machinery or (starts_machinery(fn.symbol.name) and #kept or nil)
    end
  end
  return kept
end

--- Returns a recording whose native functions have names, and whose stacks read as host > Lua > C function > its
--- callees. One that has no native functions, or that has been through this before, is returned as it is.
---@param recording luaperf.ProfileRecording
---@param cache? table It keeps the symbols for later calls, under a key that no other user of the table has.
---@return luaperf.ProfileRecording
function M.readable(recording, cache)
  local natives = tables.filter(recording.functions, function(fn)
    return fn.kind == "native" and not fn.symbol
  end)
  if #natives == 0 then
    return recording
  end
  cache = cache or {}
  cache[symbols] = cache[symbols] or {}
  return with_frames(named(recording, natives, cache[symbols]), readable_frames)
end

--- Returns whether a native function that a module calls is Lua's or the C library's.
---@param symbol luaperf.NativeSymbol
---@return boolean
local function is_service(symbol)
  for _, pattern in ipairs(SYSTEM_FILES) do
    if symbol.source:find(pattern) then
      return true
    end
  end
  return symbol.name:find("^luaL?_") ~= nil
end

---@param frames integer[]
---@param functions luaperf.RecordedFunction[]
---@return integer[]
local function module_frames(frames, functions)
  local kept = {}
  local module -- The digest of the innermost C function's file, if that is a module.
  local is_in_service = false
  for depth, place in ipairs(frames) do
    local fn = functions[place]
    local next_fn = functions[frames[depth + 1]]
    local is_native_gap = fn.kind == "truncated" and depth > 1 and (not next_fn or next_fn.kind == "native")
    if fn.symbol then
      is_in_service = is_in_service and fn.digest ~= module
      if module and not is_in_service then
        is_in_service = fn.digest ~= module and is_service(fn.symbol)
        kept[#kept + 1] = not fn.symbol.is_unnamed and place or nil
      end
    elseif not is_native_gap then
      module = fn.kind == "c" and fn.digest or nil
      is_in_service = false
      table.insert(kept, place)
    end
  end
  -- Only a program's own code has nothing but native frames.
  return #kept > 0 and kept or { frames[1] }
end

--- Returns a recording that has only the native frames which tell two versions of a C module apart: those that have
--- names, under a C function that is not Lua's own. A call into Lua or the C library is kept without its insides.
---@param recording luaperf.ProfileRecording
---@return luaperf.ProfileRecording
function M.only_in_modules(recording)
  return with_frames(M.readable(recording), module_frames)
end

return M
