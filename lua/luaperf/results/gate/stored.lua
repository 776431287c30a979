--- Reads the gates of stored comparisons, and makes one gate of several.
local check = require "luaperf.util.check"
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local findings = require "luaperf.results.gate.findings"
local gates = require "luaperf.results.gate"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"

local M = {}

local STRING = check.of_type("string")
local NUMBER = check.of_type("number")
local TABLE = check.of_type("table")
local LIST = { "a list", tables.is_list }

local FINDING_RULES = {
  outcome = check.one_of({ "regression", "cleared", "undecided", "unjudged", "ungated" }),
  name = STRING,
  metric = STRING,
  fail_over = NUMBER,
  worse_by = NUMBER,
  worse_by_at_most = NUMBER,
  unconfirmed = check.of_type("boolean"),
  lacks_interval = check.of_type("boolean"),
  reason = STRING,
  remedy = STRING,
}

---@param stored any
---@param where string
---@return luaperf.GateFinding
local function read_finding(stored, where)
  check.value(stored, TABLE, where)
  local finding = {}
  for key, rule in pairs(FINDING_RULES) do
    local value = stored[key]
    if value == core.null and key:find("^worse_by") then
      -- JSON has no infinity. A cost that the base did not have is infinitely worse, and the reverse is cleared.
      value = stored.outcome == "cleared" and -math.huge or math.huge
    end
    if value ~= nil then
      check.value(value, rule, where .. "." .. key)
    end
    finding[key] = value
  end
  local required = { "outcome", "name", "metric", "fail_over" }
  if finding.outcome == "unjudged" or finding.outcome == "ungated" then
    required = { "reason" }
  end
  for _, key in ipairs(required) do
    check.value(finding[key], FINDING_RULES[key], where .. "." .. key)
  end
  return finding
end

--- Makes findings for a gate that was stored with only its lists of names.
---@param gate table
---@param where string
---@return luaperf.GateFinding[]
local function findings_of_lists(gate, where)
  check.value(gate.metric, STRING, where .. ".metric")
  check.value(gate.fail_over, NUMBER, where .. ".fail_over")
  local function list(key)
    check.value(gate[key] or {}, LIST, where .. "." .. key)
    check.value(gate[key] or {}, check.strings, where .. "." .. key)
    return gate[key] or {}
  end
  local found = {}
  local threshold = { metric = gate.metric, fail_over = gate.fail_over }
  for _, name in ipairs(list("regressions")) do
    table.insert(found, tables.merge(threshold, { outcome = "regression", name = name }))
  end
  for _, name in ipairs(list("unconfirmed")) do
    table.insert(found, tables.merge(threshold, { outcome = "undecided", name = name, unconfirmed = true }))
  end
  for _, name in ipairs(list("unjudged")) do
    local reason = ("%s has no interval for %s"):format(name, gate.metric)
    table.insert(found, findings.unjudged(name, reason, "compare again"))
  end
  for _, problem in ipairs(list("problems")) do
    table.insert(found, findings.unjudged(nil, problem))
  end
  if #found == 0 then
    -- Such a gate does not say which of its cases were cleared, and which only showed no regression.
    table.insert(found, tables.merge(threshold, { outcome = "undecided", name = "all cases" }))
  end
  return found
end

---@param loaded luaperf.Loaded
---@return luaperf.GateFinding[]
local function findings_of(loaded)
  local gate = loaded.run.gate --[[@as table]]
  local where = loaded.source .. ": gate"
  check.value(gate, TABLE, where)
  if gate.findings == nil then
    return findings_of_lists(gate, where)
  end
  check.value(gate.findings, LIST, where .. ".findings")
  if #gate.findings == 0 then
    errors.fail("%s.findings is empty", where)
  end
  local found = {}
  for i, stored in ipairs(gate.findings) do
    found[i] = read_finding(stored, ("%s.findings[%d]"):format(where, i))
  end
  return found
end

--- Returns the gate of some comparisons together, or nil if none has one. Each keeps its findings, so
--- the result passes only if all did. Raises if a stored gate is damaged.
---@param all luaperf.Loaded[]
---@return luaperf.Gate?
function M.combine(all)
  local by_content = {}
  local strict = false
  local any_gate = false
  for _, loaded in ipairs(all) do
    local found
    if loaded.run.meta.base and loaded.run.gate ~= nil and loaded.run.gate ~= core.null then
      found = findings_of(loaded)
      strict = strict or loaded.run.gate.strict == true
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
  for _, content in ipairs(text.keys(by_content)) do
    tables.append(combined, by_content[content])
  end
  return gates.from_findings(combined, strict)
end

return M
