-- Tests the class that a source file gets, with real git and real permissions.
local accesses = require "luaperf.profile.access"
local lu = require "luaunit"
local project = require "spec.support.project"
local support = require "spec.support"

local T = {}

local function class_of(name)
  return accesses.new({ support.path("repo") }):class_of(support.path(name))
end

-- Makes files that everyone may read, whatever the umask is.
local function write(...)
  for _, name in ipairs({ ... }) do
    support.write(name, "return 1")
  end
  support.output("chmod -R a+rX *")
end

function T.only_what_the_projects_git_tracks_is_public()
  project.create()
  write("repo/new.lua", "other/lib.lua", "repo/clone/lib.lua")
  for _, directory in ipairs({ "other", "repo/clone" }) do
    support.output(("cd %s && git init -q && git add lib.lua"):format(directory))
  end
  lu.assertEquals(class_of("repo/lib.lua"), "public")
  lu.assertEquals(class_of("repo/new.lua"), "unshared")
  lu.assertEquals(class_of("other/lib.lua"), "unshared")
  lu.assertEquals(class_of("repo/clone/lib.lua"), "unshared")
  lu.assertNil(class_of("repo/missing.lua"))
  lu.assertNil(class_of("repo/bench"))
end

function T.a_submodule_is_part_of_the_project()
  project.create()
  write("part/part.lua")
  support.output(("cd part && git init -q && git add . && %s commit -qm one"):format(support.GIT))
  project.git("submodule --quiet add ../part part")
  write("repo/part/new.lua")
  lu.assertEquals({ class_of("repo/part/part.lua"), class_of("repo/part/new.lua") }, { "public", "unshared" })
end

function T.a_link_has_the_class_of_what_it_leads_to()
  write("outside.lua", "closed.lua")
  support.output("chmod 600 closed.lua && mkdir repo && ln -s ../outside.lua ../closed.lua repo")
  project.create()
  lu.assertEquals({ class_of("repo/outside.lua"), class_of("repo/closed.lua") }, { "unshared", "private" })
end

function T.a_file_or_a_directory_that_is_closed_to_others_is_private()
  project.create()
  write("group.lua", "closed/open/a.lua", "repo/closed/a.lua")
  support.output("chmod 640 group.lua && chmod 750 closed repo/closed")
  for _, name in ipairs({ "group.lua", "closed/open/a.lua", "repo/closed/a.lua" }) do
    lu.assertEquals(class_of(name), "private", name)
  end
end

function T.an_edit_is_public_unless_it_is_hidden_from_git_or_from_others()
  project.create()
  support.write("repo/lib.lua", "return 'edited'")
  write()
  lu.assertEquals(class_of("repo/lib.lua"), "public")
  support.output("chmod 600 repo/lib.lua")
  lu.assertEquals(class_of("repo/lib.lua"), "private")
  write()
  for _, flag in ipairs({ "skip-worktree", "assume-unchanged" }) do
    project.git(("update-index --%s lib.lua"):format(flag))
    lu.assertEquals(class_of("repo/lib.lua"), "unshared", flag)
    project.git(("update-index --no-%s lib.lua"):format(flag))
  end
end

function T.a_file_that_git_keeps_through_a_filter_is_not_public()
  support.write("repo/.gitattributes", "lib.lua filter=crypt\n")
  project.create()
  write()
  lu.assertEquals({ class_of("repo/lib.lua"), class_of("repo/bench/spec.lua") }, { "unshared", "public" })
end

function T.an_installed_module_is_public_if_everyone_may_read_it()
  write("repo/main.lua", "usr/share/lua/5.4/open.lua", "usr/share/lua/5.4/closed.lua")
  support.output("chmod 600 usr/share/lua/5.4/closed.lua")
  lu.assertEquals(class_of("usr/share/lua/5.4/open.lua"), "public")
  lu.assertEquals(class_of("usr/share/lua/5.4/closed.lua"), "private")
  lu.assertEquals(class_of("repo/main.lua"), "unshared")
end

function T.nothing_is_tracked_without_git_and_a_hooks_variables_do_not_mislead()
  project.create()
  write("other/lib.lua")
  support.output("cd other && git init -q")
  local code = support.quote("io.write(require('luaperf.profile.access').new({ '.' }):class_of('lib.lua'))")
  local function class_with(variables, directory)
    return support.output(
      ("cd %s && %s %s -e %s"):format(directory, variables, support.quote(support.lua), code)
    )
  end
  lu.assertEquals(class_with("PATH=/nowhere", "repo"), "unshared")
  lu.assertEquals(class_with("GIT_DIR=../repo/.git GIT_INDEX_FILE=../repo/.git/index", "other"), "unshared")
  lu.assertEquals(class_with("GIT_DIR=../other/.git", "repo"), "public")
end

return T
