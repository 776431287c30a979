-- Measures what a snapshot of the heap costs, and how much of the heap it accounts for.
local harness = require "spec.figures.harness"
local interpreter = require "luaperf.runtime.interpreter"
local programs = require "luaperf.agent.programs"
local support = require "spec.support"

-- It prints the time of a snapshot over that of a collection, the extra memory over the heap's size, the nanoseconds
-- for an object, and the share that was not reached.
local SCRIPT = [[
  local perf = require "luaperf"
  local shape, count = ..., tonumber((select(2, ...)))
  local function status_bytes(key)
    return 1024 * io.open("/proc/self/status"):read("*a"):match(key .. ":%s*(%d+)")
  end
  assert(perf.heap())
  if shape == "records" then
    kept = {}
    for i = 1, count / 3 do kept[i] = { id = i, name = "record " .. i, tags = { "a", "b" } } end
  elseif shape == "empty tables" then
    kept = {}
    for i = 1, count do kept[i] = {} end
  else
    for i = 1, count do kept = { value = i, next = kept } end
  end
  collectgarbage()
  collectgarbage()
  local size = collectgarbage("count") * 1024
  local peak = assert(io.open("/proc/self/clear_refs", "w"))
  peak:write("5")
  peak:close()
  local resident = status_bytes("VmRSS")
  local ratios, times, profile = {}, {}, nil
  for turn = 1, count > 1e6 and 1 or 5 do
    local started_ns = perf.now()
    collectgarbage()
    local collected_ns = perf.now()
    profile = assert(perf.heap())
    times[turn] = perf.now() - collected_ns
    ratios[turn] = times[turn] / (collected_ns - started_ns)
  end
  table.sort(ratios)
  table.sort(times)
  local unreached = 0
  for _, fn in ipairs(profile.functions) do
    unreached = fn.name == "(not reached)" and fn.total or unreached
  end
  local middle = math.ceil(#times / 2)
  print(ratios[middle], (status_bytes("VmHWM") - resident) / size, times[middle] / count, unreached / size)]]

local function measured(program, shape, count)
  local output = harness.with_file(SCRIPT, function(path)
    local lua_path = support.quote(interpreter.path_with_luaperf())
    local tool = support.quote(interpreter.tool_location())
    local line = "LUA_PATH=%s LUAPERF_TOOL=%s %s %s '%s' %d"
    local pipe <close> = assert(io.popen(line:format(lua_path, tool, program, path, shape, count)))
    return pipe:read("a")
  end)
  local time, memory, object_ns, unreached = output:match("(%S+)%s+(%S+)%s+(%S+)%s+(%S+)")
  return assert(tonumber(time), output), tonumber(memory), tonumber(object_ns), tonumber(unreached)
end

local figures = {}

for _, program in ipairs({ support.lua, "luajit" }) do
  local name = program == "luajit" and "LuaJIT" or _VERSION
  for _, shape in ipairs({ "records", "empty tables", "list" }) do
    table.insert(figures, {
      name = ("heap snapshot, %s: a million objects, %s"):format(name, shape),
      target = "at most 20× a collection, the heap's size in memory, and 2% not reached",
      measure = function()
        if program == "luajit" and not programs.find(program) then
          return nil, "luajit is not installed"
        end
        local time, memory, object_ns, unreached = measured(program, shape, 1000000)
        local words = ("%.1f× (%.0f ms), %.2f× the heap, %.3f%%"):format(
          time,
          object_ns,
          memory,
          100 * unreached
        )
        return time <= 20 and memory <= 1 and unreached <= 0.02, words
      end,
    })
  end
end

table.insert(figures, {
  name = "heap snapshot: ten million objects against a million",
  target = "at most 1.5× the time and the memory for an object",
  measure = function()
    local _, small_memory, small_ns = measured(support.lua, "records", 1000000)
    local _, memory, object_ns = measured(support.lua, "records", 10000000)
    local words = ("%.2f× the time, %.2f× the memory"):format(object_ns / small_ns, memory / small_memory)
    return object_ns <= 1.5 * small_ns and memory <= 1.5 * small_memory, words
  end,
})

return figures
