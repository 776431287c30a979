-- Tests the library, and the scripts of `profile` and `trace`, on each runtime.
local cjson = require "cjson"
local lu = require "luaunit"
local runtimes = require "spec.support.runtimes"
local support = require "spec.support"

local T = {}
local Anywhere = {}

-- `busy` takes about 0.2 s, all of it on line 3.
local BUSY = [[
local function busy()
  local sum, deadline = 0, os.clock() + 0.2
  repeat for i = 1, 1e5 do sum = sum + i % 7 end until os.clock() > deadline
  return sum
end
]]

-- Returns the shell commands after which a Lua can require luaperf.
local function settings()
  local result = support.luaperf("path")
  lu.assertEquals({ result.status, result.stderr }, { 0, "" })
  return "unset LUA_PATH LUA_CPATH LUA_PATH_5_5 LUA_CPATH_5_5; "
    .. result.stdout:gsub("export LUA_PATH_[^\n]*\n", "")
end

local function run_in(runtime, program)
  support.write("s.lua", program)
  return support.shell(("%s %s s.lua"):format(settings(), runtime.program))
end

local function costliest(path)
  local profile = cjson.decode(support.read(path))
  return profile.lines[1], profile.functions[profile.lines[1]["function"] + 1], profile
end

function T.it_counts_a_call(runtime)
  local result = run_in(
    runtime,
    [[
    local perf = require "luaperf"
    local kept = {}
    for i = 1, 100 do kept[i] = false end
    if jit then jit.off() end
    local reading, answer = perf.stat(function(n) for i = 1, n do kept[i] = {} end return "done" end, nil, 100)
    assert(answer == "done" and reading["lua.allocations"] >= 100 and reading["lua.allocations"] < 105)
    assert(reading.cycles or reading:missing().cycles:find("%a"))
    assert(select(2, pcall(perf.stat, error, nil, "mine")) == "mine")
    assert(select(2, pcall(perf.stat, print, "cycels")):find("did you mean 'cycles'"))
    assert(select(2, pcall(perf.counters, nil, { inherit = 1 })):find("'inherit' must be a boolean"))
    assert(select(2, pcall(perf.counters, nil, { inherit = print })):find("cannot send a function"))
    local counters = assert(perf.counters("lua.allocations", { pid = tonumber(io.open("/proc/self/stat"):read("*n")) }))
    counters:start()
    kept[1] = {}
    assert(counters:finish()["lua.allocations"] >= 1)
    print(reading)]]
  )
  lu.assertEquals({ result.status, result.stderr }, { 0, "" })
  lu.assertStrMatches(result.stdout, ".*lua%.allocations +10%d\n.*")
end

function T.it_prints_and_writes_a_profile(runtime)
  local result = run_in(runtime, BUSY .. [[
    local perf = require "luaperf"
    local profile, sum = perf.profile(busy)
    assert(sum > 0 and profile.total > 0 and profile:write("p.json") and profile:write("p.html"))
    print(profile)
    local written, message = profile:write("missing/p.json")
    assert(not written and message:find("cannot write"), message)
    assert(perf.profiler():finish():write("empty.json"))]])
  lu.assertEquals({ result.status, result.stderr }, { 0, "" })
  lu.assertStrContains(result.stdout, "busy")
  local line, fn = costliest("p.json")
  lu.assertEquals({ line.source, fn.name }, { "s.lua", "busy" })
  lu.assertStrMatches(support.read("empty.json"), '.*"sources": ?{}.*')
  lu.assertEquals(support.luaperf("report p.json --format table").status, 0)
end

function T.it_traces_with_counters(runtime)
  local result = run_in(
    runtime,
    [[
    local trace = require "luaperf.trace"
    local tracer = trace.new({ counters = "lua.bytes,lua.instructions" })
    tracer:enable()
    tracer:call("frame", string.rep, "x", 10000)
    assert(tracer:events()[1].args["lua.bytes"] >= 10000 and tracer:missing()["lua.instructions"])
    assert(require("luaperf").now() > 0 and require "luaperf.trace" == trace)]]
  )
  lu.assertEquals(result, { status = 0, stdout = "", stderr = "" })
end

function T.a_call_of_the_tools_names_its_command(runtime)
  local result = run_in(runtime, 'require("luaperf").compare()')
  lu.assertStrContains(result.stderr, "perf.compare needs the Lua that luaperf was installed for")
  lu.assertStrContains(result.stderr, "luaperf compare --lua")
end

function T.it_gets_no_other_module_and_keeps_its_paths(runtime)
  local result = run_in(
    runtime,
    [[
    local path, cpath = package.path, package.cpath
    require("luaperf").stat(os.clock)
    assert(package.path == path and package.cpath == cpath)
    assert(io.open("/proc/thread-self/children"):read("*a") == "")]]
  )
  lu.assertEquals(result, { status = 0, stdout = "", stderr = "" })
end

function Anywhere.profile_runs_a_script(runtime)
  support.write("s.lua", BUSY .. "busy() io.stdout:write(...)")
  local result = support.luaperf(("profile --lua %s -o p.json s.lua word"):format(runtime.program))
  lu.assertEquals({ result.status, result.stdout }, { 0, "word" }, result.stderr)
  local line, fn, profile = costliest("p.json")
  lu.assertEquals({ line.source, fn.name }, { "s.lua", "busy" })
  for _, shown in ipairs(profile.functions) do
    lu.assertNotStrContains(shown.source, "luaperf")
  end
end

function Anywhere.trace_runs_a_script(runtime)
  support.write("s.lua", 'require("luaperf.trace").call("work", os.clock) error("mine")')
  local result = support.luaperf(("trace --lua %s s.lua"):format(runtime.program))
  lu.assertEquals(result.status, 1)
  lu.assertStrContains(result.stderr .. result.stdout, "mine")
  lu.assertStrContains(support.read("trace.json"), '"name":"work"')
end

local suite = runtimes.for_each(T, function(runtime)
  return not runtime.is_host
end)
for name, test in pairs(runtimes.for_each(Anywhere)) do
  suite[name] = test
end

-- Returns the arguments with which Neovim has the example's plugin, and a buffer of many different words.
local function editor_arguments()
  local words = {}
  for i = 1, 20000 do
    words[i] = "word" .. i
  end
  support.write("text", table.concat(words, "\n"))
  local plugin = support.quote("set runtimepath+=" .. support.root .. "/examples/neovim")
  return ("--clean --headless -n --cmd %s text"):format(plugin)
end

local EDITOR_FILES = "XDG_CACHE_HOME=$PWD NVIM_LOG_FILE=$PWD/log "

function suite.the_examples_slow_function_is_found_from_inside_neovim()
  local commands = [[-c 'lua profiler = require("luaperf").profiler(); profiler:start()' -c Words ]]
    .. [[-c 'lua print(profiler:finish())' -c 'qa!']]
  local result =
    support.shell(("%s %s nvim %s %s"):format(settings(), EDITOR_FILES, editor_arguments(), commands))
  lu.assertStrContains(result.stderr, "20000 words, 20000 different")
  lu.assertEquals(result.stderr:match("%%[^\n]- (%a[%w_.]*) +%S*%.lua:%d"), "distinct", result.stderr)
end

function suite.profile_runs_the_users_neovim()
  local command = ("profile --lua nvim -o p.json -- %s -c Words -c '7cquit'"):format(editor_arguments())
  local result = support.shell(EDITOR_FILES .. support.command .. " " .. command)
  lu.assertEquals(result.status, 7, result.stderr)
  lu.assertEquals(select(2, costliest("p.json")).name, "distinct")
end

function suite.profile_runs_a_game_with_its_own_configuration_and_place()
  support.write(
    "game/conf.lua",
    "function love.conf(t) t.window = false t.modules.window = false t.modules.graphics = false t.modules.audio = false end"
  )
  support.write("game/parts/busy.lua", BUSY .. "return busy")
  support.write(
    "game/main.lua",
    [[
    function love.load(arguments)
      require("parts.busy")()
      print(arguments[1], love.filesystem.getIdentity(), love.filesystem.getSource(), love.graphics)
      love.event.quit(4)
    end]]
  )
  local result = support.shell(
    ("SDL_VIDEODRIVER=dummy XDG_DATA_HOME=$PWD %s profile --lua love -o p.json game/ word"):format(
      support.command
    )
  )
  lu.assertEquals(
    { result.status, result.stdout },
    { 4, ("word\tgame\t%s\tnil\n"):format(support.path("game")) }
  )
  local line, _, profile = costliest("p.json")
  lu.assertStrContains(profile.sources[line.source], "local function busy")
  support.assert_refused(support.luaperf("profile --lua love game/main.lua"), "give the folder of a game")
end

function suite.trace_follows_tarantools_fibers_after_its_script()
  support.write(
    "app.lua",
    [[
    local word = ...
    require("fiber").create(function()
      require("fiber").sleep(0.01)
      require("luaperf.trace").instant(word .. arg[1] .. arg[0])
      os.exit(0)
    end)]]
  )
  lu.assertEquals(support.luaperf("trace --lua tarantool -- app.lua late").status, 0)
  lu.assertStrContains(support.read("trace.json"), '"name":"latelateapp.lua"')
end

function suite.a_runtime_that_needs_a_script_says_so()
  for _, command in ipairs({ "trace --lua nginx", "profile --lua luajit", "profile --lua luajit -- s.lua" }) do
    support.assert_refused(support.luaperf(command), "name a script to run on")
  end
end

function suite.a_lost_tool_is_named()
  support.write("s.lua", 'require("luaperf").stat(os.clock)')
  for value, message in pairs({
    [""] = "LUAPERF_TOOL is not set",
    ["lua;/gone;/gone"] = "luaperf is no longer in /gone",
    ["/gone;${LUAPERF_TOOL#*;}"] = "cannot start luaperf's own Lua: /gone",
    ["false;${LUAPERF_TOOL#*;}"] = "ended without an answer",
  }) do
    local result = support.shell(('%s LUAPERF_TOOL="%s" luajit s.lua'):format(settings(), value))
    lu.assertStrContains(result.stderr, message)
  end
end

return suite
