--- Sets two profiles against each other, function by function. Pure. It runs in the tool.
---
--- One profile of each side cannot show how much two runs of the same code differ, so a change gets no
--- interval and no verdict. All that the data can tell is that a change is small enough to come from sampling.
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local holders = require "luaperf.profile.holders"
local jit_match = require "luaperf.profile.jit_match"
local line_match = require "luaperf.profile.line_match"
local match = require "luaperf.profile.match"
local tables = require "luaperf.util.tables"
local warnings = require "luaperf.util.warnings"

local M = {}

--- A change of up to this many standard errors of sampling is within noise.
M.NOISE_ERRORS = 2

---@class luaperf.FunctionChange
---@field name string As in head, unless only base has the function. So are `source` and `line`.
---@field kind luaperf.FunctionKind
---@field source string
---@field line integer
---@field status "same"|"new"|"gone"|"renamed"
---@field base_name string? The name that a renamed function had.
---@field base number Its own cost.
---@field head number
---@field change number
---@field within_noise boolean Sampling alone could make a change of this size.
---@field base_interpreted number? On LuaJIT, the part of `base` that ran in the interpreter.
---@field head_interpreted number?

--- A place that kept LuaJIT from compiling. Its line is head's, unless only base has it.
---@class luaperf.PlaceChange
---@field source string
---@field line integer
---@field reason string
---@field base number Its cost.
---@field head number
---@field change number

---@class luaperf.ProfileDifference
---@field format integer
---@field kind "profile_difference"
---@field mode luaperf.ProfileMode
---@field unit "ns"|"bytes"
---@field base { name: string, total: number, samples: integer, calls: number? }
---@field head { name: string, total: number, samples: integer, calls: number? }
---@field change number That of the total.
---@field functions luaperf.FunctionChange[] Those with a cost of their own. The largest change comes first.
---@field jit luaperf.PlaceChange[]? The largest change first. It is there if both profiles have a `jit`.
---@field growth luaperf.HeapGrowth? It is there in the mode `retained`.
---@field warnings string[]

--- Returns the variance that sampling gives a stack's value. Its count of samples is taken to follow a Poisson
--- distribution. A snapshot of a heap is no sample, since it has every object.
---@param stack luaperf.ProfileStack
---@param data luaperf.ProfileData
---@return number
function M.variance(stack, data)
  return data.mode == "retained" and 0 or stack.value ^ 2 / math.max(stack.samples, 1)
end

--- Returns the variance of each function's self, by its place.
---@param data luaperf.ProfileData
---@return table<integer, number>
local function variances(data)
  local by_place = {}
  for _, stack in ipairs(data.stacks) do
    local place = stack.frames[#stack.frames]
    by_place[place] = (by_place[place] or 0) + M.variance(stack, data)
  end
  return by_place
end

---@generic T: { change: number }
---@param rows T[]
---@return T[]
local function largest_first(rows)
  return tables.ranked(rows, function(row)
    return math.abs(row.change)
  end)
end

--- Returns the change of every function's self, the largest first.
---@param base luaperf.ProfileData
---@param head luaperf.ProfileData
---@param matches luaperf.FunctionMatch[]
---@return luaperf.FunctionChange[]
---@return table<luaperf.FunctionChange, luaperf.FunctionMatch> match_of
function M.function_changes(base, head, matches)
  local base_variances = variances(base)
  local head_variances = variances(head)
  local changes = {}
  local match_of = {}
  for i, pair in ipairs(matches) do
    local before = pair.base and base.functions[pair.base + 1]
    local after = pair.head and head.functions[pair.head + 1]
    local shown = assert(after or before)
    local row = {
      name = shown.name,
      kind = shown.kind,
      source = shown.source,
      line = shown.line,
      status = pair.status,
      base = before and before.self or 0,
      head = after and after.self or 0,
      base_interpreted = before and before.interpreted,
      head_interpreted = after and after.interpreted,
    }
    if before and pair.status == "renamed" then
      row.base_name = before.name
    end
    row.change = row.head - row.base
    local variance = (base_variances[pair.base] or 0) + (head_variances[pair.head] or 0)
    row.within_noise = row.kind ~= "object" and math.abs(row.change) <= M.NOISE_ERRORS * math.sqrt(variance)
    changes[i] = row
    match_of[row] = pair
  end
  return largest_first(changes), match_of
end

--- The change of a line's self. It is 0 if that is not known.
---@class luaperf.LineChange: luaperf.LineMatch
---@field change number

--- Returns the change of every line, the largest first.
---@param base luaperf.ProfileData
---@param head luaperf.ProfileData
---@param matches luaperf.FunctionMatch[]
---@return luaperf.LineChange[]
function M.line_changes(base, head, matches)
  local changes = {}
  for i, line in ipairs(line_match.lines(base, head, matches)) do
    local change = (line.head and line.head.self or 0) - (line.base and line.base.self or 0)
    changes[i] = tables.merge(line, { change = line.is_unknown and 0 or change })
  end
  return largest_first(changes)
end

---@param base luaperf.ProfileData
---@param head luaperf.ProfileData
---@param matches luaperf.FunctionMatch[]
---@return luaperf.PlaceChange[]
local function place_changes(base, head, matches)
  local changes = {}
  for i, pair in ipairs(jit_match.places(base, head, matches)) do
    local shown = assert(pair.head or pair.base)
    local row = { source = shown.source, line = shown.line, reason = shown.reason }
    row.base = pair.base and pair.base.cost or 0
    row.head = pair.head and pair.head.cost or 0
    row.change = row.head - row.base
    changes[i] = row
  end
  return largest_first(changes)
end

---@param data luaperf.ProfileData
---@return boolean
local function has_native(data)
  for _, fn in ipairs(data.functions) do
    if fn.kind == "native" then
      return true
    end
  end
  return false
end

--- Raises unless two profiles measure the same thing.
---@param first luaperf.ProfileData
---@param second luaperf.ProfileData
---@param names [string, string]
---@param verb "compared"|"pooled"
function M.check_alike(first, second, names, verb)
  if first.mode ~= second.mode then
    local message = "profiles of different modes cannot be %s: %s is %s, and %s is %s"
    errors.fail(message, verb, names[1], first.mode, names[2], second.mode)
  elseif (first.calls == nil) ~= (second.calls == nil) then
    errors.fail("%s and %s cannot be %s: only one of them has its costs per call", names[1], names[2], verb)
  end
end

--- Returns the difference of two profiles. Raises if they do not measure the same thing.
---@param base luaperf.ProfileData
---@param head luaperf.ProfileData
---@param names [string, string] What to call base and head.
---@param matches? luaperf.FunctionMatch[] By default, the functions are matched here.
---@return luaperf.ProfileDifference
function M.of(base, head, names, matches)
  M.check_alike(base, head, names, "compared")
  local found = {}
  local function side(label, data, name)
    for _, words in ipairs(data.warnings) do
      table.insert(found, warnings.new("of_side", { side = label, text = words }))
    end
    return { name = name, total = data.total, samples = data.samples, calls = data.calls }
  end
  local base_side = side("base", base, names[1])
  local head_side = side("head", head, names[2])
  if (base.method == "hook") ~= (head.method == "hook") then
    table.insert(found, warnings.new("sampled_differently"))
  end
  if has_native(base) ~= has_native(head) then
    table.insert(found, warnings.new("native_on_one_side"))
  end
  matches = matches or match.functions(base, head)
  local difference = {
    format = core.FORMAT_VERSION,
    kind = "profile_difference",
    mode = head.mode,
    unit = head.unit,
    base = base_side,
    head = head_side,
    change = head.total - base.total,
    functions = tables.filter(M.function_changes(base, head, matches), function(row)
      return row.base > 0 or row.head > 0
    end),
    jit = base.jit and head.jit and place_changes(base, head, matches),
    growth = head.mode == "retained" and holders.growth(base, head) or nil,
    warnings = warnings.texts(found),
  }
  return setmetatable(difference, { origin = { base = base, head = head, matches = matches } })
end

--- Returns what a difference was made from. That is in its metatable, since its fields are those of its file.
---@param difference luaperf.ProfileDifference
---@return { base: luaperf.ProfileData, head: luaperf.ProfileData, matches: luaperf.FunctionMatch[] }
function M.origin(difference)
  return getmetatable(difference).origin
end

return M
