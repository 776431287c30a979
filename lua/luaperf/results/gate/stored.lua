--- Reads the gates of stored comparisons, and makes one gate of several. It runs in the tool.
local check = require "luaperf.agent.check"
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local findings = require "luaperf.results.gate.findings"
local gates = require "luaperf.results.gate"
local schema = require "luaperf.results.schema"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"
local warnings = require "luaperf.util.warnings"

local M = {}

local NUMBER = check.of_type("number")

local FINDING_FIELDS = tables.merge(schema.IDENTITY, {
  outcome = check.one_of({ "regression", "cleared", "undecided", "unjudged", "ungated" }),
  name = check.STRING,
  metric = check.STRING,
  fail_over = NUMBER,
  worse_by = NUMBER,
  worse_by_at_most = NUMBER,
  unconfirmed = check.BOOLEAN,
  lacks_interval = check.BOOLEAN,
  too_wide = check.BOOLEAN,
  calls = check.AMOUNT,
  reason = check.STRING,
  remedy = check.STRING,
})

--- Checks a decoded finding, and brings it to the form of luaperf.GateFinding in place.
---@param finding any
---@param where string
local function check_finding(finding, where)
  check.value(finding, check.OBJECT, where)
  for _, key in ipairs({ "worse_by", "worse_by_at_most" }) do
    if finding[key] == core.null then
      -- JSON has no infinity. A cost that the base did not have is infinitely worse, and the reverse is cleared.
      finding[key] = finding.outcome == "cleared" and -math.huge or math.huge
    end
  end
  local required = { "outcome", "name", "metric", "fail_over" }
  if finding.outcome == "unjudged" or finding.outcome == "ungated" then
    required = { "reason" }
  elseif finding.too_wide then
    table.insert(required, "reason")
  end
  check.value(finding, check.object(FINDING_FIELDS, table.unpack(required)), where)
end

--- These warnings say that a side may not have run its own code.
local ORIGIN_CODES = tables.set({
  "foreign_module",
  "installed_module",
  "foreign_program",
  "no_own_module",
  "no_own_program",
  "stale_build",
  "edited_file",
  "other_workload",
  "unclear_file",
  "not_recorded",
  "stored_wrong_code",
})

--- Returns a finding for each warning of a stored run that says that a side may not have run its own code.
---@param meta luaperf.Meta
---@param source string The name of the run's file.
---@return luaperf.GateFinding[]
function M.origin_findings(meta, source)
  local found = {}
  for _, warning in ipairs(warnings.of(meta)) do
    if ORIGIN_CODES[warning.code] then
      local reason = source .. " may be of the wrong code"
      table.insert(found, findings.unjudged(nil, reason, warnings.text(warning)))
    end
  end
  return found
end

---@param loaded luaperf.Loaded
---@return luaperf.GateFinding[]
local function findings_of(loaded)
  local gate = loaded.run.gate --[[@as table]]
  local where = loaded.source .. ": gate"
  check.value(gate, check.object({ findings = check.LIST }, "findings"), where)
  if #gate.findings == 0 then
    errors.fail("%s.findings is empty", where)
  end
  for i, finding in ipairs(gate.findings) do
    check_finding(finding, ("%s.findings[%d]"):format(where, i))
  end
  return gate.findings
end

--- Returns the gate of some comparisons together, or nil if none has one. Each keeps its findings, so
--- the result passes if all did, and only then. Raises if a stored gate is damaged.
---@param all luaperf.Loaded[]
---@return luaperf.Gate?
function M.combine(all)
  local by_content = {}
  local all_strict = true
  local any_fails_as_strict = false
  local any_gate = false
  for _, loaded in ipairs(all) do
    local found
    if loaded.run.meta.base and loaded.run.gate ~= nil and loaded.run.gate ~= core.null then
      found = findings_of(loaded)
      local is_strict = loaded.run.gate.strict == true
      all_strict = all_strict and is_strict
      any_fails_as_strict = any_fails_as_strict or (is_strict and findings.has_outcome(found, "undecided"))
      any_gate = true
    else
      found = { findings.unjudged(nil, loaded.source .. " has no gate", "compare it again with --fail-over") }
    end
    by_content[core.json(found)] = found
  end
  if not any_gate then
    return nil
  end
  -- Sorting by content makes the result independent of the files' order, and counts a repeated file once.
  local combined = {}
  for _, found in ipairs(text.values(by_content)) do
    tables.append(combined, found)
  end
  return gates.from_findings(combined, all_strict or any_fails_as_strict)
end

return M
