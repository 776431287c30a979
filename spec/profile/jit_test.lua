-- Tests how interpreted time is charged to what kept LuaJIT from compiling, on made-up samples and events.
local core = require "luaperf.core"
local difference = require "luaperf.profile.difference"
local json = require "luaperf.util.json"
local lu = require "luaunit"
local made_up = require "spec.support.jit_samples"
local pool = require "luaperf.profile.pool"
local profiles = require "luaperf.profile"
local profiling = require "spec.support.profiling"
local redaction = require "luaperf.profile.redaction"
local report = require "luaperf.report.profile"
local schema = require "luaperf.profile.schema"
local support = require "spec.support"

local T = {}

local CLOSURE = "makes a closure, which LuaJIT cannot compile"

local function profile_of(...)
  return made_up.profile(support.path(), ...)
end

local function closure_profile()
  return profile_of(made_up.CLOSURE_COSTS, made_up.CLOSURE_STARTS)
end

-- Returns the line and the milliseconds of each place.
local function costs_of(profile)
  local costs = {}
  for i, place in ipairs(profile.jit) do
    costs[i] = { place.line, math.floor(place.cost / 1e6 + 0.5) }
  end
  return costs
end

function T.interpreted_and_compiled_are_parts_of_self_and_c_has_neither()
  local profile =
    profile_of({ { 8, 30, "interpreted" }, { 7, 70, "compiled" }, { 7, 50, "inlined" }, { 9, 20, "c" } })
  local function parts(name)
    local fn = profiling.named(profile, name)
    return { fn.interpreted // 1e6, fn.compiled // 1e6 }
  end
  lu.assertEquals(parts("total"), { 30, 70 })
  lu.assertEquals(parts("(total and inlined calls)"), { 0, 50 })
  lu.assertEquals(parts("os.time"), { 0, 0 })
  lu.assertNil(profile.jit)
  lu.assertStrContains(report.render(profile), "18% of the time was interpreted")
end

function T.a_loop_that_met_a_blacklisted_function_is_charged_to_what_blacklisted_it()
  lu.assertEquals(closure_profile().jit, { { source = "lib.lua", line = 2, reason = CLOSURE, cost = 600e6 } })
end

function T.an_abort_that_a_later_trace_gets_past_is_left_out_whatever_its_count()
  local starts = {
    { "loop", 7, "aborted", { 8, "inner" }, { 7, "leaving" } },
    { "function", 1, "aborted", { 2, "closure" } },
  }
  local profile =
    profile_of({ { 7, 900, "compiled" }, { 8, 100, "interpreted" }, { 2, 1, "interpreted" } }, starts)
  lu.assertEquals(profile.jit, {})
  lu.assertStrContains(report.render(profile), "10% of the time was interpreted with no known place")
end

function T.the_same_abort_counts_once_the_compiler_has_given_up()
  local profile = profile_of({ { 8, 100, "interpreted" } }, { { "loop", 7, "given up", { 11, "leaving" } } })
  lu.assertEquals(costs_of(profile), { { 7, 100 } })
  lu.assertStrContains(profile.jit[1].reason, "ends too soon")
end

function T.branches_share_the_lines_after_them_by_how_often_they_are_taken()
  local starts = {
    { "branch", 6, "given up", { 8, "closure" } },
    { "branch", 7, "given up", { 9, "closure" } },
    { "branch", 5, "given up", { 6, "closure" } },
  }
  local profile =
    profile_of({ { 8, 100, "interpreted" }, { 9, 300, "interpreted" }, { 11, 200, "interpreted" } }, starts)
  lu.assertEquals(costs_of(profile), { { 9, 450 }, { 8, 150 } })
end

function T.a_branch_that_was_never_seen_to_run_is_not_blamed()
  local profile = profile_of(
    { { 11, 200, "interpreted" } },
    { { "branch", 6, "given up", { 8, "closure" } } }
  )
  lu.assertEquals(profile.jit, {})
end

function T.a_cut_costs_the_way_to_its_function_and_not_that_function()
  local profile = profile_of({ { 9, 50, "interpreted" }, { 9, 900, "c" } }, { { "sequel", 9, "compiled" } })
  lu.assertEquals(costs_of(profile), { { 9, 50 } })
  lu.assertStrContains(profile.jit[1].reason, "calls os.time")
end

function T.a_flush_costs_the_compiling_and_the_warming_up_after_it()
  local costs = { { 8, 50, "interpreted" }, { 8, 30, "compiler" }, { 2, 40, "interpreted" } }
  local profile = profile_of(costs, { { "loop", 7, "compiled", is_recompiled = true } })
  lu.assertEquals(costs_of(profile), { { 0, 80 } })
  lu.assertStrContains(profile.jit[1].reason, "jit.flush")
end

function T.time_with_the_compiler_off_is_interpreted_and_not_charged_to_a_line()
  local profile =
    profile_of({ { 2, 300, "interpreted" }, { 2, 500, "compiler off" } }, made_up.CLOSURE_STARTS)
  lu.assertEquals(costs_of(profile), { { 0, 500 }, { 2, 300 } })
  lu.assertStrContains(profile.jit[1].reason, "turned off")
  lu.assertEquals(profile.functions[1].interpreted, 800e6)
end

function T.the_table_has_the_share_interpreted_and_the_places_within_its_width()
  local shown = report.render(closure_profile())
  lu.assertStrContains(shown, "40%.0%%  +100%%  score", true)
  lu.assertStrContains(shown, "600 ms  60%.0%%  lib%.lua:2  +" .. CLOSURE, true)
  for line in shown:gmatch("[^\n]+") do
    lu.assertTrue(core.width(line) <= 100, line)
  end
end

function T.a_pool_adds_the_places_and_weighs_them_by_their_calls()
  local pooled =
    pool.pool({ profiles.per_call(closure_profile(), 10), profiles.per_call(closure_profile(), 30) })
  lu.assertEquals(costs_of(pooled), { { 2, 30 } })
  lu.assertEquals(profiling.named(pooled, "score").interpreted, 20e6)
  lu.assertNil(pooled.jit_is_partial)
  lu.assertTrue(pool.pool({ closure_profile(), profile_of(made_up.CLOSURE_COSTS) }).jit_is_partial)
end

function T.a_file_keeps_the_places_and_one_whose_parts_are_too_large_is_refused()
  local function reread(profile)
    return schema.check(json.decode(core.json(profile)), "profile")
  end
  local profile = closure_profile()
  lu.assertEquals(reread(profile).jit, profile.jit)
  profile.jit[1].cost = 2e9
  lu.assertErrorMsgContains("jit costs more", reread, profile)
  profile.functions[1].compiled = 2e9
  lu.assertErrorMsgContains("functions[1] has more interpreted", reread, profile)
end

function T.a_difference_pairs_the_places()
  local cheap = profile_of({ { 2, 100, "interpreted" } }, made_up.CLOSURE_STARTS)
  local compared = difference.of(cheap, closure_profile(), { "base", "head" })
  lu.assertEquals({ #compared.jit, compared.jit[1].change }, { 1, 500e6 })
  lu.assertStrContains(report.render(compared), "100 ms +600 ms +%+500 ms +lib%.lua:2", true)
end

function T.the_rule_for_source_text_covers_the_names_in_a_place()
  local profile = profile_of({ { 9, 50, "interpreted" } }, { { "sequel", 9, "compiled" } }, {
    callee_names = { time = "handlers.secret token" },
  })
  profile.jit[1].source = "secret chunk"
  lu.assertNotStrContains(core.json(redaction.apply(profile)), "secret")
end

return T
