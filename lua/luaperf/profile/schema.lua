--- Checks a decoded profile, and brings it to the form of luaperf.ProfileData in place: nulls are dropped, and whole
--- numbers are integers. A fault raises a message that names its place in the file, in which the items of a list are
--- counted from 1. It runs in the tool.
local accesses = require "luaperf.profile.access"
local check = require "luaperf.agent.check"
local errors = require "luaperf.util.errors"
local format_version = require "luaperf.util.format_version"
local json = require "luaperf.util.json"
local profile = require "luaperf.profile"

local M = {}

local MAX_FUNCTIONS = 1000000
local MAX_STACKS = 5000000
local MAX_DEPTH = 10000

--- A sum may differ from its parts by this share of the total, since costs per call are rounded.
local TOLERANCE = 1e-6

local STRING = check.STRING
local COUNT = check.integer(0, check.MAX_WHOLE)
local LINE = check.integer(0, 1 << 31)

---@type luaperf.Rule
local VALUE = {
  "a number from 0 to 2^53",
  function(value)
    return type(value) == "number" and value >= 0 and value <= check.MAX_WHOLE
  end,
}

---@type luaperf.Rule
local POSITIVE = {
  "a number above 0 and at most 2^53",
  function(value)
    return check.obeys(value, VALUE) and value > 0
  end,
}

---@type luaperf.Rule
local RECORDINGS = {
  "a list of one or more strings",
  function(value)
    return check.is_list(value) and #value > 0 and check.obeys(value, check.strings)
  end,
}

local FUNCTION = check.object({
  name = STRING,
  kind = check.one_of(profile.FUNCTION_KINDS),
  source = STRING,
  line = LINE,
  last_line = LINE,
  build = STRING,
  self = VALUE,
  total = VALUE,
  objects = COUNT,
  path = STRING,
  class = STRING,
  via = check.list_of(STRING),
  shared_with = check.list_of(STRING),
  interpreted = VALUE,
  compiled = VALUE,
}, "name", "kind", "source", "line", "last_line", "self", "total")

local JIT_PLACE = check.object(
  { source = STRING, line = LINE, reason = STRING, callee = STRING, cost = VALUE },
  "source",
  "line",
  "reason",
  "cost"
)

---@type luaperf.Rule
local CHANGE = {
  "a number from -2^53 to 2^53",
  function(value)
    return type(value) == "number" and math.abs(value) <= check.MAX_WHOLE
  end,
}

--- Returns the rule for a list of luaperf.Holder, with some levels of inner ones.
---@param depth integer
---@return luaperf.Rule
local function holders_rule(depth)
  local paths = check.list_of(STRING)
  local fields = { name = STRING, via = paths, shared_with = paths, bytes = CHANGE, objects = CHANGE }
  fields.inside = depth > 0 and holders_rule(depth - 1)
    or {
      "absent",
      function()
        return false
      end,
    }
  return check.list_of(check.object(fields, "name", "bytes", "objects"))
end

M.HOLDERS = holders_rule(2)

local GROWTH = check.object(
  { change = CHANGE, holders = M.HOLDERS, apart = M.HOLDERS, seconds = VALUE },
  "change",
  "holders",
  "apart"
)

local STACK =
  check.object({ frames = check.LIST, value = VALUE, samples = COUNT }, "frames", "value", "samples")

local PROFILE = check.object({
  format = check.integer(1, check.MAX_WHOLE),
  kind = check.one_of({ "profile" }),
  mode = check.one_of(profile.MODES),
  unit = STRING,
  total = VALUE,
  samples = COUNT,
  lost = check.object({ samples = COUNT, value = VALUE }, "samples", "value"),
  rate = POSITIVE,
  calls = POSITIVE,
  method = STRING,
  clock = STRING,
  functions = check.list_of(FUNCTION),
  lines = check.LIST,
  stacks = check.list_of(STACK),
  jit = check.list_of(JIT_PLACE),
  growth = GROWTH,
  jit_is_partial = check.BOOLEAN,
  sources = check.map_of(STRING),
  source_faults = check.map_of(STRING),
  source_classes = check.map_of(check.one_of(accesses.CLASSES)),
  defined_names = check.map_of(STRING),
  focus = STRING,
  recordings = RECORDINGS,
  redacted = check.BOOLEAN,
  warnings = check.list_of(STRING),
}, "mode", "total", "samples", "functions", "stacks")

---@param list any[]
---@param limit integer
---@param where string
local function check_length(list, limit, where)
  if #list > limit then
    errors.fail("%s has %d items, and the limit is %d", where, #list, limit)
  end
end

--- Returns the rule that a value is a place in a profile's functions.
---@param data luaperf.ProfileData
---@return luaperf.Rule
local function place_rule(data)
  local count = #data.functions
  return {
    ("the place of one of the %d functions, counted from 0"):format(count),
    check.integer(0, count - 1)[2],
  }
end

---@param data luaperf.ProfileData
---@param where string
local function check_stacks(data, where)
  check_length(data.stacks, MAX_STACKS, where .. ".stacks")
  local count = #data.functions
  for i, stack in ipairs(data.stacks) do
    local here = ("%s.stacks[%d]"):format(where, i)
    local frames = stack.frames
    if #frames == 0 then
      errors.fail("%s has no frames", here)
    end
    check_length(frames, MAX_DEPTH, here .. ".frames")
    for depth, frame in ipairs(frames) do
      local place = type(frame) == "number" and math.tointeger(frame)
      if not place or place < 0 or place >= count then
        check.value(frame, place_rule(data), ("%s.frames[%d]"):format(here, depth))
      end
      frames[depth] = place --[[@as integer]]
    end
  end
end

--- Raises unless the total, the samples, and each function's self and total are what the stacks add up to. Otherwise a
--- table and a flame graph of one file would disagree.
---@param data luaperf.ProfileData
---@param where string
local function check_sums(data, where)
  local total = 0.0
  local samples = 0.0
  local selves = {}
  local totals = {}
  local last_charged = {}
  for i, stack in ipairs(data.stacks) do
    total = total + stack.value
    samples = samples + stack.samples
    local innermost = stack.frames[#stack.frames]
    selves[innermost] = (selves[innermost] or 0.0) + stack.value
    for _, place in ipairs(stack.frames) do
      if last_charged[place] ~= i then
        last_charged[place] = i
        totals[place] = (totals[place] or 0.0) + stack.value
      end
    end
  end
  local function compare(stated, sum, field, ...)
    if math.abs(stated - sum) > total * TOLERANCE then
      local shown = check.show(math.tointeger(sum) or sum)
      local message = "%s.%s is %s, but the stacks add up to %s"
      errors.fail(message, where, field:format(...), check.show(stated), shown)
    end
  end
  compare(data.total, total, "total")
  for i, fn in ipairs(data.functions) do
    compare(fn.self, selves[i - 1] or 0, "functions[%d].self", i)
    compare(fn.total, totals[i - 1] or 0, "functions[%d].total", i)
  end
  if samples ~= data.samples then
    errors.fail("%s.samples is %d, but its stacks have %.0f", where, data.samples, samples)
  end
end

---@param data luaperf.ProfileData
---@param where string
local function check_lines(data, where)
  local place = place_rule(data)
  local callees = check.list_of(check.object({ ["function"] = place, value = VALUE }, "function", "value"))
  local line_fields =
    { source = STRING, line = LINE, ["function"] = place, self = VALUE, total = VALUE, callees = callees }
  local line_rule = check.object(line_fields, "source", "line", "function", "self")
  check.value(data.lines, check.list_of(line_rule), where .. ".lines")
  local total = 0.0
  for i, row in ipairs(data.lines) do
    local here = ("%s.lines[%d]"):format(where, i)
    local fn = data.functions[row["function"] + 1]
    local slack = data.total * TOLERANCE
    if fn.source ~= row.source then
      errors.fail("%s is in no function of its source, %s", here, check.show(row.source))
    elseif (row.total ~= nil) ~= profile.has_line_totals(data) then
      errors.fail("%s.lines must all have a total, or none of them", where)
    elseif row.total and (row.total < row.self - slack or row.total > fn.total + slack) then
      errors.fail("%s.total must be from its self to the total of its function", here)
    end
    local in_callees = 0.0
    for _, callee in ipairs(row.callees or {}) do
      in_callees = in_callees + callee.value
    end
    if in_callees > row.self * (1 + TOLERANCE) then
      errors.fail("%s.callees cost more than the line does", here)
    end
    total = total + row.self
  end
  if total > data.total * (1 + TOLERANCE) then
    errors.fail("%s.lines cost more than the profile's total", where)
  end
end

---@param data luaperf.ProfileData
---@param where string
local function check_jit(data, where)
  for i, fn in ipairs(data.functions) do
    if (fn.interpreted or 0) + (fn.compiled or 0) > fn.self + data.total * TOLERANCE then
      errors.fail("%s.functions[%d] has more interpreted and compiled time than its self", where, i)
    end
  end
  local total = 0.0
  for _, place in ipairs(data.jit or {}) do
    total = total + place.cost
  end
  -- Each stack's value is rounded.
  if total > data.total * (1 + TOLERANCE) + #data.stacks then
    errors.fail("%s.jit costs more than the profile's total", where)
  end
end

---@param data luaperf.ProfileData
local function complete_sources(data)
  for name, source_text in pairs(data.sources) do
    if source_text:sub(-1) ~= "\n" then
      data.sources[name] = source_text .. "\n"
    end
  end
  json.object(data.sources)
  profile.drop_empty_maps(data)
end

--- Returns whether a decoded document says that it is a profile, or the difference of two.
---@param document any
---@return boolean
function M.claims_profile(document)
  return type(document) == "table" and (document.kind == "profile" or document.kind == "profile_difference")
end

--- Raises unless a decoded document is a profile.
---@param data any
---@param where string Names the document in a message.
---@return luaperf.ProfileData data
function M.check(data, where)
  check.value(data, check.OBJECT, where)
  if data.kind == "profile_difference" then
    errors.fail("it is the difference of two profiles, which cannot be read back; name the profiles")
  elseif type(data.format) == "number" then
    format_version.check(data.format)
  end
  check.value(data, PROFILE, where)
  data.format = format_version.CURRENT
  data.kind = "profile"
  data.unit = data.unit or profile.UNITS[data.mode]
  if data.unit ~= profile.UNITS[data.mode] then
    local message = "%s.unit must be '%s' in the mode %s, not %s"
    errors.fail(message, where, profile.UNITS[data.mode], data.mode, check.show(data.unit))
  end
  data.lost = data.lost or { samples = 0, value = 0 }
  data.lines = data.lines or {}
  data.sources = data.sources or {}
  data.warnings = data.warnings or {}
  complete_sources(data)
  check_length(data.functions, MAX_FUNCTIONS, where .. ".functions")
  check_stacks(data, where)
  check_sums(data, where)
  check_lines(data, where)
  check_jit(data, where)
  return data
end

return M
