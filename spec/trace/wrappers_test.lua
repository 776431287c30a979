-- Tests the wrappers that `trace.call` and `trace.instrument` put around functions.
local lu = require "luaunit"
local trace = require "luaperf.trace"
local tracing = require "spec.support.tracing"

local T = {}

local shape = tracing.shape
local start = tracing.start

function T.instrument_wraps_a_module_once()
  local tracer = start()
  local module = { limit = 5 }
  function module.outer(...)
    return module.inner(...)
  end
  module.inner = select
  lu.assertIs(trace.instrument(trace.instrument(module, "m"), "m"), module)
  lu.assertEquals({ module.outer(2, "a", "b", "c") }, { "b", "c" })
  lu.assertEquals(shape(tracer), "m.outer(m.inner)")
  lu.assertEquals(module.limit, 5)
end

--- Returns functions that recurse through `instrument`, `trace.call` and `tracer:call`.
local function recursive_functions(tracer, step)
  local module = {}
  function module.recurse(n)
    return step(n, module.recurse)
  end
  local function through_function(n)
    return trace.call("recurse", step, n, through_function)
  end
  local function through_method(n)
    return tracer:call("recurse", step, n, through_method)
  end
  return { trace.instrument(module).recurse, through_function, through_method }
end

function T.wrapped_functions_keep_their_depth_and_their_tail_calls()
  local function deep(n, recurse)
    return n == 0 and coroutine.yield() or 1 + recurse(n - 1)
  end
  local function tail(n, recurse)
    if n == 0 then
      return debug.getinfo(1100, "l") == nil
    end
    return recurse(n - 1)
  end
  local tracer = start()
  for _, switch in ipairs({ "enable", "disable" }) do
    tracer[switch](tracer)
    for _, recurse in ipairs(recursive_functions(tracer, deep)) do
      local resume = coroutine.wrap(recurse)
      resume(5000)
      lu.assertEquals(resume(7), 5007)
    end
    for _, recurse in ipairs(recursive_functions(tracer, tail)) do
      lu.assertTrue(recurse(5000))
    end
    lu.assertEquals({ #tracer:events(), tracer:dropped() }, { 6 * 500, 6 * 4501 })
  end
end

function T.an_instrumented_function_keeps_its_errors()
  local problem = {}
  local module = trace.instrument({
    rep = string.rep,
    raise = function(value, level)
      error(value, level)
    end,
  })
  local function blame_caller()
    module.raise("mine", 2)
  end
  lu.assertErrorMsgMatches(".*wrappers_test%.lua:%d+: mine", blame_caller)
  local tracer = start()
  lu.assertErrorMsgEquals("mine", blame_caller)
  lu.assertIs(select(2, pcall(module.raise, problem)), problem)
  lu.assertErrorMsgContains("bad argument #1 to 'rep'", module.rep)
  local _, traceback = xpcall(module.raise, debug.traceback, "boom")
  lu.assertStrMatches(
    traceback,
    ".*wrappers_test%.lua:%d+: boom\n.*wrappers_test%.lua:%d+: in field 'raise'.*"
  )
  lu.assertEquals(shape(tracer), "raise!error raise!error rep!error raise!error")
end

return T
