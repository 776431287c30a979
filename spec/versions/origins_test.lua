-- A version that did not run its own code is never passed by a gate, nor filed under its commit.
local lu = require "luaunit"
local support = require "spec.support"
local versions = require "spec.support.versions"

local T = {}

local GATE = "compare --base HEAD~1 --fail-over 5% --metric size "
local ALLOW = "allow_no_modules = true"

local function unbuilt_c_module(source_file, spec)
  support.write("installed/m.c", versions.c_module(20))
  support.output(versions.compile("installed/m.c", "installed/m.so"))
  versions.commit("repo", {
    [source_file] = versions.c_module(20),
    ["lua/wrapper.lua"] = "return require 'm'",
    ["bench/s.lua"] = spec,
  })
  versions.commit("repo", { [source_file] = versions.c_module(60) })
  return support.search_first(support.LUA_CPATH, support.path("installed/?.so"))
end

function T.LONG_an_installed_copy_of_an_unbuilt_c_module_fails_the_gate()
  local environment = unbuilt_c_module("m.c", versions.spec("require 'm'"))
  local result = versions.measure("repo", GATE, environment)
  lu.assertEquals(result.status, 1)
  lu.assertStrContains(
    result.words,
    "HEAD~1 DID NOT RUN ITS OWN 'm' (see m.c), but " .. support.path("installed/m.so")
  )
  lu.assertStrContains(result.words, "--build")
  support.write("repo/bench/s.lua", versions.spec("require 'm'", ALLOW))
  lu.assertEquals(versions.measure("repo", GATE, environment).status, 1)
  local build = "--build " .. support.quote(versions.compile("m.c", "m.so"))
  lu.assertEquals(versions.outcome("repo", "compare --base HEAD~1 " .. build, environment), { 20, 60 })
end

function T.an_own_lua_module_does_not_excuse_the_installed_c_module_behind_it()
  local environment = unbuilt_c_module("csrc/binding.c", versions.spec("require 'wrapper'"))
  local result = versions.measure("repo", GATE, environment)
  lu.assertEquals({ result.status, result.codes }, { 1, { "installed_module", "installed_module" } })
  lu.assertStrContains(result.words, "csrc/binding.c")
  local run = versions.measure("repo", "run --rev HEAD --store ../store", environment)
  lu.assertEquals({ run.status, support.output("find store -name result.json") }, { 1, "" })
end

function T.an_installed_copy_of_a_lua_module_off_the_search_path_fails_the_gate()
  support.write("installed/work.lua", "return 20")
  local spec = versions.spec("require 'work' * require 'one'")
  versions.commit(
    "repo",
    { ["lib/work.lua"] = "return 20", ["one.lua"] = "return 1", ["bench/s.lua"] = spec }
  )
  versions.commit("repo", { ["lib/work.lua"] = "return 60" })
  local environment = versions.on_lua_path("installed")
  lu.assertEquals(versions.measure("repo", GATE, environment).status, 1)
  lu.assertEquals(versions.outcome("repo", "compare --base HEAD~1 --path lib", environment), { 20, 60 })
end

function T.a_copy_of_a_module_beside_a_spec_outside_the_project_is_no_helper()
  versions.commit("repo", { ["lib/work.lua"] = "return 20", ["one.lua"] = "return 1" })
  versions.commit("repo", { ["lib/work.lua"] = "return 60" })
  support.write("copy/work.lua", "return 60")
  support.write("copy/s.lua", versions.spec("require 'work' * require 'one'"))
  lu.assertEquals(
    versions.outcome("repo", GATE .. "../copy/s.lua"),
    { 60, 60, "installed_module", "installed_module" }
  )
end

function T.a_dependency_is_not_taken_for_a_file_of_the_same_name_in_a_package()
  support.write("installed/json.lua", "return 1")
  versions.commit("repo", {
    ["lua/app/work.lua"] = "return 20 * require 'json'",
    ["lua/app/formats/json.lua"] = "return {}",
    ["tests/json.lua"] = "return {}",
    ["bench/s.lua"] = versions.spec("require 'app.work'"),
  })
  versions.commit("repo", { ["lua/app/work.lua"] = "return 60 * require 'json'" })
  lu.assertEquals(
    versions.outcome("repo", "compare --base HEAD~1", versions.on_lua_path("installed")),
    { 20, 60 }
  )
end

function T.a_module_is_judged_by_the_file_that_was_really_loaded()
  local spec = [[(function()
    local before = package.path
    package.path = %q
    local work = require "work"
    package.path = before
    return work
  end)()]]
  versions.commit("repo", { ["work.lua"] = "return 20" })
  versions.commit("repo", {
    ["work.lua"] = "return 60",
    ["bench/s.lua"] = versions.spec(spec:format(support.path("repo/?.lua"))),
  })
  lu.assertEquals(versions.outcome("repo", "compare --base HEAD~1"), { 60, 60, "foreign_module" })
end

function T.code_or_data_that_is_read_from_the_other_version_by_an_absolute_path_is_foreign()
  versions.commit("repo", { ["work.lua"] = "return 20", ["one.lua"] = "return 1", size = "20" })
  versions.commit("repo", { ["work.lua"] = "return 60", size = "60" })
  -- Data that only the working tree has is an input that both sides share.
  support.write("repo/corpus", "60")
  for file, expected in pairs({
    ["work.lua"] = { 60, 60, "foreign_module" },
    size = { 60, 60, "foreign_program" },
    corpus = { 60, 60 },
  }) do
    local read = file:find("lua$") and "dofile(%q)" or "io.open(%q):read 'n'"
    support.write(
      "repo/bench/s.lua",
      versions.spec("require 'one' * " .. read:format(support.path("repo/" .. file)))
    )
    lu.assertEquals(versions.outcome("repo", "compare --base HEAD~1"), expected, file)
  end
end

function T.a_module_that_a_rockspec_installs_under_another_name_is_the_projects()
  support.write("installed/app/engine.lua", "return 20")
  versions.commit("repo", {
    ["app-1-1.rockspec"] = 'build = { modules = { ["app.engine"] = "impl/main.lua" } }',
    ["impl/main.lua"] = "return 20",
    ["one.lua"] = "return 1",
    ["bench/s.lua"] = versions.spec("require 'one' * require 'app.engine'"),
  })
  versions.commit("repo", { ["impl/main.lua"] = "return 60" })
  local result = versions.measure("repo", GATE, versions.on_lua_path("installed"))
  lu.assertEquals({ result.status, result.codes }, { 1, { "installed_module", "installed_module" } })
end

function T.LONG_an_installed_copy_of_a_library_that_a_module_links_to_fails_the_gate()
  local module =
    "#include <lua.h>\nint size(void);\nint luaopen_m(lua_State *L) { lua_pushinteger(L, size()); return 1; }"
  versions.commit("repo", { ["m.c"] = module, ["size.c"] = "int size(void) { return 20; }" })
  support.output("mkdir installed && cc -shared -fPIC repo/size.c -o installed/libsize.so")
  versions.commit(
    "repo",
    { ["size.c"] = "int size(void) { return 60; }", ["bench/s.lua"] = versions.spec("require 'm'") }
  )
  local line = "cc -shared -fPIC size.c -o libsize.so && " .. versions.compile("m.c -L. -lsize", "m.so")
  local gate = GATE .. "--build " .. support.quote(line)
  local result = versions.measure("repo", gate, "LD_LIBRARY_PATH=" .. support.path("installed"))
  lu.assertEquals({ result.status, result.codes }, { 1, { "foreign_program", "foreign_program" } })
  lu.assertEquals(versions.outcome("repo", gate, "LD_LIBRARY_PATH=."), { 20, 60 })
end

function T.a_module_that_lua_init_loaded_is_judged_too()
  lu.skipIf(require("probe").sanitized, "the interpreter for the sanitizers does not run LUA_INIT")
  versions.commit("repo", { ["work.lua"] = "return 20" })
  versions.commit("repo", { ["work.lua"] = "return 60", ["bench/s.lua"] = versions.spec("require 'work'") })
  local environment = versions.on_lua_path("repo") .. " LUA_INIT='require \"work\"'"
  lu.assertEquals(
    versions.outcome("repo", "compare --base HEAD~1", environment),
    { 60, 60, "foreign_module" }
  )
end

function T.a_case_that_loads_nothing_of_the_project_needs_allow_no_modules()
  local expression = "require 'helper'.size"
  versions.commit("repo", {
    ["size"] = "20",
    ["bench/helper.lua"] = "return { size = (io.open 'size' or io.open '../size'):read 'n' }",
    ["bench/s.lua"] = versions.spec(expression),
  })
  versions.commit("repo", { size = "10" })
  local result = versions.measure("repo", GATE)
  lu.assertEquals({ result.status, result.codes }, { 1, { "no_own_module" } })
  lu.assertStrContains(result.words, "allow_no_modules")
  -- From bench/, each side finds a helper in its own tree, which is still no code of the project.
  lu.assertEquals(versions.outcome("repo/bench", GATE .. "s.lua"), { 20, 10, "no_own_module" })

  support.write("repo/bench/s.lua", versions.spec(expression, ALLOW))
  result = versions.measure("repo", GATE)
  lu.assertEquals({ result.status, result.codes }, { 0, {} })
end

function T.each_case_is_checked_by_itself()
  versions.commit("repo", { ["work.lua"] = "return 20", ["bench/a.lua"] = versions.spec("require 'work'") })
  versions.commit("repo", { ["bench/b.lua"] = versions.spec("5"):gsub('"work"', '"idle"') })
  local result = versions.measure("repo", GATE)
  lu.assertEquals({ result.status, result.codes }, { 1, { "no_own_module" } })
  lu.assertStrContains(result.words, "for idle")
end

function T.two_directories_of_one_commit_are_different_trees()
  versions.commit("repo", { ["old/data"] = "", ["new/data"] = "", ["bench/s.lua"] = versions.spec("5") })
  lu.assertEquals(versions.outcome("repo", "compare --base old --head new"), { 5, 5, "no_own_module" })
  for _, sides in ipairs({ "--base HEAD", "--base old --head old" }) do
    local result = versions.measure("repo", "compare --fail-over 5% --metric size " .. sides)
    lu.assertEquals({ result.status, result.codes }, { 0, { "same_version" } })
  end
end

function T.a_borrowed_spec_that_runs_nothing_of_the_revision_is_not_filed()
  versions.commit("repo", { data = "" })
  versions.commit("repo", { ["bench/s.lua"] = versions.spec("5") })
  local result = versions.measure("repo", "run --rev HEAD~1 --store ../store")
  lu.assertStrContains(result.entries.work.error, "HEAD~1 RAN NO CODE FROM ITS OWN TREE")
  lu.assertEquals({ result.status, support.output("find store -name result.json") }, { 1, "" })
  lu.assertEquals(versions.outcome("repo", "run --rev HEAD"), { 5 })
  support.write("repo/bench/s.lua", versions.spec("5", ALLOW))
  lu.assertEquals(versions.outcome("repo", "run --rev HEAD~1"), { 5 })
end

return T
