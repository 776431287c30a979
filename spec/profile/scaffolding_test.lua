-- Tests that a profile has no rows for what luaperf puts around a program.
local json = require "luaperf.util.json"
local lu = require "luaunit"
local perf = require "luaperf"
local profiling = require "spec.support.profiling"
local support = require "spec.support"

local T = {}

local MODES = { "cpu", "wall", "alloc", "heap" }

local function assert_no_own_functions(profile)
  for _, fn in ipairs(profile.functions) do
    lu.assertNil((fn.source or ""):match("luaperf/%l.*%.lua$"), fn.name)
    lu.assertNil(fn.name:match("^luaperf%."))
  end
end

local function read_profile()
  return json.decode(support.read("profile.json"))
end

-- A new coroutine must allocate for each depth of calls that it reaches, also in the profiler's methods.
function T.starting_and_stopping_rounds_has_no_rows()
  for _, mode in ipairs(MODES) do
    local profiler <close> = assert(perf.profiler({ mode = mode, rate = 10000 }))
    local kept = {}
    local function round()
      profiler.stop(profiler)
      coroutine.yield()
    end
    for i = 1, 3000 do
      kept[i] = coroutine.wrap(round)
      profiler:start()
      kept[i]()
    end
    assert_no_own_functions(profiler:finish())
  end
end

function T.looking_for_luaperfs_modules_has_no_rows()
  support.write(
    "script.lua",
    [[
    kept = {}
    package.path, package.cpath = "", ""
    for i = 1, 3000 do
      kept[i] = coroutine.create(require)
      coroutine.resume(kept[i], "absent")
    end]]
  )
  for _, mode in ipairs(MODES) do
    support.output(
      ("%s profile --mode %s --rate 10000 -o profile.json script.lua"):format(support.command, mode)
    )
    lu.assertTrue(profiling.share(read_profile(), 'require "absent"') > 0)
    assert_no_own_functions(read_profile())
  end
end

function T.the_loop_of_the_prompt_has_no_rows()
  for _, mode in ipairs(MODES) do
    local entries = ':profile --mode %s --rate 10000 --time 50ms ("x"):rep(10000)\n_:write("profile.json")\n'
    support.write("entries", entries:format(mode))
    support.output(support.command .. " repl <entries")
    lu.assertTrue(profiling.share(read_profile(), "string.rep") > 0.5)
    assert_no_own_functions(read_profile())
  end
end

function T.the_library_is_shown_where_the_program_calls_it()
  local function work()
    return ("x"):rep(100000)
  end
  local profile = perf.profile(function()
    perf.stat(work, "lua.bytes")
    perf.profile(work, { mode = "alloc" })
  end, { mode = "alloc" })
  local text = tostring(profile)
  lu.assertTrue(profiling.named(profile, "work").total >= 200000, text)
  lu.assertTrue(profiling.named(profile, "M.stat").total >= 100000, text)
  lu.assertTrue(profiling.named(profile, "M.from_recording").total > 0, text)
end

return T
