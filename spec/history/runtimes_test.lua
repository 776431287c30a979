-- Tests that a store and its history keep runtimes apart, on made-up results.
local core = require "luaperf.core"
local filing = require "luaperf.results.filing"
local history = require "spec.support.history"
local lu = require "luaunit"
local matrix = require "spec.support.matrix"
local perf = require "luaperf"
local stores = require "luaperf.history.store"
local storing = require "luaperf.history.storing"
local summary = require "luaperf.results.summary"
local support = require "spec.support"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"

local T = {}

local JIT = matrix.JIT
local OWN = _VERSION
local OTHER = "Lua 5.9"

local function add(number, entries)
  local store <close> = stores.open(support.path("store"))
  return store:add(matrix.run(entries, history.run(number, {}).meta))
end

-- Returns the history, and the places of the commits in each line of times, by its label.
local function reported()
  local data = perf.report(nil, { store = support.path("store") })
  local lines = {}
  for _, series in ipairs(data.series) do
    if series.metric == "runtime" then
      lu.assertNil(lines[summary.label(series)])
      lines[summary.label(series)] = series.commits.at
    end
  end
  return data, lines
end

local function labelled(lua)
  return ("x [%s]"):format(lua)
end

function T.only_a_chosen_runtime_other_than_the_tools_is_in_a_path()
  local function cell(lua, lua_from, target)
    local identity = { benchmark_name = "x", target = target or "t", lua = lua, lua_from = lua_from }
    return filing.cell({ label = "v" }, identity)
  end
  lu.assertEquals({ cell(OTHER), cell(OWN, "setting"), cell(JIT, "target") }, { "x/t/v", "x/t/v", "x/t/v" })
  lu.assertEquals(cell(JIT, "setting"), "x/t~lua=LuaJIT%202.1/v")
  for _, target in ipairs({ "t~lua=" .. JIT, "../t" }) do
    lu.assertNil(filing.address(cell(nil, nil, target)).lua)
    local address = filing.address(cell("../" .. JIT, "setting", target))
    lu.assertEquals({ address.target, address.lua, address.version }, { target, "../" .. JIT, "v" })
  end
end

function T.a_store_continues_its_line_when_a_matrix_is_added_and_a_shift_names_its_runtime()
  for number = 1, 4 do
    add(number, { matrix.entry("a" .. number, 1000 + number, { lua = OWN }) })
  end
  lu.assertEquals(select(2, reported()), { x = { 0, 1, 2, 3 } })
  for number = 5, 12 do
    local jit_level = (number < 9 and 100 or 200) + number % 2
    add(number, { matrix.on(OWN, "a" .. number, 1000 + number), matrix.on(JIT, "a" .. number, jit_level) })
  end
  local data, lines = reported()
  lu.assertEquals({ #lines[labelled(OWN)], #lines[labelled(JIT)], #text.keys(lines) }, { 12, 8, 2 })
  lu.assertEquals({ #data.shifts, summary.label(data.shifts[1]), data.shifts[1].at }, { 1, labelled(JIT), 8 })
  lu.assertAlmostEquals(data.shifts[1].ratio, 2, 0.1)
  local shown = support.luaperf("report --store store --format table").stdout
  lu.assertStrContains(shown, (", on %s and %s.\n"):format(OWN, JIT))
  lu.assertStrMatches(shown, ".*\nx\n  Lua 5%.%d [^\n]*\n  LuaJIT 2%.1 .*")
end

function T.the_stores_of_earlier_releases_have_the_runtime_of_their_runs()
  for _, format in ipairs({ "format-1", "format-2" }) do
    local data = perf.report(nil, { store = ("spec/fixtures/%s/anchored-store"):format(format) })
    lu.assertEquals(tables.distinct(tables.column(data.series, "lua")), { "Lua 5.4" })
    lu.assertEquals(tables.column(data.series, "lua_from"), {})
  end
end

function T.another_tools_line_goes_on_in_the_default_runtime()
  add(1, { matrix.entry("a", 1000, {}) })
  add(2, { matrix.entry("b", 1000, { lua = OWN }) })
  lu.assertEquals(select(2, reported()), { x = { 0, 1 } })
  add(3, { matrix.on(OWN, "c", 1000), matrix.on(JIT, "c", 100) })
  lu.assertEquals(select(2, reported()), { [labelled(OWN)] = { 0, 1, 2 }, [labelled(JIT)] = { 2 } })
end

function T.two_runtimes_in_one_cell_each_keep_their_line()
  add(1, { matrix.entry("a", 1000, { lua = OWN, digests = { workload = "1" } }) })
  lu.assertEquals(add(1, { matrix.entry("b", 100, { lua = OTHER, digests = { workload = "2" } }) }), {})
  add(2, { matrix.entry("c", 100, { lua = OTHER }) })
  lu.assertEquals(core.list_directory(support.path("store/x")), { "default" })
  local data, lines = reported()
  lu.assertEquals({ lines, data.shifts }, { { [labelled(OWN)] = { 0 }, [labelled(OTHER)] = { 0, 1 } }, {} })
  lu.assertAlmostEquals(data.series[1].commits.value[1], 1000, 50)
end

function T.a_result_on_one_runtime_does_not_stand_for_another()
  add(1, { matrix.entry("a", 1000, { lua = OWN }), matrix.on(JIT, "a", 100) })
  local cases = {}
  for i, choice in ipairs({ { OWN, "setting" }, { JIT, "setting" }, { "Lua 5.1", "setting" }, { OTHER } }) do
    cases[i] = {
      name = "x",
      targets = { "default" },
      runtimes = { default = { name = choice[1] } },
      lua_from = choice[2],
      options = {},
      phases = {},
      commands = {},
    }
  end
  local store <close> = stores.open(support.path("store"))
  local meta = { commit = history.commit(1), request = "r" }
  local missing, skipped = storing.missing_cases(store, meta, cases, { events = "lua.bytes" })
  lu.assertEquals({ missing, skipped }, { { cases[3], cases[4] }, 2 })
end

return T
