local core = require "luaperf.core"
local lu = require "luaunit"
local perf = require "luaperf"
local support = require "spec.support"
local tables = require "luaperf.util.tables"

local T = {}

local TOO_WIDE = {
  outcome = "undecided",
  name = "a",
  metric = "runtime",
  fail_over = 0.02,
  worse_by = 0.1,
  worse_by_at_most = 0.9,
  too_wide = true,
  calls = 20000,
  reason = "a could be 90% worse",
}

-- Returns the gate of a stored comparison that has one finding.
local function reopened(finding)
  local meta = { base = { label = "a" }, head = { label = "b" } }
  local run =
    { format = core.FORMAT_VERSION, meta = meta, benchmarks = {}, gate = { findings = { finding } } }
  return perf.merge(support.write("gate.json", core.json(run))).gate
end

function T.a_finding_that_is_too_wide_still_keeps_a_stored_gate_from_passing()
  local gate = reopened(TOO_WIDE)
  lu.assertEquals({ gate.passed, gate.findings }, { false, { TOO_WIDE } })
  lu.assertEquals(math.type(gate.findings[1].calls), "integer")
end

function T.such_a_finding_is_refused_if_it_is_damaged()
  lu.assertErrorMsgContains("findings[1].calls must be", reopened, tables.merge(TOO_WIDE, { calls = -1 }))
  local without_reason = tables.merge(TOO_WIDE)
  without_reason.reason = nil
  lu.assertErrorMsgContains("findings[1].reason must be", reopened, without_reason)
end

return T
