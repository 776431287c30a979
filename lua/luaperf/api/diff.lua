--- perf.diff: judges two stored runs, applies the gate and writes the result. It also sets two profiles
--- against each other.
local check = require "luaperf.agent.check"
local diff = require "luaperf.results.diff"
local difference = require "luaperf.profile.difference"
local directions = require "luaperf.results.directions"
local file_set = require "luaperf.results.file_set"
local formats = require "luaperf.report.formats"
local load = require "luaperf.results.load"
local output = require "luaperf.report.output"
local profile_output = require "luaperf.api.profile_output"
local setting_rules = require "luaperf.suite.setting_rules"
local tables = require "luaperf.util.tables"
local thresholds = require "luaperf.results.gate.thresholds"

local M = {}

M.FORMATS = profile_output.either(formats.NAMES, profile_output.DIFFERENCE_FORMATS)

M.RULES = tables.merge(output.RULES, setting_rules.GATE_OPTIONS, {
  better = directions.RULE,
  force = check.of_type("boolean"),
  format = check.one_of(M.FORMATS),
  top = profile_output.RULES.top,
})

---@param read luaperf.FileSet
---@param options luaperf.DiffOptions
---@return luaperf.ProfileDifference? difference
---@return string? message
---@return integer? errno
local function diff_profiles(read, options)
  local advice = "one profile of each side gives no interval to judge by. Use `luaperf compare`"
  file_set.refuse_for_profiles(options, { "fail_over", "metric", "strict", "better", "emitter" }, advice)
  local base, head = table.unpack(read.profiles)
  local result = difference.of(base, head, read.names)
  if options.format or options.output then
    local written, message, errno = profile_output.write_difference(result, options)
    if not written then
      return nil, message, errno
    end
  end
  return (profile_output.printable_difference(result, options.sources))
end

---@param base string
---@param head string
---@param options? luaperf.DiffOptions
---@return luaperf.Run|luaperf.ProfileDifference|nil result
---@return string? message
---@return integer? errno
---@return luaperf.Run? unwritten The run, if only writing it failed.
function M.diff(base, head, options)
  options = check.fields(options, M.RULES, "diff: options")
  check.value(base, check.of_type("string"), "diff: base")
  check.value(head, check.of_type("string"), "diff: head")
  thresholds.check(options)
  output.refuse_to_overwrite(options.output, { base, head })
  local read = file_set.read({ base, head }, "diff", options)
  if #read.profiles > 0 then
    return diff_profiles(read, options)
  end
  profile_output.refuse_for_others(options, formats.NAMES)
  return output.deliver(options, function()
    return diff.runs(load.summarized(read.runs[1]), load.summarized(read.runs[2]), { base, head }, options)
  end)
end

return M
