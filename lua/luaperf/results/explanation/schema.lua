--- Checks the explanations and the entries' profiles of a decoded run file, in place. They only add to the
--- measurements, so one that is damaged is dropped with a warning, and the file is not refused.
local check = require "luaperf.agent.check"
local core = require "luaperf.core"
local tables = require "luaperf.util.tables"
local warnings = require "luaperf.util.warnings"

local M = {}

local STRING = check.of_type("string")
local COUNT = check.integer(0, 1 << 31)

---@type luaperf.Rule
local LIST = { "a list", check.is_list }

---@type luaperf.Rule
local NUMBER = {
  "a finite number",
  function(value)
    return type(value) == "number" and math.abs(value + 0.0) < math.huge
  end,
}

local EXPLANATION = {
  required = { benchmark_name = STRING, target = STRING, metric = STRING, unit = STRING, functions = LIST },
  optional = {
    mode = STRING,
    processes = COUNT,
    resolution = NUMBER,
    warnings = LIST,
    error = STRING,
    redacted = check.of_type("boolean"),
    redaction = check.of_type("table"),
  },
}

local REDACTION = { required = { functions = LIST }, optional = { warnings = LIST } }

local FUNCTION = {
  required = {
    name = STRING,
    source = STRING,
    line = COUNT,
    base = NUMBER,
    head = NUMBER,
    change = NUMBER,
    low = NUMBER,
    high = NUMBER,
  },
  optional = {
    kind = STRING,
    status = STRING,
    base_name = STRING,
    hottest_line = COUNT,
    hottest_source = STRING,
    hottest_text = STRING,
    callee = STRING,
  },
}

--- Checks an object's fields, drops those that are null, and makes whole numbers integers.
---@param object any
---@param shape { required: table<string, luaperf.Rule>, optional: table<string, luaperf.Rule> }
---@param where string
local function check_object(object, shape, where)
  check.value(object, check.of_type("table"), where)
  for key, rule in pairs(tables.merge(shape.required, shape.optional)) do
    if object[key] == core.null then
      object[key] = nil
    end
    if object[key] ~= nil or shape.required[key] then
      check.value(object[key], rule, where .. "." .. key)
    end
    if math.type(object[key]) == "float" then
      object[key] = math.tointeger(object[key]) or object[key]
    end
  end
end

---@param explanation table An explanation, or its redaction.
---@param where string
local function check_lists(explanation, where)
  for i, warning in ipairs(explanation.warnings or {}) do
    check.value(warning, STRING, ("%s.warnings[%d]"):format(where, i))
  end
  for i, fn in ipairs(explanation.functions) do
    check_object(fn, FUNCTION, ("%s.functions[%d]"):format(where, i))
  end
end

---@param explanation any
---@param where string
local function check_explanation(explanation, where)
  check_object(explanation, EXPLANATION, where)
  check_lists(explanation, where)
  if explanation.redaction then
    check_object(explanation.redaction, REDACTION, where .. ".redaction")
    check_lists(explanation.redaction, where .. ".redaction")
  end
end

--- Drops a run's explanations and profiles that are damaged.
---@param run table Its `benchmarks` are a list of tables.
---@return luaperf.Warning[] faults
function M.check(run)
  local faults = {}
  local function is_sound(checker, ...)
    local passed, fault = pcall(checker, ...)
    if not passed then
      table.insert(faults, warnings.new("profile_damaged", { fault = fault }))
    end
    return passed
  end

  local stored = run.explanations
  run.explanations = nil
  if stored ~= nil and stored ~= core.null and is_sound(check.value, stored, LIST, "explanations") then
    local sound = {}
    for i, explanation in ipairs(stored) do
      if is_sound(check_explanation, explanation, ("explanations[%d]"):format(i)) then
        table.insert(sound, explanation)
      end
    end
    -- An empty list would say that no case changed.
    if #sound > 0 or #stored == 0 then
      run.explanations = sound
    end
  end

  for i, entry in ipairs(run.benchmarks) do
    if entry.profile == core.null then
      entry.profile = nil
    elseif entry.profile ~= nil then
      local where = ("benchmarks[%d].profile"):format(i)
      local is_profile = is_sound(require("luaperf.profile.schema").check, entry.profile, where)
      if not (is_profile and is_sound(check.value, entry.profile.calls, NUMBER, where .. ".calls")) then
        entry.profile = nil
      end
    end
  end
  return faults
end

return M
