-- Tests that lua.instructions is absent, and never too low, when the counted code sets a hook.
local lu = require "luaunit"
local perf = require "luaperf"
local support = require "spec.support"

local T = {}

local PRELUDE = [[
local function loop() for _ = 1, 1000 do end end
local function hook() end
local function hooked() debug.sethook(hook, "l"); loop() end
local sethook = debug.sethook
]]

local BODIES = {
  collected = "coroutine.wrap(hooked)(); collectgarbage()",
  alive = "KEPT = coroutine.create(hooked); coroutine.resume(KEPT)",
  cleared = "coroutine.wrap(function() hooked(); sethook() end)(); collectgarbage()",
  from_outside = [[local co = coroutine.create(loop); sethook(co, hook, "l"); coroutine.resume(co)
    co = nil; collectgarbage()]],
  tail_call = [[local co = coroutine.create(loop); (function() return sethook(co) end)(); coroutine.resume(co)
    co = nil; collectgarbage()]],
  from_c = [[coroutine.wrap(function() require("luaperf.core").clear_hook(); loop() end)(); collectgarbage()]],
  same_coroutine = "hooked(); sethook()",
}

function T.stat_gives_the_reason_instead_of_a_count()
  for name, body in pairs(BODIES) do
    local reading = perf.stat(assert(load(PRELUDE .. body, name, "t", setmetatable({}, { __index = _G }))), {
      "lua.instructions",
    })
    lu.assertNil(reading["lua.instructions"], name)
    lu.assertStrContains(reading:missing()["lua.instructions"], "hook of its own")
  end
  lu.assertEquals(perf.stat(function() end, "lua.instructions")["lua.instructions"], 1)
end

function T.run_gives_the_reason_instead_of_a_count()
  local lines = { PRELUDE, "return {" }
  for name, body in pairs(BODIES) do
    table.insert(lines, ("{ name = %q, run = function() %s end },"):format(name, body))
  end
  table.insert(
    lines,
    [[{ name = "in_prepare", run = coroutine.resume,
      prepare = function() local co = coroutine.create(loop); sethook(co); return co end } }]]
  )
  local result =
    support.run_spec(table.concat(lines, "\n"), support.QUICK .. "-e lua.instructions --processes 1")
  lu.assertEquals(#result.run.benchmarks, 8)
  for name, entry in pairs(result.entries) do
    lu.assertNil(entry.summary["lua.instructions"], name)
    lu.assertStrContains(entry.missing["lua.instructions"], "hook of its own")
  end
end

function T.an_earlier_hook_gets_calls_only_if_it_asked_for_them()
  for mask, expected in pairs({ l = { line = true }, c = { call = true } }) do
    local seen = {}
    coroutine.wrap(function()
      local counters <close> = perf.counters("lua.instructions")
      debug.sethook(function(event)
        seen[event:match("call") or event] = true
      end, mask)
      counters:start()
      seen = {}
      os.clock()
      lu.assertNotNil(counters:finish()["lua.instructions"])
    end)()
    lu.assertEquals(seen, expected)
  end
end

function T.counting_keeps_no_coroutine_alive()
  local weak = setmetatable({}, { __mode = "v" })
  local function run_one()
    weak[1] = coroutine.create(function() end)
    coroutine.resume(weak[1])
  end
  perf.stat(run_one, "lua.instructions")
  collectgarbage()
  lu.assertNil(weak[1])
end

return T
