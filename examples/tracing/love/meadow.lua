-- Runs in a thread of its own, and makes a meadow: a list of the places at which the grass is tallest.
require "love.math"
local trace = require "luaperf.trace"

local seed = ...

local function tallest_in_column(x)
  local best_y, best_height = 0, -1
  for y = 0, 600, 0.05 do
    local height = love.math.noise(x / 90, y / 90, seed)
    if height > best_height then
      best_y, best_height = y, height
    end
  end
  return best_y
end

trace.enter("grow meadow")
local places = {}
for x = 0, 800, 4 do
  table.insert(places, x)
  table.insert(places, tallest_in_column(x))
end
trace.leave()
love.thread.getChannel("meadows"):push(places)
