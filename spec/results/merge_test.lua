local cjson = require "cjson"
local core = require "luaperf.core"
local history = require "spec.support.history"
local load = require "luaperf.results.load"
local lu = require "luaunit"
local merge = require "luaperf.results.merge"
local output = require "luaperf.api.output"
local perf = require "luaperf"
local random = require "luaperf.util.random"
local support = require "spec.support"
local tables = require "luaperf.util.tables"

local T = {}

local function file(id, names, level, meta)
  local run = { format = 1, meta = meta or { commit = "abc", cpu = "X" }, benchmarks = {}, comparisons = {} }
  for i, name in ipairs(names) do
    run.benchmarks[i] = history.entry(name, id, level, random.new(i + level))
  end
  return output.render(run, "json")
end

local function merged(texts, force)
  local all = {}
  for i, bytes in ipairs(texts) do
    all[i] = load.bytes(bytes, core.digest(bytes):sub(-4) .. ".json")
  end
  return merge.runs(all, force)
end

function T.rows_are_joined_with_their_processes_distinct()
  local run = merged({ file("a", { "x", "n=100" }, 1000), file("b", { "x", "n=20" }, 2000) })
  local entry = run.benchmarks[3]
  lu.assertEquals(
    { run.benchmarks[1].benchmark_name, entry.benchmark_name, #entry.results },
    { "n=20", "x", 10 }
  )
  lu.assertEquals(
    { #require("luaperf.results.summary").series(entry, "runtime").ids, entry.total_iterations },
    { 10, 1000 }
  )
  lu.assertAlmostEquals(entry.summary.runtime.value, 1500, 40)
  lu.assertTrue(entry.summary.runtime.low < 1100 and entry.summary["lua.instructions"].exact)
end

function T.order_repeats_and_merging_in_steps_change_nothing()
  for seed = 1, 25 do
    local draw, texts = random.new(seed), {}
    for i = 1, 4 do
      local names = { table.unpack({ "a", "b", "c" }, 1 + math.floor(draw() * 3)) }
      texts[i] = file(
        "run" .. i,
        names,
        100 * i,
        { commit = "abc", date = "2026-01-0" .. i, kernel = draw() < 0.5 and "6" or nil }
      )
    end
    texts[2] = texts[2]:gsub('"page%-faults": 0,', '"other": 1,')
    local expected, shuffled = output.render(merged(texts), "json"), {}
    for i, place in ipairs(random.order(6, draw)) do
      shuffled[i] = texts[(place - 1) % 4 + 1]
    end
    lu.assertEquals(output.render(merged(shuffled), "json"), expected)
    local part = output.render(merged({ shuffled[1], shuffled[2] }), "json")
    lu.assertItemsEquals(
      cjson.decode(output.render(merged(tables.join({ part }, texts)), "json")).benchmarks,
      cjson.decode(expected).benchmarks
    )
  end
end

function T.different_commits_machines_and_units_are_refused_by_name()
  local first = file("a", { "x" }, 100)
  for other, words in pairs({
    [file("b", { "x" }, 100, { commit = "def" })] = "commit %(abc in %w+.json, def in %w+.json%)",
    [file("b", { "x" }, 100, { commit = "abc", dirty = true })] = "commit %(abc in .*, abc with changes",
    [file("b", { "y" }, 100, { cpu = "Y" })] = "machine %(X in .*, Y in ",
    [file("b", { "x" }, 100):gsub('"bytes"', '"words"')] = "the unit of lua.bytes of x %(bytes in .*, words in ",
  }) do
    lu.assertErrorMsgMatches("the runs differ in " .. words .. ".*force.*", merged, { first, other })
    lu.assertStrContains(merged({ first, other }, true).meta.warnings[1], "pooled though they differ in")
  end
  local forced = merged({ first, (file("b", { "x" }, 100):gsub('"bytes"', '"words"')) }, true).benchmarks[1]
  lu.assertEquals(
    { forced.summary["lua.bytes (words)"].unit, forced.counts[1]["lua.bytes (words)"] },
    { "words", core.null }
  )
  lu.assertNil(merged({ first, file("b", { "x" }, 100, { commit = "abc", dirty = true }) }, true).meta.commit)
end

function T.rivals_are_judged_again_and_a_failure_is_kept_in_words()
  support.write(
    "spec.lua",
    [[return { { name = "x", baseline = "z", targets = { z = os.clock, a = function() for _ = 1, 500 do end end } },
    { name = "y", run = function() assert(not os.getenv("FAIL"), "asked to") end } }]]
  )
  support.shell(
    ("%s run spec.lua -o a.json %s; FAIL=1 %s run spec.lua -o b.json %s"):format(
      support.command,
      support.QUICK,
      support.command,
      support.QUICK
    )
  )
  local result = support.decoded(support.luaperf("merge b.json a.json a.json --format json"))
  local comparison = result.run.comparisons[1]
  lu.assertEquals(
    { result.status, comparison.target, comparison.baseline, comparison.metric },
    { 0, "a", "z", "runtime" }
  )
  lu.assertStrContains(
    table.concat(result.entries.y.warnings),
    "it failed in another of the runs: spec.lua:2: asked to"
  )
  lu.assertEquals(#perf.merge(support.path("a.json")).benchmarks, 3)
end

return T
