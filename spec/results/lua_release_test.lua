-- Tests that a run records Lua's release, and that commands say when two releases meet.
local core = require "luaperf.core"
local lu = require "luaunit"
local support = require "spec.support"

local T = {}

local SPEC = "return { { name = 'a', run = os.clock } }"

function T.a_run_has_the_release_that_the_interpreter_reports()
  local release = support.output(support.quote(support.lua) .. " -v"):match("Lua (%S+)")
  local result = support.run_spec(SPEC)
  lu.assertEquals({ result.run.meta.lua_release, result.entries.a.lua_release }, { release, nil })
end

function T.diff_and_merge_warn_of_another_release_and_go_on()
  for _, release in ipairs({ "5.4.4", "5.4.8" }) do
    local run = support.run_spec(SPEC, support.QUICK .. "--processes 5 -e lua.instructions").run
    run.meta.lua_release = release
    support.write(release .. ".json", core.json(run))
  end
  local diff = support.decoded(support.luaperf("diff 5.4.4.json 5.4.8.json --format json"))
  lu.assertStrContains(diff.stderr, "base ran on Lua 5.4.4 and head on Lua 5.4.8")
  lu.assertEquals({ diff.status, diff.entries["a@base"].lua_release }, { 0, "5.4.4" })
  local merged = support.decoded(support.luaperf("merge 5.4.4.json 5.4.8.json --format json"))
  lu.assertStrContains(merged.stderr, "different releases of Lua (5.4.4, 5.4.8)")
  lu.assertEquals({ merged.status, merged.run.meta.lua_release }, { 0, nil })
end

function T.compare_runs_each_sides_own_interpreter_and_says_that_they_differ()
  -- Each side's interpreter is the real one, which is told to report another release.
  local wrapper = [[#!/bin/sh
exec %s -e 'require("luaperf.agent.core").LUA_IDENT = "Lua %s"; SIDE = %d' "$@"]]
  for number, side in ipairs({ "old", "new" }) do
    support.write(side .. "/bin/lua", wrapper:format(support.quote(support.lua), "5.4." .. number, number))
    support.write(side .. "/lib.lua", "return SIDE")
  end
  support.output("chmod +x */bin/lua")
  support.write(
    "spec.lua",
    "return { { name = 'a', run = os.clock, metrics = function() return { number = require 'lib' } end } }"
  )
  local line = "LUAPERF_LUA=bin/lua %s compare --base old --head new spec.lua --format json --processes 8"
  local result = support.decoded(support.shell(line:format(support.command) .. support.QUICK))
  lu.assertStrContains(result.stderr, "base ran on Lua 5.4.1 and head on Lua 5.4.2")
  lu.assertEquals(
    { result.entries["a@base"].summary.number.value, result.entries["a@head"].summary.number.value },
    { 1, 2 }
  )
end

return T
