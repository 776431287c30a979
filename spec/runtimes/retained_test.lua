-- Tests the mode retained on each runtime.
local holding = require "spec.support.holding"
local lu = require "luaunit"
local runtimes = require "spec.support.runtimes"
local support = require "spec.support"

local T = {}

for name, test in pairs(holding.TESTS) do
  T[name] = function(runtime)
    test(runtime.program)
  end
end

-- Lua never writes to the padding in its objects, and one version has a field where another has padding. glibc fills
-- each new block with the complement of MALLOC_PERTURB_, unless the block comes from its cache.
function T.the_layout_is_found_whatever_unwritten_bytes_hold(runtime)
  support.write("s.lua", "items = { ('x'):rep(100000) }")
  local line =
    "GLIBC_TUNABLES=glibc.malloc.tcache_count=0 MALLOC_PERTURB_=%d %s profile --mode retained --lua %s s.lua"
  for _, byte in ipairs({ 0, 1, #"_LOADED", 8, 254 }) do
    local result = support.shell(line:format(255 - byte, support.command, runtime.program))
    lu.assertEquals(result.status, 0, result.stderr)
    lu.assertStrContains(result.stdout .. result.stderr, "items")
  end
end

local suite = runtimes.for_each(T, function(runtime)
  return not runtime.is_host
end)

local Anywhere = {}

function Anywhere.the_library_takes_a_snapshot(runtime)
  support.write(
    "s.lua",
    [[
    local kept = {}
    for i = 1, 5000 do kept[i] = ("x"):rep(1000) .. i end
    io.stdout:write(tostring(assert(require("luaperf").heap())), #kept)]]
  )
  local result = support.luaperf(("stat --lua %s -o counts.json s.lua"):format(runtime.program))
  lu.assertEquals(result.status, 0, result.stderr)
  lu.assertStrMatches(
    result.stdout .. result.stderr,
    ".*held by\n[^\n]* [45],%d%d%d  main chunk of s%.lua, local kept%[%*%]\n.*"
  )
end

for name, test in pairs(runtimes.for_each(Anywhere)) do
  suite[name] = test
end

return suite
