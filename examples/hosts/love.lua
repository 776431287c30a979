-- Runs inside LÖVE, with no window. It measures a step of the physics, and noise for a terrain.
local function new_world(params)
  local world = love.physics.newWorld(0, 0, false)
  for i = 1, params.bodies do
    local body = love.physics.newBody(world, 30 * i, 0, "dynamic")
    love.physics.newFixture(body, love.physics.newCircleShape(10))
    body:setAngularVelocity(1)
  end
  return world
end

return {
  defaults = { lua = "love" },
  {
    name = "physics step",
    params = { bodies = { 10, 1000 } },
    setup = new_world,
    run = function(world)
      world:update(1 / 60)
    end,
    teardown = function(world)
      world:destroy()
    end,
  },
  {
    name = "terrain row",
    setup = function()
      return {}
    end,
    run = function(heights)
      for x = 1, 256 do
        heights[x] = love.math.noise(x / 32, 0.5)
      end
      return heights
    end,
  },
}
