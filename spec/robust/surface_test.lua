-- Tests that public names stay, and that nothing becomes public by accident.
local lu = require "luaunit"
local support = require "spec.support"
local text = require "luaperf.util.text"

local T = {}

-- Returns the sorted keys of a table in one string, without the metamethods.
local function names(map)
  return (table.concat(text.keys(map), " "):gsub("__%w+ ", ""))
end

function T.the_public_names_are_these()
  local perf = require "luaperf"
  local trace = require "luaperf.trace"
  local tracer <close> = trace.new()
  local counters <close> = assert(perf.counters("lua.bytes"))
  local RECORDING = "async_begin async_end call "
  lu.assertEquals(
    names(perf),
    "_VERSION backfill bench bisect compare counters diff doctor heap list merge now periodic profile profiler report run stat"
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
  local profiler <close> = assert(perf.profiler())
  lu.assertEquals(names(getmetatable(profiler).__index), "close finish start stop")
  lu.assertEquals(names(getmetatable(profiler:finish()).__index), "write")
end

function T.each_command_has_help_that_fits_the_screen()
  local commands = 0
  local listing = support.luaperf("--help").stdout:match("Commands:(.*)")
  for command in listing:gmatch("\n   (%l+) ") do
    local help = support.output(support.command .. " help " .. command)
    lu.assertStrContains(help, "luaperf " .. command)
    lu.assertNil(help:match(("[^\n]"):rep(101)), command)
    commands = commands + 1
  end
  lu.assertEquals(commands, 21)
end

return T
