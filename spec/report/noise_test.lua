-- Tests that the table, Markdown and the page speak of noise once, and only where the user can do something about it.
local formats = require "luaperf.report.formats"
local history = require "spec.support.history"
local lu = require "luaunit"
local random = require "luaperf.util.random"
local run_data = require "luaperf.web.report.run_data"
local tables = require "luaperf.util.tables"
local warnings = require "luaperf.util.warnings"

local T = {}

local VARYING = warnings.new("varying_time")

local function preempted(share)
  return warnings.new("preempted", { share = share })
end

local function charged(share)
  return warnings.new("preemption_charged", { share = share })
end

-- `fields.run` is the id of the run that measured the entry.
local function entry(name, fields, ...)
  local measured = history.entry(name, fields.run or "run", 1000, random.new(1))
  return tables.merge(measured, fields, warnings.fields({ ... }))
end

-- Returns the warnings on the page of some entries, which the table and Markdown must have too.
local function said_of(...)
  local entries = { ... }
  local meta = entries[1].side and { base = { label = "old" }, head = { label = "new" } } or {}
  local run = { format = 2, meta = meta, benchmarks = entries, comparisons = {} }
  local notes = run_data.of_run(run).notes
  for _, format in ipairs({ "table", "markdown" }) do
    local shown = formats.render(run, format):gsub("%s+", " "):gsub("%*%*", "")
    lu.assertEquals(select(2, shown:gsub("warning:", "")), #notes)
    for _, note in ipairs(notes) do
      lu.assertStrContains(shown, note)
    end
  end
  return notes
end

function T.one_row_gets_one_warning()
  lu.assertEquals(said_of(entry("a", {}, VARYING, preempted(0.55), charged(0.2))), {
    "warning: a: other threads or processes had the CPU (up to 20%), and that time is included; "
      .. "stop them unless they work for this code",
  })
  lu.assertEquals(said_of(entry("a", {}, VARYING)), { "warning: a: " .. warnings.text(VARYING) })
end

function T.cases_share_one_warning_with_the_cause_and_its_largest_share()
  local pooled = entry("b", {}, preempted(0.15), preempted(0.75))
  lu.assertEquals(said_of(entry("a", {}, preempted(0.35)), pooled, entry("c", {}, VARYING), entry("d", {})), {
    "warning: a, b, c: other work had the CPU (up to 75%); that time is left out, but stop it if you can",
  })
end

function T.other_work_is_not_mentioned_for_contenders_that_took_turns()
  local busy = preempted(0.5)
  lu.assertEquals(said_of(entry("a", { target = "x" }, busy), entry("a", { target = "y" }, busy)), {})
  lu.assertEquals(said_of(entry("a", { side = "base" }, busy), entry("a", { side = "head" }, busy)), {})
end

function T.other_work_is_mentioned_if_the_time_varies_or_the_sides_ran_apart()
  local busy = preempted(0.5)
  local base = entry("a", { side = "base" }, busy)
  local words = warnings.text(warnings.new("any_preempted", { share = 0.5 }))
  lu.assertEquals(
    said_of(base, entry("a", { side = "head" }, busy, VARYING)),
    { "warning: a (head): " .. words }
  )
  lu.assertEquals(
    said_of(base, entry("a", { side = "head", run = "later" })),
    { "warning: a (base): " .. words }
  )
end

function T.other_warnings_stay()
  local threads = warnings.new("other_threads")
  lu.assertEquals(said_of(entry("a", {}, VARYING, threads))[1], "warning: a: " .. warnings.text(threads))
end

return T
