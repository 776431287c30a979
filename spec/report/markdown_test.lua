-- Tests that Markdown stays within GitHub's limit for a job's summary, and what it keeps then.
local documents = require "luaperf.report.document"
local formats = require "luaperf.report.formats"
local history = require "spec.support.history"
local lu = require "luaunit"
local random = require "luaperf.util.random"
local support = require "spec.support"
local tables = require "luaperf.util.tables"

local T = {}

local LIMIT = 1024 * 1024

-- Long names fill the limit with few cases.
local PADDING = ("x"):rep(5000)

local function assert_fits(markdown)
  lu.assertTrue(#markdown <= LIMIT, #markdown)
  lu.assertNotNil(utf8.len(markdown))
end

local function count(markdown, pattern)
  return select(2, markdown:gsub(pattern, ""))
end

function T.a_long_comparison_keeps_its_outcome_and_its_last_regression()
  local old, new = {}, {}
  local function add(name, before, after)
    table.insert(old, ("Benchmark%s 100 %d ns/op\n"):format(name, before):rep(6))
    table.insert(new, ("Benchmark%s 100 %d ns/op\n"):format(name, after):rep(6))
  end
  for i = 1, 250 do
    add("Same" .. i .. PADDING, 100, 100)
  end
  add("Grows", 100, 300)
  local base = support.write("old.txt", table.concat(old) .. "BenchmarkGone 100 5 ns/op\n")
  local head = support.write("new.txt", table.concat(new))
  local line = "diff %s %s --fail-over 50%% --format markdown --verbose"
  local markdown = support.luaperf(line:format(support.quote(base), support.quote(head))).stdout
  assert_fits(markdown)
  lu.assertStrContains(markdown, "**FAILED: 1 case got worse")
  lu.assertStrContains(markdown, "- **regression:** Grows: runtime is 200% worse")
  lu.assertStrContains(markdown, "- **not judged:** Gone was removed")
  lu.assertStrContains(markdown, "\n| Grows |")
  local left_out, first = markdown:match("%*%*Left out:%*%* (%d+) lines, [^:]*: Same(%d+)x")
  lu.assertEquals(count(markdown, "\n| Same"), 250 - tonumber(left_out))
  lu.assertEquals(tonumber(first), 251 - tonumber(left_out))
  lu.assertStrContains(markdown, "Failures and regressions among them: none.")
end

local function failed(name, message)
  return { benchmark_name = name, target = "default", results = {}, error = message }
end

local function markdown_of(entries)
  local markdown =
    formats.render({ format = 2, meta = {}, benchmarks = entries, comparisons = {} }, "markdown")
  assert_fits(markdown)
  return markdown
end

function T.a_long_run_keeps_every_failure()
  local entries = {}
  local measured = history.entry("", "run", 1000, random.new(1))
  for i = 1, 250 do
    entries[i] = tables.merge(measured, { benchmark_name = i .. PADDING })
  end
  for i = 1, 10 do
    table.insert(entries, failed("broken" .. i, "boom"))
  end
  local markdown = markdown_of(entries)
  lu.assertEquals(count(markdown, "\n| broken%d+ | 🔴 failed"), 10)
  lu.assertStrContains(markdown, "and 4 more: boom")
end

function T.long_errors_are_cut_so_that_each_is_kept()
  local entries = {}
  for i = 1, 6 do
    entries[i] = failed("broken" .. i, i .. ("é"):rep(100000))
  end
  local markdown = markdown_of(entries)
  lu.assertEquals(count(markdown, "error:%*%* broken%d: %d[é]+… %([%d,]+ bytes are left out%)"), 6)
  lu.assertNotStrContains(markdown, "Left out:")
end

function T.bad_news_that_alone_is_too_long_is_counted_and_failures_go_last()
  local document = documents.new("markdown")
  document:prose({ { "FAILED.", style = "red" } })
  local rows = {}
  for i = 1, 6000 do
    rows[i] = { PADDING:sub(1, 190), { "slower", style = "red" } }
  end
  table.insert(rows, { "broken", { "failed", style = "red" }, has_failed = true })
  document:table({ "name", "verdict" }, rows, "l")
  document:verbatim({ "code" })
  local markdown = document:text()
  assert_fits(markdown)
  lu.assertStrContains(markdown, "**FAILED.**")
  lu.assertStrContains(markdown, "| broken |")
  lu.assertNotStrContains(markdown, "```")
  local missing = markdown:match("Failures and regressions among them: ([%d,]+)"):gsub(",", "")
  lu.assertEquals(count(markdown, "slower |") + tonumber(missing), 6000)
end

return T
