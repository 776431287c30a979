--- The options that several public calls share, and the values that each may have.
local check = require "luaperf.agent.check"
local directions = require "luaperf.results.directions"
local output = require "luaperf.report.output"
local profiles = require "luaperf.profile"
local setting_rules = require "luaperf.suite.setting_rules"
local tables = require "luaperf.util.tables"

local M = {}

--- The command passes the settings of .luaperf.lua as the option `project`.
---@type luaperf.Rule
local PROJECT = {
  "left out, because only the luaperf command sets it",
  function(value)
    return type(value) == "table" and type(value.selection_in) == "function"
  end,
}

---@type luaperf.Rule
local PROFILE = {
  "true, false, or one of " .. table.concat(profiles.MODES, ", "),
  function(value)
    return type(value) == "boolean" or tables.set(profiles.MODES)[value] == true
  end,
}

--- The options of every call that measures specs.
---@type table<string, luaperf.Rule>
M.MEASURING = tables.merge(setting_rules.RULES, output.RULES, {
  filter = check.strings,
  target = check.strings,
  group = check.strings,
  better = directions.RULE,
  build = check.of_type("string"),
  path = check.strings,
  profile = PROFILE,
  progress = check.of_type("boolean"),
  owns_process = check.of_type("boolean"),
  project = PROJECT,
})

--- The options of every call that has a gate.
---@type table<string, luaperf.Rule>
M.GATE = {
  fail_over = setting_rules.THRESHOLDS,
  metric = {
    "the name of a metric, or a list of one or more",
    function(value)
      return check.obeys(value, check.strings) and #tables.as_list(value) > 0
    end,
  },
  strict = check.of_type("boolean"),
  project = PROJECT,
}

return M
