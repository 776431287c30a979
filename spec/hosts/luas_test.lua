-- Tests the stack reader on every Lua, and on Lua 5.4 built in other ways.
local core = require "luaperf.core"
local lu = require "luaunit"
local reading = require "spec.support.reading"
local support = require "spec.support"
local tables = require "luaperf.util.tables"

local T = {}

local HOSTS = assert(os.getenv("WITH_HOSTS"))

local function packaged(directory, program)
  return { command = support.quote(("%s/%s/usr/bin/%s"):format(HOSTS, directory, program)) }
end

local function built(name)
  local path = ("%s/%s/lua"):format(HOSTS, name)
  local missing = not core.file_kind(path) and "Debian's archive did not give its sources" or nil
  return { command = support.quote(path), missing = missing }
end

for name, subject in pairs({
  ["5.1"] = packaged("root", "lua5.1"),
  ["5.2"] = packaged("root", "lua5.2"),
  ["5.3"] = packaged("root", "lua5.3"),
  ["5.4"] = { command = support.quote(support.lua) },
  ["5.5"] = built("5.5"),
  static = tables.merge(built("static"), { is_nameless = true }),
}) do
  reading.add_tests(T, name, subject)
end

for name, subject in pairs({
  luajit = packaged("root", "luajit"),
  openresty = packaged("openresty", "luajit"),
  ["jit-gc32"] = built("jit-gc32"),
  ["jit-beta3"] = built("jit-beta3"),
  ["jit-beta3-gc64"] = built("jit-beta3-gc64"),
}) do
  reading.add_tests(T, name .. " on", tables.merge(subject, { is_compiling = true }))
  reading.add_tests(T, name .. " off", tables.merge(subject, { command = subject.command .. " -joff" }))
end

for _, name in ipairs({ "cpp", "O0", "onelua", "clang" }) do
  reading.add_tests(T, name .. " outside", built(name))
  reading.add_tests(T, name .. " inside", tables.merge(built(name), { is_inside = true }))
end

local ON_FIBERS = [[
require "fibers"
local function spin()
  local x = 0
  for i = 1, 300000 do x = (x + i) % 7 end
end
local function inner() spin() end
local function lower()
  while os.clock() < 0.5 do
    coroutine.wrap(inner)()
    switch()
  end
end
local function upper()
  while true do
    spin()
    switch()
  end
end
run(lower, upper)]]

for _, program in ipairs({ "lua5.3", "luajit" }) do
  T[program .. " a_fiber_has_none_of_the_calls_on_the_stack_beside_it"] = function()
    local headers = support.quote(("%s/sources/own/%s/src"):format(HOSTS, program))
    local source = support.quote(support.root .. "/spec/hosts/fibers.c")
    support.output(("gcc -O2 -shared -fPIC -I%s %s -o fibers.so"):format(headers, source))
    support.write("fibers_main.lua", ON_FIBERS)
    local line = "%s profile --rate 2000 -o profile.json -- env LUA_CPATH='./?.so' %s fibers_main.lua"
    local profile = reading.profile_of(line:format(support.command, packaged("root", program).command))
    reading.assert_share(profile, "^lower > coroutine.wrap > inner > spin$", 0.3, 0.7)
    reading.assert_share(profile, "^upper > spin$", 0.3, 0.7)
    reading.assert_share(profile, "switch > %l", 0, 0)
  end
end

function T.a_modified_layout_is_named_from_outside()
  local pid = reading.start_scene(built("modified"), "shares 100000")
  local result = support.luaperf(("profile --pid %d --duration 200ms"):format(pid))
  lu.assertNotEquals(result.status, 0)
  lu.assertStrContains(result.stderr, "no Lua state with a layout that luaperf knows")
  lu.assertEquals(result.stdout, "")
end

function T.a_modified_layout_is_read_by_the_hook_from_inside_and_has_no_lines()
  local profile = reading.profile_scene(tables.merge(built("modified"), { is_inside = true }), "shares")
  lu.assertEquals({ profile.method, profile.lines }, { "hook", {} })
  reading.assert_share(profile, "> round > sixty$", 0.45, 0.95)
end

return T
