-- What is public stays, nothing becomes so by accident, and imports run one way.
local fs = require "luaperf.util.fs"
local lu = require "luaunit"
local support = require "spec.support"
local text = require "luaperf.util.text"

local T = {}

local function names(map)
  return (table.concat(text.keys(map), " "):gsub("__%w+ ", ""))
end

function T.the_public_names_are_these()
  local perf, trace = require "luaperf", require "luaperf.trace"
  local tracer <close> = trace.new()
  local counters <close> = assert(perf.counters("lua.bytes"))
  local RECORDING = "async_begin async_end call "
  lu.assertEquals(
    names(perf),
    "_VERSION backfill bench compare counters diff doctor list merge now periodic report run stat"
  )
  lu.assertEquals(
    names(trace),
    RECORDING .. "counter enter installed instant instrument leave new sender uninstall zone"
  )
  lu.assertEquals(
    names(getmetatable(tracer).__index),
    RECORDING
      .. "clear close counter disable dropped enable enabled enter events install instant json leave missing write zone"
  )
  lu.assertEquals(names(getmetatable(trace.sender(tracer))), "close dropped reset sending start update")
  lu.assertEquals(names(getmetatable(counters).__index), "close finish read reset start stop")
  lu.assertEquals(names(getmetatable(counters:read()).__index), "coverage missing")
end

function T.no_module_sets_a_global_or_imports_from_above()
  local ranks = {
    cli = 7,
    api = 6,
    web = 5,
    report = 4,
    bench = 4,
    worker = 3,
    trace = 2,
    results = 1,
    counters = 1,
    util = 0,
    core = -1,
  }
  local modules = {}
  for path in
    support
      .output("cd " .. support.quote(support.root) .. "; find lua/luaperf/*/ -name '*.lua'")
      :gmatch("[^\n]+")
  do
    local own = path:match("^lua/luaperf/(%a+)")
    for other in fs.read(path):gmatch('require[ (]"luaperf%.(%a+)') do
      lu.assertTrue(other == own or ranks[other] < ranks[own], path .. " imports " .. other)
    end
    modules[#modules + 1] = ranks[own]
        and ("require %q"):format((path:match("^lua/(.*)%.lua"):gsub("/init$", ""):gsub("/", ".")))
      or nil
  end
  local guard = 'setmetatable(_G, { __newindex = function(_, name) assert(name == "cjson", name) end })\n'
  lu.assertEquals(
    support.script(guard .. table.concat(modules, "\n")),
    { status = 0, stdout = "", stderr = "" }
  )
end

function T.each_command_has_help_that_fits_the_screen()
  local commands = 0
  for command in support.luaperf("--help").stdout:match("Commands:(.*)"):gmatch("\n   (%l+) ") do
    local help = support.output(support.command .. " help " .. command)
    lu.assertStrContains(help, "luaperf " .. command)
    lu.assertNil(help:match(("[^\n]"):rep(101)), command)
    commands = commands + 1
  end
  lu.assertEquals(commands, 14)
end

return T
