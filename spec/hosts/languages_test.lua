-- Tests the profiler on programs that are written in Go and C++.
local lu = require "luaunit"
local reading = require "spec.support.reading"
local support = require "spec.support"

local T = {}

local INCLUDE = "-I" .. assert(os.getenv("LUA_INCDIR"))

local PRELUDE = [[
  local perf = require "luaperf"
  local profiling = require "spec.support.profiling"
]]

local function source(name)
  return support.quote(support.root .. "/spec/hosts/" .. name)
end

-- Runs a script in the program `host`. One that hangs in a signal handler can only be killed.
local function run_in_host(script)
  support.write("script.lua", PRELUDE .. script)
  return support.shell("exec timeout -s KILL 20 ./host script.lua")
end

function T.go_goes_on_collecting_and_its_own_stacks_may_be_sampled()
  local build = "CC=gcc CGO_ENABLED=1 CGO_CFLAGS=%s go build -o host %s"
  support.output(build:format(support.quote(INCLUDE), source("collecting.go")))
  local result = run_in_host([[
    local function in_lua() profiling.burn(20) end
    local function in_go() spin_in_go(20) end
    for _, mode in ipairs({ "cpu", "wall" }) do
      local profile = perf.profile(function()
        local awaited = collections() + 20
        for round = 1, math.huge do
          in_lua()
          in_go()
          if round >= 20 and collections() >= awaited then break end
        end
      end, { mode = mode, rate = 10000 })
      assert(profile.samples > 50, tostring(profile))
      assert(profiling.share(profile, "in_lua") > 0.1, tostring(profile))
      assert(profiling.share(profile, "in_go") > 0.05, tostring(profile))
    end]])
  lu.assertEquals(result, { status = 0, stdout = "all collections ended\n", stderr = "" })
end

local WITH_A_LARGE_HEAP = [[
package main

var kept []*[64]int

func main() {
  for i := 0; i < 200000; i++ { kept = append(kept, new([64]int)) }
  done := make(chan int)
  go func() {
    x := 0
    for i := 0; i < 200000000; i++ { x = (x + i) % 7 }
    done <- x
  }()
  <-done
}]]

function T.the_heap_of_go_is_not_searched_as_a_stack()
  support.write("heap.go", WITH_A_LARGE_HEAP)
  support.output("CGO_ENABLED=0 go build -o heap heap.go")
  support.write(
    "both.sh",
    ("./heap; %s -e 'repeat until os.clock() > 0.1'"):format(support.quote(support.lua))
  )
  local profile = reading.profile_of(support.command .. " profile -o profile.json -- sh both.sh")
  reading.assert_share(profile, "^%(program heap%)$", 0.5, 1)
  lu.assertTrue(profile.known > 0.6 * profile.total)
end

function T.cpp_may_throw_with_a_registered_unwind_table()
  support.output(("g++ -O2 %s %s -o host -llua5.4"):format(support.quote(INCLUDE), source("throwing.cc")))
  local result = run_in_host([[
    local profile = perf.profile(profiling.keep_calling, { rate = 10000 }, 1000, throw_and_catch, 1000)
    assert(profiling.share(profile, "throw_and_catch") > 0.8, tostring(profile))]])
  lu.assertEquals(result, { status = 0, stdout = "", stderr = "" })
end

return T
