-- Tests who holds the memory: perf.heap, and the mode retained. spec/runtimes/ runs the shared tests on other Luas.
local holders = require "luaperf.profile.holders"
local holding = require "spec.support.holding"
local lu = require "luaunit"
local perf = require "luaperf"
local support = require "spec.support"

local T = {}

local FIXTURE = support.root .. "/spec/fixtures/format-2/retained-profile.json"

for name, test in pairs(holding.TESTS) do
  T[name] = function()
    test(support.lua, 8)
  end
end

function T.a_difference_leads_with_what_grew_and_not_with_the_earlier_profile()
  local result = support.script([[
    local perf = require "luaperf"
    steady, app = {}, { log = {} }
    for i = 1, 50000 do steady[i] = {} end
    local before = assert(perf.heap())
    for i = 1, 200 do app.log[i] = ("x"):rep(100) .. i end
    local after = assert(perf.heap())
    assert(before:write("before.json") and after:write("after.json"))]])
  lu.assertEquals(result, { status = 0, stdout = "", stderr = "" })
  local growth = perf.diff(support.path("before.json"), support.path("after.json")).growth
  lu.assertEquals({ growth.holders[1].name, growth.holders[1].objects }, { "app.log[*]", 200 })
  lu.assertTableContains(require("luaperf.util.tables").column(growth.apart, "name"), "(luaperf's own)")
  lu.assertStrMatches(
    support.luaperf("diff before.json after.json").stdout,
    ".*held by\n[^\n]*%+200  app%.log%[%*%]\n.*"
  )
end

function T.what_several_siblings_hold_is_said_to_be_shared_among_them()
  local result = support.script([[
    sessions = {}
    for i = 1, 200 do sessions[i] = { body = i % 2 == 0 and sessions[i - 1].body or ("x"):rep(4000) .. i } end
    for i = 201, 400 do sessions[i] = { body = ("x"):rep(2000) .. i } end
    print(require("luaperf").heap())]])
  local _, remarks = result.stdout:gsub("also held by", "")
  lu.assertEquals(remarks, 1, result.stdout)
  lu.assertStrMatches(
    result.stdout,
    ".* 100 +sessions%[%*%]%.body\n +also held by another sessions%[%*%]\n.*"
  )
end

function T.a_duration_shows_what_grew_in_a_server_that_waits()
  local profile = holding.profile(
    support.lua,
    [[
    local socket = require "socket"
    local steady, log = {}, {}
    for i = 1, 5000 do steady[i] = ("x"):rep(1000) .. i end
    repeat
      log[#log + 1] = ("y"):rep(1000) .. #log
      socket.sleep(0.002)
    until io.open("p.json")]],
    "--duration 1s"
  )
  lu.assertEquals(holders.leading(profile)[1].name, "main chunk of s.lua, local steady[*]")
  lu.assertEquals(profile.growth.holders[1].name, "main chunk of s.lua, local log[*]")
  lu.assertStrContains(support.luaperf("report p.json --format table").stdout, "In the last ")
end

function T.a_snapshot_allocates_next_to_nothing_and_leaves_the_collector_as_it_was()
  local result = support.script([[
    local heap = require "luaperf.agent.heap"
    local kept = {}
    for i = 1, 200000 do kept[i] = { i } end
    collectgarbage("stop")
    local reading = require("luaperf").stat(heap.snapshot, "lua.bytes", true)
    print(reading["lua.bytes"] < 20000, collectgarbage("isrunning"))]])
  lu.assertEquals(result, { status = 0, stdout = "true\tfalse\n", stderr = "" })
end

function T.user_values_and_the_objects_of_c_functions_are_followed()
  local profile = holding.profile(
    support.lua,
    [[
    words = (("x"):rep(200000)):gmatch("x")
    handle = require("socket").tcp()
    debug.setuservalue(handle, { ("y"):rep(100000) })]]
  )
  support.assert_between(holding.named(profile, "words, an upvalue").total, 200000, 200100)
  support.assert_between(holding.named(profile, "debug.getuservalue(handle)").total, 100000, 100200)
end

function T.a_snapshot_in_a_finalizer_says_that_it_has_garbage()
  local result = support.script([[
    local perf = require "luaperf"
    setmetatable({}, { __gc = function() print(assert(perf.heap())) end })
    collectgarbage()]])
  lu.assertEquals({ result.status, result.stderr }, { 0, "" })
  lu.assertStrContains(result.stdout, "no collection could run")
end

function T.it_fails_with_a_message_where_memory_runs_out()
  lu.skipIf(require("probe").sanitized, "a sanitizer cannot run under a limit of memory")
  support.write(
    "s.lua",
    [[
    local perf = require "luaperf"
    assert(perf.heap())
    local kept
    pcall(function() while true do kept = { kept } end end)
    for _ = 1, 50000 do kept = kept[1] end
    collectgarbage()
    local profile, message = perf.heap()
    kept = nil
    collectgarbage()
    print(profile, message, #("x"):rep(9999))]]
  )
  local printed = support.output("ulimit -v 150000; " .. support.quote(support.lua) .. " s.lua")
  lu.assertStrMatches(printed, "nil\tcannot read the heap: [^\t]*memory\t9999\n")
end

function T.a_stored_profile_opens_in_every_format()
  for _, format in ipairs({ "table", "folded", "speedscope", "html", "json" }) do
    local result = support.luaperf(("merge %s --format %s"):format(support.quote(FIXTURE), format))
    lu.assertStrContains(result.stdout, "handlers.shutdown[*]", false, result.stderr)
  end
  lu.assertTrue(perf.merge(FIXTURE):write(support.path("p.pb")))
  lu.assertStrContains(support.output("gzip -dc p.pb"), "inuse_space")
end

function T.what_cannot_be_done_is_refused()
  support.write("s.lua", "")
  support.assert_refused(
    support.luaperf("profile --mode retained --rate 5 s.lua"),
    "neither --rate nor --native"
  )
  support.assert_refused(support.luaperf("profile --mode retained -- true"), "perf.heap")
  support.write("killed.lua", "require('probe').raise(9)")
  lu.assertStrContains(support.luaperf("profile --mode retained killed.lua").stderr, "no snapshot was taken")
end

return T
