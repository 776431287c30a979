-- Measures what the profiler costs inside LuaJIT, and how true its shares are there.
local harness = require "spec.figures.harness"
local interpreter = require "luaperf.runtime.interpreter"
local programs = require "luaperf.agent.programs"
local support = require "spec.support"

-- Each of the three functions has a copy of one loop. A turn waits for the one before, so it costs the same in each.
local SHARES = [[
  local perf = require "luaperf"
  local tier, profiler = ...
  if tier == "interpreted" then jit.off() end
  local function spinner(name)
    local code = "return function(n) local x = 1 for i = 1, n do x = (x * 3 + i) % 1000003 end return x end"
    return assert(loadstring(code, "=" .. name))()
  end
  local large, medium, small = spinner("large"), spinner("medium"), spinner("small")
  local function work(turns)
    for _ = 1, turns do
      large(6e5)
      medium(3e5)
      small(1e5)
    end
  end
  work(10)
  local costs = { large = 0, medium = 0, small = 0 }
  if profiler == "jit.p" then
    local path = os.tmpname()
    require("jit.p").start("Fi1m0", path)
    work(400)
    require("jit.p").stop()
    for percent, name in io.open(path):read("*a"):gmatch("(%d+)%%%s+(%a+)") do
      costs[name] = (costs[name] or 0) + percent
    end
    os.remove(path)
  else
    local profile = perf.profile(work, nil, 400)
    for _, fn in ipairs(profile.functions) do
      costs[fn.source] = 100 * fn.total / profile.total
    end
  end
  print(costs.large, costs.medium, costs.small)]]

-- Both sides of a turn are in one process, and so have the same compiled code.
local SLOWDOWN = [[
  local perf = require "luaperf"
  local now = require("luaperf.agent.core").now
  local dkjson = dofile((...))
  local records = {}
  for i = 1, 200 do
    records[i] = { id = i, name = "record " .. i, tags = { "a", "b\n" }, score = i / 7, ok = i % 2 == 0 }
  end
  local document = dkjson.encode(records)
  local function work()
    local started_ns = now()
    for _ = 1, 8 do dkjson.encode((dkjson.decode(document))) end
    return now() - started_ns
  end
  for _ = 1, 20 do work() end
  local ratios = {}
  for turn = 1, 151 do
    local times = {}
    for i = turn, turn + 1 do
      local profiler = i % 2 == 0 and assert(perf.profiler())
      if profiler then profiler:start() end
      -- The first samples fill the profiler's caches, so they are not timed.
      work()
      work()
      times[i % 2] = work()
      if profiler then profiler:close() end
    end
    ratios[turn] = times[0] / times[1]
  end
  table.sort(ratios)
  print(ratios[76])]]

-- Runs code in LuaJIT, and returns the numbers that it prints.
local function numbers_from(code, arguments)
  local output = harness.with_file(code, function(path)
    local line = "LUA_PATH=%s LUAPERF_TOOL=%s luajit %s %s"
    local lua_path = support.quote(interpreter.path_with_luaperf())
    local tool = support.quote(interpreter.tool_location())
    local pipe <close> = assert(io.popen(line:format(lua_path, tool, path, arguments)))
    return pipe:read("a")
  end)
  local numbers = {}
  for word in output:gmatch("%S+") do
    table.insert(numbers, (assert(tonumber(word), output)))
  end
  return table.unpack(numbers)
end

local function with_luajit(measure)
  return function()
    if not programs.find("luajit") then
      return nil, "luajit is not installed"
    end
    return measure()
  end
end

local function shares_figure(tier)
  return {
    name = "LuaJIT profile: shares of 60, 30 and 10%, " .. tier,
    target = "each within 2 points",
    measure = with_luajit(function()
      local large, medium, small = numbers_from(SHARES, tier .. " luaperf")
      local worst = math.max(math.abs(large - 60), math.abs(medium - 30), math.abs(small - 10))
      local form = "%.1f, %.1f and %.1f%%; jit.p: %d, %d and %d%%"
      return worst <= 2, form:format(large, medium, small, numbers_from(SHARES, tier .. " jit.p"))
    end),
  }
end

return {
  shares_figure("compiled"),
  shares_figure("interpreted"),
  {
    name = "LuaJIT profile: slowdown of dkjson",
    target = "at most 1.05×",
    measure = with_luajit(function()
      local dkjson = assert(package.searchpath("dkjson", package.path))
      local slowdown = numbers_from(SLOWDOWN, support.quote(dkjson))
      return slowdown <= 1.05, ("%.3f×"):format(slowdown)
    end),
  },
}
