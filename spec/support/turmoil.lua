-- Work that keeps Lua's stacks in flux, to show that no moment is a bad one for a sample.
local embedding = require "embedding"

local M = {}

local function descend(depth, ...)
  if depth == 0 then
    return select("#", ...)
  end
  return descend(depth - 1, ...) + 1
end

local function fail_deep(depth)
  local _ <close> = setmetatable({}, { __close = type })
  if depth == 0 then
    error({})
  end
  fail_deep(depth - 1)
end

local function yield_inside_pcall(random)
  pcall(function()
    coroutine.yield(descend(random(300)))
    fail_deep(random(20))
  end)
  coroutine.yield()
  fail_deep(3)
end

local ACTIONS = {
  -- A new coroutine has a small stack, which must grow and move.
  function(random)
    coroutine.wrap(descend)(random(2000), table.unpack({}, 1, random(20)))
  end,
  function(random)
    local thread = coroutine.create(yield_inside_pcall)
    coroutine.resume(thread, random)
    for _ = 2, random(4) do
      embedding.resume(thread)
    end
    coroutine.close(thread)
  end,
  function(random)
    xpcall(fail_deep, debug.traceback, random(50))
  end,
  -- The function is garbage at once, and its address is used again.
  function(random)
    load("local function f(n) for _ = 1, n do end end f(...)", "=chunk" .. random(50))(500)
  end,
  function(random)
    for _ = 1, random(100) do
      setmetatable({}, {
        __gc = function()
          descend(random(30))
        end,
      })
    end
  end,
  function(random)
    string.gsub(("a"):rep(random(20)), ".", function()
      coroutine.wrap(pcall)(descend, random(100))
    end)
  end,
  function(random)
    collectgarbage("step", random(20))
  end,
}

-- Runs random actions for this many seconds of CPU time, in each of the collector's modes in turn.
function M.run(seconds, seed)
  math.randomseed(seed)
  for _, mode in ipairs({ "incremental", "generational" }) do
    collectgarbage(mode)
    local deadline = os.clock() + seconds / 2
    while os.clock() < deadline do
      for _ = 1, 20 do
        ACTIONS[math.random(#ACTIONS)](math.random)
      end
    end
  end
end

return M
