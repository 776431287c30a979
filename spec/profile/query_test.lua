-- Tests the questions that a profile answers, on recordings whose costs are given.
local build = require "luaperf.profile.build"
local core = require "luaperf.core"
local json = require "luaperf.util.json"
local lu = require "luaunit"
local pool = require "luaperf.profile.pool"
local query = require "luaperf.profile.query"
local random = require "luaperf.util.random"
local report = require "luaperf.report.profile"
local schema = require "luaperf.profile.schema"
local tables = require "luaperf.util.tables"

local T = {}

local SOURCE = [[
local function leaf(n)
  return ("x"):rep(n)
end
local function walk(n)
  if n > 0 then
    walk(n - 1)
  end
  leaf(n)
end
walk(2)
leaf(1)
]]

local MAIN, WALK, LEAF, REP = 1, 2, 3, 4

local function profile_of(stacks)
  local functions = {
    { kind = "lua", chunk = SOURCE, line = 0, last_line = 0 },
    { kind = "lua", chunk = SOURCE, line = 4, last_line = 9 },
    { kind = "lua", chunk = SOURCE, line = 1, last_line = 3 },
    { kind = "c", stored_name = "string.rep" },
  }
  return (
    build.from_recording({
      mode = "alloc",
      rate = 1,
      method = "signal",
      functions = functions,
      stacks = stacks,
    })
  )
end

local function example()
  return profile_of({
    {
      frames = { MAIN, WALK, WALK, WALK, LEAF, REP },
      call_lines = { 10, 6, 6, 8 },
      line = 2,
      value = 600,
      samples = 6,
    },
    { frames = { MAIN, WALK }, call_lines = { 10 }, line = 5, value = 100, samples = 1 },
    { frames = { MAIN, LEAF }, call_lines = { 11 }, line = 2, value = 300, samples = 3 },
  })
end

local function line_costs(data)
  local costs = {}
  for _, row in ipairs(data.lines) do
    costs[row.line] = { row.self, row.total }
  end
  return costs
end

local function names_of(data, places)
  local names = {}
  for i, place in ipairs(places) do
    names[i] = data.functions[place + 1].name
  end
  return names
end

local function shown(data, options)
  return (report.render(data, options):gsub(" +", " "))
end

function T.a_line_has_what_it_calls_in_its_total_and_a_recursion_counts_once()
  lu.assertEquals(line_costs(example()), {
    [2] = { 900, 900 },
    [5] = { 100, 100 },
    [6] = { 0, 600 },
    [8] = { 0, 600 },
    [10] = { 0, 700 },
    [11] = { 0, 300 },
  })
  lu.assertEquals(tables.column(query.hottest_lines(example()), "line"), { 2, 5 })
end

function T.a_name_is_a_whole_one_or_a_line_or_a_part()
  local data = example()
  local source = data.functions[query.find(data, "walk")[1] + 1].source
  for name, expected in pairs({
    leaf = { "leaf" },
    REP = { "string.rep" },
    A = { "(main chunk)", "leaf", "walk" },
    [source .. ":6"] = { "walk" },
    [source .. ":11"] = { "(main chunk)" },
  }) do
    lu.assertEquals(names_of(data, query.find(data, name)), expected, name)
  end
  lu.assertEquals(query.find(data, "%"), {})
end

function T.callers_and_callees_have_their_costs()
  local words = shown(example(), { callers = "walk" })
  lu.assertStrContains(words, "total 700 B (70.0%), self 100 B (10.0%)")
  lu.assertStrMatches(words, ".*called by[^\n]*\n700 B 70.0%% %(main chunk%)[^\n]*\n600 B 60.0%% walk .*")
  lu.assertStrMatches(words, ".* calls [^\n]*\n600 B 60.0%% leaf [^\n]*\n600 B 60.0%% walk .*")
end

function T.a_source_has_each_lines_own_and_total_cost()
  local words = shown(example(), { source = "walk" })
  lu.assertStrContains(words, "100 B 10.0% 100 B 10.0% 5 if n > 0 then\n 600 B 60.0% 6 walk(n - 1)\n 7 end\n")
  lu.assertNotStrContains(words, "note:")
  lu.assertStrContains(
    shown(example(), { source = "(main chunk)" }),
    " line\n 8 leaf(n)\n 9 end\n 700 B 70.0% 10 walk(2)\n"
  )
  lu.assertStrMatches(shown(example(), { source = "string.rep" }), ".*\n600 B 60.0%% [^\n]*:2 return .*")
end

function T.a_cost_whose_line_is_unknown_is_named()
  local data = profile_of({
    { frames = { MAIN, WALK, LEAF }, call_lines = { 10, 0 }, line = 2, value = 500, samples = 1 },
  })
  lu.assertStrContains(
    shown(data, { source = "walk" }),
    "the line is not known for at least 500 B of its total"
  )
end

function T.a_focus_has_no_cost_of_another_stack_and_names_what_it_left_out()
  local focused = query.focused(example(), "walk")
  lu.assertEquals({ focused.total, focused.samples }, { 700, 7 })
  lu.assertEquals(line_costs(focused), { [5] = { 100, 100 }, [6] = { 0, 600 }, [8] = { 0, 600 } })
  lu.assertStrContains(focused.warnings[1], "70% of the whole profile; left out: the lines of functions")
end

function T.a_focus_is_pooled_only_with_the_same_focus()
  local whole = example()
  local focused = json.decode(core.json(query.focused(whole, "walk")))
  schema.check(focused, "focused")
  lu.assertErrorMsgContains("differ in their --focus", pool.pool, { focused, whole })
  lu.assertErrorMsgContains("differ in their --focus", pool.pool, { focused, query.focused(whole, "leaf") })
  local pooled = pool.pool({ focused, query.focused(example(), "walk") })
  lu.assertEquals({ pooled.total, pooled.focus }, { 1400, "'walk'" })
end

function T.the_table_can_be_in_the_order_of_totals()
  lu.assertStrMatches(
    shown(example(), { sort = "total" }),
    ".*defined at\n[^\n]*main chunk[^\n]*\n[^\n]* leaf .*"
  )
end

function T.a_pool_has_totals_of_lines_only_if_all_its_parts_do()
  lu.assertEquals(line_costs(pool.pool({ example(), example() }))[6], { 0, 1200 })
  local old = example()
  old.lines = query.hottest_lines(old)
  for _, row in ipairs(old.lines) do
    row.total = nil
  end
  local pooled = pool.pool({ example(), old })
  lu.assertEquals(line_costs(pooled), { [2] = { 1800 }, [5] = { 200 } })
  lu.assertStrContains(shown(pooled, { source = "walk" }), "its lines have no totals")
end

function T.any_focus_is_a_valid_profile_whose_total_is_that_of_its_function()
  local draw = random.new(7)
  local function one_of(list)
    return list[math.floor(draw() * #list) + 1]
  end
  local lines_in = { [MAIN] = { 10, 11 }, [WALK] = { 5, 6, 8, 0 }, [LEAF] = { 2 } }
  for _ = 1, 50 do
    local stacks = {}
    for i = 1, 8 do
      local frames, lines = {}, {}
      for depth = 1, one_of({ 1, 2, 3, 6 }) do
        frames[depth] = one_of({ MAIN, WALK, LEAF })
        lines[depth] = one_of(lines_in[frames[depth]])
      end
      frames[#frames + 1] = one_of({ REP, false }) or nil
      stacks[i] = { frames = frames, line = table.remove(lines), call_lines = lines, value = i, samples = 1 }
    end
    local data = profile_of(stacks)
    local fn = one_of(data.functions)
    local focused = query.focused(data, fn.name)
    lu.assertEquals(focused.total, fn.total)
    schema.check(json.decode(core.json(data)), "whole")
    schema.check(json.decode(core.json(focused)), "focused")
  end
end

return T
