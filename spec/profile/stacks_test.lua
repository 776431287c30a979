-- Tests what the profiler sees: shares, coroutines, C functions, the collector, lines and names.
local cjson = require "cjson"
local embedding = require "embedding"
local lu = require "luaunit"
local perf = require "luaperf"
local probe = require "probe"
local profiles = require "luaperf.profile"
local profiling = require "spec.support.profiling"
local reading = require "spec.support.reading"
local support = require "spec.support"

local burn = profiling.burn
local keep_calling = profiling.keep_calling

local T = {}

local OWN_LUA = { command = support.quote(support.lua), is_inside = true }

-- The kernel's tick is all that there is where perf_event_open is refused, so the bounds allow for few samples.
local function assert_share(profile, name, share)
  support.assert_between(profiling.share(profile, name), share - 0.12, share + 0.12, name)
end

function T.known_shares_are_read_back_from_lua_a_coroutine_and_c()
  local function in_lua()
    burn(180)
  end
  local function in_coroutine()
    burn(90)
  end
  local profile = perf.profile(function()
    in_lua()
    coroutine.wrap(in_coroutine)()
    keep_calling(30, probe.work, 100000)
  end)
  assert_share(profile, "in_lua", 0.6)
  assert_share(profile, "in_coroutine", 0.3)
  assert_share(profile, "probe.work", 0.1)
  support.assert_between(profile.total, 300e6 - profiling.LEFT_OUT_NS, 330e6)
  lu.assertEquals({ profile.mode, profile.unit, profile.method }, { "cpu", "ns", "signal" })
end

function T.a_coroutine_that_was_made_earlier_is_under_the_stack_that_resumed_it()
  local function inner()
    burn(40)
  end
  local function outer()
    coroutine.yield()
    coroutine.wrap(inner)()
  end
  for name, resume in pairs({
    ["coroutine.resume"] = coroutine.resume,
    ["embedding.resume"] = embedding.resume,
  }) do
    local earlier = coroutine.create(outer)
    coroutine.resume(earlier)
    local function caller()
      assert(resume(earlier))
    end
    local expected = "caller > %s > outer > coroutine.wrap > inner > M.burn"
    lu.assertEquals(profiling.hottest_stack(perf.profile(caller)), expected:format(name))
  end
end

function T.c_functions_have_their_lua_names()
  local json = cjson.encode({ ("text"):rep(20000) })
  local file <close> = assert(io.open("/dev/null", "w"))
  local profile = perf.profile(function()
    keep_calling(40, string.gsub, json, "t", "u")
    keep_calling(40, cjson.decode, json)
    keep_calling(40, file.write, file, table.unpack({ (("1 "):rep(200)):byte(1, -1) }))
  end)
  for _, name in ipairs({ "string.gsub", "cjson.decode", "file:write" }) do
    local fn = profiling.named(profile, name)
    lu.assertEquals({ fn.kind, fn.source }, { "c", "[C]" })
  end
end

function T.a_call_that_starts_or_ends_has_no_other_c_function()
  reading.CHECKS.a_call_that_starts_or_ends_has_no_other_c_function(OWN_LUA)
end

function T.the_collector_is_a_frame_under_the_code_that_set_it_off()
  local live = {}
  for i = 1, 50000 do
    live[i] = { i }
  end
  local function collect()
    keep_calling(60, collectgarbage)
  end
  local profile = perf.profile(collect)
  lu.assertEquals(profiling.hottest_stack(profile), "collect > M.keep_calling > collectgarbage > (collector)")
  lu.assertEquals(#live, 50000)
end

function T.recursion_counts_once_and_a_tail_call_replaces_its_caller()
  local function recurse(depth)
    if depth == 0 then
      return burn(40)
    end
    recurse(depth - 1)
  end
  local profile = perf.profile(recurse, nil, 3)
  lu.assertEquals(profiling.hottest_stack(profile), "recurse > recurse > recurse > M.burn")
  support.assert_between(profiling.share(profile, "recurse"), 0.9, 1)
end

function T.a_stack_that_is_too_deep_keeps_both_ends_and_is_warned_of()
  local function descend(depth)
    if depth == 0 then
      burn(40)
    else
      descend(depth - 1)
    end
  end
  local function top()
    descend(5000)
  end
  -- The growing stack could set off a collection of all the tests' garbage, which would cost the most.
  support.stop_collector()
  local profile = perf.profile(top)
  lu.assertStrMatches(
    profiling.hottest_stack(profile),
    "top > descend.* > %(truncated%) > .*descend > M.burn"
  )
  lu.assertTrue(profiling.warns(profile, "too deep"))
end

local MODULE = [[
local M = {}
local Vector = {}
function M.decode(n) for _ = 1, n do end end
M.encode = function(n) for _ = 1, n do end end
function Vector:__add(n) for _ = 1, n do end end
do local function step(n) for _ = 1, n do end end M.first = step end
do local function step(n) for _ = 1, n do end end M.second = step end
M.vector = setmetatable({}, Vector)
function M.two_loops(n)
  for _ = 1, n do end
  for _ = 1, 9 * n do end
end
return M
]]

function T.names_come_from_definitions_and_two_functions_with_one_name_stay_two()
  local module = dofile(support.write("module.lua", MODULE))
  local function add(n)
    return module.vector + n
  end
  local profile = perf.profile(function()
    for _, fn in ipairs({ module.decode, module.encode, add, module.first, module.second }) do
      keep_calling(30, fn, 100000)
    end
  end)
  for name, line in pairs({ ["M.decode"] = 3, ["M.encode"] = 4, ["Vector:__add"] = 5 }) do
    lu.assertEquals(profiling.named(profile, name).line, line)
  end
  local steps = profiling.all_named(profile, "step")
  lu.assertItemsEquals({ steps[1].line, steps[2].line }, { 6, 7 })
end

function T.a_loop_that_calls_nothing_is_charged_to_its_own_line()
  local module = dofile(support.write("module.lua", MODULE))
  local profile = perf.profile(keep_calling, nil, 200, module.two_loops, 100000)
  lu.assertEquals(profile.lines[1].line, 11)
  support.assert_between(profile.lines[1].self / profile.total, 0.75, 0.99)
  local hottest = profile.lines[1]
  lu.assertStrContains(profiles.source_line(profile.sources[hottest.source], hottest.line), "9 * n")
end

function T.a_line_that_is_jumped_over_has_no_cost()
  reading.CHECKS.a_line_that_is_jumped_over_has_no_cost(OWN_LUA)
end

function T.loaded_strings_and_stripped_chunks_have_rows_although_they_are_collected()
  local profile = perf.profile(function()
    local code = "local function spin(n) for _ = 1, n do end end spin(...)"
    keep_calling(30, load(code), 100000)
    keep_calling(30, load(string.dump(load("for _ = 1, ... do end"), true)), 100000)
    collectgarbage()
  end)
  lu.assertEquals(profiling.named(profile, "spin").source, '[string "local function spin(n) f..."]')
  local sources = {}
  for i, fn in ipairs(profiling.all_named(profile, "(main chunk)")) do
    sources[i] = fn.source
  end
  lu.assertTableContains(sources, "[stripped]")
end

function T.require_is_a_frame_that_names_its_module_and_has_the_cost_of_compiling_it()
  support.write("large.lua", "local t = {} " .. ("t.field = t.field and 1 or { 2, 'three' }\n"):rep(30000))
  support.write("outer.lua", "require 'large' burn(50)")
  local result = support.script([[
    package.path = "./?.lua;" .. package.path
    burn = require("spec.support.profiling").burn
    local plain = require
    function require(name) return (plain(name)) end
    local profile = plain("luaperf").profile(function()
      require "outer"
      -- This has the stack's slots as `require` left them.
      string.rep("x", 5e7)
    end, { rate = 2000 })
    profile:write("-", { format = "json", sources = "all" })]])
  local profile = cjson.decode(result.stdout)
  local large = profiling.named(profile, 'require "large"')
  lu.assertEquals({ large.kind, large.self > 5e6 }, { "c", true })
  support.assert_between(profiling.named(profile, 'require "outer"').total - large.total, 30e6, 80e6)
  lu.assertEquals(profiling.all_named(profile, "package.searchers"), {})
  lu.assertTrue(profiling.named(profile, "string.rep").total > 0)
end

function T.a_callback_that_enters_the_main_coroutine_again_has_the_stack_that_lua_gives_it()
  local result = support.script([[
    local embedding, profiling = require "embedding", require "spec.support.profiling"
    local function callback() profiling.burn(40) end
    local function in_coroutine() embedding.call_on_main(callback) end
    local function outer() coroutine.wrap(in_coroutine)() end
    io.write(profiling.hottest_stack(require("luaperf").profile(outer)))]])
  lu.assertEquals(result.stdout, "outer > coroutine.wrap > callback > M.burn", result.stderr)
end

function T.a_file_that_was_edited_after_it_was_loaded_lends_no_wrong_name()
  local module = dofile(support.write("module.lua", MODULE))
  local profiler <close> = assert(perf.profiler())
  profiler:start()
  keep_calling(30, module.two_loops, 10000)
  support.write("module.lua", "-- A new first line.\n" .. MODULE)
  local profile = profiler:finish()
  lu.assertEquals(profiling.all_named(profile, "M.two_loops"), {})
  lu.assertTrue(profiling.warns(profile, "changed after it was loaded"))
end

function T.wall_charges_a_wait_to_the_stack_that_waited_and_cpu_does_not()
  local now = require("luaperf.core").now
  local function waiter(wait_ns)
    probe.nap(wait_ns)
  end
  local function both()
    local start_ns = now()
    burn(50)
    -- On a busy machine the work takes longer, and the wait must still be the larger part.
    coroutine.wrap(waiter)(math.max(150000000, 2 * (now() - start_ns)))
  end
  local wall = perf.profile(both, { mode = "wall" })
  lu.assertEquals(profiling.hottest_stack(wall), "both > coroutine.wrap > waiter > probe.nap")
  support.assert_between(profiling.named(wall, "waiter").total, 120e6, wall.total - 45e6)
  support.assert_between(perf.profile(both).total, 50e6 - profiling.LEFT_OUT_NS, 70e6)
end

function T.alloc_charges_garbage_too_and_heap_only_what_is_still_reachable()
  local kept = {}
  local function leak()
    for i = 1, 2000 do
      kept[i] = ("x"):rep(1000)
    end
  end
  local function litter()
    for _ = 1, 6000 do
      local _ = ("y"):rep(1000)
    end
  end
  local function both()
    leak()
    litter()
  end
  local allocated = perf.profile(both, { mode = "alloc" })
  support.assert_between(profiling.named(allocated, "leak").total, 1.9e6, 2.3e6)
  support.assert_between(profiling.named(allocated, "litter").total, 5.8e6, 6.6e6)
  local heap = perf.profile(both, { mode = "heap" })
  support.assert_between(profiling.named(heap, "leak").total, 1.9e6, 2.3e6)
  lu.assertEquals({ heap.unit, profiling.all_named(heap, "litter"), #kept }, { "bytes", {}, 2000 })
end

return T
