-- Tests that the tool goes by what a worker says of its Lua, and not by its own.
local lu = require "luaunit"
local support = require "spec.support"

local T = {}

-- Runs a spec on the real interpreter, which first runs some code.
local function run_after(code, spec)
  support.write(
    "lua",
    ('#!/bin/sh\nexec %s -e %s "$@"'):format(support.quote(support.lua), support.quote(code))
  )
  support.write("spec.lua", spec)
  support.output("chmod +x lua")
  local line = "LUAPERF_LUA=$PWD/lua %s run spec.lua --format json" .. support.QUICK
  return support.shell(line:format(support.command))
end

function T.a_run_names_the_lua_that_was_measured()
  local code = '_VERSION = "Lua 5.9"; require("luaperf.agent.core").LUA_IDENT = "Lua 5.9.1"'
  local meta = support.decoded(run_after(code, "return { { name = 'a', run = os.clock } }")).run.meta
  lu.assertEquals({ meta.lua, meta.lua_release }, { "Lua 5.9", "5.9.1" })
end

function T.only_a_lua_with_the_tools_bytecode_gets_bytecode()
  local spec = [[return { { name = "a", run = os.clock, metrics = function()
    return { got = package.preload["luaperf.agent.serve"] and 1 or 0 }
  end } }]]
  for code, expected in pairs({ [""] = 1, ["function string.dump() return 'other' end"] = 0 }) do
    lu.assertEquals(support.decoded(run_after(code, spec)).entries.a.summary.got.value, expected)
  end
end

function T.an_interpreter_that_ends_without_a_greeting_is_named_as_the_cause()
  local result = run_after("os.exit(7)", "return { { name = 'a', run = os.clock } }")
  support.assert_refused(result, "cannot start a worker: the interpreter exited with status 7")
end

function T.a_benchmark_may_inherit_its_fields()
  local spec = "return { setmetatable({ name = 'a' }, { __index = { run = os.clock, group = 'default' } }) }"
  lu.assertTrue(support.decoded(run_after("", spec)).entries.a.summary.runtime.value > 0)
end

return T
