--- What each field of a run file may hold. schema.lua applies these rules.
---
--- A rule is a description and a test; see agent/check.lua.
local check = require "luaperf.agent.check"

local M = {}

--- Returns whether a value is a number other than NaN and the infinities.
---@param value any
---@return boolean
function M.is_finite(value)
  return type(value) == "number" and math.abs(value + 0.0) < math.huge
end

---@param value any
---@return boolean
local function is_object(value)
  return type(value) == "table" and value[1] == nil
end

---@param value any
---@return boolean
local function is_threshold(value)
  return value == false or (M.is_finite(value) and value >= 0)
end

local STRING = check.of_type("string")
local BOOLEAN = check.of_type("boolean")

---@type luaperf.Rule
local LIST = { "a list", check.is_list }

---@type luaperf.Rule
local NUMBER = { "a finite number", M.is_finite }

---@type luaperf.Rule
local OBJECT = { "an object", is_object }

---@type luaperf.Rule
local STRINGS = {
  "a list of strings",
  function(value)
    return check.is_list(value) and check.strings[2](value)
  end,
}

---@type luaperf.Rule
local SCALAR = {
  "a string, a number or a boolean",
  function(value)
    return type(value) == "string" or type(value) == "boolean" or M.is_finite(value)
  end,
}

---@type luaperf.Rule
local THRESHOLD = { "false or a number of 0 or more", is_threshold }

---@type luaperf.Rule
local THRESHOLDS = {
  "false, a number of 0 or more, or an object of those",
  function(value)
    return is_threshold(value) or is_object(value)
  end,
}

M.NUMBER = NUMBER
M.OBJECT = OBJECT

--- The calls that one row may stand for. Above this, a float no longer holds every whole number.
M.ITERATIONS = check.integer(1, 1 << 53)

M.RUN = { meta = OBJECT, benchmarks = LIST, comparisons = LIST, added = STRINGS, removed = STRINGS }

M.META = {
  luaperf = STRING,
  date = STRING,
  lua = STRING,
  lua_release = STRING,
  gc = STRING,
  cpu = STRING,
  cpu_mhz = NUMBER,
  core_kind = STRING,
  host = STRING,
  kernel = STRING,
  backend = STRING,
  commit = STRING,
  dirty = BOOLEAN,
  changes = STRING,
  branch = STRING,
  subject = STRING,
  skipped = NUMBER,
  committed = NUMBER,
  depth = NUMBER,
  parents = STRINGS,
  fork = STRING,
  remote = STRING,
  label = STRING,
  try = BOOLEAN,
  interrupted = BOOLEAN,
  base = OBJECT,
  head = OBJECT,
  warnings = STRINGS,
}

M.SIDE = { label = STRING, commit = STRING, dirty = BOOLEAN }

M.ENTRY = {
  benchmark_name = STRING,
  target = STRING,
  side = STRING,
  error = STRING,
  baseline = STRING,
  gc = STRING,
  lua_release = STRING,
  unresolved = BOOLEAN,
  results = LIST,
  counts = LIST,
  anchors = LIST,
  warnings = LIST,
  params = OBJECT,
  summary = OBJECT,
  named = OBJECT,
  profile = OBJECT,
  missing = OBJECT,
  notes = OBJECT,
  coverage = OBJECT,
  better = OBJECT,
  assume_exact = OBJECT,
  throughput = OBJECT,
  complexity = OBJECT,
  digests = OBJECT,
  lifetime_calls = check.integer(0, 1 << 53),
  fail_over = THRESHOLDS,
}

---@type luaperf.Rule
local AMOUNT = {
  "a finite number of 0 or more",
  function(value)
    return M.is_finite(value) and value >= 0
  end,
}

M.AMOUNT = AMOUNT

--- The rule for each item, in those fields of an entry that are lists or objects.
M.ENTRY_ITEMS = {
  warnings = STRING,
  named = BOOLEAN,
  missing = STRING,
  notes = STRING,
  coverage = NUMBER,
  throughput = AMOUNT,
  params = SCALAR,
  better = check.one_of({ "higher", "lower", "unknown" }),
  assume_exact = BOOLEAN,
  digests = STRING,
  fail_over = THRESHOLD,
}

M.FAMILY = { benchmark_name = STRING, param = STRING }

M.ESTIMATE = { value = NUMBER, low = NUMBER, high = NUMBER, unit = STRING, exact = BOOLEAN }

M.ROW = { run = STRING, process = NUMBER, iterations = M.ITERATIONS, side = STRING }

M.COMPARISON = {
  benchmark_name = STRING,
  target = STRING,
  baseline = STRING,
  metric = STRING,
  verdict = check.one_of({ "slower", "faster", "higher", "lower", "same", "unsure" }),
  drift = NUMBER,
  exact = BOOLEAN,
}

return M
