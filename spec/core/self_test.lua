-- Tests the functions of the C module that act on the calling process.
local core = require "luaperf.core"
local lu = require "luaunit"
local support = require "spec.support"

local T = {}

function T.changing_directory_changes_what_relative_paths_mean()
  support.write("inner/note", "found")
  local result = support.script([[
    assert(require("luaperf.core").change_directory("inner"))
    io.write(io.open("note"):read("a"))
  ]])
  lu.assertEquals(result, { status = 0, stdout = "found", stderr = "" })
end

function T.changing_to_a_missing_directory_is_refused_and_changes_nothing()
  local before = core.real_path(".")
  local missing = support.path("missing")
  lu.assertEquals({ core.change_directory(missing) }, { nil, missing .. ": No such file or directory", 2 })
  lu.assertErrorMsgContains("NUL", core.change_directory, "/\0tmp")
  lu.assertEquals(core.real_path("."), before)
end

function T.clearing_the_hook_affects_only_the_running_coroutine()
  local function hook() end
  local other = coroutine.create(print)
  debug.sethook(other, hook, "c")
  debug.sethook(hook, "c")
  core.clear_hook()
  lu.assertNil(debug.gethook())
  lu.assertEquals(debug.gethook(other), hook)
end

return T
