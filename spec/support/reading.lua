-- What the stack reader must find in each scene of scenes.lua, on any Lua and any processor.
--
-- A busy machine drops samples, so shares are judged loosely, and among the samples that have a stack.
local cjson = require "cjson"
local core = require "luaperf.core"
local fs = require "luaperf.util.fs"
local lu = require "luaunit"
local profiles = require "luaperf.profile"
local profiling = require "spec.support.profiling"
local support = require "spec.support"
local text = require "luaperf.util.text"

local M = {}

local SCENES = support.root .. "/spec/support/scenes.lua"
local FLAGS = " --rate 2000 --sources all -o profile.json "

-- Runs luaperf, which must write profile.json. Returns that profile, in which each stack also has `functions` and
-- a `text` with their names. Its `known` is the cost of the stacks that could be read.
function M.profile_of(line)
  support.output(line)
  local profile = cjson.decode(support.read("profile.json"))
  profile.known = 0
  for _, stack in ipairs(profile.stacks) do
    local names = {}
    stack.functions = {}
    for i, place in ipairs(stack.frames) do
      local fn = profile.functions[place + 1]
      stack.functions[i] = fn
      names[i] = fn.name == "(unnamed)" and ("%s:%d"):format(fn.source, fn.line) or fn.name
    end
    stack.text = table.concat(names, " > ")
    if stack.text ~= "(unknown)" and stack.text ~= "(kernel)" then
      profile.known = profile.known + stack.value
    end
  end
  return profile
end

-- Returns the profile of a running process.
function M.attach(pid, flags)
  return M.profile_of(("%s profile --pid %d %s %s"):format(support.command, pid, FLAGS, flags))
end

local function describe(profile)
  local lines = {}
  for i, stack in ipairs(table.move(profile.stacks, 1, 25, 1, {})) do
    lines[i] = ("%5.1f%% %s"):format(100 * stack.value / profile.total, stack.text:sub(-200))
  end
  return table.concat(lines, "\n") .. "\n" .. table.concat(profile.warnings, "\n")
end

-- Asserts the share of the stacks whose text has a pattern.
function M.assert_share(profile, pattern, low, high)
  local value = 0
  for _, stack in ipairs(profile.stacks) do
    value = value + (stack.text:find(pattern) and stack.value or 0)
  end
  support.assert_between(value / profile.known, low, high, describe(profile) .. "\nthe share of " .. pattern)
end

local function assert_seen(profile, pattern)
  M.assert_share(profile, pattern, 1e-9, 1.001)
end

-- A subject is a Lua, with these fields:
--   command       the shell words that start it
--   is_inside     whether it is profiled from inside; `command` is then one word
--   is_compiling  whether it is a LuaJIT whose compiler is on
--   is_nameless   whether it has no symbols at all, so that its collector cannot be found
local function scene_line(subject, scene)
  return ("%s %s %s"):format(subject.command, support.quote(SCENES), scene)
end

function M.profile_scene(subject, scene)
  if not subject.is_inside then
    return M.profile_of(("%s profile %s -- %s"):format(support.command, FLAGS, scene_line(subject, scene)))
  end
  local line = "LUAPERF_LUA=%s %s profile %s %s -- %s"
  return M.profile_of(line:format(subject.command, support.command, support.quote(SCENES), FLAGS, scene))
end

-- Starts a scene that prints "ready", and returns its process id then. It is ended with the test.
function M.start_scene(subject, scene)
  local input = assert(core.fifo(support.path("input")))
  support.after(function()
    input:close()
  end)
  local job = support.start(("exec %s <input"):format(scene_line(subject, scene)))
  support.eventually("the scene", function()
    return job.stdout():find("ready")
  end)
  return job.process:pid()
end

-- Returns the cost of the first line of a loop, whose comment is given, and that of its body.
local function loop_costs(profile, comment)
  local before = assert(fs.read(SCENES)):match("^(.-)%-%- " .. comment)
  local first = select(2, before:gsub("\n", "")) + 1
  local costs = { [first] = 0, [first + 1] = 0 }
  for _, row in ipairs(profile.lines) do
    if row.source:find("scenes.lua$") and costs[row.line] then
      costs[row.line] = costs[row.line] + row.self
    end
  end
  return costs[first], costs[first + 1]
end

function M.assert_shares(profile)
  M.assert_share(profile, "^%(main chunk%) > scenes.shares > for_ms > round > sixty$", 0.45, 0.75)
  M.assert_share(profile, "> round > coroutine.wrap > in_coroutine > thirty$", 0.18, 0.42)
  M.assert_share(profile, "> round > pcall > ten$", 0.03, 0.2)
end

local function assert_lines(profile, subject)
  local long_head, long_body = loop_costs(profile, "long loop")
  local short_head, short_body = loop_costs(profile, "short loop")
  local total = long_head + long_body + short_head + short_body
  support.assert_between(total / profile.known, 0.18, 0.42, "the share of the loops' lines")
  support.assert_between((long_head + long_body) / total, 0.5, 0.85, "the part of the long loop")
  if not subject.is_compiling then
    -- A counter that is stale leaves all of a loop on one of its lines.
    support.assert_between((long_body + short_body) / total, 0.35, 0.995, "the part of the loops' bodies")
  end
end

-- A line that makes the only call of a function has that function's total.
local function assert_call_lines(profile)
  local totals = {}
  for _, row in ipairs(profile.lines) do
    local code = profiles.source_line(profile.sources[row.source], row.line) or ""
    totals[code:match("^ *(.*)")] = row.total
  end
  for code, name in pairs({ ["sixty(n)"] = "sixty", ["resume(n)"] = "thirty", ["pcall(ten, n)"] = "ten" }) do
    local difference = (totals[code] or 0) - profiling.named(profile, name).total
    support.assert_between(difference / profile.known, -0.05, 0.05, "the total of " .. code)
  end
end

-- Each of these takes a subject.
M.CHECKS = {}

function M.CHECKS.shares_and_lines(subject)
  -- In LuaJIT's interpreter, the loops' first lines get only one sample in 100, so this takes many.
  local profile = M.profile_scene(subject, "shares 1000")
  lu.assertEquals(profile.method, subject.is_inside and "signal" or "outside")
  M.assert_shares(profile)
  assert_lines(profile, subject)
  assert_call_lines(profile)
end

function M.CHECKS.a_line_that_is_jumped_over_has_no_cost(subject)
  local profile = M.profile_scene(subject, "branches")
  local lines = {}
  for line in io.lines(SCENES) do
    table.insert(lines, line)
  end
  local with_line = 0
  for _, row in ipairs(profile.lines) do
    if row.source:find("scenes.lua$") then
      lu.assertNotStrContains(lines[row.line], "never runs")
      with_line = with_line + row.self
    end
  end
  support.assert_between(with_line / profile.known, 0.4, 1.001, "the share that has a line")
end

function M.CHECKS.c_functions_have_their_names(subject)
  local profile = M.profile_scene(subject, "names")
  local names = { "string.gmatch iterator", "io.lines iterator", "string.gsub", "table.sort", "file:read" }
  -- Compiled code does not call this one.
  names[#names + 1] = not subject.is_compiling and "ipairs iterator" or nil
  for _, name in ipairs(names) do
    assert_seen(profile, "> use_library > " .. name .. "$")
  end
  M.assert_share(profile, "> use_library > %(C function", 0, 0)
end

function M.CHECKS.a_call_that_starts_or_ends_has_no_other_c_function(subject)
  local profile = M.profile_scene(subject, "short_calls")
  M.assert_share(profile, "> get_iterator > [^p(]", 0, 0)
  M.assert_share(profile, "> get_type > [^t(]", 0, 0)
  M.assert_share(profile, "> alternate > [^g(]", 0, 0)
  if not subject.is_compiling then
    assert_seen(profile, "> get_%a+ > %a+$")
  end
end

function M.CHECKS.require_is_a_frame_with_the_name_of_its_module(subject)
  local profile = M.profile_scene(subject, "loading")
  M.assert_share(profile, '> load_anew > require "slow"', 0.25, 0.75)
  M.assert_share(profile, '> load_anew > require "busy" > open_busy > spin$', 0.25, 0.75)
end

function M.CHECKS.the_collector_is_a_frame(subject)
  local profile = M.profile_scene(subject, "collector")
  if subject.is_nameless then
    lu.assertStrContains(table.concat(profile.warnings, "\n"), "collector")
    return
  end
  M.assert_share(profile, "> allocate > %(collector%)$", 0.03, 0.65)
  M.assert_share(profile, "> collect > collectgarbage > %(collector%)$", 0.15, 0.55)
end

function M.CHECKS.a_deep_stack_keeps_both_ends(subject)
  local profile = M.profile_scene(subject, "deep")
  local ends = "^%(main chunk%) > scenes.deep > descend .* > %(truncated%) > .* descend > for_ms > spin$"
  M.assert_share(profile, ends, 0.6, 1.001)
end

function M.CHECKS.varargs_metamethods_tail_calls_and_errors(subject)
  local found = {}
  for _, stack in ipairs(M.profile_scene(subject, "calls").stacks) do
    if stack.text:find("spin$") then
      found[stack.text:gsub("^%(main chunk%) > scenes.calls > for_ms > round > (.*) > spin$", "%1")] = true
    end
  end
  lu.assertEquals(text.keys(found), {
    "add",
    "call",
    "concat",
    "coroutine.wrap > outer > coroutine.resume > inner",
    "index",
    "less",
    "string.gsub > substitute",
    "successor",
    "with_varargs",
    "xpcall > raise > error > handler",
  })
end

-- Returns a function's name as the scene json_edges prints it.
local function hook_name(fn)
  if fn.kind == "lua" then
    return ("%s:%d"):format(fn.source:match("[^/]*$"), fn.line)
  end
  return fn.name:find(" ") and "?" or fn.name
end

function M.CHECKS.dkjson_has_no_call_that_a_hook_never_sees(subject)
  local path = support.quote(assert(package.searchpath("dkjson", package.path)))
  local seen = {}
  for edge in support.output(scene_line(subject, "json_edges " .. path)):gmatch("[^\n]+") do
    seen[edge:gsub("%S*/", "")] = true
  end
  local profile = M.profile_scene(subject, "json " .. path)
  local wrong = {}
  for _, stack in ipairs(profile.stacks) do
    for i = 5, stack.text:find("^%(main chunk%) > scenes.json > for_ms > ") and #stack.functions or 0 do
      local callee = stack.functions[i]
      local edge = hook_name(stack.functions[i - 1]) .. " > " .. hook_name(callee)
      local is_call = callee.kind ~= "collector" and callee.source ~= "[JIT]"
      wrong[edge] = is_call and not seen[edge] and stack.text or wrong[edge]
    end
  end
  lu.assertEquals(wrong, {})
  M.assert_share(profile, "^%(host%)$", 0, 0.03)
  M.assert_share(profile, "> for_ms > .* > scantable", 0.2, 0.9)
end

-- These need a running process, so they are not for inside.
M.PID_CHECKS = {}

function M.PID_CHECKS.a_running_process_has_its_shares(subject)
  M.assert_shares(M.attach(M.start_scene(subject, "shares 100000"), "--duration 700ms"))
end

function M.PID_CHECKS.a_blocked_stack_is_read_in_the_mode_wall(subject)
  local profile = M.attach(M.start_scene(subject, "blocked"), "--mode wall --duration 150ms")
  local stack = "^%(main chunk%) > scenes.blocked > coroutine.wrap > wait_for_line > io.read$"
  M.assert_share(profile, stack, 0.9, 1.001)
end

-- Adds a test to a suite for each check that suits a subject. It is skipped if the subject has a field `missing`,
-- which says why. `wanted` may be a set of the checks' names.
function M.add_tests(suite, name, subject, wanted)
  for _, checks in ipairs({ M.CHECKS, not subject.is_inside and M.PID_CHECKS or nil }) do
    for check_name, check in pairs(checks) do
      local function test()
        lu.skipIf(subject.missing, subject.missing)
        check(subject)
      end
      suite[name .. " " .. check_name] = (not wanted or wanted[check_name]) and test or nil
    end
  end
end

return M
