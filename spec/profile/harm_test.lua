-- Tests that the profiler leaves its host alone. Each host is a process of its own, so that it may crash.
local lu = require "luaunit"
local support = require "spec.support"

local T = {}

local PRELUDE = [[
  local embedding = require "embedding"
  local perf = require "luaperf"
  local probe = require "probe"
  local profiling = require "spec.support.profiling"
  local burn = profiling.burn
  local MODES = { "cpu", "wall", "alloc", "heap" }
]]

local function check(script)
  lu.assertEquals(support.script(PRELUDE .. script), { status = 0, stdout = "", stderr = "" })
end

function T.no_wait_is_cut_short()
  check([[
    for _, mode in ipairs({ "cpu", "wall" }) do
      perf.profile(function()
        for _ = 1, 40 do
          probe.spin(300e3)
          assert(embedding.wait_twice(1), mode)
        end
      end, { mode = mode, rate = 10000 })
    end]])
end

function T.the_hosts_signals_reach_its_handlers_and_those_are_put_back()
  check([[
    local SIGNALS = { "SIGURG", "SIGSEGV", "SIGBUS", "SIGPROF" }
    for _, name in ipairs(SIGNALS) do embedding.handle(name) end
    perf.profile(function()
      for count, name in ipairs(SIGNALS) do
        burn(10)
        assert(embedding.send(name) == count, name)
      end
    end)
    for _, name in ipairs(SIGNALS) do assert(embedding.is_handled(name), name) end]])
end

function T.a_sample_that_faults_keeps_its_lua_stack_and_calls_no_malloc()
  check([[
    embedding.handle_on_signal_stack("SIGSEGV")
    embedding.count_mallocs()
    local profile = perf.profile(profiling.keep_calling, nil, 60, embedding.count_with_bad_unwind_table, 1000000)
    assert(profiling.share(profile, "embedding.count_with_bad_unwind_table") > 0.7, tostring(profile))
    assert(embedding.send("SIGSEGV") == 1, "the host's handler got a fault of the profiler's")]])
end

function T.a_handler_of_sigurg_keeps_its_flags_and_gets_only_its_own_signals()
  check([[
    for _, is_set_first in ipairs({ false, true }) do
      local profile = perf.profile(function()
        if not is_set_first then embedding.handle("SIGURG") end
        local before = embedding.send("SIGURG")
        for count = 1, 10 do
          burn(5)
          assert(embedding.is_handled("SIGURG") and embedding.send("SIGURG") == before + count)
        end
      end, { rate = 10000 })
      assert(profiling.share(profile, "M.burn") > 0.7, tostring(profile))
    end]])
end

function T.samples_use_the_signal_stack_of_a_host_that_handles_ordinary_signals_there()
  check(
    [[
    embedding.handle_on_signal_stack("SIGURG")
    local profile = perf.profile(burn, nil, 40)
    assert(embedding.was_signal_stack_used() and profiling.share(profile, "M.burn") > 0.7, tostring(profile))]]
  )
end

function T.a_signalfd_gets_each_of_the_hosts_signals_and_no_other()
  for _, names in ipairs({ "'SIGURG'", "" }) do
    check(([[
      local fd = embedding.open_signalfd(%s)
      local profile = perf.profile(function()
        for _ = 1, 10 do
          embedding.send("SIGURG")
          burn(5)
          assert(embedding.read_signalfd(fd) == 1)
        end
      end, { rate = 10000 })
      assert(profiling.share(profile, "M.burn") > 0.7, tostring(profile))]]):format(names))
  end
end

-- Without the guard's handler, no stack is read.
function T.a_host_that_resets_all_signals_lives_on()
  check([[
    local profile = perf.profile(function()
      embedding.reset_signals()
      burn(60)
    end, { rate = 10000 })
    assert(profile.samples > 2 and profiling.share(profile, "(unknown)") > 0.7, tostring(profile))
    assert(profiling.warns(profile, "could not be read"))
    assert(profiling.share(perf.profile(burn, nil, 40), "M.burn") > 0.7)]])
end

function T.signals_that_a_runtime_blocks_do_not_fill_the_queue_and_sampling_goes_on()
  check([[
    embedding.limit_queued_signals(300)
    local function blocked() embedding.call_with_signals_blocked(burn, 100) end
    local function afterwards() burn(100) end
    local profile = perf.profile(function() blocked() afterwards() end, { rate = 10000 })
    assert(math.abs(profiling.share(profile, "afterwards") - 0.5) < 0.25, tostring(profile))
    embedding.limit_queued_signals(200)
    assert(perf.profile(burn, nil, 1).clock == "timer")]])
end

function T.no_signal_reaches_the_program_after_an_exec()
  for _, before in ipairs({ "", "embedding.fork_idle_child()" }) do
    check(([[
      perf.profile(function()
        burn(5)
        %s
        probe.exec("i=0; while [ $i -lt 20000 ]; do i=$((i + 1)); done")
      end, { rate = 10000 })
      error("no exec")]]):format(before))
  end
end

function T.threads_may_be_cancelled_and_change_user_before_and_during_a_profile()
  check([[
    assert(embedding.set_user_and_cancel_thread())
    local profile = perf.profile(function()
      assert(embedding.set_user_and_cancel_thread())
      burn(60)
    end, { rate = 10000 })
    assert(profiling.share(profile, "M.burn") > 0.7, tostring(profile))
    assert(embedding.set_user_and_cancel_thread())]])
end

-- The C library then installs its own handler of the signal.
function T.after_the_first_cancellation_the_time_is_unknown_until_the_next_round()
  check([[
    local profiler = assert(perf.profiler({ rate = 10000 }))
    profiler:start()
    assert(embedding.set_user_and_cancel_thread())
    burn(200)
    profiler:stop()
    local function next_round() burn(100) end
    profiler:start()
    next_round()
    assert(embedding.set_user_and_cancel_thread())
    local profile = profiler:finish()
    assert(math.abs(profiling.share(profile, "next_round") - 1 / 3) < 0.2, tostring(profile))
    assert(profiling.share(profile, "(unknown)") > 0.45, tostring(profile))]])
end

function T.the_hosts_hook_goes_on_and_its_allocator_stays()
  check([[
    local calls = 0
    local function hook() calls = calls + 1 end
    for _, mode in ipairs(MODES) do
      debug.sethook(hook, "", 1000)
      calls = 0
      local _, _, kept = probe.allocations(function() perf.profile(burn, { mode = mode }, 10) end)
      assert(debug.gethook() == hook and calls > 10 and kept, mode)
      debug.sethook()
    end]])
end

function T.a_forked_child_neither_samples_nor_disturbs_its_parent()
  check([[
    for _, mode in ipairs(MODES) do
      local profiler <close> = assert(perf.profiler({ mode = mode }))
      profiler:start()
      assert(probe.in_fork(function()
        burn(5)
        local profile, message = profiler:finish()
        assert(not profile and message:find("forked"), message)
        assert(perf.profile(burn, nil, 40).total >= 40e6 - profiling.LEFT_OUT_NS)
      end), mode)
      local function afterwards() burn(30) return ("x"):rep(100000), nil end
      local kept = afterwards()
      assert(profiling.named(profiler:finish(), "afterwards").total > 0 and kept, mode)
    end]])
end

-- A host cannot fork safely while a thread is starting. On one CPU, a new thread seldom runs before its creator waits.
function T.the_thread_of_the_mode_wall_has_started_when_the_profiler_is_returned()
  check([[
    local core = require "luaperf.core"
    local _ <close> = assert(core.pin(core.current_cpu()))
    local function has_watcher()
      for _, thread in ipairs(core.list_directory("/proc/self/task")) do
        local file <close> = io.open("/proc/self/task/" .. thread .. "/comm")
        if file and file:read("l") == "luaperf-watcher" then return true end
      end
    end
    for _ = 1, 20 do
      local _ <close> = assert(perf.profiler({ mode = "wall" }))
      assert(has_watcher())
    end]])
end

function T.several_profilers_run_at_once_and_close_in_any_order()
  check([[
    local profilers = {}
    for i, mode in ipairs({ "cpu", "alloc", "cpu", "heap", "wall" }) do
      profilers[i] = assert(perf.profiler({ mode = mode }))
      assert(profilers[i]:start())
    end
    local function work() burn(80) return ("x"):rep(1000000), nil end
    local kept = work()
    for _, profiler in ipairs(profilers) do profiler:stop() end
    for _, i in ipairs({ 2, 1, 5, 4, 3 }) do
      assert(profiling.share(profilers[i]:finish(), "work") > 0.8 and kept, i)
    end]])
end

function T.it_works_beside_counters_and_the_tracer()
  check([[
    local trace = require "luaperf.trace"
    local tracer <close> = trace.new()
    tracer:install()
    tracer:enable()
    local function work()
      local _ <close> = trace.zone("work")
      for _ = 1, 1000000 do end
      return ("x"):rep(100000)
    end
    local EVENTS = "lua.instructions,lua.bytes"
    work()
    local alone = perf.stat(work, EVENTS)
    for _, mode in ipairs(MODES) do
      local profile, beside = perf.profile(perf.stat, { mode = mode }, work, EVENTS)
      assert(beside["lua.instructions"] == alone["lua.instructions"], mode)
      assert(math.abs(beside["lua.bytes"] - alone["lua.bytes"]) < 1000 and profile.total > 0, mode)
    end
    assert(#tracer:events() == 6)]])
end

function T.a_state_may_close_or_a_program_end_while_it_is_profiled()
  check([[
    local chunks = {}
    for i, mode in ipairs(MODES) do
      chunks[i] = ([=[
        running = assert(require("luaperf").profiler({ mode = %q }))
        running:start()
        require("spec.support.profiling").burn(20)
        return "done"]=]):format(mode)
    end
    for _, result in ipairs({ require("threads").run(table.unpack(chunks)) }) do assert(result == "done", result) end
    for _, chunk in ipairs(chunks) do load(chunk)() end
    burn(10)]])
end

-- The main thread turns the result into a string, after the other has ended. The spin would get 60 samples or more.
function T.a_thread_is_not_sampled_while_it_exits()
  check([[
    local samples = require("threads").run([=[
      local running = assert(require("luaperf").profiler())
      local burn = require("spec.support.profiling").burn
      require("threads").spin_at_exit()
      running:start()
      burn(20)
      return setmetatable({}, { __tostring = function() return tostring(assert(running:finish()).samples) end })]=])
    assert(tonumber(samples) > 0 and tonumber(samples) < 40, samples)]])
end

function T.each_thread_gets_its_own_profile()
  check([[
    local chunk = [=[
      local profiling = require "spec.support.profiling"
      local function NAME() for _ = 1, 2e7 do end end
      local profile = require("luaperf").profile(NAME)
      local known_stacks = #profile.stacks - #profiling.all_named(profile, "(unknown)")
      return known_stacks .. " " .. profiling.hottest_stack(profile)]=]
    local first, second = require("threads").run((chunk:gsub("NAME", "one")), (chunk:gsub("NAME", "two")))
    assert(first == "1 one" and second == "1 two", first .. ", " .. second)]])
end

function T.a_stack_overflow_leaves_a_profile()
  check([[
    local function overflow() return overflow() + 1 end
    for _, mode in ipairs({ "cpu", "alloc" }) do
      local profile, survived = perf.profile(pcall, { mode = mode }, overflow)
      assert(not survived and profiling.share(profile, "overflow") > 0.3, mode)
    end]])
end

-- `make bench` takes a million such samples, under the sanitizers.
function T.samples_may_fall_amid_coroutines_errors_growing_stacks_and_collections()
  check([[
    for seed, mode in ipairs(MODES) do
      local profile = perf.profile(require("spec.support.turmoil").run, { mode = mode, rate = 10000 }, 0.3, seed)
      local unknown = profiling.all_named(profile, "(unknown)")[1]
      assert(not unknown or unknown.total < 0.25 * profile.total, tostring(profile))
    end]])
end

return T
