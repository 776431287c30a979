-- Tests runs and gates on several runtimes.
local cjson = require "cjson"
local lu = require "luaunit"
local runtimes = require "spec.support.runtimes"
local summary = require "luaperf.results.summary"
local support = require "spec.support"
local versions = require "spec.support.versions"

local T = {}

local SETTINGS = "return { lua = { 'lua5.1', 'lua5.4', 'luajit' }, fail_over = { size = 0.01 }, %s }"

-- Returns each entry's label, with its side and its size.
local function sizes_of(run)
  local sizes = {}
  for i, entry in ipairs(run.benchmarks) do
    sizes[i] = ("%s %s %s"):format(
      summary.label(entry),
      entry.side or "-",
      entry.error or math.tointeger(entry.summary.size.value)
    )
  end
  return sizes
end

function T.one_gate_fails_on_just_the_runtime_that_got_worse()
  versions.commit("repo", {
    [".luaperf.lua"] = SETTINGS:format(""),
    ["m.lua"] = "return 10",
    ["bench/s.lua"] = versions.spec("require 'm'"),
  })
  support.write("repo/m.lua", "-- A comment.\nreturn 10")
  local harmless = versions.measure("repo", "compare --base main")
  lu.assertEquals({ harmless.status, harmless.run.gate.judged }, { 0, 3 }, harmless.stderr)
  lu.assertNil(harmless.run.meta.lua)
  support.write("repo/m.lua", "return jit and 20 or 10")
  local worse = versions.measure("repo", "compare --base main")
  lu.assertEquals({ worse.status, worse.run.gate.regressions }, { 3, { "work [LuaJIT 2.1]" } })
end

function T.each_side_of_a_profile_has_its_own_text_though_both_texts_fit()
  local library =
    "return function()\n  local sum = 0\n  for i = 1, %d do sum = (sum + i) %% 7 end\n  return sum\nend\n"
  versions.commit("repo", {
    ["m.lua"] = library:format(10000),
    ["bench/s.lua"] = "return { { name = 'work', run = require 'm' } }",
  })
  support.write("repo/m.lua", library:format(20000))
  -- The gate on an exact count has both sides profiled, even if a stall leaves the time without a verdict.
  local gate = "compare --base main --lua lua5.1 -e lua.instructions --fail-over lua.instructions=1%"
  local result = versions.measure("repo", gate)
  lu.assertEquals(result.status, 3, result.stderr)
  local texts = {}
  for _, entry in ipairs(result.run.benchmarks) do
    texts[entry.side] = entry.profile.sources["m.lua"]
  end
  lu.assertEquals(texts, { base = library:format(10000), head = library:format(20000) })
end

function T.a_runtime_that_head_drops_does_not_pass()
  versions.commit("repo", {
    [".luaperf.lua"] = SETTINGS:format(""),
    ["m.lua"] = "return 10",
    ["bench/s.lua"] = versions.spec("require 'm'"),
  })
  support.write("repo/.luaperf.lua", (SETTINGS:format(""):gsub(", 'luajit'", "")))
  local result = versions.measure("repo", "compare --base main")
  lu.assertEquals({ result.status, result.run.removed }, { 1, { "work [LuaJIT 2.1]" } })
end

function T.the_commit_that_adds_a_matrix_passes()
  versions.commit("repo", {
    [".luaperf.lua"] = "return {}",
    ["m.lua"] = "return 10",
    ["bench/s.lua"] = versions.spec("require 'm'"),
  })
  support.write("repo/.luaperf.lua", SETTINGS:format(""))
  local result = versions.measure("repo", "compare --base main")
  lu.assertEquals({ result.status, result.run.removed, result.run.gate.judged }, { 0, {}, 3 })
end

function T.a_c_module_is_built_for_each_runtime_of_each_side()
  local module =
    "#include <lua.h>\nint luaopen_m(lua_State *L) { lua_newtable(L); lua_pushinteger(L, LUA_VERSION_NUM + %d); return 1; }"
  local makefile = ("m.so: m.o\n\tcc -shared m.o -o $@\nm.o: m.c\n\tcc -c -fPIC -I%s/sources/own/lua$(LUAPERF_LUA_VERSION)/src m.c\n"):format(
    runtimes.HOSTS
  )
  versions.commit("repo", {
    [".luaperf.lua"] = SETTINGS:format("build = 'echo \"for $LUAPERF_LUA_NAME\"; make -s'"),
    [".gitignore"] = "*.o\n*.so\n",
    Makefile = makefile,
    ["m.c"] = module:format(0),
    ["bench/s.lua"] = versions.spec("require 'm'"),
  })
  support.write("repo/m.c", module:format(1000))
  -- What the user has built already is up to date, and must not serve another Lua.
  support.output("cd repo && LUAPERF_LUA_VERSION=5.4 make -s")
  local before = versions.snapshot("repo/m.so")
  local result = versions.measure("repo", "compare --base main")
  lu.assertEquals(result.codes, {}, result.words)
  -- stylua: ignore
  lu.assertEquals(sizes_of(result.run), {
    "work [Lua 5.1] base 501", "work [Lua 5.1] head 1501",
    "work [Lua 5.4] base 504", "work [Lua 5.4] head 1504",
    "work [LuaJIT 2.1] base 501", "work [LuaJIT 2.1] head 1501",
  })
  lu.assertEquals(select(2, result.stderr:gsub("for LuaJIT 2.1\n", "")), 2)
  lu.assertEquals(versions.snapshot("repo/m.so"), before)
  lu.assertEquals(versions.outcome("repo", "run"), { 1501, 1504, 1501 })
end

function T.a_build_that_fails_for_one_runtime_fails_the_gate()
  local settings = SETTINGS:format("build = 'test $LUAPERF_LUA_VERSION = 5.4'")
  versions.commit(
    "repo",
    { [".luaperf.lua"] = settings, ["m.lua"] = "return 10", ["bench/s.lua"] = versions.spec("require 'm'") }
  )
  local result = versions.measure("repo", "compare --base main")
  lu.assertEquals(result.status, 1)
  lu.assertStrContains(result.run.gate.findings[1].remedy, "for Lua 5.1 exited with status 1")
end

function T.a_spec_a_benchmark_and_a_target_choose_their_runtimes()
  support.write(
    "p/bench/foreign.lua",
    [[local ffi = require "ffi"
    return { defaults = { lua = { "luajit" } },
      { name = "ffi", run = os.clock, metrics = function() return { size = ffi.sizeof("int") } end } }]]
  )
  support.write(
    "p/bench/mixed.lua",
    [[local function size() return { size = jit and 0 or tonumber(_VERSION:sub(-1)) } end
    return {
      { name = "old", lua = { "lua5.1", "lua5.3" }, run = os.clock, metrics = size },
      { name = "rivals", targets = { jit = { run = os.clock, lua = "luajit" }, puc = os.clock }, metrics = size },
      { name = "usual", run = os.clock, metrics = size },
      { name = "unselected", group = "other", lua = "absent-lua", run = os.clock },
    }]]
  )
  local run = versions.measure("p", "run").run
  local expected = {
    "ffi [LuaJIT 2.1] - 4",
    "old [Lua 5.1] - 1",
    "old [Lua 5.3] - 3",
    "rivals/jit - 0",
    "rivals/puc - 4",
    "usual - 4",
  }
  lu.assertEquals(sizes_of(run), expected)
  lu.assertEquals({ run.comparisons[1].baseline, run.comparisons[1].lua }, { "jit", "Lua 5.4" })
  support.assert_refused(
    versions.luaperf("p", "run --group other"),
    "mixed.lua:6: benchmark 'unselected'",
    "not on PATH"
  )
  support.assert_refused(
    versions.luaperf("p", "run bench/mixed.lua --lua lua5.1 --lua lua5.2"),
    "one runtime each"
  )
  support.assert_refused(
    versions.luaperf("p", "run bench/foreign.lua --lua lua5.1"),
    "on Lua 5.1, bench/foreign.lua:1: module 'ffi' not found"
  )
end

function T.a_spec_that_one_runtime_cannot_load_is_refused()
  support.write("p/s.lua", versions.spec("7 // 2"))
  support.assert_refused(versions.luaperf("p", "run s.lua --lua lua5.4 --lua lua5.1"), "on Lua 5.1, s.lua:1:")
end

function T.two_programs_of_one_name_are_refused()
  support.write("p/s.lua", versions.spec("1"))
  support.assert_refused(
    versions.luaperf("p", "run s.lua --lua luajit --lua luajit-gc32"),
    "are both LuaJIT 2.1"
  )
end

function T.a_lua_that_cannot_load_c_is_refused()
  support.write("p/s.lua", versions.spec("1"))
  support.assert_refused(
    versions.luaperf("p", ("run s.lua --lua %s/static/lua"):format(runtimes.HOSTS)),
    "cannot load C modules"
  )
end

function T.doctor_lists_the_runtimes()
  local found = {}
  for _, diagnosis in ipairs(cjson.decode(support.luaperf("doctor --format json").stdout)) do
    found[diagnosis.topic] = diagnosis.status .. " " .. diagnosis.finding
  end
  for _, runtime in ipairs(runtimes.ALL) do
    if not runtime.is_optional and runtime.program ~= "luajit-gc32" then
      lu.assertStrMatches(found["--lua " .. runtime.program], "ok " .. runtime.name .. ", release .*")
    end
  end
end

function T.bisect_finds_the_commit_that_slowed_one_runtime()
  versions.commit("repo", {
    [".luaperf.lua"] = SETTINGS:format(""),
    ["m.lua"] = "return 10",
    ["bench/s.lua"] = versions.spec("require 'm'"),
  })
  for i, size in ipairs({ "10", "jit and 20 or 10", "jit and 20 or 10" }) do
    versions.commit("repo", { ["m.lua"] = ("return %s -- %d"):format(size, i) })
  end
  local bisection = cjson.decode(versions.luaperf("repo", "bisect --base HEAD~3").stdout)
  lu.assertEquals(
    { bisection.lua, bisection.commit .. "\n" },
    { "LuaJIT 2.1", versions.git("repo", "rev-parse HEAD~1") }
  )
end

function T.a_store_goes_on_when_runtimes_are_added()
  versions.commit("repo", { ["m.lua"] = "return 10", ["bench/s.lua"] = versions.spec("require 'm'") })
  versions.measure("repo", "run --store ../store")
  versions.commit("repo", { ["m.lua"] = "return jit and 30 or 20" })
  local line =
    "cd repo && %s backfill --from HEAD~1 --store ../store --lua lua5.4 --lua luajit --jobs 2 --processes 5 %s"
  support.output(line:format(support.command, support.QUICK))
  local lines = {}
  for _, series in ipairs(cjson.decode(support.luaperf("report --store store --format json").stdout).series) do
    if series.metric == "size" then
      lines[series.lua] = #series.commits.at
    end
  end
  lu.assertEquals(lines, { ["Lua 5.4"] = 2, ["LuaJIT 2.1"] = 2 })
end

return T
