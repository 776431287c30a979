-- Moves some particles. One line keeps LuaJIT from compiling the loop that does so.
local function step(particles, dt)
  for i = 1, #particles do
    local particle = particles[i]
    local function damped(speed)
      return speed * (1 - particle.drag * dt)
    end
    particle.speed = damped(particle.speed + 9.8 * dt)
    particle.height = particle.height - particle.speed * dt
  end
end

local particles = {}
for i = 1, 1000 do
  particles[i] = { height = i, speed = 0, drag = 0.1 }
end
for _ = 1, 5000 do
  step(particles, 1 / 60)
end
