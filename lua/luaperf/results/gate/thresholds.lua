--- Works out on which metrics a case is gated, and by how much each may get worse. It runs in the tool.
local errors = require "luaperf.util.errors"
local tables = require "luaperf.util.tables"

local M = {}

--- A share such as 0.02, a table of shares by metric, or false for "not gated".
---@alias luaperf.Thresholds number|false|table<string, number|false>

---@class luaperf.GateOptions
---@field fail_over luaperf.Thresholds? Fail if a case is confidently worse by more than this share.
---@field metric (string|string[])? What a bare number in `fail_over` is for. The default is "runtime".
---@field strict boolean? Also fail if a case stays undecided.
---@field project table? Set by the command alone: the settings of .luaperf.lua.

--- Returns the thresholds that hold once a more specific source has had its say.
---@param general table<string, number>
---@param specific luaperf.Thresholds?
---@param metric (string|string[])? What a bare number is for.
---@return table<string, number>
local function override(general, specific, metric)
  if specific == false then
    return {}
  end
  local result = tables.merge(general)
  if type(specific) == "number" then
    for _, name in ipairs(tables.as_list(metric or "runtime")) do
      result[name] = specific
    end
  elseif specific then
    for name, share in pairs(specific) do
      result[name] = share or nil
    end
  end
  return result
end

--- Returns a case's threshold for each gated metric. An option wins over the benchmark's own
--- threshold, and that wins over the project's, metric by metric.
---@param options luaperf.GateOptions
---@param own luaperf.Thresholds? The benchmark's.
---@return table<string, number>
function M.resolve(options, own)
  local project = options.project or {}
  local thresholds = override({}, project.fail_over, project.metric)
  if options.metric and options.fail_over == nil and type(project.fail_over) == "number" then
    -- The option has no threshold of its own, so it borrows the project's.
    thresholds = override(thresholds, project.fail_over, options.metric)
  end
  thresholds = override(thresholds, own)
  return override(thresholds, options.fail_over, options.metric or project.metric)
end

--- Raises if a metric is named for the gate but has no threshold.
---@param options luaperf.GateOptions
function M.check(options)
  local thresholds = M.resolve(options)
  local project = options.project or {}
  for _, metric in ipairs(tables.as_list(options.metric or project.metric)) do
    if not thresholds[metric] then
      errors.fail(
        "the gate has no threshold for the metric '%s': add --fail-over, as in --fail-over 2%%",
        metric
      )
    end
  end
end

return M
