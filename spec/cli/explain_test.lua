-- Tests `run --profile`, `compare --profile` and a gate's explanation, with the real profiler.
local cjson = require "cjson"
local lu = require "luaunit"
local support = require "spec.support"
local versions = require "spec.support.versions"

local T = {}

local QUICK = " --processes 8 --samples 1 --warmup 0 --time 20ms -e lua.bytes "

local LIBRARY = [[
local M = {}
function M.spin(count)
  local sum = 0
  for i = 1, count do sum = sum + i end
  return sum
end
function M.parse()
  local sum, list = 0, nil
  for i = 1, 5000 do sum = sum + i end
  %s
  return sum, list
end
function M.work()
  local parsed = M.parse()
  return parsed + M.spin(5000), { 1, 2, 3, 4 }
end
return M
]]

local SLOW_LINE = "for i = 1, 100000 do sum = sum + i end"

local function write_versions(head_line, spec_fields)
  support.write("base/lib.lua", LIBRARY:format(""))
  support.write("head/lib.lua", "-- Every line\n-- has moved.\n" .. LIBRARY:format(head_line))
  local spec = "local lib = require 'lib'\nreturn { { name = 'work', run = lib.work, %s } }"
  support.write("spec.lua", spec:format(spec_fields or ""))
end

local function compare(arguments)
  return support.luaperf("compare --base base --head head spec.lua" .. QUICK .. arguments)
end

local function compare_json(arguments)
  return support.decoded(compare("--format json " .. arguments))
end

local function explanation_of(run, metric)
  for _, explanation in ipairs(run.explanations) do
    if explanation.metric == metric then
      lu.assertNil(explanation.error)
      return explanation
    end
  end
  lu.fail("no explanation of " .. metric)
end

local function function_names(profile)
  local names = {}
  for _, fn in ipairs(profile.functions) do
    names[fn.name] = fn
    lu.assertNotStrContains(fn.source, "luaperf")
  end
  return names
end

function T.a_gate_that_trips_names_the_function_and_the_line_and_the_file_keeps_that()
  write_versions(SLOW_LINE)
  lu.assertEquals(compare("--fail-over 2% -o gate.json").status, 3)
  local run = cjson.decode(support.read("gate.json"))
  local fn = explanation_of(run, "runtime").functions[1]
  lu.assertEquals({ fn.name, fn.source, fn.line, fn.hottest_line }, { "M.parse", "lib.lua", 9, 12 })
  lu.assertTrue(0 < fn.low and fn.low < fn.change and fn.change < fn.high)
  lu.assertAlmostEquals(fn.change, fn.head - fn.base, 1)
  lu.assertNotNil(function_names(run.benchmarks[1].profile)["M.parse"])
  lu.assertTrue(run.benchmarks[2].profile.total > run.benchmarks[1].profile.total)

  for _, command in ipairs({
    "report gate.json --format markdown",
    "merge gate.json gate.json --format table",
  }) do
    lu.assertStrContains(support.luaperf(command).stdout, "lib.lua:12:  " .. SLOW_LINE)
  end
end

function T.LONG_a_change_in_a_c_module_names_the_native_function()
  local module = assert(io.open(support.root .. "/spec/support/scanning.c"))
  local source = module:read("a")
  module:close()
  support.write("repo/.gitignore", "*.so\n")
  support.write("repo/fast.c", source)
  support.write(
    "repo/lib.lua",
    [[local fast = require "fast"
    local text = ("a"):rep(100000)
    return function()
      local words = {}
      for i = 1, 100 do words[i] = ("%d"):format(i) end
      fast.each(math.abs)
      local marks = fast.scan(text)
      return marks
    end]]
  )
  support.write("repo/spec.lua", "return { { name = 'work', run = require 'lib' } }")
  support.output(("cd repo && git init -q && git add -A && %s commit -qm base"):format(support.GIT))
  support.write("repo/fast.c", "#define ROUNDS 400\n" .. source)
  local build = support.quote(versions.compile("-O2 fast.c", "fast.so"))
  local line = "cd repo && %s compare --base HEAD --build %s spec.lua --profile -o ../run.json" .. QUICK
  support.output(line:format(support.command, build))
  local run = cjson.decode(support.read("run.json"))
  local fn = explanation_of(run, "runtime").functions[1]
  lu.assertEquals({ fn.kind, fn.source, fn.hottest_line, fn.callee }, { "lua", "lib.lua", 7, "fast.scan" })
  lu.assertEquals(fn.native_callees[1], "count_marks")
  lu.assertStrContains(fn.native_callees[2], "strchr")
  local shown = support.luaperf("report run.json --format markdown").stdout
  -- A sanitizer adds frames of its own, so the middle ones are left out.
  local path = require("probe").sanitized and "…" or "count_marks"
  lu.assertStrContains(shown, "lib.lua:7, in fast.scan > " .. path .. " > ")

  -- Lua's own helpers are no frames, and nor is what a call of its API does.
  local profile = run.benchmarks[1].profile
  for _, stack in ipairs(profile.stacks) do
    for depth, place in ipairs(stack.frames) do
      if profile.functions[place + 1].kind == "native" then
        local caller = profile.functions[stack.frames[depth - 1] + 1]
        local is_in_module = caller.kind == "native" and not caller.name:find("^luaL?_")
        lu.assertTrue(is_in_module or caller.name:find("^fast%.") ~= nil, caller.name)
      end
    end
  end
end

function T.nothing_is_profiled_unasked_or_against_the_flag()
  write_versions(SLOW_LINE)
  lu.assertNil(compare_json("").run.explanations)
  local refused = compare_json("--fail-over 2% --no-profile")
  lu.assertEquals({ refused.status, refused.run.explanations }, { 3, nil })
  support.write(".luaperf.lua", "return { profile = false }")
  lu.assertNil(compare_json("--fail-over 2%").run.explanations)
end

function T.it_says_so_when_no_case_changed()
  write_versions("")
  local result =
    support.luaperf("compare --base base --head head spec.lua --profile --processes 2 --time 1ms")
  lu.assertStrContains(result.stdout, "nothing is blamed")
end

function T.LONG_a_rise_in_bytes_is_explained_by_the_line_that_allocates()
  write_versions("list = ('x'):rep(1000)\n" .. SLOW_LINE)
  local result = compare_json("--profile")
  local fn = explanation_of(result.run, "lua.bytes").functions[1]
  lu.assertEquals({ result.status, fn.name, fn.hottest_line, fn.callee }, { 0, "M.parse", 12, "string.rep" })
  support.assert_between(fn.change, 900, 1200)
end

function T.a_new_wait_is_explained()
  write_versions("require('socket').sleep(0.01)")
  local explanation = explanation_of(compare_json("--profile -e page-faults").run, "runtime")
  lu.assertEquals({ explanation.mode, explanation.functions[1].name }, { "wall", "M.parse" })
end

function T.a_failure_to_profile_leaves_the_gate_as_it_was()
  local fails_if_profiled = [[prepare = function()
    assert(not package.loaded["luaperf.agent.profiler"], "too many profilers")
  end]]
  write_versions(SLOW_LINE, fails_if_profiled)
  local result = compare("--fail-over 2%")
  lu.assertEquals(result.status, 3, result.stdout)
  lu.assertStrContains(result.stdout, "The time of work is not explained: on ")
  lu.assertStrContains(result.stdout, "many")
end

local SPEC = [[
local function in_setup() for _ = 1, 1e6 do end end
local function in_prepare() for _ = 1, 1e4 do end return 1 end
local function first() for _ = 1, 1e4 do end return 1 end
local function second() for _ = 1, 1e4 do end return 1 end
return {
  { name = "plain", setup = in_setup, prepare = in_prepare, run = first },
  { name = "steps", prepare = in_prepare, phases = { { name = "a", run = first }, { name = "b", run = second } } },
}]]

function T.LONG_a_profile_has_only_run_or_its_own_phase()
  support.write("spec.lua", SPEC)
  local result = support.decoded(support.luaperf("run --profile spec.lua --format json" .. support.QUICK))
  lu.assertEquals(result.status, 0)
  for key, name in pairs({ plain = "first", ["steps/a"] = "first", ["steps/b"] = "second" }) do
    local profile = result.entries[key].profile
    lu.assertEquals({ profile.mode, profile.functions[1].name }, { "cpu", name })
    local names = function_names(profile)
    lu.assertNil(names.in_setup or names.in_prepare or names[name == "first" and "second" or "first"])
    lu.assertEquals(names[name].source, "spec.lua")
  end
end

local ALLOCATING = [[
local text = ("x"):rep(100000)
local function make()
  return text .. "y"
end
return { { name = "make", run = make } }]]

function T.LONG_a_profile_is_per_call_and_is_pooled_once_by_merge_and_by_a_store()
  support.write("spec.lua", ALLOCATING)
  support.write(".luaperf.lua", "return { profile = 'alloc' }")
  local calls = 0
  for _, name in ipairs({ "a.json", "b.json" }) do
    support.output(("%s run spec.lua --store store --label v1 -o %s %s"):format(support.command, name, QUICK))
    calls = calls + cjson.decode(support.read(name)).benchmarks[1].profile.calls
  end
  support.output(support.command .. " merge a.json b.json -o both.json")
  local merged = support.decoded(support.luaperf("merge a.json both.json b.json a.json --format json"))
  local stored = support.decoded(support.luaperf("merge store/make/default/v1/runs/* --format json"))
  for _, run in ipairs({ merged.run, stored.run }) do
    local profile = run.benchmarks[1].profile
    lu.assertEquals({ profile.unit, profile.calls }, { "bytes", calls })
    support.assert_between(profile.total, 90000, 110000)
  end
  lu.assertStrContains(support.luaperf("report both.json --format table").stdout, "Profile of make")
  lu.assertNil(support.run_spec(ALLOCATING, QUICK .. "--no-profile").entries.make.profile)
end

function T.an_unknown_mode_is_refused()
  support.assert_refused(support.luaperf("run --profile=memory"), "--profile must be", "alloc")
  support.write(".luaperf.lua", "return { profile = 1 }")
  support.assert_refused(support.luaperf("run"), "profile", "alloc")
end

return T
