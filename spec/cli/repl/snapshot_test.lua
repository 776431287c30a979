-- Tests that a copy of the prompt's variables has the same shape and behaviour as the original.
local lu = require "luaunit"
local support = require "spec.support"

local T = {}

-- Restoring changes the globals, so each test is a script. Its `copy_of` gives the copy of the global `x`.
local PRELUDE = [[
local environment = require("luaperf.cli.repl.environment").record()
local function copy_of(value)
  x = value
  local benchmark = { run = function() return x end }
  local snapshot = assert(require("luaperf.cli.repl.snapshot").take(benchmark, environment))
  assert(require("luaperf.core").replace_file("snapshot", snapshot.data))
  x = nil
  local copy = require("luaperf.agent.snapshot").restore("snapshot")[1].run()
  setmetatable(_G, nil)
  return copy
end
]]

local function check(code)
  local result = support.script(PRELUDE .. code)
  lu.assertEquals(result.stderr, "")
  lu.assertEquals(result.status, 0)
end

function T.random_graphs_keep_their_shape()
  check([[
    local function assert_alike(a, b, copies)
      if type(a) ~= "table" then
        assert(a == b and math.type(a) == math.type(b))
      elseif copies[a] then
        assert(rawequal(copies[a], b))
      else
        assert(not rawequal(a, b))
        copies[a] = b
        for key, value in next, a do assert_alike(value, rawget(b, key), copies) end
        for key in next, b do assert(rawget(a, key) ~= nil) end
        assert_alike(getmetatable(a), getmetatable(b), copies)
      end
    end
    local LEAVES = { true, false, 0, 1, 1.0, 2.5, math.mininteger, math.huge, "", "a\0\xff", ("x"):rep(41), print }
    for seed = 1, 50 do
      math.randomseed(seed)
      local nodes = {}
      for i = 1, 20 do nodes[i] = {} end
      local function any(list) return list[math.random(#list)] end
      for _ = 1, 100 do
        any(nodes)[any(LEAVES)] = any(any({ nodes, LEAVES }))
      end
      setmetatable(any(nodes), any(nodes))
      assert_alike(nodes, copy_of(nodes), {})
    end
  ]])
end

function T.functions_that_shared_an_upvalue_still_do()
  check([[
    local count = 5
    local copy = copy_of({ add = function() count = count + 1 end, get = function() return count end })
    copy.add()
    assert(copy.get() == 6 and count == 5)
  ]])
end

function T.equal_long_strings_stay_one_or_two_because_comparing_them_costs_accordingly()
  check([[
    local long = ("x"):rep(100)
    local copy = copy_of({ long, long, ("x"):rep(100) })
    local function address(i) return ("%p"):format(copy[i]) end
    assert(address(1) == address(2) and address(1) ~= address(3))
  ]])
end

function T.a_long_chain_does_not_overflow_the_stack()
  check([[
    local chain
    for _ = 1, 20000 do chain = { chain } end
    local copy, length = copy_of(chain), 0
    while copy do copy, length = copy[1], length + 1 end
    assert(length == 20000)
  ]])
end

return T
