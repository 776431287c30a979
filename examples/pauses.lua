-- The two modes of the collector as rivals, in a loop that keeps many objects and replaces a few.
-- The mean hides the pauses, so this asks for percentiles too.
--   luaperf run examples/pauses.lua

local function new_particle(i)
  return { x = i, y = 0 }
end

local function step(world)
  for _ = 1, 200 do
    world.next = world.next % #world + 1
    world[world.next] = new_particle(world.next)
  end
end

---@type luaperf.Benchmark[]
return {
  {
    name = "frame",
    percentiles = true,
    events = "lua.bytes,lua.peak",
    setup = function()
      local world = { next = 0 }
      for i = 1, 10000 do
        world[i] = new_particle(i)
      end
      return world
    end,
    targets = {
      incremental = { run = step, gc = "incremental" },
      generational = { run = step, gc = "generational" },
    },
  },
}
