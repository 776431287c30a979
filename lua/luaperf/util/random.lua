--- Makes random numbers with SplitMix64, so that the host's math.random sequence is left alone.
local core = require "luaperf.core"

local M = {}

--- A generator returns numbers that are spread evenly from 0 up to, but not including, 1.
---@alias luaperf.Random fun(): number

--- Returns a new generator.
---@param seed? integer The default is made from the clocks and the process id.
---@return luaperf.Random
function M.new(seed)
  local state = seed or (core.now() ~ (core.pid() << 40) ~ (os.time() << 20))
  return function()
    state = state + 0x9e3779b97f4a7c15
    local bits = (state ~ (state >> 30)) * 0xbf58476d1ce4e5b9
    bits = (bits ~ (bits >> 27)) * 0x94d049bb133111eb
    bits = bits ~ (bits >> 31)
    -- A float holds 53 bits.
    return (bits >> 11) / 2 ^ 53
  end
end

--- Returns the numbers 1 to `count` in random order.
---@param count integer
---@param random luaperf.Random
---@return integer[]
function M.order(count, random)
  local order = {}
  for i = 1, count do
    local place = 1 + math.floor(random() * i)
    order[i] = order[place]
    order[place] = i
  end
  return order
end

return M
