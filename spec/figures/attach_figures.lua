-- Measures what sampling from outside costs its target, and how true and how quick it is.
local attach = require "luaperf.runtime.attach"
local attaching = require "spec.support.attaching"
local cjson = require "cjson"
local core = require "luaperf.core"
local profiling = require "spec.support.profiling"
local programs = require "luaperf.agent.programs"
local quantile = require "luaperf.util.quantile"
local support = require "spec.support"
local tables = require "luaperf.util.tables"

local LUA = support.quote(support.lua)
local ATTACHMENTS = 10
local UNTIMED_PAIRS = 10
local TIMED_PAIRS = 30

-- Returns a figure's `measure` that can use the tests' scratch directory.
local function with_scratch(measure, ...)
  local arguments = { ... }
  return function()
    local met, words
    support.isolated(function()
      met, words = measure(table.unpack(arguments))
    end)()
    return met, words
  end
end

-- Lua code that defines `work`, in which dkjson decodes and encodes a document. It runs on every Lua.
local DKJSON = [[
package.path = package.path .. ";/usr/share/lua/5.4/?.lua"
local dkjson = require "dkjson"
local records = {}
for i = 1, 200 do
  records[i] = { id = i, name = "record " .. i, tags = { "a", "b\n" }, score = i / 7, ok = i % 2 == 0 }
end
local document = dkjson.encode(records)
local function work() dkjson.encode((dkjson.decode(document))) end
]]

-- For each line that it reads, this does the work for about 50 ms, and writes how long that took.
local TIMED_WORK = DKJSON
  .. [[
local now = require("luaperf.core").now
local times = assert(io.open("times" .. ..., "w"))
print("ready") io.stdout:flush()
for _ in io.lines("cues" .. ...) do
  local started_ns = now()
  for _ = 1, 10 do work() end
  times:write(now() - started_ns):flush()
end]]

local function start_timed_target(name)
  local cues = assert(core.fifo(support.path("cues" .. name)))
  local times = assert(core.fifo(support.path("times" .. name)))
  support.after(function()
    cues:close()
    times:close()
  end)
  return { pid = attaching.start(TIMED_WORK, name).pid, cues = cues, times = times }
end

-- Has a target work once, and returns how long that took.
local function turn(target, attachment)
  target.cues:write("\n")
  local reply = ""
  while reply == "" do
    reply = target.times:read(core.now() + 20000000)
    attachment:poll()
  end
  return tonumber(reply)
end

-- Two targets work in turn while one of them is sampled, and then the other. The first turns of each attachment are not
-- timed, because it then reads the program's symbols and names.
local function slowdown_figure(rate, most)
  local targets = { start_timed_target("a"), start_timed_target("b") }
  local ratios = { {}, {} }
  for round = 1, ATTACHMENTS do
    local sampled = round % 2 + 1
    local attachment <close> = assert(attach.open({ pid = targets[sampled].pid, rate = rate }))
    attachment.session:start()
    for pair = 1, UNTIMED_PAIRS + TIMED_PAIRS do
      local ratio = turn(targets[sampled], attachment) / turn(targets[3 - sampled], attachment)
      if pair > UNTIMED_PAIRS then
        table.insert(ratios[sampled], ratio)
      end
    end
  end
  local slowdown = 100 * (math.sqrt(quantile.median(ratios[1]) * quantile.median(ratios[2])) - 1)
  return slowdown <= most, ("%+.1f%%"):format(slowdown)
end

local function installed_luas()
  return tables.filter(
    { "lua5.1", "lua5.2", "lua5.3", "lua5.4", "lua5.5", "luajit", "luajit -joff" },
    function(lua)
      return programs.find(lua:match("%S+")) ~= nil
    end
  )
end

local function shares_figure(command, most)
  support.write("shares.lua", attaching.SHARES)
  local worst = 0
  local words = {}
  for _, lua in ipairs(installed_luas()) do
    -- Without registers, LuaJIT's interpreter has no stack, and the profile says so.
    if command == support.command or not lua:find("joff") then
      local profile = attaching.profile(("--rate 500 -- %s shares.lua 3 20"):format(lua), command)
      local miss = 0
      for name, share in pairs({ sixty = 60, thirty = 30, ten = 10 }) do
        miss = math.max(miss, math.abs(100 * profiling.share(profile, name) - share))
      end
      worst = math.max(worst, miss)
      table.insert(words, ("%s %.1f"):format(lua, miss))
    end
  end
  return worst <= most, "at worst, in points: " .. table.concat(words, ", ")
end

-- This writes each caller and callee that a hook sees, where a Lua function is its line and a C function its name.
local RECORD_CALLS = [[
local names, calls = {}, {}
for name, fn in pairs(_G) do names[fn] = name end
for _, library in ipairs({ "debug", "string", "table", "math" }) do
  for name, fn in pairs(_G[library]) do names[fn] = library .. "." .. name end
end
names[pairs({})] = "next"
names[ipairs({})], names[(""):gmatch("")] = "ipairs iterator", "string.gmatch iterator"
local dkjson_source = debug.getinfo(dkjson.encode).source
local function label(level)
  local info = debug.getinfo(level, "Sf")
  while info and info.what == "tail" do level = level + 1 info = debug.getinfo(level, "Sf") end
  return info and (info.source ~= dkjson_source and names[info.func] or info.linedefined) or ""
end
if jit then jit.off() jit.flush() end
local seen = {}
debug.sethook(function()
  -- Lua 5.1 makes a tail call look like a plain one at first, so the stack is also noted at each line.
  seen[label(4) .. ">" .. label(3)] = true
end, "cl")
work()
debug.sethook()
for call in pairs(seen) do calls[#calls + 1] = call end
io.write(dkjson.encode(calls))]]

-- Returns the samples that have a call within dkjson which a hook never sees.
local function impossible_samples(profile, possible)
  local count = 0
  for _, stack in ipairs(profile.stacks) do
    for depth = 2, #stack.frames do
      local caller = profile.functions[stack.frames[depth - 1] + 1]
      local callee = profile.functions[stack.frames[depth] + 1]
      local is_in_dkjson = caller.source:find("dkjson") and caller.line > 0
      local is_call = callee.kind == "lua" or (callee.source == "[C]" and not callee.name:find("^require"))
      local call = ("%d>%s"):format(
        caller.line,
        callee.kind == "lua" and ("%d"):format(callee.line) or callee.name
      )
      if is_in_dkjson and is_call and not possible[call] and stack.samples > 0 then
        count = count + stack.samples
        io.stderr:write("a call that a hook does not see: ", caller.name, " > ", callee.name, "\n")
      end
    end
  end
  return count
end

local function dkjson_figure()
  support.write("calls.lua", DKJSON .. RECORD_CALLS)
  support.write("work.lua", DKJSON .. "print('ready') io.stdout:flush() while true do work() end")
  local is_met = true
  local words = {}
  for _, lua in ipairs(installed_luas()) do
    local possible = tables.set(cjson.decode(support.output(lua .. " calls.lua")))
    local target = support.start("exec " .. lua .. " work.lua")
    support.eventually("the target", function()
      return target.stdout() ~= ""
    end)
    local profile = attaching.profile(("--rate 1000 --duration 3s --pid %d"):format(target.process:pid()))
    target.process:close()
    local unknown = 100
      * (profiling.all_named(profile, "(unknown)")[1] or { total = 0 }).total
      / profile.total
    local impossible = impossible_samples(profile, possible)
    is_met = is_met and unknown < 2 and impossible == 0
    table.insert(words, ("%s %.1f%% and %d"):format(lua, unknown, impossible))
  end
  return is_met, table.concat(words, ", ")
end

local function harm_figure()
  support.write("calls.lua", "print('cut short', require('embedding').wait_and_write(50000))")
  local counts = {}
  for i, command in ipairs({ support.command, attaching.WITHOUT_PERF }) do
    local _, result = attaching.profile("--mode wall --rate 5000 -- " .. LUA .. " calls.lua", command)
    counts[i] = tonumber(result.stderr:match("cut short\t(%d+)"))
  end
  return counts[1] + counts[2] == 0, ("%d with perf events, and %d without"):format(table.unpack(counts))
end

local function median_ms(run)
  local times = {}
  for i = 1, 11 do
    local started_ns = core.now()
    run()
    times[i] = (core.now() - started_ns) / 1e6
  end
  return quantile.median(times)
end

local function dump_ms(target)
  return median_ms(function()
    support.output(("exec %s dump --pid %d"):format(support.command, target.pid))
  end)
end

local function dump_figure()
  local busy = attaching.start(attaching.SHARES, "1000")
  local busy_ms = dump_ms(busy)
  local first_ms = median_ms(function()
    local attachment <close> = assert(attach.open({ pid = busy.pid, rate = 100 }))
    attachment.session:start()
    attachment:wait(nil, function()
      return attachment.session:origins()[1].lua
    end)
  end)
  busy.process:close()
  local blocked_ms = dump_ms(attaching.start("print('ready') io.stdout:flush() require('probe').nap(1e12)"))
  local words = "dump %.0f ms if busy and %.0f ms if blocked; the first sample %.0f ms"
  return math.max(busy_ms, blocked_ms, first_ms) <= 100, words:format(busy_ms, blocked_ms, first_ms)
end

-- A search ends at the first Lua state, so the target is one that has none.
local function search_figure()
  support.needs_program("perl")
  local job = support.start(
    [[exec perl -e '$| = 1; @a = map { [$_, "x" x 300] } 1 .. 2e6; print "ready\n"; sleep 1000']]
  )
  support.eventually("the target", function()
    return job.stdout() ~= ""
  end)
  local pid = job.process:pid()
  local attachment <close> = assert(attach.open({ pid = pid, rate = 1 }))
  local inspector <close> = attachment.session:inspect(pid, 0)
  local seconds = median_ms(function()
    assert(not inspector:find_lua())
  end) / 1000
  local gigabytes = require("spec.figures.harness").status_kb(pid, "VmRSS") * 1024 / 1e9
  return seconds / gigabytes <= 0.5,
    ("%.2f s for each GB, over %.1f GB"):format(seconds / gigabytes, gigabytes)
end

return {
  {
    name = "from outside: slowdown of dkjson at 100 samples a second",
    target = "at most 1%",
    measure = with_scratch(slowdown_figure, 100, 1),
  },
  {
    name = "from outside: slowdown of dkjson at 500 samples a second",
    target = "at most 3%",
    measure = with_scratch(slowdown_figure, 500, 3),
  },
  {
    name = "from outside: shares of 60, 30 and 10% with perf events",
    target = "each within 2 points",
    measure = with_scratch(shares_figure, support.command, 2),
  },
  {
    name = "from outside: shares of 60, 30 and 10% without perf events",
    target = "each within 4 points",
    measure = with_scratch(shares_figure, attaching.WITHOUT_PERF, 4),
  },
  {
    name = "from outside: unknown stacks and impossible calls in dkjson",
    target = "under 2%, and none",
    measure = with_scratch(dkjson_figure),
  },
  {
    name = "from outside: waits and writes that are cut short",
    target = "none in 100,000 calls",
    measure = with_scratch(harm_figure),
  },
  {
    name = "from outside: dump, and the first sample",
    target = "100 ms",
    measure = with_scratch(dump_figure),
  },
  {
    name = "from outside: searching memory",
    target = "0.5 s for each GB",
    measure = with_scratch(search_figure),
  },
}
