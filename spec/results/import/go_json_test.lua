-- The events of `go test -json`. They are laid out as Go 1.26 writes them.
local core = require "luaperf.core"
local imported = require "spec.support.imported"
local lu = require "luaunit"
local support = require "spec.support"

local T = {}

local function event(action, package, output, test)
  local fields =
    { Time = "2026-01-02T03:04:05Z", Action = action, Package = package, Output = output, Test = test }
  return core.json(fields) .. "\n"
end

-- Returns the events of a package that prints some pieces of text.
local function events_of(package, pieces)
  local events = { event("start", package) }
  for _, piece in ipairs(pieces) do
    table.insert(events, event("output", package, piece))
  end
  table.insert(events, event("pass", package))
  return events
end

local function printed(package, ns)
  return ("goos: linux\npkg: %s\n=== RUN   BenchmarkA\nBenchmarkA\n"):format(package)
    .. ("BenchmarkA-2   \t     100\t  %d ns/op\t  2 B/op\n"):format(ns):rep(6)
    .. ("PASS\nok  \t%s\t0.1s\n"):format(package)
end

function T.a_gate_reads_it_and_its_names_are_those_of_the_text()
  local function file(ns)
    return table.concat(events_of("m/a", { printed("m/a", ns) }))
  end
  lu.assertEquals(imported.outcomes(file(100)), { ["m/a/A-2"] = 100 })
  lu.assertEquals(imported.gate_status(printed("m/a", 100), file(200)), 3)
end

function T.lines_may_be_cut_anywhere_and_packages_mixed()
  math.randomseed(1)
  local function cut(text)
    local pieces = {}
    while text ~= "" do
      local size = math.random(40)
      table.insert(pieces, text:sub(1, size))
      text = text:sub(size + 1)
    end
    return pieces
  end
  for _ = 1, 30 do
    local queues = { events_of("m/a", cut(printed("m/a", 111))), events_of("m/b", cut(printed("m/b", 222))) }
    local mixed = {}
    while queues[1][1] or queues[2][1] do
      mixed[#mixed + 1] = table.remove(queues[math.random(2)], 1)
    end
    lu.assertEquals(imported.outcomes(table.concat(mixed)), { ["m/a/A-2"] = 111, ["m/b/A-2"] = 222 })
  end
end

function T.a_failure_names_its_line_of_the_file()
  local events = {
    event("start", "m/a"),
    event("output", "m/a", "pkg: m/a\n"),
    event("run", "m/a", nil, "BenchmarkA"),
    event("output", "m/a", "    a_test.go:5: broken\n", "BenchmarkA"),
    event("output", "m/a", "--- FAIL: BenchmarkA\n", "BenchmarkA"),
    event("fail", "m/a", nil, "BenchmarkA"),
    event("output", "m/a", "FAIL\tm/a\t0.1s\n"),
    event("fail", "m/a"),
    "FAIL\tm/b [build failed]\n",
  }
  lu.assertEquals(imported.outcomes(table.concat(events)), {
    ["m/a/A"] = "it failed (line 5): a_test.go:5: broken",
    ["m/b"] = "the package failed (line 9): FAIL m/b [build failed]",
  })
end

function T.a_file_that_is_cut_short_does_not_pass_for_whole()
  local events = events_of("m/a", { "pkg: m/a\nBenchmarkA 1 5 ns/op\n", "BenchmarkB 1 7 ns/op\n" })
  lu.assertEquals(imported.outcomes(table.concat(events, "", 1, 2)), {
    ["m/a/A"] = 5,
    ["m/a"] = "the package failed (line 1): FAIL m/a [its events have no end]",
  })
  support.write("cut.json", table.concat(events, "", 1, 3):sub(1, -9))
  support.assert_refused(
    support.luaperf("merge cut.json"),
    "line 3 is not one whole event of `go test -json`"
  )
end

function T.events_of_tests_alone_are_refused_with_the_remedy()
  support.write("tests.json", table.concat(events_of("m/a", { "PASS\n", "ok  \tm/a\t0.1s\n" })))
  support.assert_refused(support.luaperf("merge tests.json"), "run `go test -json` with -bench")
end

return T
