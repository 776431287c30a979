--- The outcome of a gate in words. Every format uses these sentences.
local findings_of = require "luaperf.results.gate.findings"
local metrics = require "luaperf.results.metrics"
local number = require "luaperf.util.number"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"
local wording = require "luaperf.report.wording"

local M = {}

---@class luaperf.GateReport
---@field headline string It starts with PASSED, UNDECIDED or FAILED.
---@field style luaperf.Style
---@field details luaperf.Remark[] They name every case that was not cleared.

---@param finding luaperf.GateFinding
---@return string
local function describe_regression(finding)
  if finding.reason then
    return finding.reason
  end
  local size = findings_of.worse(finding.worse_by, "")
  if finding.worse_by == math.huge then
    size = "no longer 0"
  end
  local threshold = number.percent(finding.fail_over)
  return ("%s: %s is %s; the threshold is %s"):format(finding.name, finding.metric, size, threshold)
end

---@param finding luaperf.GateFinding
---@return string
local function describe_undecided(finding)
  local reason = finding.reason or findings_of.what_could_hide(finding)
  local words = ("%s; the threshold is %s"):format(reason, number.percent(finding.fail_over))
  return finding.remedy and words .. "; " .. finding.remedy or words
end

--- Returns a sentence for each remedy, which lists the findings that have it.
---@param findings luaperf.GateFinding[]
---@param outcome luaperf.GateOutcome
---@return string[]
local function group_by_remedy(findings, outcome)
  local groups = tables.group(findings, function(finding)
    return finding.outcome == outcome and (finding.remedy or "") or nil
  end)
  local sentences = {}
  for i, group in ipairs(groups) do
    local reasons = {}
    for _, finding in ipairs(group) do
      table.insert(reasons, finding.reason)
    end
    local remedy = group[1].remedy or ""
    sentences[i] = table.concat(reasons, ", ") .. (remedy ~= "" and "; " .. remedy or "")
  end
  return sentences
end

---@param gate luaperf.Gate
---@return luaperf.Remark[]
local function list_details(gate)
  local regressions = {}
  local others = {}
  for _, finding in ipairs(gate.findings) do
    if finding.outcome == "regression" then
      table.insert(regressions, { label = "regression:", words = describe_regression(finding) })
    elseif finding.outcome == "undecided" then
      table.insert(others, { label = "undecided:", words = describe_undecided(finding) })
    end
  end
  for _, words in ipairs(group_by_remedy(gate.findings, "unjudged")) do
    table.insert(others, { label = "not judged:", words = words })
  end
  for _, words in ipairs(group_by_remedy(gate.findings, "ungated")) do
    table.insert(others, { label = "not gated:", words = words })
  end
  return tables.join(regressions, others)
end

--- Returns words such as "2 cases could be up to 3.4% worse".
---@param gate luaperf.Gate
---@return string
local function what_could_hide(gate)
  local most = 0
  for _, finding in ipairs(gate.findings) do
    if finding.outcome == "undecided" then
      most = math.max(most, finding.worse_by_at_most or finding.worse_by or math.huge)
    end
  end
  return ("%s could be %s"):format(
    wording.counted(#gate.undecided, "case"),
    findings_of.worse(most, "up to ")
  )
end

--- Returns words such as "lua.bytes 10%, runtime 2.0% to 20%".
---@param gate luaperf.Gate
---@return string
local function list_thresholds(gate)
  local lowest = {}
  local highest = {}
  for _, finding in ipairs(gate.findings) do
    if finding.fail_over then
      lowest[finding.metric] = math.min(lowest[finding.metric] or math.huge, finding.fail_over)
      highest[finding.metric] = math.max(highest[finding.metric] or 0, finding.fail_over)
    end
  end
  local parts = {}
  for i, metric in ipairs(text.keys(lowest)) do
    parts[i] = metric .. " " .. number.percent(lowest[metric])
    if highest[metric] > lowest[metric] then
      parts[i] = parts[i] .. " to " .. number.percent(highest[metric])
    end
  end
  return table.concat(parts, ", ")
end

--- Returns a sentence, with a space before it, that says over how many calls of one process the cases were seen.
---@param gate luaperf.Gate
---@return string words Empty if the number is not known.
local function calls_seen(gate)
  local fewest = math.huge
  local most = 0
  for _, finding in ipairs(gate.findings) do
    if finding.calls and finding.metric ~= metrics.FIRST_CALL then
      fewest = math.min(fewest, finding.calls)
      most = math.max(most, finding.calls)
    end
  end
  if most == 0 then
    return ""
  end
  local words = " Seen over %s%s of one process; a rarer cost is not seen."
  return words:format(fewest < most and "at least " or "", wording.counted(fewest, "call"))
end

---@param gate luaperf.Gate
---@return string headline
---@return luaperf.Style
local function headline_of(gate)
  if #gate.regressions > 0 then
    local more = #gate.problems > 0 and ", and not everything could be judged" or ""
    return ("FAILED: %s got worse%s."):format(wording.counted(#gate.regressions, "case"), more), "red"
  elseif #gate.problems > 0 and not findings_of.has_outcome(gate.findings, "unjudged") then
    return ("FAILED: no regression is sure, but %s."):format(what_could_hide(gate)), "red"
  elseif #gate.problems > 0 then
    return "FAILED: not everything could be judged.", "red"
  elseif not gate.passed then
    return ("FAILED: the gate is strict, and %s."):format(what_could_hide(gate)), "red"
  elseif #gate.undecided > 0 then
    local headline = ("UNDECIDED: no regression was found, but %s."):format(what_could_hide(gate))
    return headline .. calls_seen(gate), "yellow"
  end
  local cases = wording.counted(gate.judged, "case")
  local headline = ("PASSED: %s stayed within the threshold (%s)."):format(cases, list_thresholds(gate))
  return headline .. calls_seen(gate), "green"
end

--- Returns what a comparison's gate found. Without a gate, it returns a failure if nothing could be
--- compared, and otherwise nil.
---@param run luaperf.Run
---@return luaperf.GateReport?
function M.describe(run)
  if run.gate then
    local headline, style = headline_of(run.gate)
    return { headline = headline, style = style, details = list_details(run.gate) }
  elseif run.meta.base and #run.comparisons == 0 and not run.meta.interrupted then
    return { headline = "FAILED: there was nothing to compare.", style = "red", details = {} }
  end
  return nil
end

--- Returns the same as plain lines. There are none if there is nothing to say.
---@param run luaperf.Run
---@return string[]
function M.lines(run)
  local report = M.describe(run)
  if not report then
    return {}
  end
  local lines = { report.headline }
  for _, detail in ipairs(report.details) do
    table.insert(lines, detail.label .. " " .. detail.words)
  end
  return lines
end

return M
