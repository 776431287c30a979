-- Tests perf.profile and perf.profiler as calls: rounds, results, mistakes, limits and the two fallbacks.
local build = require "luaperf.profile.build"
local cjson = require "cjson"
local lu = require "luaunit"
local perf = require "luaperf"
local profiling = require "spec.support.profiling"
local recorder = require "luaperf.agent.profiler"
local recordings = require "luaperf.profile.recording"
local support = require "spec.support"
local tables = require "luaperf.util.tables"

local burn = profiling.burn

local T = {}

function T.a_call_gets_its_arguments_and_gives_its_results_or_its_error()
  local results = table.pack(perf.profile(select, nil, 2, "a", "b", nil))
  lu.assertEquals({ results.n, results[1].kind, results[2] }, { 3, "profile", "b" })
  local problem = {}
  lu.assertIs(select(2, pcall(perf.profile, error, nil, problem)), problem)
end

function T.a_profiled_call_may_yield()
  local step = coroutine.wrap(perf.profile)
  lu.assertEquals(step(coroutine.yield, nil, "out"), "out")
  lu.assertEquals(select(2, step("in")), "in")
end

function T.rounds_add_up_and_what_runs_between_them_is_left_out()
  local function frame()
    burn(2)
  end
  local function between()
    burn(2)
  end
  local profiler <close> = assert(perf.profiler())
  for _ = 1, 50 do
    assert(profiler:start())
    frame()
    profiler:stop()
    between()
  end
  local profile = profiler:finish()
  support.assert_between(profile.total, 90e6, 150e6)
  support.assert_between(profiling.share(profile, "frame"), 0.8, 1)
  lu.assertEquals(profiling.all_named(profile, "between"), {})
end

function T.mistakes_are_named()
  lu.assertErrorMsgContains("profile: fn must be a function", perf.profile, "work")
  lu.assertErrorMsgContains("'mode' must be one of cpu, wall, alloc, heap", perf.profiler, { mode = "time" })
  lu.assertErrorMsgContains("'rate' must be a whole number from 1 to 10000", perf.profiler, { rate = 0 })
  lu.assertErrorMsgContains("did you mean 'rate'", perf.profile, print, { rat = 1 })
  local profiler <close> = assert(perf.profiler())
  profiler:start()
  lu.assertErrorMsgContains("already running", profiler.start, profiler)
  local profile = profiler:finish()
  lu.assertErrorMsgContains("closed", profiler.start, profiler)
  lu.assertErrorMsgContains("with a colon", profile.write, "out.json")
  lu.assertErrorMsgContains("cannot be written as .svg", profile.write, profile, "out.svg")
  local written, message, errno = profile:write(support.path("missing/out.json"))
  lu.assertEquals({ written, errno }, { nil, 2 })
  lu.assertStrContains(message, "missing/out.json")
end

function T.a_profile_is_finished_after_the_program_has_removed_globals()
  local result = support.script(
    [[
    local perf = require "luaperf"
    local profiler = assert(perf.profiler({ mode = "alloc" }))
    local work = load("return ('x'):rep(1e6)")
    profiler:start()
    work()
    profiler:stop()
    local G, next, stdout, tostring = _G, next, io.stdout, tostring
    for name in next, G do G[name] = nil end
    local profile = profiler:finish()
    profile:write("out.html")
    stdout:write(profile.functions[1].name, " ", tostring(next(G)), " ", tostring(profile):match("allocated"))]]
  )
  lu.assertEquals(result, { status = 0, stdout = "string.rep nil allocated", stderr = "" })
end

function T.a_block_that_grows_counts_by_its_growth()
  lu.skipIf(_VERSION ~= "Lua 5.4", "a later Lua moves a list that grows to a new block")
  local list = {}
  local function fill(count)
    for i = #list + 1, count do
      list[i] = true
    end
  end
  local function first()
    fill(1 << 17)
  end
  local function second()
    fill(1 << 18)
  end
  fill(1 << 16)
  local profile = perf.profile(function()
    first()
    second()
  end, { mode = "heap" })
  -- An item takes 16 bytes.
  support.assert_between(profiling.named(profile, "first").total, 1 << 20, (1 << 20) + 10000)
  support.assert_between(profiling.named(profile, "second").total, 2 << 20, (2 << 20) + 10000)
end

function T.too_few_samples_earn_a_warning()
  lu.assertTrue(profiling.warns(perf.profile(type, nil, 1), "samples"))
  lu.assertStrContains(tostring(perf.profile(burn, nil, 30)), "warning: with only")
end

-- Calls a function under a stack that the bits of a number choose, and that is at least as deep as asked.
local function branch(bits, depth, fn)
  if depth > 0 then
    branch(bits, depth - 1, fn)
  elseif bits <= 1 then
    fn()
  elseif bits % 2 == 0 then
    branch(bits // 2, 0, fn)
  else
    pcall(branch, bits // 2, 0, fn)
  end
end

local function allocate_once()
  return { 1, 2, 3, 4, 5, 6, 7, 8 }
end

local function profile_with(options, fn)
  local opened <close> = assert(recorder.new(options))
  opened:call(fn)
  return (build.from_recording(recordings.of({ assert(recorder.finish(opened)) })))
end

-- Every allocation is sampled, so these tests know each stack.
local EVERY_BYTE = { mode = "alloc", gap_bytes = 1 }

local function stacks_that_end_in(profile, name)
  local whole, cut = 0, 0
  for _, stack in ipairs(profile.stacks) do
    if profile.functions[stack.frames[#stack.frames] + 1].name == name then
      local is_cut = profile.functions[stack.frames[1] + 1].kind == "truncated"
      whole, cut = whole + (is_cut and 0 or 1), cut + (is_cut and 1 or 0)
    end
  end
  return whole, cut
end

function T.the_limit_on_stacks_holds_for_deep_ones_too()
  local profile = profile_with(tables.merge(EVERY_BYTE, { max_stacks = 1000 }), function()
    for bits = 512, 1023 do
      -- No two of these share the outer end of their stacks.
      branch(bits, 0, function()
        branch(1, 200, allocate_once)
      end)
    end
  end)
  lu.assertEquals({ stacks_that_end_in(profile, "allocate_once") }, { 512, 0 })
end

function T.a_full_table_keeps_the_innermost_frames_so_a_late_function_has_its_row()
  local function late()
    local text = ("x"):rep(1000000)
    return text
  end
  -- The stacks of one function would not fill the room for shortened stacks.
  local early = { allocate_once, load("return {}", "=second"), load("return {}", "=third") }
  local profile = profile_with(tables.merge(EVERY_BYTE, { max_stacks = 4 }), function()
    for bits = 512, 1023 do
      for _, allocate in ipairs(early) do
        branch(bits, 0, allocate)
      end
    end
    branch(600, 20, late)
  end)
  lu.assertEquals(profile.lost.samples, 0)
  lu.assertEquals(profiling.hottest_stack(profile), "(truncated) > late > string.rep")
  lu.assertEquals(profile.functions[profile.lines[1]["function"] + 1].name, "late")
  support.assert_between(profiling.named(profile, "allocate_once").self, 512 * 100, 512 * 200)
  lu.assertTrue(profiling.warns(profile, "some totals may be too low"))
end

function T.samples_that_fit_nowhere_are_counted_as_lost()
  local profile = profile_with(tables.merge(EVERY_BYTE, { max_stacks = 1 }), function()
    for i = 1, 200 do
      load("return {}", "=chunk" .. i)()
    end
  end)
  support.assert_between(profile.lost.samples, 100, 10000)
  lu.assertTrue(profiling.warns(profile, "could not be kept"))
end

function T.the_mode_heap_uses_the_stacks_of_freed_blocks_again()
  local kept
  local function leak()
    kept = ("x"):rep(100000)
  end
  local profile = profile_with({ mode = "heap", gap_bytes = 1, max_stacks = 64 }, function()
    for bits = 512, 1023 do
      branch(bits, 0, allocate_once)
      if bits % 16 == 0 then
        collectgarbage()
      end
    end
    branch(4, 20, leak)
  end)
  lu.assertStrMatches(
    profiling.hottest_stack(profile),
    "%(passed to profile_with%) > branch .* > leak > string.rep"
  )
  lu.assertEquals({ profile.lost.samples, #kept }, { 0, 100000 })
end

function T.the_hook_stands_in_where_luas_layout_is_unknown_and_the_profile_says_so()
  -- Each mode gets work with one cost, so the true share is all of it on any machine.
  local function compute()
    burn(60)
  end
  local function allocate()
    return ("x"):rep(1000000), nil
  end
  for _, case in ipairs({
    { mode = "cpu", work = compute, name = "M.burn" },
    { mode = "wall", work = compute, name = "M.burn" },
    { mode = "alloc", work = allocate, name = "allocate" },
  }) do
    local profile = profile_with({ mode = case.mode, force_hook = true }, case.work)
    lu.assertEquals({ profile.method, profile.lines }, { "hook", {} })
    support.assert_between(profiling.share(profile, case.name), 0.7, 1, case.mode)
    lu.assertTrue(profiling.warns(profile, "debug hook"))
    lu.assertNil(debug.gethook())
  end
end

function T.it_works_where_perf_event_open_is_refused()
  local result = support.script(
    [[
    if not require("embedding").refuse_perf() then os.exit(77) end
    local perf = require "luaperf"
    assert(not perf.counters("task-clock", { required = true }))
    perf.profile(require("spec.support.profiling").burn, nil, 200):write("-", { format = "json", sources = "all" })]]
  )
  lu.skipIf(result.status == 77, "the kernel accepts no seccomp filter")
  local profile = cjson.decode(result.stdout)
  lu.assertEquals({ profile.clock, profile.functions[1].name }, { "timer", "M.burn" })
  support.assert_between(profile.total, 200e6 - profiling.LEFT_OUT_NS, 230e6)
  lu.assertTrue(profiling.warns(profile, "perf_event_open was refused"))
end

return T
