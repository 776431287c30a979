-- Tests that `luaperf stat`, `profile` and `trace` give a script what the standalone interpreter gives it.
local lu = require "luaunit"
local support = require "spec.support"

local T = {}

local lua = support.quote(support.lua)

-- Returns the status and the output of a shell command, with both streams as one.
local function outcome_of(command)
  local result = support.shell("echo input | " .. command .. " 2>&1")
  return { result.status, result.stdout }
end

-- Runs a script in all four ways, and requires the same outcome. Returns the output.
local function assert_same(code, environment)
  support.needs("page-faults")
  lu.skipIf(require("probe").sanitized, "the sanitizers do not run in the standard interpreter")
  support.write("s.lua", code)
  environment = (environment or "") .. " "
  local expected = outcome_of(environment .. lua .. " s.lua hi -x")
  local traced = outcome_of(environment .. support.command .. " trace s.lua -- hi -x")
  traced[2] = traced[2]:gsub("luaperf: %S+ has no events[^\n]*\n", "")
  lu.assertEquals(traced, expected)
  local counted = outcome_of(environment .. support.command .. " stat -o counts.json s.lua hi -x")
  counted[2] = counted[2]:gsub("luaperf: wrote counts.json\n", "")
  lu.assertEquals(counted, expected)
  local profiled = outcome_of(environment .. support.command .. " profile s.lua -o profile.json -- hi -x")
  profiled[2] = profiled[2]:gsub("[%d.]+ %S+ CPU time, %d+ sample.*luaperf: wrote profile.json\n", "")
  lu.assertEquals(profiled, expected)
  return expected[2]
end

function T.a_script_sees_nothing_of_luaperf()
  local output = assert_same([[
    local function keys(t)
      local list = {}
      for key in pairs(t) do table.insert(list, tostring(key)) end
      table.sort(list)
      return table.concat(list, " ")
    end
    print(keys(_G), keys(package.loaded), keys(package.preload), keys(package.searchers))
    print(keys(arg), arg[-1], arg[0], ...)
    print(package.path, package.cpath, collectgarbage("incremental"), collectgarbage("isrunning"))
    print(io.read(), debug.gethook(), debug.getinfo(os.exit).what, debug.traceback())
    local parser = require("argparse")()
    parser:argument("word"); parser:flag("-x")
    print(parser:parse().word)
    kept = setmetatable({}, { __gc = function() print("finalized") end })]])
  lu.assertStrContains(output, "hi\nfinalized\n")
end

function T.errors_and_exits_are_those_of_the_interpreter()
  assert_same("local function f() error('boom') end; f()")
  assert_same("error({})")
  assert_same("error(setmetatable({}, { __tostring = function() return 'described' end }))")
  assert_same("local _ <close> = setmetatable({}, { __close = function() print(1) end }); os.exit(7, true)")
  assert_same("print(pcall(os.exit, {})); coroutine.wrap(os.exit)(false)")
end

function T.lua_init_runs_for_the_script()
  local output = assert_same("print(answer)", "LUA_INIT='answer = (answer or 0) + 42'")
  lu.assertEquals(output, "42\n")
end

function T.a_precompiled_script_runs()
  lu.assertEquals(assert_same(string.dump(assert(load("print(...)")))), "hi\t-x\n")
end

function T.a_script_in_utf_16_runs()
  support.write("s.lua", "\xff\xfe" .. ("print(arg[0], getmetatable(arg), ...)"):gsub(".", "%0\0"))
  for _, line in ipairs({ "trace s.lua hi", "profile s.lua hi" }) do
    lu.assertEquals(support.luaperf(line).stdout, "s.lua\tnil\thi\n")
  end
end

function T.a_script_has_the_descriptors_that_luaperf_was_given_and_no_other()
  support.write("input.txt", "third")
  support.write(
    "s.lua",
    "io.write(io.open('/dev/fd/3'):read('a'), ' ') io.flush() os.execute('ls -l /proc/$PPID/fd | grep -c memfd')"
  )
  lu.assertEquals(support.luaperf("profile s.lua 3<input.txt").stdout, "third 0\n")
end

function T.the_status_is_the_scripts_although_sigchld_was_ignored()
  support.write("s.lua", "os.exit(7)")
  local line = support.quote(("trap '' CHLD; exec %s trace s.lua"):format(support.command))
  lu.assertEquals(support.shell("bash -c " .. line).status, 7)
end

function T.an_older_output_is_replaced_or_named()
  support.write("broken.lua", "local =")
  for _, command in ipairs({ "profile", "trace" }) do
    support.write("out.json", "old")
    support.assert_refused(
      support.luaperf(command .. " broken.lua -o out.json"),
      "out.json is from an earlier run"
    )
  end
  support.write("killed.lua", "require('probe').raise(9)")
  local counted = support.luaperf("stat -o out.json killed.lua")
  lu.assertEquals(counted.status, 137)
  lu.assertStrContains(
    counted.stderr,
    "died of SIGKILL before its counts could be read; out.json is from an earlier run"
  )
end

function T.a_script_that_closes_descriptors_keeps_all_that_it_writes()
  support.write(
    "s.lua",
    [[
    require("probe").close_descriptors()
    logs = {}
    for i = 1, 220 do logs[i] = assert(io.open("log" .. i, "w")); logs[i]:write("kept\n") end
    require("spec.support.profiling").burn(30)]]
  )
  for _, command in ipairs({ "profile --format json", "profile --mode wall", "trace --calls", "stat" }) do
    support.luaperf(command .. " s.lua")
    lu.assertEquals(support.output("cat log*; rm log*"), ("kept\n"):rep(220), command)
  end
end

function T.a_counter_whose_descriptor_was_closed_reads_nothing_from_the_scripts_files()
  support.write("input.txt", ("text\n"):rep(100))
  support.write(
    "s.lua",
    [[
    require("luaperf.trace").call("frame", os.clock)
    require("probe").close_descriptors()
    local files = {}
    for i = 1, 220 do files[i] = assert(io.open("input.txt")) end
    require("luaperf.trace").call("frame", os.clock)
    for _, file in ipairs(files) do assert(#file:read("a") == 500) end]]
  )
  -- LeakSanitizer does not search the arena, which has the only pointer to the counters.
  local line = "LSAN_OPTIONS=detect_leaks=0 %s trace -e minor-faults s.lua"
  local result = support.shell(line:format(support.command))
  lu.assertEquals(result.status, 0, result.stderr)
end

function T.a_script_that_overwrites_its_records_cannot_crash_luaperf()
  support.write(
    "s.lua",
    [[
    local trace, probe = require "luaperf.trace", require "probe"
    local function deep(n) return n > 0 and deep(n - 1) .. n or "" end
    for i = 1, 300 do
      local _ <close> = trace.zone("frame", { i = i, text = deep(i % 20) })
      trace.counter("count", i)
      trace.async_begin("span", i)
    end
    local ranges = {}
    for from, to in io.open("/proc/self/maps"):read("a"):gmatch("(%x+)%-(%x+) rw%-s[^\n]*memfd:luaperf") do
      -- What is left alone is the list of the parts.
      table.insert(ranges, tonumber(from, 16) + (3 << 20))
      table.insert(ranges, tonumber(to, 16))
    end
    print(#ranges)
    io.flush()
    probe.scribble(tonumber(arg[1]), table.unpack(ranges))]]
  )
  for seed = 1, tonumber(os.getenv("ROUNDS") or 2) do
    for _, command in ipairs({ "profile --mode alloc -o p.json", "trace", "trace --calls -o t.despiker" }) do
      local result = support.luaperf(("%s s.lua %d"):format(command, seed))
      lu.assertEquals(result.stdout, "2\n")
      support.assert_between(result.status, 0, 2, command .. " " .. seed .. result.stderr)
      lu.assertNotStrContains(result.stderr, "runtime error")
      lu.assertNotStrContains(result.stderr, "Sanitizer")
    end
  end
end

-- The child damages many words of its own functions and their names, and nothing of its parent's.
local CHILD_OVERWRITES = [[
  local probe = require "probe"
  local function end_of_arena()
    return tonumber(io.open("/proc/self/maps"):read("a"):match("%-(%x+) rw%-s[^\n]*memfd:luaperf"), 16)
  end
  local function work(name)
    for i = 1, 300 do load("return #('x'):rep(1e5)", "=" .. name .. i)() end
  end
  work("parent")
  local from = end_of_arena()
  probe.in_fork(function()
    work("child")
    probe.scribble(1, from, end_of_arena())
  end)]]

function T.a_process_that_overwrites_its_samples_is_named_and_left_out()
  support.write("s.lua", CHILD_OVERWRITES)
  local result = support.luaperf("profile --mode alloc --sources all -o p.folded s.lua")
  lu.assertEquals(result.status, 0, result.stderr)
  lu.assertStrContains(
    result.stderr:gsub("%s+", " "),
    "is left out, because the process wrote over that memory"
  )
  lu.assertStrContains(support.read("p.folded"), "parent1")
  lu.assertNotStrContains(support.read("p.folded"), "child")
end

function T.a_script_finds_luaperf_when_its_own_paths_do_not()
  support.write(
    "s.lua",
    [[
    package.path, package.cpath = "", ""
    require("luaperf.trace").instant("found")
    print(next(require("luaperf.trace").installed():missing()))
    print(require("luaperf.runtime.interpreter").worker_launch(require("luaperf.runtime").default()).argv[3])]]
  )
  local result = support.luaperf("trace s.lua")
  lu.assertStrContains(result.stdout, support.root .. "/lua/?.lua")
  lu.assertStrContains(support.read("trace.json"), '"found"')
end

return T
