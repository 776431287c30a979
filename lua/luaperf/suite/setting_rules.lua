--- The settings that say how a benchmark is measured, and the values that each may have.
--- The tool checks a spec, the options of a call and the project's file against the same rules.
local check = require "luaperf.agent.check"
local tables = require "luaperf.util.tables"

local M = {}

---@alias luaperf.CollectorMode "incremental"|"generational"

---@class luaperf.MeasureOptions
---@field warmup number? Seconds. If unset, the first process gets 0.1 and the others what they need.
---@field time number? Seconds of measuring for a case, all its targets together. The default is 2.
---@field timeout number? Seconds that one call of a spec's function may take. The default is 60.
---@field processes integer? Fresh processes for each target. By default, as many as suit the time.
---@field samples integer? Timed batches in each process. By default, as many as suit the time.
---@field events (string|string[])? What to count besides the time.
---@field percentiles boolean? Also time single calls, for the metrics p50, p90, p99 and max.
---@field gc luaperf.CollectorMode? By default, the collector keeps the mode that the interpreter gave it.
---@field lua (string|string[])? The programs of the runtimes to measure on. The default has the tool's own version.
---@field max_time number? Seconds that `compare` may measure a case that its gate cannot decide. The default is 5 × `time`.
---@field allow_no_modules boolean? A gate may pass although the case loads no module from either tree.

---@type table<string, luaperf.Rule>
M.RULES = {
  warmup = check.seconds_or_zero,
  time = check.seconds,
  timeout = check.seconds,
  processes = check.integer(1, 10000),
  samples = check.integer(1, 100000),
  events = check.strings,
  percentiles = check.of_type("boolean"),
  gc = check.one_of({ "incremental", "generational" }),
  lua = {
    "the name or the path of a program such as luajit, or a list of one or more",
    function(value)
      return check.obeys(value, check.strings) and #tables.as_list(value) > 0
    end,
  },
}

--- The settings that only the gate of `compare` uses.
---@type table<string, luaperf.Rule>
M.GATE_RULES = {
  max_time = check.seconds,
  allow_no_modules = check.of_type("boolean"),
}

---@param value any
---@return boolean
local function is_threshold(value)
  return value == false or (type(value) == "number" and value >= 0 and value < math.huge)
end

--- The rule for `fail_over`.
---@type luaperf.Rule
M.THRESHOLDS = {
  "a share of 0 or more, such as 0.02 for 2%; a table of shares by metric; or false",
  function(value)
    if type(value) ~= "table" then
      return is_threshold(value)
    end
    for metric, share in pairs(value) do
      if type(metric) ~= "string" or not is_threshold(share) then
        return false
      end
    end
    return next(value) ~= nil
  end,
}

--- The command passes the settings of .luaperf.lua as the option `project`.
---@type luaperf.Rule
M.PROJECT = {
  "left out, because only the luaperf command sets it",
  function(value)
    return type(value) == "table" and type(value.selection_in) == "function"
  end,
}

--- The options of every call that has a gate.
---@type table<string, luaperf.Rule>
M.GATE_OPTIONS = {
  fail_over = M.THRESHOLDS,
  metric = {
    "the name of a metric, or a list of one or more",
    function(value)
      return check.obeys(value, check.strings) and #tables.as_list(value) > 0
    end,
  },
  strict = check.of_type("boolean"),
  project = M.PROJECT,
}

--- Returns the fields of a table that are settings.
---@param source table
---@return luaperf.MeasureOptions
function M.pick(source)
  local picked = {}
  for _, rules in ipairs({ M.RULES, M.GATE_RULES }) do
    for key in pairs(rules) do
      picked[key] = source[key]
    end
  end
  return picked
end

return M
