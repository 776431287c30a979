-- Usage: mutate.lua SECONDS SEED [TEXT]. Gives each parser that is written in Lua, and whose name has the text,
-- damaged copies of sound input. A parser may refuse one with a message, but it must never fail with an error from
-- Lua itself.
local core = require "luaperf.core"
local parsers = require "spec.fuzz.parsers"
local random = require "luaperf.util.random"
local text = require "luaperf.util.text"

local seconds = tonumber(arg[1])
local seed = math.tointeger(tonumber(arg[2]))

-- stylua: ignore
local TOKENS = {
  "null", "true", "false", "0", "-1", "0.5", "1e308", "-1e308", "1e-320", "NaN", "Infinity", "9007199254740993",
  "9223372036854775807", '""', '"x"', '"\\u0000"', "[]", "{}", "[1]", "[[]]", '{"a":1}', "\0", "\xff", "\n", ",", "%", "/",
}

-- Returns the input with the bytes from `first` to `last` replaced.
local function splice(input, first, last, replacement)
  return input:sub(1, first - 1) .. replacement .. input:sub(last + 1)
end

-- Returns a mutation that replaces the next match of a pattern. The pattern captures the match's two ends.
local function replacing(pattern)
  return function(input, at, up_to)
    local first, after = input:match(pattern, at)
    if not first then
      return input
    end
    return splice(input, first, after - 1, TOKENS[up_to(#TOKENS)])
  end
end

local function change_a_byte(input, at, up_to)
  return splice(input, at, at, string.char(up_to(256) - 1))
end

local function delete_some_bytes(input, at, up_to)
  return splice(input, at, at + up_to(12) - 1, "")
end

local function delete_up_to_a_comma(input, at, up_to)
  local is_before_a_field = input:find('"[^"]*":[^,{[]*,', at)
  if not is_before_a_field then
    return delete_some_bytes(input, at, up_to)
  end
  return splice(input, at, input:find(",", at), "")
end

local function repeat_some_bytes(input, at, up_to)
  local copied = input:sub(up_to(#input)):sub(1, up_to(60))
  return splice(input, at + 1, at, copied)
end

local function sometimes_cut_off(input, at, up_to)
  return up_to(5) == 1 and input:sub(1, at) or input
end

-- Each takes the input, a position in it, and a function that draws a whole number from 1 up to a limit.
-- Most changes of a byte only break the syntax, so half of the mutations replace a whole value.
local MUTATIONS = {
  replacing(':()"[^"]*"()'),
  replacing(":()[-%d][%d.e]*()"),
  replacing("()%b[]()"),
  replacing("()%b{}()"),
  replacing("()%w+()"),
  change_a_byte,
  delete_up_to_a_comma,
  repeat_some_bytes,
  delete_some_bytes,
  sometimes_cut_off,
}

-- Returns the input after one to four mutations.
local function damaged(input, draw)
  local function up_to(limit)
    return 1 + math.floor(draw() * limit)
  end
  for _ = 0, math.floor(draw() ^ 2 * 4) do
    local mutation = MUTATIONS[up_to(#MUTATIONS)]
    input = mutation(input, up_to(#input), up_to)
  end
  return input
end

-- Returns the number of places in luaperf's code at which Lua raised an error.
local function fuzz(name, parser)
  for _, sound in ipairs(parser.seeds) do
    parser.parse(sound)
  end
  local draw = random.new(seed)
  local deadline_ns = core.now() + seconds * 1e9
  local tries = 0
  local refused = 0
  local failed_places = {}
  while core.now() < deadline_ns do
    local input = damaged(parser.seeds[tries % #parser.seeds + 1], draw)
    local accepted, problem = pcall(parser.parse, input)
    tries = tries + 1
    if not accepted then
      refused = refused + 1
      local place = tostring(problem):match("luaperf/[%w/_]+%.lua:%d+:")
      if place and not failed_places[place] then
        failed_places[place] = true
        print(("FAILED %s, try %d: %s\n  on %q"):format(name, tries, problem, input:sub(1, 3000)))
      end
    end
  end
  print(("%s: %d tries, %d refused"):format(name, tries, refused))
  return #text.keys(failed_places)
end

local failures = 0
for _, name in ipairs(text.keys(parsers)) do
  if name:find(arg[3] or "", 1, true) then
    failures = failures + fuzz(name, parsers[name])
  end
end
os.exit(failures == 0, true)
