-- A LÖVE game in which frame 120 is slow on purpose. To watch it in a browser, and press 1 there for the slowest frame:
--
--   eval "$(luaperf path)"
--   love examples/tracing/love
--
-- Or, with no window and no browser:
--
--   luaperf trace --lua love examples/tracing/love headless -o love.json
--   luaperf frames love.json
local trace = require "luaperf.trace"

-- Under `luaperf trace` there is a tracer already.
local sender
if not trace.installed() then
  local tracer = trace.new({ counters = "task-clock,page-faults,lua.collections" })
  tracer:install()
  tracer:enable()
  sender = trace.sender(tracer)
  assert(sender:start())
end

local fireflies = {}
for i = 1, 3000 do
  fireflies[i] = { x = love.math.random(800), y = love.math.random(600), heading = i }
end

local meadow = {}
local game = {}

function game.fly()
  for i, firefly in ipairs(fireflies) do
    firefly.heading = firefly.heading + (i % 7 - 3) / 100
    firefly.x = (firefly.x + math.cos(firefly.heading)) % 800
    firefly.y = (firefly.y + math.sin(firefly.heading)) % 600
  end
end

-- The mistake is to wait for the thread. The game should go on, and ask the channel with `pop` in each frame.
function game.next_meadow(seed)
  love.thread.newThread("meadow.lua"):start(seed)
  meadow = love.thread.getChannel("meadows"):demand()
end

function game.draw()
  love.graphics.clear(0.02, 0.04, 0.08)
  love.graphics.setColor(0.2, 0.6, 0.3)
  for i = 1, #meadow, 2 do
    love.graphics.line(meadow[i], 600, meadow[i], meadow[i + 1])
  end
  love.graphics.setColor(1, 0.9, 0.4)
  for _, firefly in ipairs(fireflies) do
    love.graphics.points(firefly.x, firefly.y)
  end
end

trace.instrument(game)

local function run_frame(number)
  game.fly()
  if number == 120 then
    game.next_meadow(number)
  end
  if love.graphics then
    game.draw()
  end
  trace.counter("blades of grass", #meadow / 2)
end

local function wants_to_quit()
  love.event.pump()
  for name in love.event.poll() do
    if name == "quit" then
      return true
    end
  end
  return false
end

-- The zone "frame" leaves out the wait for the screen, so that it shows how much of a frame's time is used.
function love.run()
  local number = 0
  return function()
    if wants_to_quit() or (number == 180 and not love.graphics) then
      return 0
    end
    number = number + 1
    trace.enter("frame")
    run_frame(number)
    trace.leave()
    if sender then
      sender:update()
    end
    if love.graphics then
      love.graphics.present()
    end
    love.timer.sleep(0.001)
  end
end
