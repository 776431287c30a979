-- Tests --lua as far as the Lua of the tests can show. spec/runtimes/ has the other runtimes.
local lu = require "luaunit"
local perf = require "luaperf"
local support = require "spec.support"

local T = {}

local SPEC = "return { { name = 'a', run = os.clock } }"

local function write_program(name, script)
  support.output("chmod +x " .. support.quote(support.write(name, "#!/bin/sh\n" .. script)))
end

function T.a_program_is_known_by_its_answer_and_named_in_the_results()
  write_program("odd name", ('exec %s "$@"'):format(support.quote(support.lua)))
  local result = support.run_spec(SPEC, "--lua './odd name' --lua './odd name'" .. support.QUICK)
  lu.assertEquals(#result.run.benchmarks, 1)
  lu.assertEquals(
    { result.entries.a.lua, result.entries.a.lua_from, result.run.meta.lua },
    { _VERSION, "setting", _VERSION }
  )
  lu.assertEquals(
    support.luaperf("run spec.lua --list --lua './odd name'").stdout,
    ("a [%s]\n"):format(_VERSION)
  )
end

function T.path_gives_the_whole_library_to_the_tools_own_lua_and_keeps_the_rest()
  support.write("mine/m.lua", "return 'mine'")
  support.write(
    "s.lua",
    'print(require "m", require("luaperf").merge ~= nil, require("luaperf").profile(os.clock).kind)'
  )
  local settings = support
    .output("LUA_PATH='mine/?.lua' " .. support.command .. " path")
    :gsub("export LUA_PATH_[^\n]*\n", "")
  local clean = "unset LUA_PATH_5_4 LUA_PATH_5_5 LUA_CPATH_5_4 LUA_CPATH_5_5; "
  lu.assertEquals(
    support.output(clean .. settings .. support.quote(support.lua) .. " s.lua"),
    "mine\ttrue\tprofile\n"
  )
  lu.assertStrContains(support.output(settings .. support.command .. " path"), settings)
  support.assert_refused(support.luaperf("path --lua absent-lua"), "it is not on PATH")
end

function T.a_runtime_that_cannot_be_used_is_refused_before_anything_is_built()
  support.write("spec.lua", SPEC)
  write_program("luajit", "echo 'LuaJIT 2.0.5 -- Copyright (C) 2005-2017'")
  write_program("mute", "echo 'Lua 5.3.6  Copyright (C) 1994-2020 Lua.org, PUC-Rio'; echo 'out of order' >&2")
  local causes = {
    ["absent-lua"] = "it is not on PATH",
    ["./absent"] = "there is no program at that path",
    ["./luajit"] = "it calls itself 'LuaJIT 2.0.5",
    ["./mute"] = "out of order",
  }
  for program, cause in pairs(causes) do
    for _, command in ipairs({ "run", "compare --base . --fail-over 1%" }) do
      local result = support.luaperf(("%s spec.lua --build 'touch built' --lua %s"):format(command, program))
      support.assert_refused(result, ("cannot measure on '%s'"):format(program), cause)
    end
  end
  lu.assertNil(support.read("built"))
end

function T.a_spec_that_needs_an_absent_host_says_so()
  support.write(
    "spec.lua",
    "local api = vim.api\nreturn { defaults = { lua = './nvim' }, { name = 'a', run = api.f } }"
  )
  support.assert_refused(support.luaperf("run spec.lua"), "spec.lua:1: cannot measure on './nvim'")
end

function T.the_build_is_told_of_the_default_runtime()
  support.write("spec.lua", SPEC)
  local result = support.luaperf(
    [[run spec.lua --list --build 'echo "$LUAPERF_LUA $LUAPERF_LUA_VERSION $LUAPERF_LUA_NAME"']]
  )
  lu.assertEquals(result.stderr, ("%s %s %s\n"):format(support.lua, _VERSION:sub(5), _VERSION))
end

function T.stat_takes_the_projects_first_runtime()
  write_program("own", ('echo own >&2; exec %s "$@"'):format(support.quote(support.lua)))
  support.write(".luaperf.lua", "return { lua = { './own', 'absent-lua' } }")
  support.write("s.lua", "")
  lu.assertStrContains(
    support.luaperf("stat s.lua").stderr,
    "running the script on ./own, as .luaperf.lua says\nown\n"
  )
  lu.assertEquals(support.luaperf("stat --no-config s.lua").stderr, "")
  support.assert_refused(support.luaperf("stat --lua ./own -- true"), "--lua is for a script")
end

function T.the_calling_process_cannot_be_another_lua()
  lu.assertErrorMsgContains("use perf.run", perf.bench, { name = "a", run = os.clock, lua = "luajit" })
end

return T
