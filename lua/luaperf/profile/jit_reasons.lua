--- Puts the reasons for which LuaJIT leaves code to its interpreter into plain words. Each is said of a line. Pure. It
--- runs in the tool.
local M = {}

---@class luaperf.JitReason
---@field words string
---@field is_of_trace boolean? It concerns a whole trace, so its place is where that starts.
---@field is_passing boolean? A later attempt usually gets past it, so it counts only if LuaJIT has given up.
---@field is_harmless boolean? It never counts.

local BY_INSTRUCTION = {
  FNEW = "makes a closure, which LuaJIT cannot compile",
  UCLO = "closes a variable that a closure shares, which LuaJIT cannot compile",
  VARG = "uses all of `...`, which LuaJIT cannot compile here",
  TSETM = "fills a table with several results, which LuaJIT cannot compile here",
  ITERN = "loops with pairs or next, which this LuaJIT cannot compile",
}

local HARMLESS = { words = "", is_harmless = true }
local TOO_LONG = { words = "starts code that is too long to compile", is_of_trace = true }
local TOO_COMPLEX = { words = "starts code with too many live values to compile", is_of_trace = true }
local TYPES_VARY = { words = "starts code whose variables keep changing their types", is_of_trace = true }

--- By LuaJIT's own message, without the detail that some have at their end.
---@type table<string, luaperf.JitReason>
local BY_MESSAGE = {
  ["retry recording"] = HARMLESS,
  ["down-recursion, restarting"] = HARMLESS,
  ["hit mcode limit (retrying)"] = HARMLESS,
  ["leaving loop in root trace"] = {
    words = "starts a loop that ends too soon, so LuaJIT gave up on it",
    is_of_trace = true,
    is_passing = true,
  },
  ["inner loop in root trace"] = {
    words = "starts a loop at which each trace from outside failed, so LuaJIT gave up",
    is_passing = true,
  },
  ["loop unroll limit reached"] = {
    words = "starts code with a loop that is too short to compile and too long to unroll",
    is_of_trace = true,
    is_passing = true,
  },
  ["call unroll limit reached"] = {
    words = "recurses in a way that LuaJIT cannot compile",
    is_passing = true,
  },
  ["error thrown or hook called during recording"] = {
    words = "raises an error or runs a hook, which ends a trace",
  },
  ["trace too short"] = { words = "calls C too soon after a trace starts" },
  ["trace too long"] = TOO_LONG,
  ["too many snapshots"] = TOO_LONG,
  ["machine code too long"] = TOO_LONG,
  ["trace too deep"] = { words = "is reached through too many calls or local variables to compile" },
  ["too many PHIs"] = TOO_COMPLEX,
  ["too many spill slots"] = TOO_COMPLEX,
  ["inconsistent register allocation"] = TOO_COMPLEX,
  ["NYI: PHI shuffling too complex"] = TOO_COMPLEX,
  ["NYI: register coalescing too complex"] = TOO_COMPLEX,
  ["persistent type instability"] = TYPES_VARY,
  ["guard would always fail"] = TYPES_VARY,
  ["failed to allocate mcode memory"] = {
    words = "starts code for which LuaJIT had no room; raise its maxmcode",
    is_of_trace = true,
  },
  ["JIT compilation disabled for function"] = { words = "starts a function that jit.off excludes" },
  ["blacklisted"] = { words = "calls a C function that calls back into Lua, which LuaJIT cannot compile" },
  ["bad argument type"] = { words = "gives a built-in function a type for which it is not compiled" },
  ["NYI: unsupported variant of FastFunc"] = {
    words = "calls a built-in function in a way that is not compiled",
  },
  ["NYI: return to lower frame"] = {
    words = "returns to a caller that a trace cannot follow, such as pcall or C",
  },
  ["store with nil or NaN key"] = { words = "stores under a key that is nil or NaN" },
  ["missing metamethod"] = { words = "needs a metamethod that a value lacks" },
  ["looping index lookup"] = { words = "follows too long a chain of __index or __newindex" },
  ["NYI: mixed sparse/dense table"] = {
    words = "uses a table with holes in a way that LuaJIT cannot compile",
  },
  ["symbol not in cache"] = { words = "looks up a symbol of the FFI for the first time", is_passing = true },
  ["NYI: unsupported C type conversion"] = {
    words = "converts a type of the FFI in a way that is not compiled",
  },
  ["NYI: unsupported C function type"] = {
    words = "makes a call through the FFI of a type that is not compiled",
  },
}

M.FLUSHED = "all compiled code was thrown away, by jit.flush or for lack of room"
M.COMPILER_OFF = "the compiler is turned off"
M.TOO_MANY_BRANCHES = "starts a branch of a trace that has too many already; raise LuaJIT's maxside"

--- Returns the words for a blacklisted loop or function of which no event has told.
---@param kind string
---@param is_partial boolean Some events may have been missed.
---@return string
function M.of_blacklisted(kind, is_partial)
  if is_partial then
    return ("starts a %s that LuaJIT had given up on, or that jit.off excludes"):format(kind)
  end
  return ("starts a %s that jit.off excludes"):format(kind)
end

---@param callee string? The name of the C function.
---@return string
function M.of_cut(callee)
  return ("calls %s, which cuts the compiled code in two"):format(callee or "a C function")
end

--- Returns the words for a place that stands in for another, which is in a source that has no sample.
---@param words string
---@return string
function M.of_unsampled(words)
  return "leads to a line that " .. words
end

---@param abort luaperf.JitAbort
---@param callee string? The name of its C function.
---@return luaperf.JitReason
function M.of_abort(abort, callee)
  if abort.callee then
    local words = ("calls %s where the compiled code cannot resume"):format(callee or "a C function")
    return { words = abort.is_further_on and M.of_unsampled(words) or words }
  elseif BY_INSTRUCTION[abort.instruction] then
    return { words = BY_INSTRUCTION[abort.instruction] }
  elseif not abort.message then
    local words = "stops the compiler with its error %d; jit.vmdef, which has the words, is not installed"
    return { words = words:format(abort.code or 0), is_passing = true }
  end
  local message = abort.message:gsub(" %%[ds]$", "")
  -- This one is a return into such a function, which has a place of its own.
  if message == "JIT compilation disabled for function" and abort.pc > 0 then
    return HARMLESS
  end
  return BY_MESSAGE[message] or { words = ('stops the compiler, which says "%s"'):format(message) }
end

--- Returns a reason with another name for the C function in it.
---@param words string
---@param callee string
---@param other string
---@return string
function M.with_callee(words, callee, other)
  local first, last = words:find("calls " .. callee, 1, true)
  return first and words:sub(1, first - 1) .. "calls " .. other .. words:sub(last + 1) or words
end

return M
