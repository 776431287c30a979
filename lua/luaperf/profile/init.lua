--- A profile as plain data, in the form in which it is stored. docs/reference/formats.md describes the file.
---
--- A value is a cost in the profile's unit. A function's self is the value of the stacks that end in it, and
--- its total is the value of the stacks that hold it at least once. A place is an index into `functions`
--- that counts from 0, so the function at a place is `functions[place + 1]`.
local random = require "luaperf.util.random"
local tables = require "luaperf.util.tables"

local M = {}

---@alias luaperf.SampledMode "cpu"|"wall"|"alloc"|"heap"
---@alias luaperf.ProfileMode luaperf.SampledMode|"retained"
---@alias luaperf.FunctionKind "lua"|"c"|"native"|"collector"|"unknown"|"truncated"|"object"

--- Whether stacks were read where the samples fell, later in a hook, or from another process.
---@alias luaperf.ProfileMethod "signal"|"hook"|"outside"

---@class luaperf.ProfileFunction
---@field name string
---@field kind luaperf.FunctionKind
---@field source string A short name. It is "[C]" for a C function, its file's name for a native one, and "" for the rest.
---@field line integer Where the definition starts. It is 0 for a main chunk, and for all that is not Lua.
---@field last_line integer
---@field build string? Tells apart the builds of a file, for a native function that is named by its address.
---@field self number
---@field total number
---@field objects integer? Of the kind "object", how many are in its total. The next four are only of that kind too.
---@field path string? Its name without the remarks. A row that luaperf has named has none.
---@field class string? That of its objects, or where they are defined.
---@field via string[]? The paths that lead to the function at its start, the nearest first.
---@field shared_with string[]? Other paths to its objects.
---@field interpreted number? On LuaJIT, the part of `self` that ran in the interpreter.
---@field compiled number? The part that ran as compiled code. A C function and the collector have 0 of both.

--- A line that kept LuaJIT from compiling some code. One that concerns the whole program has the source "" and line 0.
---@class luaperf.JitPlace
---@field source string
---@field line integer
---@field reason string
---@field callee string? The C function that the reason names.
---@field cost number The time that ran in the interpreter because of it.

--- The part of a line's cost that went to a C function, a native one or the collector.
---@class luaperf.ProfileCallee
---@field function integer A place.
---@field value number

---@class luaperf.ProfileLine
---@field source string
---@field line integer
---@field function integer The place of the Lua function that the line is in.
---@field self number It includes the C and native functions and the collector, which have no lines of their own.
---@field total number? The value of the stacks in which it runs or makes a call. Format 1 lacks it.
---@field callees luaperf.ProfileCallee[]? The costliest first.

---@class luaperf.ProfileStack
---@field frames integer[] Places, the outermost first.
---@field value number
---@field samples integer

--- Why a profile lacks the text of a source. Of one that is "blanked", it has an excerpt.
---@alias luaperf.SourceFault "unreadable"|"edited"|"unproven"|"too_large"|"withheld"|"blanked"

---@class luaperf.ProfileData
---@field format integer
---@field kind "profile"
---@field mode luaperf.ProfileMode
---@field unit "ns"|"bytes"
---@field total number The value of all stacks. What was lost is not in it.
---@field samples integer The samples of all stacks.
---@field lost { samples: integer, value: number } What was sampled, but could not be kept.
---@field rate number? The samples a second that were asked for.
---@field method luaperf.ProfileMethod?
---@field clock ("perf"|"timer")?
---@field calls number? If it is there, each value is the mean of this many calls.
---@field functions luaperf.ProfileFunction[] The greatest self first.
---@field lines luaperf.ProfileLine[] The greatest self first.
---@field stacks luaperf.ProfileStack[] The greatest value first. No two have the same frames.
---@field jit luaperf.JitPlace[]? The costliest first. It is absent if the events of LuaJIT's compiler were not seen.
---@field jit_is_partial boolean? Some of those events were missed.
---@field sources table<string, string> The text of each source that has one, with "\n" after a line.
---@field source_faults table<string, luaperf.SourceFault>?
---@field source_classes table<string, luaperf.SourceClass>?
---@field defined_names table<string, string>? For each excerpt, the hashes of the names that its source defines.
---@field redacted boolean? The rule for source text has been applied to it.
---@field focus string? The name that it was narrowed to, in quotes.
---@field recordings string[]? An id for each recording that went into it, so that a merge counts none twice.
---@field growth luaperf.HeapGrowth? In the mode `retained`, how the heap had changed since an earlier snapshot.
---@field warnings string[]

M.SAMPLED_MODES = { "cpu", "wall", "alloc", "heap" }
M.MODES = tables.join(M.SAMPLED_MODES, { "retained" })

M.UNITS = { cpu = "ns", wall = "ns", alloc = "bytes", heap = "bytes", retained = "bytes" }

M.FUNCTION_KINDS = { "lua", "c", "native", "collector", "unknown", "truncated", "object" }

--- Returns an id for a profile's `recordings`.
---@return string
function M.new_recording_id()
  return ("%012x"):format(math.floor(random.new()() * 2 ^ 48))
end

--- Returns a copy of a profile in which every value is divided by a number of calls.
---@param data luaperf.ProfileData Its values are sums, so it has no `calls`.
---@param calls number Above 0.
---@return luaperf.ProfileData
function M.per_call(data, calls)
  assert(calls > 0 and not data.calls, "a profile is divided once, by a positive number of calls")
  local function divided(row, ...)
    local copy = tables.merge(row)
    for _, field in ipairs({ ... }) do
      copy[field] = row[field] and row[field] / calls
    end
    return copy
  end
  local function all_divided(rows, ...)
    local copies = {}
    for i, row in ipairs(rows) do
      copies[i] = divided(row, ...)
    end
    return copies
  end

  local result = divided(data, "total")
  result.calls = calls
  result.lost = divided(data.lost, "value")
  result.functions = all_divided(data.functions, "self", "total", "interpreted", "compiled")
  result.jit = data.jit and all_divided(data.jit, "cost")
  result.stacks = all_divided(data.stacks, "value")
  result.lines = all_divided(data.lines, "self", "total")
  for _, line in ipairs(result.lines) do
    if line.callees then
      line.callees = all_divided(line.callees, "value")
    end
  end
  return result
end

--- Returns the time that LuaJIT spent in its interpreter, or nil if a profile does not tell.
---@param data luaperf.ProfileData
---@return number?
function M.interpreted(data)
  local sum
  for _, fn in ipairs(data.functions) do
    sum = fn.interpreted and (sum or 0) + fn.interpreted or sum
  end
  return sum
end

--- Returns whether a line of its source lies in a Lua function. A main chunk holds them all.
---@param fn luaperf.ProfileFunction
---@param line integer?
---@return boolean
function M.holds_line(fn, line)
  return line ~= nil and (fn.line == 0 or (fn.line <= line and line <= fn.last_line))
end

--- Returns whether a profile's lines have totals. Either all of them do, or none.
---@param data luaperf.ProfileData
---@return boolean
function M.has_line_totals(data)
  return #data.lines == 0 or data.lines[1].total ~= nil
end

--- Removes a profile's optional maps of sources if they are empty, in place. JSON would have them as lists.
---@param data luaperf.ProfileData
---@return luaperf.ProfileData data
function M.drop_empty_maps(data)
  for _, field in ipairs({ "source_faults", "source_classes", "defined_names" }) do
    if data[field] and not next(data[field]) then
      data[field] = nil
    end
  end
  return data
end

--- Returns the text of one line of a source, or nil if it has no such line.
---@param source_text string?
---@param line integer
---@return string?
function M.source_line(source_text, line)
  local number = 0
  for text in (source_text or ""):gmatch("([^\n]*)\n") do
    number = number + 1
    if number == line then
      return text
    end
  end
  return nil
end

return M
