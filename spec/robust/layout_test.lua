-- Tests the rules of docs/internals/development.md, "Layout": what each folder may use, and who owns what.
local fs = require "luaperf.util.fs"
local lu = require "luaunit"
local programs = require "luaperf.agent.programs"
local support = require "spec.support"
local text = require "luaperf.util.text"

local T = {}

-- A folder may import itself and those after it. The tool's C module, core, counts as one.
local ORDER = "cli trace api web report compare history versions measure suite runtime timeline results profile "
  .. "counters util core agent"

local function in_root(command)
  return support.output(("cd %s; %s"):format(support.quote(support.root), command))
end

-- Returns the source files with a line that matches an extended regular expression, in one string.
local function files_with(pattern, directories)
  return in_root(("grep -rlE %s %s | sort | xargs"):format(support.quote(pattern), directories)):match(
    "[^\n]*"
  )
end

-- Returns the folder of each Lua file, by its path.
local function source_files()
  local folders = {}
  for path, folder in in_root("find lua/luaperf/*/ -name '*.lua'"):gmatch("(lua/luaperf/(%a+)/[^\n]+)") do
    -- The files of entry/ stand in for the public modules, and only a Lua's own search finds them.
    folders[path] = folder ~= "entry" and folder or nil
  end
  return folders
end

function T.imports_run_one_way()
  local imports = 0
  for path, folder in pairs(source_files()) do
    local allowed = assert((" " .. ORDER .. " "):match(" " .. folder .. " .*"), folder)
    for imported in fs.read(path):gmatch("require[ (]+[\"']luaperf%.(%a+)") do
      lu.assertNotNil(allowed:find(" " .. imported .. " ", 1, true), path .. " imports " .. imported)
      imports = imports + 1
    end
  end
  lu.assertTrue(imports > 500)
end

function T.the_agent_requires_only_itself()
  local required = in_root([[grep -rhoE 'require[ (]+"[^"]*"' lua/luaperf/agent]])
  lu.assertStrContains(required, "luaperf.agent.core")
  required = required:gsub('require[ (]+"jit%.util"\n', "")
  lu.assertEquals(required:gsub('require[ (]+"luaperf%.agent%.[%w_]+"\n', ""), "")
end

function T.the_agent_is_valid_lua_5_1()
  -- Lua 5.1 reads these escapes as letters, without an error.
  lu.assertEquals(files_with([=[\\[xzu]]=], "lua/luaperf/agent"), "")
  lu.skipIf(not programs.find("luac5.1"), "it needs luac5.1, from the package lua5.1")
  lu.assertEquals(
    in_root(
      'for file in $(find lua/luaperf/agent lua/luaperf/entry lua/luaperf/*.lua -type f); do luac5.1 -p "$file" 2>&1; done'
    ),
    ""
  )
end

-- Lua code that raises if its process has loaded any of luaperf's modules but the agent's and the given one.
local ONLY_THE_AGENT = [[
  for name in pairs(package.loaded) do
    assert(not name:find("^luaperf") or name:find("^luaperf%%.agent%%.") or name == %q, name)
  end
  local maps = assert(io.open("/proc/self/maps")):read("a")
  assert(maps:find("/luaperf/agent/core.so", 1, true) and not maps:find("/luaperf/core.so", 1, true), maps)]]

function T.a_worker_loads_only_the_agent()
  local spec = [[
    local function check() %s end
    return {
      { name = "function", run = os.clock, check = check, throughput = { items = 1 }, events = "cycles" },
      { name = "phases", phases = { { name = "a", run = os.clock } }, check = check },
      { name = "command", command = { "sleep", 0 }, check = check },
    }]]
  support.write("spec.lua", spec:format(ONLY_THE_AGENT:format("")))
  local result = support.luaperf("run spec.lua" .. support.QUICK)
  lu.assertEquals(result.status, 0, result.stdout .. result.stderr)
end

function T.a_program_that_records_and_streams_a_trace_loads_only_the_agent()
  local program = [[
    local trace = require "luaperf.trace"
    local tracer = trace.new({ capacity = 100 })
    local sender = trace.sender(tracer, { output = "out.despiker" })
    tracer:enable()
    assert(sender:start())
    tracer:call("frame", os.clock)
    assert(sender:update())
    assert(tracer:write("out.json"))
  ]]
  local result = support.script(program .. ONLY_THE_AGENT:format("luaperf.trace"))
  lu.assertEquals(result, { status = 0, stdout = "", stderr = "" })
end

function T.a_script_that_is_counted_profiled_or_traced_loads_only_the_agent()
  support.write("s.lua", ONLY_THE_AGENT:format(""))
  for _, command in ipairs({ "stat", "profile", "profile --mode heap", "trace --calls" }) do
    local result = support.luaperf(command .. " s.lua")
    lu.assertEquals(result.status, 0, result.stderr)
  end
end

function T.results_start_no_process()
  local starts = [[subprocess|temporary|core\.(spawn|launch|run_command)|os\.execute|io\.popen]]
  lu.assertEquals(files_with(starts, "lua/luaperf/results"), "")
  lu.assertStrContains(files_with(starts, "lua/luaperf/versions"), "git.lua")
end

function T.only_the_two_modules_use_luas_headers()
  local uses_lua = [[#include (<(lua|lauxlib|lualib)\.h>|"(agent|tool)/)]]
  lu.assertEquals(files_with(uses_lua, "csrc/base csrc/counter csrc/stack csrc/trace"), "")
  lu.assertEquals(files_with('#include "tool/', "csrc/agent"), "")
  lu.assertStrContains(files_with(uses_lua, "csrc/agent"), "bind.h")
end

function T.the_hook_the_allocator_and_the_fault_guard_have_one_owner_each()
  lu.assertEquals(files_with([[(lua_sethook\([^l]|debug\.sethook\()]], "csrc lua"), "csrc/agent/vm/hook.c")
  -- The proof has a Lua state of its own.
  lu.assertEquals(
    files_with("lua_setallocf\\([^l]", "csrc lua"),
    "csrc/agent/profile/proof.c csrc/agent/vm/allocator.c"
  )
  lu.assertEquals(files_with([[siglongjmp\(|([a-z]\(|\{) *SIGSEGV]], "csrc"), "csrc/stack/guard.c")
end

function T.no_module_sets_a_global()
  -- Some builds of lua-cjson set a global of their own.
  local lines = { 'setmetatable(_G, { __newindex = function(_, name) assert(name == "cjson", name) end })' }
  for _, path in ipairs(text.keys(source_files())) do
    local module = path:match("^lua/(.*)%.lua"):gsub("/init$", ""):gsub("/", ".")
    local is_for_luajit = fs.read(path):find("Only LuaJIT can load this module.", 1, true)
    table.insert(lines, is_for_luajit and "" or ("require %q"):format(module))
  end
  lu.assertEquals(support.script(table.concat(lines, "\n")), { status = 0, stdout = "", stderr = "" })
end

return T
