-- A case that measures a command must run a program of its own tree.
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

function T.a_program_or_a_script_in_the_tree_is_its_own()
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

function T.an_installed_program_on_the_trees_data_needs_allow_no_modules()
  repository()
  lu.assertEquals(warnings_for("command = { 'cat', 'data' }"), { "no_own_program" })
  local error_text = versions.measure("repo", "run --rev HEAD").entries.c.error
  lu.assertStrContains(error_text, "RAN NO CODE FROM ITS OWN TREE")
  lu.assertEquals(warnings_for("command = { 'cat', 'data' }, allow_no_modules = true"), {})
end

function T.the_projects_program_from_elsewhere_is_never_excused()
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

function T.a_lua_program_must_not_find_the_working_tree_through_the_environment()
  repository()
  local fields = ("command = { %q, 'main.lua' }"):format(support.lua)
  lu.assertEquals(warnings_for(fields, versions.on_lua_path("repo")), { "foreign_search_path" })
end

return T
