-- Tests how each format shows a run and a comparison on several runtimes. UPDATE_GOLDEN=1 rewrites the golden files.
local bisection_report = require "luaperf.report.bisection"
local cjson = require "cjson"
local core = require "luaperf.core"
local formats = require "luaperf.report.formats"
local fs = require "luaperf.util.fs"
local lu = require "luaunit"
local matrix = require "spec.support.matrix"
local perf = require "luaperf"
local tables = require "luaperf.util.tables"

local T = {}

local JIT = matrix.JIT

-- Returns the path of a run with two rivals and two plain cases, on three runtimes.
local function matrix_file(run_id, jit_sort_ns)
  local entries = {}
  for _, name in ipairs({ "decode", "sort", "join" }) do
    for i, lua in ipairs({ "Lua 5.4", "Lua 5.1", JIT }) do
      local level = lua == JIT and (name == "sort" and jit_sort_ns or 200) or 1000 * i
      for place, target in ipairs(name == "decode" and { "cjson", "dkjson" } or { "default" }) do
        table.insert(
          entries,
          matrix.on(lua, run_id, level * place, { benchmark_name = name, target = target })
        )
      end
    end
  end
  return matrix.write(run_id .. ".json", matrix.run(entries))
end

local function rendered(entries, format)
  return formats.render(perf.merge(matrix.write("run.json", matrix.run(entries))), format)
end

local function assert_golden(name, run)
  for _, format in ipairs({ "table", "markdown" }) do
    local path = ("spec/report/formats/golden/%s.%s"):format(name, format)
    if os.getenv("UPDATE_GOLDEN") then
      assert(core.replace_file(path, formats.render(run, format)))
    end
    lu.assertEquals(formats.render(run, format), fs.read(path))
  end
end

function T.a_matrix_is_one_table()
  assert_golden("matrix", perf.merge(matrix_file("a")))
end

function T.a_comparison_of_matrices_has_a_line_for_the_unchanged_cases_of_each_runtime()
  local run = perf.diff(matrix_file("a"), matrix_file("b", 400), { fail_over = 0.2 })
  run.meta.base.label = "base"
  run.meta.head.label = "head"
  assert_golden("matrix_diff", run)
end

function T.the_only_runtime_is_named_once_and_only_if_it_was_chosen()
  local _, times = rendered({ matrix.on("Lua 5.1", "a", 100) }, "table"):gsub("Lua 5%.1", "")
  lu.assertEquals(times, 1)
  for _, format in ipairs({ "table", "markdown", "lines", "go", "github" }) do
    lu.assertNotStrContains(rendered({ matrix.entry("a", 100, { lua = "Lua 5.4" }) }, format), "Lua 5.4")
  end
end

function T.a_count_that_a_runtime_lacks_has_its_reason_once()
  local shown = formats.render(perf.merge(matrix_file("a")), "table", false, true)
  lu.assertEquals(select(2, shown:gsub(matrix.NO_INSTRUCTIONS, "")), 1)
  lu.assertStrContains(shown, matrix.NO_INSTRUCTIONS .. " (on LuaJIT 2.1)")
end

function T.collector_modes_are_shown_only_if_they_differ_on_one_runtime()
  local entries = { matrix.on("Lua 5.4", "a", 1000), matrix.on(JIT, "a", 100) }
  table.insert(entries, { benchmark_name = "y", target = "default", lua = JIT, lua_from = "setting" })
  entries[3] = tables.merge(entries[3], { results = {}, error = "boom" })
  for _, format in ipairs({ "table", "csv", "lines", "github" }) do
    lu.assertNotStrContains(rendered(entries, format), "incremental")
  end
  table.insert(entries, matrix.on("Lua 5.4", "a", 1000, { benchmark_name = "z", gc = "incremental" }))
  lu.assertStrContains(rendered(entries, "table"), "generational")
end

function T.formats_for_programs_tell_runtimes_apart()
  local entries = { matrix.on("Lua 5.4", "a", 1000), matrix.on(JIT, "a", 100) }
  lu.assertStrMatches(
    rendered(entries, "csv"),
    ".*,error,lua\r?\nx,default,,runtime,[^\n]*,Lua 5%.4\r?\n.*,LuaJIT 2%.1\r?\n"
  )
  lu.assertStrContains(rendered(entries, "go"), "\nBenchmarkX/lua=LuaJIT_2.1-1\t")
  lu.assertStrContains(rendered(entries, "lines"), "\nx [LuaJIT 2.1](RunTime): ")
  local names = tables.column(cjson.decode(rendered(entries, "github")), "name")
  lu.assertEquals({ names[1], tables.distinct(names) }, { "x [Lua 5.4]", names })
end

function T.a_bisection_names_its_runtime_and_says_how_to_search_another()
  local gate = perf.diff(matrix_file("a"), matrix_file("b", 400), { fail_over = 0.2 }).gate
  local bisection = {
    meta = { base = { label = "a" }, head = { label = "b" }, warnings = {} },
    commits = 2,
    outcome = "none",
    findings = gate.findings,
  }
  for _, list in ipairs({ "changes", "ranges", "opposite", "undone", "steps", "explanations" }) do
    bisection[list] = {}
  end
  lu.assertStrContains(
    bisection_report.render(bisection, "table"),
    "2 commits, on Lua 5.4, Lua 5.1 and LuaJIT 2.1\n"
  )
  local searched = { benchmark_name = "sort", target = "default", lua = "Lua 5.1", lua_from = "setting" }
  local shown = bisection_report.render(
    tables.merge(bisection, searched, { outcome = "range", metric = "runtime" }),
    "table"
  )
  lu.assertStrContains(shown, "the runtime of sort [Lua 5.1]\n")
  lu.assertStrMatches(shown, ".*note: sort %[LuaJIT 2%.1%]: runtime got worse too.*%-%-lua,.*")
end

function T.a_runtimes_name_stays_text()
  local entries = { matrix.on("=1|\27[2J", "a", 1000), matrix.on("<b>", "a", 100) }
  lu.assertNotStrContains(rendered(entries, "table"), "\27")
  lu.assertNotStrContains(rendered(entries, "markdown"), "<b>")
  lu.assertStrContains(rendered(entries, "csv"), "'=1|")
end

return T
