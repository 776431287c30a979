-- Tests that `luaperf trace` and `luaperf stat` give a script what the standalone interpreter gives it.
local lu = require "luaunit"
local support = require "spec.support"

local T = {}

local lua = support.quote(support.lua)

-- Returns the status and the output of a shell command, with both streams as one.
local function outcome_of(command)
  local result = support.shell("echo input | " .. command .. " 2>&1")
  return { result.status, result.stdout }
end

-- Runs a script in all three ways, and requires the same outcome. Returns the output.
local function assert_same(code, environment)
  support.needs("page-faults")
  lu.skipIf(support.shell(lua .. " -v").status ~= 0, "the tests do not run in the standard interpreter")
  support.write("s.lua", code)
  environment = (environment or "") .. " "
  local expected = outcome_of(environment .. lua .. " s.lua hi -x")
  local traced = outcome_of(environment .. support.command .. " trace s.lua -- hi -x")
  traced[2] = traced[2]:gsub("luaperf: %S+ has no events[^\n]*\n", "")
  lu.assertEquals(traced, expected)
  lu.assertEquals(outcome_of(environment .. support.command .. " stat -o counts.json s.lua hi -x"), expected)
  return expected[2]
end

function T.a_script_sees_nothing_of_luaperf()
  local output = assert_same([[
    local function keys(t)
      local list = {}
      for key in pairs(t) do table.insert(list, tostring(key)) end
      table.sort(list)
      return table.concat(list, " ")
    end
    print(keys(_G), keys(package.loaded), keys(package.preload), keys(package.searchers))
    print(keys(arg), arg[-1], arg[0], ...)
    print(package.path, package.cpath, collectgarbage("incremental"), collectgarbage("isrunning"))
    print(io.read(), debug.gethook(), debug.getinfo(os.exit).what, debug.traceback())
    local parser = require("argparse")()
    parser:argument("word"); parser:flag("-x")
    print(parser:parse().word)
    kept = setmetatable({}, { __gc = function() print("finalized") end })]])
  lu.assertStrContains(output, "hi\nfinalized\n")
end

function T.errors_and_exits_are_those_of_the_interpreter()
  assert_same("local function f() error('boom') end; f()")
  assert_same("error({})")
  assert_same("error(setmetatable({}, { __tostring = function() return 'described' end }))")
  assert_same("local _ <close> = setmetatable({}, { __close = function() print(1) end }); os.exit(7, true)")
  assert_same("print(pcall(os.exit, {})); coroutine.wrap(os.exit)(false)")
end

function T.lua_init_runs_for_the_script()
  local output = assert_same("print(answer)", "LUA_INIT='answer = (answer or 0) + 42'")
  lu.assertEquals(output, "42\n")
end

function T.a_precompiled_script_runs()
  lu.assertEquals(assert_same(string.dump(assert(load("print(...)")))), "hi\t-x\n")
end

function T.a_script_finds_luaperf_when_its_own_paths_do_not()
  support.write(
    "s.lua",
    [[
    package.path, package.cpath = "", ""
    require("luaperf.trace").instant("found")
    print(next(require("luaperf.trace").installed():missing()))
    print(require("luaperf.runtime.interpreter").command("luaperf.agent.script")[3])]]
  )
  local result = support.luaperf("trace s.lua")
  lu.assertStrContains(result.stdout, support.root .. "/lua/?.lua")
  lu.assertStrContains(support.read("trace.json"), '"found"')
end

return T
