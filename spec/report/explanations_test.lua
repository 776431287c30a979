-- Tests the lines that show an explanation.
local core = require "luaperf.core"
local documents = require "luaperf.report.document"
local explanations = require "luaperf.report.explanations"
local lu = require "luaunit"
local tables = require "luaperf.util.tables"

local T = {}

local function changed(name, change, more)
  local fn =
    { name = name, source = "json.lua", line = 120, hottest_line = 131, base = 50000, status = "same" }
  local costs = { head = 50000 + change, change = change, low = change - 500, high = change + 500 }
  return tables.merge(fn, costs, more or {})
end

local function run_of(functions, more)
  local explanation = { benchmark_name = "decode", target = "default", metric = "runtime", unit = "ns" }
  return {
    benchmarks = {},
    explanations = { tables.merge(explanation, { functions = functions }, more or {}) },
  }
end

local function shown_as(format, run, verbose)
  local document = documents.new(format)
  explanations.add(document, run, verbose)
  return document:text()
end

function T.the_largest_three_are_shown_with_their_lines()
  local run = run_of({
    changed("parse", 41000, { hottest_text = "s = s:rep(2)", callee = "string.rep" }),
    changed("scan", 9000, { status = "renamed", base_name = "skip" }),
    changed("small", 1000),
    changed("old", -50000, { status = "gone" }),
  })
  lu.assertEquals(
    shown_as("table", run),
    [[
Why the time of decode changed (each function's own, per benchmark call):
  parse            50.0 µs  →  91.0 µs  +41.0 µs  [+40.5 µs, +41.5 µs]
    json.lua:131, in string.rep:  s = s:rep(2)
  scan (was skip)  50.0 µs  →  59.0 µs  +9.00 µs  [+8.50 µs, +9.50 µs]
    json.lua:131
  old (gone)       50.0 µs  →     0 ns  -50.0 µs  [-50.5 µs, -49.5 µs]
    json.lua:131 of base
  and 1 more, with --verbose
]]
  )
end

function T.the_call_that_brings_the_growth_follows_the_line()
  local call = { source = "json.lua", line = 189, text = "parse(s)" }
  local run = run_of({ changed("parse", 41000, { reached_from = call }) })
  for _, format in ipairs({ "table", "markdown" }) do
    lu.assertStrContains(
      shown_as(format, run),
      "    json.lua:131\n    reached from json.lua:189:  parse(s)\n"
    )
  end
end

function T.a_verbose_report_leaves_nothing_out()
  local long_line = ("x = x + 1 "):rep(15) .. "-- the end"
  local functions = {}
  local places = {}
  for i = 1, 5 do
    functions[i] = changed("f" .. i, 1000 * i, { hottest_text = long_line, callee = "fast.scan" })
    functions[i].native_callees = { "outer", "middle", "inner" }
    places[i] =
      { source = "json.lua", line = i, reason = "why", change = i, base_processes = 0, head_processes = 5 }
  end
  local run = run_of(functions, { jit = places, processes = 5 })
  for i = 2, 12 do
    run.explanations[i] = tables.merge(run.explanations[1], { benchmark_name = "case" .. i })
  end
  for _, format in ipairs({ "table", "markdown" }) do
    lu.assertStrContains(shown_as(format, run), "and 2 more places")
    local shown = shown_as(format, run, true)
    lu.assertNotStrContains(shown, "more")
    lu.assertNotStrContains(shown, "…")
    for _, words in ipairs({ "f1 ", "json.lua:1 why", "outer > middle > inner:  " .. long_line, "case12" }) do
      lu.assertStrContains(shown, words)
    end
  end
end

function T.a_path_with_its_line_is_never_cut()
  local source = ("deep/"):rep(30) .. "json.lua"
  local shown =
    shown_as("table", run_of({ changed("parse", 41000, { source = source, hottest_text = "s = 1" }) }))
  lu.assertStrContains(shown, source .. ":131:  s = 1")
end

function T.it_says_when_nothing_is_blamed_and_why()
  lu.assertEquals(shown_as("table", { benchmarks = {} }), "\n")
  lu.assertStrContains(shown_as("table", { benchmarks = {}, explanations = {} }), "nothing is blamed")
  local unsure = shown_as("table", run_of({}, { resolution = 1200 }))
  lu.assertStrContains(unsure, "none is blamed")
  lu.assertStrContains(unsure, "1.20 µs")
  lu.assertStrContains(shown_as("table", run_of({}, { error = "boom" })), "not explained: boom")
end

function T.names_and_source_stay_text_and_fit_the_terminal()
  local hostile = "\27[2J\n````\n<img src=x> @all " .. ("界"):rep(200)
  local run = run_of({ changed(hostile, 41000, { hottest_text = hostile }) }, { benchmark_name = hostile })
  local shown = shown_as("table", run)
  lu.assertNotStrContains(shown, "\27")
  for line in shown:gmatch("[^\n]+") do
    lu.assertTrue(core.width(line) <= 100, line)
  end
  lu.assertEquals(shown_as("markdown", run), "`````text\n" .. shown .. "`````\n")
end

return T
