-- A game loop with coroutines, in which frame 150 is slow on purpose. These commands find out why:
--
--   luaperf trace examples/tracing/game.lua -o game.json
--   luaperf frames game.json
local trace = require "luaperf.trace"

local bodies = {}
for i = 1, 4000 do
  bodies[i] = { x = i, speed = i % 7 - 3 }
end

local function physics()
  local _ <close> = trace.zone("physics")
  for _, body in ipairs(bodies) do
    body.x = (body.x + body.speed) % 4000
  end
end

local function render()
  local _ <close> = trace.zone("render")
  local visible = 0
  for _, body in ipairs(bodies) do
    if math.abs(body.x - 2000) < 500 then
      visible = visible + 1
    end
  end
  trace.counter("visible", visible)
end

local function find_path(cells)
  local cost = 0
  for cell = 1, cells do
    cost = (cost * 31 + cell) % 1009
  end
  return cost
end

-- Each guard is a coroutine that runs once in a frame. One gets lost, and searches a long way.
local function guard(number)
  local frame = 0
  while true do
    local is_lost = number == 2 and frame == 150
    trace.call("find path", find_path, is_lost and 4000000 or 10000)
    frame = coroutine.yield()
  end
end

local guards = {}
for number = 1, 3 do
  guards[number] = coroutine.wrap(guard)
  guards[number](number)
end

for frame = 1, 300 do
  local _ <close> = trace.zone("frame", { number = frame })
  physics()
  trace.enter("ai")
  for _, resume in ipairs(guards) do
    resume(frame)
  end
  trace.leave()
  render()
end
