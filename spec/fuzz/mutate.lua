-- Usage: mutate.lua SECONDS SEED. Gives each parser that is written in Lua damaged copies of sound input. It
-- may refuse one in words, but Lua itself must never raise.
local core = require "luaperf.core"
local parsers = require "spec.fuzz.parsers"
local random = require "luaperf.util.random"
local text = require "luaperf.util.text"

local seconds, seed = tonumber(arg[1]), math.tointeger(tonumber(arg[2]))

-- stylua: ignore
local TOKENS = {
  "null", "true", "false", "0", "-1", "0.5", "1e308", "-1e308", "1e-320", "NaN", "Infinity", "9007199254740993",
  "9223372036854775807", '""', '"x"', '"\\u0000"', "[]", "{}", "[1]", "[[]]", '{"a":1}', "\0", "\xff", "\n", ",", "%", "/",
}

local function mutate(input, draw)
  local function upto(count)
    return 1 + math.floor(draw() * count)
  end
  local at, kind = upto(#input), upto(10)
  local to = math.min(at + upto(12) - 1, #input)
  if kind <= 5 then
    -- Most changes of a byte only break the syntax, so half replace a whole value.
    local patterns = { ':()"[^"]*"()', ":()[-%d][%d.e]*()", "()%b[]()", "()%b{}()", "()%w+()" }
    local from, after = input:match(patterns[kind], at)
    return from and input:sub(1, from - 1) .. TOKENS[upto(#TOKENS)] .. input:sub(after) or input
  elseif kind == 6 then
    return input:sub(1, at - 1) .. string.char(upto(256) - 1) .. input:sub(at + 1)
  elseif kind == 7 then
    return input:sub(1, at - 1)
      .. input:sub(select(2, input:find('^.-"[^"]*":[^,{[]*,', at)) and input:find(",", at) + 1 or to + 1)
  elseif kind == 8 then
    return input:sub(1, at) .. input:sub(upto(#input)):sub(1, upto(60)) .. input:sub(at + 1)
  end
  return kind == 9 and input:sub(1, at - 1) .. input:sub(to + 1) or input:sub(1, draw() < 0.2 and at or -1)
end

local failures = 0
for _, name in ipairs(text.keys(parsers)) do
  local parser, draw, tries, refused, seen = parsers[name], random.new(seed), 0, 0, {}
  local deadline_ns = core.now() + seconds * 1e9
  for _, sound in ipairs(parser.seeds) do
    parser.parse(sound)
  end
  while core.now() < deadline_ns do
    local input = parser.seeds[tries % #parser.seeds + 1]
    for _ = 0, math.floor(draw() ^ 2 * 4) do
      input = mutate(input, draw)
    end
    local accepted, problem = pcall(parser.parse, input)
    local place = not accepted and tostring(problem):match("luaperf/[%w/_]+%.lua:%d+:")
    tries, refused = tries + 1, refused + (accepted and 0 or 1)
    if place and not seen[place] then
      seen[place], failures = true, failures + 1
      print(("FAILED %s, try %d: %s\n  on %q"):format(name, tries, problem, input:sub(1, 3000)))
    end
  end
  print(("%s: %d tries, %d refused"):format(name, tries, refused))
end
os.exit(failures == 0, true)
