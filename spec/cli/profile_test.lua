-- Tests `luaperf profile`: the script keeps its arguments, output and status, and the profile is always written.
local cjson = require "cjson"
local lu = require "luaunit"
local profiling = require "spec.support.profiling"
local support = require "spec.support"

local T = {}

local WORK = [[
local function work() require("spec.support.profiling").burn(40) end
work()
]]

local function assert_has_work(file)
  local profile = cjson.decode((assert(support.read(file), "no profile")))
  lu.assertEquals(profiling.named(profile, "work").source, "script.lua")
  os.remove(support.path(file))
end

function T.the_script_has_its_own_arguments_and_output_and_the_table_goes_to_standard_error()
  support.write("script.lua", WORK .. "print(arg[0], ...)")
  local result = support.luaperf("profile script.lua --top 1 --sources all -- --mode 'a b'")
  lu.assertEquals({ result.status, result.stdout }, { 0, "script.lua\t--mode\ta b\n" })
  lu.assertStrMatches(
    result.stderr,
    "[%d.]+ ms CPU time, %d+ samples\n.* M%.burn .* more functions\n.*hottest lines.*"
  )
end

function T.a_profile_on_standard_output_is_not_mixed_with_what_the_script_prints()
  support.write("script.lua", WORK .. "print('hello') os.execute('echo child')")
  local result = support.luaperf("profile script.lua --format json")
  lu.assertEquals(cjson.decode(result.stdout).kind, "profile")
  lu.assertStrContains(result.stderr, "hello\n")
  lu.assertStrContains(result.stderr, "child\n")
end

function T.the_profile_is_written_however_the_script_ends_and_the_status_is_its_own()
  for ending, status in pairs({
    ["return"] = 0,
    ["error('boom')"] = 1,
    ["error({})"] = 1,
    ["os.exit(7)"] = 7,
    ["os.exit(false, true)"] = 1,
    ["coroutine.wrap(os.exit)(5)"] = 5,
    ["require('embedding').exit(9)"] = 9,
    ["local function overflow() return overflow() + 1 end overflow()"] = 1,
    ["for name in pairs(string) do string[name] = nil end table, pairs, ipairs, type = nil"] = 0,
    ["require('luaperf.core').change_directory('/')"] = 0,
  }) do
    support.write("script.lua", WORK .. ending)
    local result = support.luaperf("profile script.lua -o out.json")
    lu.assertEquals(result.status, status, ending .. "\n" .. result.stderr)
    assert_has_work("out.json")
  end
end

function T.the_profile_is_written_when_a_signal_ends_the_script()
  local SIGHUP, SIGINT, SIGTERM = 1, 2, 15
  for _, case in ipairs({
    { SIGINT, "while true do end" },
    { SIGTERM, "coroutine.wrap(function() while true do end end)()" },
    { SIGHUP, "while true do require('probe').nap(1e9) end" },
    { SIGTERM, "require('probe').spin(100e9)" },
  }) do
    local signal, stuck = table.unpack(case)
    support.write("script.lua", WORK .. "print('ready') io.stdout:flush() " .. stuck)
    -- The tests themselves may run with SIGHUP ignored, as under nohup.
    local job =
      support.start("exec env --default-signal=HUP " .. support.command .. " profile script.lua -o out.json")
    support.eventually("the script", function()
      return job.stdout() == "ready\n"
    end)
    job.process:signal(signal)
    lu.assertEquals(job.finish().status, 128 + signal, stuck)
    assert_has_work("out.json")
  end
end

function T.heap_counts_what_the_scripts_top_level_locals_hold()
  for _, ending in ipairs({ "", "os.exit(0)", "error('boom')" }) do
    local code = "#!/usr/bin/env lua\nlocal kept = ('x'):rep(1000000)\ndo local _ = ('y'):rep(3000000) end\n"
    support.write("script.lua", code .. ending)
    support.luaperf("profile script.lua --mode heap -o out.json")
    local line = cjson.decode(support.read("out.json")).lines[1]
    lu.assertEquals(line.line, 2, ending)
    support.assert_between(line.self, 1e6, 1.01e6)
  end
end

function T.luaperf_can_profile_itself_writing_a_page()
  local run = support.root .. "/spec/fixtures/format-1/run.json"
  local line = "profile %s/lua/bin/luaperf -o own.json -- report %s -o page.html"
  lu.assertEquals(support.luaperf(line:format(support.root, run)).status, 0)
  lu.assertStrContains(support.read("page.html"), "<!doctype html>")
end

function T.mistakes_are_refused_before_the_script_runs()
  support.write("script.lua", "print('ran')")
  support.write("broken.lua", "local =")
  for arguments, words in pairs({
    ["missing.lua"] = "missing.lua",
    ["broken.lua"] = "broken.lua:1:",
    ["script.lua --mode time"] = "one of cpu, wall, alloc, heap",
    ["script.lua --rate 1e9"] = "from 1 to 10000",
    ["script.lua -o script.lua"] = "would destroy",
    ["script.lua -o out.svg"] = "cannot be written as .svg",
    ["script.lua -o missing/out.json"] = "cannot write",
  }) do
    support.assert_refused(support.luaperf("profile " .. arguments), words)
  end
end

function T.a_profile_that_cannot_be_written_is_shown_and_fails_the_command()
  support.write("out/.keep", "")
  support.write("script.lua", WORK .. "os.execute('rm -r out')")
  local result = support.luaperf("profile script.lua --sources all -o out/profile.json")
  lu.assertEquals(result.status, 1)
  lu.assertStrMatches(result.stderr, ".*M%.burn.*cannot write out/profile.json.*")
end

return T
