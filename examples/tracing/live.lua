-- Shows a game's frames in a browser while it runs. Frame 90 is slow on purpose; press 1 to jump to it.
--
--   lua5.4 examples/tracing/live.lua [FRAMES]
local socket = require "socket"
local trace = require "luaperf.trace"

local tracer = trace.new({ counters = "task-clock,page-faults,lua.collections" })
tracer:install()
tracer:enable()
local sender <close> = trace.sender({ tracer })
assert(sender:start())

local function work(steps)
  local sum = 0
  for step = 1, steps * 1000 do
    sum = (sum * 31 + step) % 1009
  end
  return sum
end

local function think(frame)
  for guard = 1, 3 do
    trace.call("look around", work, 15)
    local is_lost = frame == 90 and guard == 2
    trace.call("find path", work, is_lost and 9000 or 40)
  end
end

for frame = 1, tonumber(arg[1]) or 3600 do
  local next_frame_at = socket.gettime() + 1 / 60
  local bodies = 200 + math.floor(80 * math.sin(frame / 25))
  trace.enter("frame")
  trace.counter("bodies", bodies)
  trace.call("physics", function()
    trace.call("collide", work, bodies)
    trace.call("integrate", work, bodies // 3)
  end)
  trace.call("ai", coroutine.wrap(think), frame)
  trace.call("render", function()
    for _, pass in ipairs({ "shadows", "scene", "interface" }) do
      trace.call(pass, work, 60)
    end
  end)
  trace.leave()
  sender:update()
  socket.sleep(math.max(next_frame_at - socket.gettime(), 0))
end
