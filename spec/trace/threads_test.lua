-- Tests recording from several threads and from C. `make test-threads` runs these under ThreadSanitizer too.
local lu = require "luaunit"
local support = require "spec.support"
local threads = require "threads"
local trace = require "luaperf.trace"
local tracing = require "spec.support.tracing"

local T = {}

-- Returns the source of a script that records frames, instants and coroutines.
local function recorder(name, rounds)
  return ([[
    local trace = require "luaperf.trace"
    local name = %q
    for i = 1, %d do
      local _ <close> = trace.zone("frame")
      trace.call(name, trace.instant, name .. i, { i = i })
      if i %% 50 == 0 then coroutine.wrap(trace.call)(name, os.clock) end
    end
    return "done"]]):format(name, rounds)
end

function T.c_and_lua_record_into_one_timeline()
  local tracer = tracing.start()
  trace.call("lua", threads.record_from_c, function()
    trace.call("inner", os.clock)
  end)
  lu.assertEquals(tracing.shape(tracer), "lua(c zone(c span:b inner c instant:I c counter:C c span:e))")
end

function T.states_on_several_threads_share_the_installed_tracer()
  local tracer = tracing.start()
  trace.async_begin("handed over", 1)
  local ending = "require('luaperf.trace').async_end('handed over', 1) return 'done'"
  lu.assertEquals(
    { threads.run(recorder("a", 3000), recorder("b", 3000), ending) },
    { "done", "done", "done" }
  )
  tracing.check_json(tracer:json())
  local owners = {}
  local counts = {}
  for _, event in ipairs(tracer:events()) do
    if event.phase == "I" then
      local name = event.name:sub(1, 1)
      owners[name] = owners[name] or event.thread
      counts[name] = (counts[name] or 0) + 1
      lu.assertEquals(event.thread, owners[name])
      lu.assertEquals(event.name, name .. counts[name])
    end
    lu.assertNil(event.args and event.args.unfinished)
  end
  lu.assertEquals(counts, { a = 3000, b = 3000 })
  lu.assertNotEquals(owners.a, owners.b)
end

function T.exporting_switching_and_uninstalling_are_safe_while_others_record()
  tracing.start({ capacity = 300 })
  local controller = [[
    local trace = require "luaperf.trace"
    local tracing = require "spec.support.tracing"
    local methods = { "clear", "disable", "dropped" }
    for round = 1, 60 do
      local tracer = trace.installed()
      tracing.check_json(tracer:json())
      for _, event in ipairs(tracer:events()) do
        assert(event.phase ~= "I" or event.name:sub(2) == tostring(event.args.i), "a torn event")
      end
      local method = methods[round % 3 + 1]
      tracer[method](tracer)
      tracer:enable()
      if round % 5 == 0 then
        trace.uninstall():close()
        local budget = round % 10 == 0 and 1e-6 or nil
        tracer = trace.new({ capacity = 300, budget = budget, counters = "lua.bytes,task-clock" })
        tracer:enable()
        tracer:install()
      end
    end
    trace.uninstall():close()
    return "done"]]
  lu.assertEquals(
    { threads.run(controller, recorder("a", 150000), recorder("b", 150000)) },
    { "done", "done", "done" }
  )
end

function T.the_lanes_of_ended_threads_are_reused_at_the_limit()
  local tracer = tracing.start()
  threads.record_on_new_threads(1100)
  lu.assertEquals(#tracer:events(), 1024)
  lu.assertEquals(tracer:dropped(), 76)
end

-- Without a key of its own, the tracer would overwrite the value of one of the host's.
function T.no_tracer_is_made_in_a_host_that_has_used_all_thread_keys()
  local result = support.script([[
    require("threads").take_all_keys()
    io.write(tostring(select(2, pcall(require("luaperf.trace").new))))]])
  lu.assertEquals(result.status, 0, result.stderr)
  lu.assertStrContains(result.stdout, "cannot make a tracer")
end

return T
