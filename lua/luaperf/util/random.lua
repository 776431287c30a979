--- Random numbers that leave the host's math.random sequence alone (SplitMix64).
local core = require "luaperf.core"

local M = {}

---@alias luaperf.Random fun(): number Uniform in [0, 1).

---@param seed? integer
---@return luaperf.Random
function M.new(seed)
  local state = seed or core.now() ~ core.pid() << 40 ~ os.time() << 20
  return function()
    state = state + 0x9e3779b97f4a7c15
    local bits = (state ~ state >> 30) * 0xbf58476d1ce4e5b9
    bits = (bits ~ bits >> 27) * 0x94d049bb133111eb
    return ((bits ~ bits >> 31) >> 11) / 2 ^ 53
  end
end

--- The numbers 1 to `count` in random order.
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
