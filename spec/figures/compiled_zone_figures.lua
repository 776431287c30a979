-- Measures what a zone adds to a compiled loop of vector arithmetic on LuaJIT.
local harness = require "spec.figures.harness"
local programs = require "luaperf.agent.programs"
local subprocess = require "luaperf.util.subprocess"
local support = require "spec.support"

-- Its arguments are the body of the loop, and "enable" or "disable". It prints the median of what that body adds to
-- a turn in ns, and the bytes that it allocates in a turn.
local PROGRAM = [[
  local trace = require "luaperf.trace"
  local TURNS, ROUNDS = 100000, 201
  local tracer = trace.new()
  tracer:install()
  tracer[arg[2] ](tracer)

  local LOOP = [=[
    local trace, turns = ...
    local function vector(x, y) return { x = x, y = y } end
    local function plus(a, b) return (vector(a.x + b.x, a.y + b.y)) end
    local function scaled(a, factor) return (vector(a.x * factor, a.y * factor)) end
    local function step(position, speed) return (plus(position, scaled(speed, 0.5))) end
    local traced = trace.instrument({ step = step })
    return function()
      local sum = 0
      for i = 1, turns do
        local position, speed, moved = vector(i, 1), vector(2, i)
        %s
        sum = sum + math.sqrt(moved.x * moved.x + moved.y * moved.y)
      end
      return sum
    end]=]
  local plain = loadstring(LOOP:format("moved = step(position, speed)"))(trace, TURNS)
  local with_zone = loadstring(LOOP:format(arg[1]))(trace, TURNS)

  local function turn_ns(loop)
    local started = os.clock()
    loop()
    return (os.clock() - started) * 1e9 / TURNS
  end
  jit.off(turn_ns)
  for _ = 1, 12 do
    turn_ns(plain)
    turn_ns(with_zone)
  end
  local added = {}
  for round = 1, ROUNDS do
    added[round] = turn_ns(with_zone) - turn_ns(plain)
  end
  table.sort(added)

  collectgarbage("stop")
  local before_kb = collectgarbage("count")
  with_zone()
  print(added[(ROUNDS + 1) / 2], (collectgarbage("count") - before_kb) * 1024 / TURNS)]]

local BODIES = {
  { "enter and leave", 'trace.enter("step") moved = step(position, speed) trace.leave()' },
  { "call", 'moved = trace.call("step", step, position, speed)' },
  { "instrument", "moved = traced.step(position, speed)" },
}

-- Returns the time that a body adds in ns, and the bytes that it allocates.
local function cost_of(body, switch)
  local output = harness.with_file(PROGRAM, function(path)
    local line = ('eval "$(%s path)"; luajit "$@"'):format(support.command)
    return assert(subprocess.capture({ "sh", "-c", line, "sh", path, body, switch }))
  end)
  local added_ns, bytes = output:match("(%S+)\t(%S+)")
  return tonumber(added_ns), tonumber(bytes)
end

local function figure(state, switch, most_ns)
  local function measure()
    if not programs.find("luajit") then
      return nil, "luajit is not installed"
    end
    local met = true
    local words = {}
    for i, body in ipairs(BODIES) do
      local added_ns, bytes = cost_of(body[2], switch)
      met = met and added_ns <= most_ns and bytes < 0.1
      words[i] = ("%s %.1f ns and %.0f B"):format(body[1], added_ns, bytes)
    end
    return met, table.concat(words, ", ")
  end
  local target = ("at most %d ns; no allocation"):format(most_ns)
  return { name = "zone in a compiled loop: " .. state, target = target, measure = measure }
end

return { figure("on", "enable", 30), figure("off", "disable", 1) }
