-- Tests that reading, merging and judging runs keep their runtimes apart.
local gates = require "luaperf.results.gate"
local load = require "luaperf.results.load"
local lu = require "luaunit"
local matrix = require "spec.support.matrix"
local perf = require "luaperf"
local save = require "luaperf.results.save"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"

local T = {}

local JIT = matrix.JIT
local on = matrix.on

local function labels(items)
  local list = {}
  for i, item in ipairs(items) do
    list[i] = summary.label(item)
  end
  return list
end

local function of_time(run)
  return tables.filter(run.comparisons, function(comparison)
    return comparison.metric == "runtime"
  end)
end

local function written(runs)
  local paths = {}
  for i, run in ipairs(runs) do
    paths[i] = matrix.write(i .. ".json", run)
  end
  return paths
end

local function merged(runs, options)
  return perf.merge(written(runs), options)
end

local function diffed(base, head, options)
  local paths = written({ base, head })
  return perf.diff(paths[1], paths[2], options)
end

local function unchosen(lua, run_id, level)
  return matrix.run({ matrix.entry(run_id, level, { lua = lua }) })
end

local function both(run_id, jit_level)
  return matrix.run({ on("Lua 5.4", run_id, 1000), on(JIT, run_id, jit_level or 100) })
end

-- Returns a comparison with a gate, as one job of a CI matrix writes it.
local function gated(fields, head_level, removed)
  local base = matrix.entry(fields.lua, 1000, tables.merge(fields, { side = "base" }))
  local head = matrix.entry(fields.lua, head_level, tables.merge(fields, { side = "head" }))
  local run = tables.merge(matrix.run({ base, head }), { added = {}, removed = removed or {} })
  local options = { fail_over = 0.1 }
  run.gate = gates.conclude(gates.judge_once({ { base = base, head = head } }, options), run, options)
  return run
end

function T.an_earlier_file_has_the_runtime_of_its_meta()
  local run = load.file("spec/fixtures/format-1/explained.json").run
  local lists = { run.benchmarks, run.comparisons, run.explanations }
  for _, list in ipairs(lists) do
    lu.assertEquals({ list[1].lua, list[1].lua_from }, { "Lua 5.4", nil })
  end
  lu.assertNil(load.bytes("BenchmarkA 1 5 ns/op\n", "go.txt").run.benchmarks[1].lua)
end

function T.a_damaged_runtime_is_refused_by_its_place()
  for field, value in pairs({ lua = 5.4, lua_from = "guess" }) do
    local run = both("a")
    run.benchmarks[2][field] = value
    lu.assertErrorMsgContains("benchmarks[2]." .. field, load.bytes, save.run(run), "a.json")
  end
end

function T.merge_pools_each_runtime_by_itself_and_sets_none_against_another()
  local earlier = matrix.without_runtimes(unchosen("Lua 5.4", "b", 1000))
  local run = merged({ both("a"), earlier, matrix.run({ on(JIT, "c", 100) }) })
  lu.assertEquals(labels(run.benchmarks), { "x [Lua 5.4]", "x [LuaJIT 2.1]" })
  lu.assertEquals(summary.run_ids(run.benchmarks[1].results), { "a", "b" })
  lu.assertEquals(summary.run_ids(run.benchmarks[2].results), { "a", "c" })
  lu.assertEquals({ run.comparisons, run.meta.lua, run.meta.warnings }, { {} })
end

function T.runs_of_two_tools_get_their_runtimes_in_their_labels_even_with_force()
  local runs = { unchosen("Lua 5.5", "a", 900), matrix.without_runtimes(unchosen("Lua 5.4", "b", 1000)) }
  runs[1].meta.lua_release = "5.5.0"
  runs[2].meta.lua_release = "5.4.8"
  for _, force in ipairs({ false, true }) do
    local run = merged(runs, { force = force })
    lu.assertEquals(labels(run.benchmarks), { "x [Lua 5.4]", "x [Lua 5.5]" })
    lu.assertEquals(tables.column(run.benchmarks, "lua_release"), { "5.4.8", "5.5.0" })
    lu.assertEquals({ run.meta.lua, run.meta.lua_release, run.meta.warnings }, {})
  end
end

function T.another_tools_result_joins_only_the_entry_with_its_label()
  local foreign = matrix.run({ matrix.entry("f", 1000, { gc = "generational" }) })
  local pooled = merged({ foreign, unchosen("Lua 5.4", "a", 1000) })
  lu.assertEquals({ labels(pooled.benchmarks), #pooled.benchmarks[1].results }, { { "x" }, 10 })
  local apart = merged({ foreign, matrix.run({ on(JIT, "a", 100) }) })
  lu.assertEquals({ labels(apart.benchmarks), apart.meta.lua }, { { "x", "x [LuaJIT 2.1]" } })
end

function T.rivals_have_a_baseline_on_each_runtime()
  local runs = {}
  for i, lua in ipairs({ JIT, "Lua 5.4" }) do
    runs[i] = matrix.run({
      on(lua, lua, 100 * i, { target = "z", baseline = "z" }),
      on(lua, lua, 200 * i * i, { target = "a", baseline = "z" }),
    })
  end
  local ratios = of_time(merged(runs))
  lu.assertEquals(labels(ratios), { "x/a [Lua 5.4]", "x/a [LuaJIT 2.1]" })
  lu.assertAlmostEquals(ratios[1].ratio, 4, 0.2)
  lu.assertAlmostEquals(ratios[2].ratio, 2, 0.1)
end

function T.targets_with_their_own_runtimes_stay_rivals()
  local function run_with(jit, run_id)
    return matrix.run({
      matrix.entry(run_id, 1000, { target = "puc", lua = "Lua 5.4", lua_from = "target" }),
      matrix.entry(run_id, 100, { target = "jit", lua = jit, lua_from = "target" }),
    })
  end
  local ratios = of_time(merged({ run_with(JIT, "a"), run_with(JIT, "b") }))
  lu.assertEquals({ labels(ratios), ratios[1].baseline, ratios[1].lua }, { { "x/jit" }, "puc", JIT })
  lu.assertEquals(
    labels(merged({ run_with(JIT, "a"), run_with("LuaJIT 2.0", "b") }).benchmarks),
    { "x/puc [Lua 5.4]", "x/jit [LuaJIT 2.0]", "x/jit [LuaJIT 2.1]" }
  )
end

function T.growth_is_fitted_and_gated_for_each_runtime()
  local function family(run_id, jit_exponent)
    local entries = {}
    for _, n in ipairs({ 10, 100, 1000, 10000 }) do
      local fields = {
        benchmark_name = "x/n=" .. n,
        params = { n = n },
        complexity = { benchmark_name = "x", param = "n" },
      }
      table.insert(entries, on("Lua 5.4", run_id, 100 * n, fields))
      table.insert(entries, on(JIT, run_id, 10 * math.tointeger(n ^ jit_exponent), fields))
    end
    return matrix.run(entries)
  end
  local fits = merged({ family("a", 2) }).complexity
  lu.assertEquals(labels(fits), { "x [Lua 5.4]", "x [LuaJIT 2.1]" })
  lu.assertEquals(tables.column(fits, "fit"), { "O(n)", "O(n^2)" })
  local gate = diffed(family("a", 1), family("b", 2), { fail_over = { complexity = 0 } }).gate
  lu.assertEquals(gate.regressions, { "x [LuaJIT 2.1]" })
end

function T.the_comparisons_of_a_ci_matrix_merge_into_one_gate()
  local run = merged({
    gated({ lua = JIT, lua_from = "setting" }, 2000),
    gated({ lua = "Lua 5.4", lua_from = "setting" }, 1000),
  })
  lu.assertEquals({ run.gate.passed, run.gate.judged }, { false, 2 })
  lu.assertEquals(run.gate.regressions, { "x [LuaJIT 2.1]" })
  lu.assertEquals(labels(of_time(run)), { "x [Lua 5.4]", "x [LuaJIT 2.1]" })
  lu.assertEquals(tables.column(of_time(run), "verdict"), { "same", "slower" })
end

function T.the_gates_of_two_tools_name_their_runtimes_once_merged()
  local run = merged({ gated({ lua = "Lua 5.4" }, 1000, { "gone" }), gated({ lua = "Lua 5.5" }, 2000) })
  lu.assertEquals({ run.gate.regressions, run.gate.judged }, { { "x [Lua 5.5]" }, 2 })
  lu.assertEquals(
    { run.removed, run.gate.problems },
    { { "gone [Lua 5.4]" }, { "gone [Lua 5.4] was removed" } }
  )
  lu.assertEquals(labels(of_time(run)), { "x [Lua 5.4]", "x [Lua 5.5]" })
end

function T.diff_blames_only_the_runtime_that_got_slower()
  local run = diffed(both("a"), both("b", 200), { fail_over = 0.3 })
  lu.assertEquals(
    { run.gate.regressions, run.gate.problems, run.meta.warnings },
    { { "x [LuaJIT 2.1]" }, {}, {} }
  )
  lu.assertEquals(tables.column(run.gate.findings, "lua"), { "Lua 5.4", JIT })
end

function T.diff_matches_an_earlier_run_with_its_runtime_in_a_matrix()
  local earlier = matrix.without_runtimes(unchosen("Lua 5.4", "a", 1000))
  local grown = diffed(earlier, both("b"), { fail_over = 0.3 })
  lu.assertEquals({ labels(of_time(grown)), grown.added }, { { "x [Lua 5.4]" }, { "x [LuaJIT 2.1]" } })
  lu.assertTrue(grown.gate.passed)
  local shrunk = diffed(both("b"), earlier, { fail_over = 0.3, force = true })
  lu.assertEquals({ shrunk.gate.passed, shrunk.gate.problems }, { false, { "x [LuaJIT 2.1] was removed" } })
end

function T.diff_of_two_runtimes_judges_times_only_with_force_and_corrects_no_drift()
  local base = unchosen("Lua 5.4", "a", 1000)
  local head = matrix.run({ on(JIT, "b", 100) })
  local plain = diffed(base, head)
  lu.assertEquals({ of_time(plain)[1].verdict, plain.added, plain.removed }, { "unsure", {}, {} })
  lu.assertStrContains(plain.meta.warnings[1], "Lua version (Lua 5.4, and LuaJIT 2.1)")

  local forced = diffed(base, head, { force = true })
  lu.assertEquals({ of_time(forced)[1].verdict, of_time(forced)[1].drift }, { "faster" })
  lu.assertAlmostEquals(of_time(forced)[1].ratio, 0.1, 0.01)
  local read_back = merged({ forced })
  lu.assertEquals(tables.column(read_back.benchmarks, "lua"), { "Lua 5.4", JIT })
  lu.assertEquals(tostring(read_back):match("\nx [^\n]*"), tostring(forced):match("\nx [^\n]*"))
end

function T.equal_counts_on_another_runtime_pass_no_gate_if_it_was_chosen()
  local options = { fail_over = { ["lua.bytes"] = 0 } }
  local base = matrix.run({ on(JIT, "a", 100) })
  local head = unchosen("Lua 5.4", "b", 1000)
  lu.assertEquals(
    diffed(base, head, options).gate.problems,
    { "base ran on LuaJIT 2.1, and head on Lua 5.4" }
  )
  lu.assertTrue(diffed(unchosen("Lua 5.5", "a", 900), head, options).gate.passed)
end

return T
