-- A gate and a store refuse a built file that is older than its source, and nothing else.
local lu = require "luaunit"
local support = require "spec.support"
local versions = require "spec.support.versions"

local T = {}

local SPEC = versions.spec("require 'm'")
local COMPILE = versions.compile("m.c", "m.so")

local function build(directory, line)
  support.output(("cd %s && %s"):format(directory, line or COMPILE))
end

-- Makes a file as old as it is when it was written an hour ago.
local function age(files)
  support.output("touch -d '1 hour ago' " .. files)
end

local function store(directory, arguments)
  local result = versions.measure(directory, "run --store ../store " .. (arguments or ""))
  return result.entries.work.error or result.entries.work.summary.size.value
end

local function assert_stale(words, source)
  lu.assertStrContains(tostring(words), "RAN A STALE BUILD")
  lu.assertStrContains(words, "is older than " .. source)
end

function T.LONG_a_module_that_was_not_rebuilt_is_neither_stored_nor_passed()
  versions.commit(
    "repo",
    { ["m.c"] = versions.c_module(20), ["bench/s.lua"] = SPEC, [".gitignore"] = "*.so" }
  )
  build("repo")
  lu.assertEquals(store("repo", "--try"), 20)
  support.output("rm -r store && cp -a repo old")
  age("repo/m.so")
  versions.commit("repo", { ["m.c"] = versions.c_module(200) })
  assert_stale(store("repo"), "m.c")
  lu.assertEquals(support.output("find store -name result.json"), "")
  local result = versions.measure("repo", "compare --base ../old --fail-over 5% --metric size")
  lu.assertEquals(result.status, 1)
  lu.assertStrContains(result.words, "working tree RAN A STALE BUILD: m.so is older than m.c. Build it again")

  -- A plain run goes on, but cannot be stored as the commit later.
  result = versions.measure("repo", "run")
  lu.assertEquals({ result.status, result.codes, result.run.meta.dirty }, { 0, { "stale_build" }, true })
  lu.assertStrContains(store("repo", "--build true"), "The build left it as it was")
  lu.assertEquals(store("repo", "--build " .. support.quote(COMPILE)), 200)
end

function T.LONG_every_source_and_header_of_a_module_counts_and_no_other()
  versions.commit("repo", {
    ["m.c"] = "#include <lua.h>\nint size(void);\nint luaopen_m(lua_State *L) { lua_pushinteger(L, size()); return 1; }",
    ["c/size.c"] = '#include "size.h"\nint size(void) { return SIZE; }',
    ["c/size.h"] = "#define SIZE 20",
    ["tools/other.c"] = "",
    ["bench/s.lua"] = SPEC,
  })
  build("repo", versions.compile("m.c c/size.c", "m.so"))
  age("repo/m.so")
  for _, source in ipairs({ "c/size.c", "c/size.h", "tools/other.c" }) do
    support.output("touch -d '2 hours ago' repo/*.c repo/*/*.[ch] && touch repo/" .. source)
    if source == "tools/other.c" then
      lu.assertEquals(store("repo"), 20)
    else
      assert_stale(store("repo"), source)
    end
  end
  -- A stripped file does not name its sources, so any may be one.
  build("repo", "strip m.so")
  age("repo/m.so")
  assert_stale(store("repo"), "tools/other.c")
end

function T.LONG_a_committed_module_is_judged_by_its_history_and_not_by_the_times_of_a_clone()
  versions.commit("repo", { ["m.c"] = versions.c_module(20), ["bench/s.lua"] = SPEC })
  build("repo")
  versions.commit("repo", {})
  versions.commit("repo", { other = "" })
  versions.git(".", "clone -q repo clone")
  age("clone/m.so")
  lu.assertEquals(store("clone"), 20)
  lu.assertEquals(versions.outcome("clone", "compare --base HEAD~1"), { 20, 20 })

  versions.commit("repo", { ["m.c"] = versions.c_module(200) })
  assert_stale(store("repo", "--rev HEAD"), "m.c")
  lu.assertEquals(versions.measure("repo", "compare --base HEAD~1 --fail-over 5% --metric size").status, 1)
  -- A shallow clone has no history, but the two sides have one module for two sources.
  versions.git(".", 'clone -q --depth 1 "file://$PWD/repo" shallow')
  assert_stale(versions.measure("shallow", "compare --base ../clone").words, "m.c")
  lu.assertEquals(store("repo", "--build " .. support.quote(COMPILE)), 200)
end

function T.a_lua_file_that_was_compiled_or_copied_can_be_stale_too()
  versions.commit("repo", { ["src/m.tl"] = "return 20", ["bench/s.lua"] = SPEC, [".gitignore"] = "out" })
  support.write("repo/out/m.lua", "return 10")
  age("repo/out/m.lua")
  assert_stale(store("repo", "--path out"), "src/m.tl")
  versions.git("repo", "mv src/m.tl src/m.lua")
  assert_stale(store("repo", "--path out"), "src/m.lua")
  support.write("repo/out/m.lua", "return 20")
  age("repo/out/m.lua")
  lu.assertEquals(store("repo", "--path out"), 20)
end

function T.a_committed_lua_file_is_stale_only_after_an_edit_of_its_source()
  versions.commit("repo", { ["m.tl"] = "return 20", ["m.lua"] = "return 20", ["bench/s.lua"] = SPEC })
  versions.commit("repo", { ["m.tl"] = "return 20 as integer" })
  age("repo/m.lua")
  lu.assertEquals(store("repo"), 20)
  lu.assertEquals(versions.outcome("repo", "compare --base HEAD~1"), { 20, 20 })
  support.write("repo/m.tl", "return 200")
  assert_stale(store("repo"), "m.tl")
end

function T.a_dependency_in_the_tree_is_not_taken_for_a_stale_build()
  local rocks = "repo/lua_modules/lib/lua/5.4"
  versions.commit("repo", { ["own.c"] = "", ["bench/s.lua"] = SPEC, [".gitignore"] = "*.so" })
  support.write("m.c", versions.c_module(20))
  support.output(("mkdir -p %s repo/deps"):format(rocks))
  build(
    ".",
    versions.compile("m.c", "repo/deps/m.so") .. " && " .. versions.compile("-s m.c", rocks .. "/m.so")
  )
  age("repo/deps/m.so " .. rocks .. "/m.so")
  lu.assertEquals({ store("repo", "--path deps"), store("repo", "--try --path ../" .. rocks) }, { 20, 20 })
end

function T.a_stale_program_of_a_command_is_refused()
  local spec = "return { { name = 'work', command = { './tool' } } }"
  versions.commit("repo", { ["main.c"] = "int main(void) { return 0; }", ["bench/s.lua"] = spec })
  build("repo", "cc main.c -o tool")
  age("repo/tool")
  assert_stale(store("repo"), "main.c")
end

return T
