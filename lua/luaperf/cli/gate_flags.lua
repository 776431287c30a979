--- The flags of the gate, which `compare`, `bisect` and `diff` share.
local check = require "luaperf.agent.check"
local flags = require "luaperf.cli.flags"
local messages = require "luaperf.cli.messages"
local tables = require "luaperf.util.tables"

local M = {}

--- One value of --fail-over.
---@class luaperf.ThresholdFlag
---@field metric string? It is absent for a bare percentage.
---@field share number

--- Reads "2%" or "lua.bytes=0%". The sign is required, because "2" could mean 2% or 200%.
---@param word string
---@return luaperf.ThresholdFlag?
local function parse_threshold(word)
  -- The name of an event can itself have "=", so the last one counts.
  local metric, amount = word:match("^(.+)=([^=]*)$")
  amount = amount or word
  local percent = amount == "0" and 0 or tonumber(amount:match("^([%d.]+)%%$") or "")
  if percent then
    return { metric = metric, share = percent / 100 }
  end
end

---@type luaperf.Rule
local THRESHOLD = {
  "a percentage such as 2%, or a metric and a percentage such as lua.bytes=0%",
  function(threshold)
    return threshold.share < math.huge
  end,
}

local HELPS = {
  fail_over = "Exit with 3 if a case is surely worse by more than this: 2%, or lua.bytes=0%.",
  metric = "The metric that a bare --fail-over is for (default: runtime).",
  strict = "Exit with 1 if a case is neither surely worse nor surely within its limit.",
}

---@param command table
---@param helps? { fail_over: string?, metric: string?, strict: string? } Other help for some of the flags.
function M.configure(command, helps)
  helps = tables.merge(HELPS, helps or {})
  flags.value(command, "--fail-over LIMIT", helps.fail_over, THRESHOLD, parse_threshold):count("*")
  command:option("--metric", helps.metric):argname("NAME"):count("*")
  command:flag("--strict", helps.strict)
end

--- Declares the flags that are only for a command that measures the two versions itself.
---@param command table
function M.for_versions(command)
  local max_time_help = "Measure an undecided case for up to this long (default: 5 times --time)."
  flags.value(command, "--max-time TIME", max_time_help, check.seconds)
  command:flag("--allow-no-modules", "Let the gate pass a case that loads no module from either version.")
end

--- Returns the parsed flags, with the values of --fail-over combined into the option `fail_over`.
---@param args table
---@return table args
function M.combine(args)
  local bare
  local by_metric = {}
  for _, threshold in ipairs(args.fail_over) do
    local earlier
    if threshold.metric then
      earlier = by_metric[threshold.metric]
      by_metric[threshold.metric] = threshold.share
    else
      earlier = bare
      bare = threshold.share
    end
    if earlier and earlier ~= threshold.share then
      messages.warn_of_repeat("--fail-over" .. (threshold.metric and " " .. threshold.metric or ""))
    end
  end
  local combined = tables.merge(args)
  if not next(by_metric) then
    combined.fail_over = bare
    return combined
  end
  if bare then
    local project = args.project or {}
    local bare_metrics = #args.metric > 0 and args.metric or tables.as_list(project.metric or "runtime")
    for _, metric in ipairs(bare_metrics) do
      by_metric[metric] = by_metric[metric] or bare
    end
    combined.metric = nil
  end
  combined.fail_over = by_metric
  return combined
end

return M
