-- Tests that a Lua with LUA_32BITS is refused. Its numbers cannot hold a time in nanoseconds.
local lu = require "luaunit"
local support = require "spec.support"

local T = {}

local DIRECTORY = assert(os.getenv("WITH_HOSTS")) .. "/32bits"
local LUA = support.quote(DIRECTORY .. "/lua")
local REFUSAL = "luaperf needs 64-bit numbers, but this Lua has 32-bit ones (LUA_32BITS)"

local function assert_fails(line, message)
  local result = support.shell(line)
  lu.assertNotEquals(result.status, 0, line)
  lu.assertStrContains(result.stderr, message)
end

function T.its_headers_stop_the_build()
  local line = "MAKEFLAGS= make -C %s module BUILD=$PWD/build LUA_INCDIR=%s"
  assert_fails(
    line:format(support.quote(support.root), support.quote(DIRECTORY .. "/src")),
    "these headers are of a Lua with 32-bit ones (LUA_32BITS)"
  )
end

function T.no_module_loads_in_it()
  for _, module in ipairs({ "luaperf", "luaperf.trace", "luaperf.core", "luaperf.agent.core" }) do
    assert_fails(("%s -e 'require %q'"):format(LUA, module), REFUSAL)
  end
end

function T.the_command_does_not_run_in_it()
  -- This build does not know where the system keeps its modules.
  local path = support.LUA_PATH .. "=" .. support.quote(package.path)
  assert_fails(
    ("%s %s %s doctor"):format(path, LUA, support.quote(support.root .. "/lua/bin/luaperf")),
    REFUSAL
  )
end

function T.it_runs_no_worker_and_no_script()
  support.write("code.lua", "io.open('ran', 'w') return { { name = 'a', run = os.clock } }")
  for _, command in ipairs({ "run", "profile", "stat", "trace" }) do
    assert_fails(("LUAPERF_LUA=%s %s %s code.lua"):format(LUA, support.command, command), REFUSAL)
  end
  lu.assertNil(io.open(support.path("ran")))
end

return T
