-- The trials on LuaJIT, where what is compiled is a matter of luck: harmless edits, changes of known size, and work of
-- known length.
local cjson = require "cjson"
local core = require "luaperf.core"
local fs = require "luaperf.util.fs"
local quantile = require "luaperf.util.quantile"
local random = require "luaperf.util.random"
local subprocess = require "luaperf.util.subprocess"
local tables = require "luaperf.util.tables"
local tools = require "spec.figures.accuracy.tools"

local M = {}

local ENTITIES = [[
local Vector = {}
Vector.__index = Vector
local function vector(x, y)
  return setmetatable({ x = x, y = y }, Vector)
end
function Vector.__add(a, b)
  return vector(a.x + b.x, a.y + b.y)
end
function Vector:scaled(factor)
  return vector(self.x * factor, self.y * factor)
end
local BEHAVIOURS = {
  function(entity) entity.speed = vector(entity.speed.y, -entity.speed.x) end,
  function(entity) entity.health = entity.health < 5 and 100 or entity.health - 1 end,
  function(entity) if entity.place.x > 50 then entity.place = vector(0, 0) end end,
}
local M = {}
function M.new(count)
  local world = {}
  for i = 1, count do
    world[i] = { place = vector(i, 0), speed = vector(1, i % 5), health = i, behave = BEHAVIOURS[i % 3 + 1] }
  end
  return world
end
function M.update(world)
  for _, entity in ipairs(world) do
    entity.place = entity.place + entity.speed:scaled(0.016)
    entity:behave()
  end
  return world
end
return M
]]

local TEMPLATE = [[
local ESCAPES = { ["<"] = "&lt;", [">"] = "&gt;", ["&"] = "&amp;" }
local function escape(text)
  return (tostring(text):gsub("[<>&]", ESCAPES))
end
local M = {}
function M.render(rows)
  local parts = {}
  for i, row in ipairs(rows) do
    parts[#parts + 1] = ("<tr class=%q>"):format(i % 2 == 0 and "even" or "odd")
    for _, cell in ipairs(row) do
      parts[#parts + 1] = "<td>" .. escape(cell) .. "</td>"
    end
  end
  return table.concat(parts)
end
return M
]]

-- Each case makes the number of calls that the module `repeats` gives. One call takes 3 to 15 µs.
local SPEC = [[
local repeats = require "repeats"
local function case(name, setup, work)
  local function run(input)
    local result
    for _ = 1, repeats do
      result = work(input)
    end
    return result
  end
  return { name = name, setup = setup, run = repeats == 1 and work or run }
end
local dkjson, argparse = require "dkjson", require "argparse"
local entities, template = require "entities", require "template"
return {
  case("dkjson", function()
    return '{"id":17,"tags":["new","open"],"score":2.5,"owner":{"name":"a b","admin":false}}'
  end, function(text)
    return dkjson.encode((dkjson.decode(text)))
  end),
  case("argparse", function()
    local parser = argparse("copy")
    parser:argument("input")
    parser:option("-o --output")
    parser:flag("-v"):count("*")
    return parser
  end, function(parser)
    return parser:parse({ "in.txt", "-o", "out.txt", "-vv" })
  end),
  case("entities", function() return entities.new(50) end, entities.update),
  case("template", function()
    return { { 1, "a < b", 2.5 }, { 2, "plain", 7 }, { 3, "x & y", 0 }, { 4, "last", 12 } }
  end, template.render),
}]]

local NAMES = { "dkjson", "argparse", "entities", "template" }

local function libraries()
  local function installed(name)
    return assert(fs.read(assert(package.searchpath(name, package.path))))
  end
  return {
    dkjson = installed("dkjson"),
    argparse = installed("argparse"),
    entities = ENTITIES,
    template = TEMPLATE,
  }
end

-- Each returns code that changes no cost, to go before a library's own. All move the library's functions in memory.
local PREFIXES = {
  function(size)
    return ("-- A comment.\n"):rep(10 * size)
  end,
  function(size)
    return ("do local function unused(x) return { %s } end end\n"):format(("x, 'text', "):rep(size))
  end,
  function(size)
    return ("do local function unused(x) return x + 1 end end\n"):rep(size)
  end,
}

-- Compares the libraries with an edited copy. Returns the comparison of each one's time, and the seconds of the command.
local function compare(draw, base_repeats, head_repeats, ...)
  local files = { ["spec.lua"] = SPEC }
  for name, source in pairs(libraries()) do
    local prefix = PREFIXES[math.ceil(draw() * #PREFIXES)](math.ceil(draw() * 30))
    files["base/" .. name .. ".lua"] = source
    files["head/" .. name .. ".lua"] = prefix .. source
  end
  files["base/repeats.lua"] = "return " .. base_repeats
  files["head/repeats.lua"] = "return " .. head_repeats
  tools.write_files(files)
  local started_ns = core.now()
  local status = tools.status("--lua=luajit", "--no-profile", ...)
  local seconds = (core.now() - started_ns) / 1e9
  local run = cjson.decode(fs.read(tools.directory .. "/compare.json"))
  for name in pairs(files) do
    os.remove(tools.directory .. "/" .. name)
  end
  local by_name = {}
  for _, comparison in ipairs(run.comparisons) do
    by_name[comparison.benchmark_name] = comparison.metric == "runtime" and comparison
      or by_name[comparison.benchmark_name]
  end
  return by_name, seconds, status, run
end

-- Runs `count` comparisons of the four libraries, in which head makes `head_repeats` calls for every `base_repeats`.
function M.compare(count, base_repeats, head_repeats, seconds_each)
  local draw = random.new()
  local all = {}
  for trial = 1, count do
    all[trial] = compare(draw, base_repeats, head_repeats, "--time=" .. seconds_each)
  end
  for _, name in ipairs(NAMES) do
    local tally = { slower = 0, faster = 0 }
    local ratios = {}
    local margins = {}
    for trial, comparison in ipairs(tables.column(all, name)) do
      tally[comparison.verdict] = (tally[comparison.verdict] or 0) + 1
      ratios[trial] = comparison.ratio
      margins[trial] = (comparison.high - comparison.low) / 2
    end
    local line = "  %-10s %3d trials: %3d slower, %3d faster; median %+5.2f%% ± %.1f%%"
    print(
      line:format(
        name,
        count,
        tally.slower,
        tally.faster,
        100 * (quantile.median(ratios) - 1),
        100 * quantile.median(margins)
      )
    )
  end
end

-- Runs `count` default gates at 5% over harmless edits of the four libraries.
function M.gate(count)
  local draw = random.new()
  local failed = 0
  local seconds = {}
  for trial = 1, count do
    local _, status, run
    _, seconds[trial], status, run = compare(draw, 1, 1, "--fail-over=5%")
    if status ~= 0 then
      failed = failed + 1
      print("    " .. table.concat(tables.join(run.gate.regressions, run.gate.problems), "; "))
    end
  end
  print(
    ("  %d gates: %d with a status other than 0; %.1f s each"):format(count, failed, quantile.median(seconds))
  )
end

-- Each work is a function of a number.
local WORKS = [[
local function sum_of(terms)
  return function(x)
    local sum = 0
    for i = 1, terms do
      sum = sum * 0.5 + math.sqrt(i + x)
    end
    return sum
  end
end
local inputs = {}
for i = 0, 63 do
  inputs[i] = 1 + i / 100
end
local works = { ["15 ns"] = function(x) return math.sin(x) * math.exp(x) end, ["2 µs"] = sum_of(800), ["200 µs"] = sum_of(80000) }
return { works = works, inputs = inputs }]]

local KNOWN_SPEC = [[
local known = require "known"
local work, inputs = known.works[os.getenv("WORK")], known.inputs
local function setup() return { x = inputs[32], turn = 0 } end
return {
  { name = "constant", setup = setup, run = function(state) return work(state.x) end },
  { name = "varying", setup = setup, run = function(state)
    state.turn = bit.band(state.turn + 1, 63)
    return work(inputs[state.turn])
  end },
}]]

-- Prints the nanoseconds of a call in a loop that has another input in each turn and uses every result. No work can be
-- moved out of that.
local TRUTH = [[
local known = require "known"
local work, inputs = known.works[os.getenv("WORK")], known.inputs
local calls, sum, seconds = 64, 0, 0
while seconds < 0.1 do
  calls = 2 * calls
  local started = os.clock()
  for i = 1, calls do
    sum = sum + work(inputs[bit.band(i, 63)])
  end
  seconds = os.clock() - started
end
io.write(seconds / calls * 1e9, " ", sum)]]

-- Sets luaperf's figure of each work against that loop, in `count` turns.
function M.known_work(count)
  tools.write_files({ ["known.lua"] = WORKS, ["known_spec.lua"] = KNOWN_SPEC, ["truth.lua"] = TRUTH })
  for _, work in ipairs({ "15 ns", "2 µs", "200 µs" }) do
    local function output(...)
      return assert(subprocess.capture(tables.join({ "env", "WORK=" .. work }, ...), tools.directory))
    end
    local truths = {}
    local ratios = { constant = {}, varying = {} }
    for turn = 1, count do
      truths[turn] = tonumber(output({ "luajit", "truth.lua" }):match("^%S+"))
      local json =
        output(tools.command(), { "run", "known_spec.lua", "--lua=luajit", "--time=0.3", "--format=json" })
      for _, entry in ipairs(cjson.decode(json).benchmarks) do
        ratios[entry.benchmark_name][turn] = entry.summary.runtime.value / truths[turn]
      end
    end
    local function error_of(name)
      return 100 * (quantile.median(ratios[name]) - 1)
    end
    local line = "  %-7s truly %.1f ns: %+.1f%% on a constant input, %+.1f%% on varying ones"
    print(line:format(work, quantile.median(truths), error_of("constant"), error_of("varying")))
  end
end

return M
