-- A server that gives each request a coroutine. Request 120 is slow on purpose. These commands find out why:
--
--   luaperf trace examples/tracing/server.lua -o server.json
--   luaperf frames server.json --frame request
--   luaperf view server.json
--
-- The clients and the database are simulated with timers, so it needs no network.
local trace = require "luaperf.trace"

local REQUESTS = 300
math.randomseed(7)

-- The scheduler

local sleepers = {} -- These are the suspended coroutines, each with the time at which it goes on.

local function wake_after(seconds, thread)
  table.insert(sleepers, { thread = thread, wake_at = os.clock() + seconds })
  table.sort(sleepers, function(a, b)
    return a.wake_at < b.wake_at
  end)
end

local function sleep(seconds)
  wake_after(seconds, coroutine.running())
  coroutine.yield()
end

-- A real server would wait in poll(). Plain Lua cannot sleep, so this spins.
local function idle_until(time)
  repeat
  until os.clock() >= time
end

local function run()
  while sleepers[1] do
    local sleeper = table.remove(sleepers, 1)
    trace.call("idle", idle_until, sleeper.wake_at)
    assert(coroutine.resume(sleeper.thread))
  end
end

-- The application

local function work(steps)
  local sum = 0
  for step = 1, steps do
    sum = (sum * 31 + step) % 1009
  end
  return sum
end

local function query(sql)
  local _ <close> = trace.zone("query", { sql = sql })
  sleep(0.002 + 0.002 * math.random())
  trace.call("decode rows", work, 1000)
end

-- This makes a query for each item. Nobody notices until a cart is large.
local function load_cart(items)
  local _ <close> = trace.zone("load cart", { items = items })
  for _ = 1, items do
    query("select * from items where id = ?")
  end
end

local open_requests = 0

local function handle(id, items)
  trace.enter("handle", { id = id })
  trace.call("parse", work, 2000)
  query("select * from users where id = ?")
  load_cart(items)
  trace.call("render", work, 8000)
  trace.leave()
  trace.async_end("request", id)
  open_requests = open_requests - 1
  trace.counter("open requests", open_requests)
end

local function accept()
  for id = 1, REQUESTS do
    sleep(0.006 * math.random())
    local items = id == 120 and 60 or math.random(3)
    trace.async_begin("request", id, { path = "/cart" })
    open_requests = open_requests + 1
    trace.counter("open requests", open_requests)
    local handler = coroutine.create(function()
      handle(id, items)
    end)
    wake_after(0, handler)
  end
end

wake_after(0, coroutine.create(accept))
run()
