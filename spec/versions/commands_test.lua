-- A case that measures a command must run a program of its own tree.
local fs = require "luaperf.util.fs"
local lu = require "luaunit"
local support = require "spec.support"
local versions = require "spec.support.versions"

local T = {}

local function write_program(name)
  support.write(name, "#!/bin/sh\n")
  support.output("chmod +x " .. name)
end

local function repository()
  write_program("repo/bin/tool")
  versions.commit("repo", { ["main.lua"] = "", ["lib.lua"] = "return 1", data = "old" })
  versions.commit("repo", { data = "new" })
end

-- The spec loads a module of the project, which says nothing about the command.
local function write_spec(fields)
  support.write("repo/bench/s.lua", ("require 'lib'; return { { name = 'c', %s } }"):format(fields))
end

local function warnings_for(fields, environment)
  write_spec(fields)
  local result = versions.measure("repo", "compare --base HEAD~1", environment)
  lu.assertEquals(result.status, 0, result.stderr)
  return result.codes
end

function T.LONG_a_program_or_a_script_in_the_tree_is_its_own()
  repository()
  for _, fields in ipairs({
    "command = { 'bin/tool' }",
    "command = function() return { './bin/tool', 'data' } end",
    "shell = 'cat data | LC_ALL=C \"$PWD/bin/tool\" >/dev/null'",
    ("command = { %q, 'main.lua' }"):format(support.lua),
  }) do
    lu.assertEquals(warnings_for(fields), {}, fields)
  end
  lu.assertEquals(warnings_for("command = { 'tool' }", "PATH=bin:$PATH"), {})
end

function T.LONG_an_installed_program_on_the_trees_data_needs_allow_no_modules()
  repository()
  lu.assertEquals(warnings_for("command = { 'cat', 'data' }"), { "no_own_program" })
  local error_text = versions.measure("repo", "run --rev HEAD").entries.c.error
  lu.assertStrContains(error_text, "RAN NO CODE FROM ITS OWN TREE")
  lu.assertEquals(warnings_for("command = { 'cat', 'data' }, allow_no_modules = true"), {})
end

function T.LONG_the_projects_program_from_elsewhere_is_never_excused()
  repository()
  write_program("installed/tool")
  local by_name = "command = { 'tool' }, allow_no_modules = true"
  lu.assertEquals(
    warnings_for(by_name, "PATH=$PWD/../installed:$PATH"),
    { "foreign_program", "foreign_program" }
  )
  lu.assertEquals(warnings_for(by_name, "PATH=$PWD/bin:$PATH"), { "foreign_program" })
  lu.assertEquals(warnings_for(("shell = %q"):format(support.path("repo/bin/tool"))), { "foreign_program" })
end

-- The program prints the value of the module "work", which becomes the metric "size".
local function tool_repository(module_file, start_of_tool)
  support.write(
    "repo/bin/tool",
    ("#!%s\n%s\nprint((require 'work'))"):format(support.lua, start_of_tool or "")
  )
  support.output("chmod +x repo/bin/tool")
  support.write("installed/work.lua", "return 20")
  local spec = [[return { { name = "c", command = { "./bin/tool" },
    metrics = function(result) return { size = tonumber(result.output) } end } }]]
  versions.commit("repo", { [module_file] = "return 20", ["bench/s.lua"] = spec })
  versions.commit("repo", { [module_file] = "return 200" })
end

function T.LONG_a_command_gets_its_versions_search_path()
  tool_repository("lib/work.lua")
  local installed = versions.on_lua_path("installed")
  lu.assertEquals(versions.outcome("repo", "compare --base HEAD~1 --path lib", installed), { 20, 200 })
  lu.assertEquals(
    versions.outcome("repo", "compare --base HEAD~1", versions.on_lua_path("repo/lib")),
    { 20, 200 }
  )
  lu.assertEquals(versions.outcome("repo", "run --path lib", installed), { 200 })
  lu.assertEquals(versions.outcome("repo", "run --rev HEAD~1 --path lib", installed), { 20 })
end

function T.a_command_that_still_runs_an_installed_copy_fails_the_gate()
  tool_repository("lib/work.lua", ("package.path = %q"):format(support.path("installed/?.lua")))
  local result = versions.measure("repo", "compare --base HEAD~1 --path lib --fail-over 5% --metric size")
  lu.assertEquals({ result.status, result.codes }, { 1, { "installed_module", "installed_module" } })
  lu.assertStrContains(result.words, "'work' (see lib/work.lua), but " .. support.path("installed/work.lua"))
end

function T.a_program_that_a_benchmark_starts_gets_the_search_path_in_any_directory()
  local line = ("cd / && %s -e 'print((require [[work]]))'"):format(support.lua)
  local spec = versions.spec(("io.popen(%q):read 'n'"):format(line))
  -- The spec has the name of the module, and must not be taken for it.
  versions.commit("repo", { ["lua/work.lua"] = "return 20", ["bench/work.lua"] = spec })
  versions.commit("repo", { ["lua/work.lua"] = "return 60" })
  lu.assertEquals(versions.outcome("repo", "compare --base HEAD~1"), { 20, 60 })
  lu.assertEquals(versions.outcome("repo", "run"), { 60 })
end

function T.a_program_keeps_the_default_path_exactly_if_the_user_left_it_in()
  local line = ("%s -e 'print(package.path:find([[/share/lua/]]) and 1 or 0)'"):format(support.lua)
  support.write("repo/s.lua", versions.spec(("io.popen(%q):read 'n'"):format(line)))
  local luaperf_path = package.path:gsub("[^;]*/share/lua/[^;]*", ""):gsub(";+", ";"):gsub(";$", "")
  -- The command itself needs argparse, wherever that is installed.
  support.write("modules/argparse.lua", assert(fs.read(assert(package.searchpath("argparse", package.path)))))
  for ending, expected in pairs({ [";;"] = 1, [";"] = 0, [""] = 0 }) do
    local value = support.path("modules/?.lua;") .. luaperf_path .. ending
    lu.assertEquals(
      versions.outcome("repo", "run s.lua", support.LUA_PATH .. "=" .. support.quote(value)),
      { expected }
    )
  end
end

return T
