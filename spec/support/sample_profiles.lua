-- Profiles with known costs, for the tests of the pages and of the files for other viewers.
local build = require "luaperf.profile.build"
local profile = require "luaperf.profile"

local M = {}

local MS = 1000000

local PARSER = [[
local M = {}

local function skip_space(text, at)
  return text:find("%S", at)
end

local function parse_string(text, at)
  local stop = text:find('"', at + 1, true)
  local raw = text:sub(at + 1, stop - 1)
  return raw:gsub("\\(.)", "%1"), stop + 1
end

local function HELPER
end

function M.decode(text)
  local at = skip_space(text, 1)
  return parse_string(text, at)
end

return M
]]

local HELPERS = {
  base = "count_lines(text)\n  return select(2, text:gsub('\\n', ''))",
  head = "check_depth(depth)\n  if depth > 200 then error('too deep') end",
}

-- Returns the profile of a small parser. In "base" it takes 1 s, of which parse_string's own cost is 400 ms.
-- In "head" that is 900 ms, all lines are two further down, count_lines is gone, and check_depth is new.
-- The source is written to `directory`.
function M.parser(directory, side)
  local path = directory .. "/parser.lua"
  local is_head = side == "head"
  local moved = is_head and 2 or 0
  local source = ("\n"):rep(moved) .. PARSER:gsub("HELPER", HELPERS[side])
  assert(io.open(path, "w")):write(source):close()

  local function defined(line, last_line)
    return { kind = "lua", chunk = "@" .. path, line = line + moved, last_line = last_line + moved }
  end
  local function stack(frames, line, ms)
    return { frames = frames, line = line + moved, value = ms * MS, samples = ms }
  end
  local recording = {
    mode = "cpu",
    rate = 1000,
    functions = {
      defined(17, 20),
      defined(7, 11),
      defined(3, 5),
      defined(13, 15),
      { kind = "c", stored_name = "string.gsub" },
      { kind = "collector" },
    },
    stacks = {
      stack({ 1 }, 18, 30),
      stack({ 1, 2 }, 8, 100),
      stack({ 1, 2 }, 9, is_head and 800 or 300),
      stack({ 1, 2, 5 }, 10, 250),
      stack({ 1, 2, 6 }, 9, 50),
      stack({ 1, 3 }, 4, is_head and 155 or 150),
      stack({ 1, 4 }, 14, 120),
    },
  }
  return build.from_recording(recording, directory)
end

-- Returns a profile in which the function with the nth name has an own cost of n ms, under "main". Each is
-- defined at line n of `source`, and 7 ms were lost.
function M.named(names, source)
  local functions =
    { { kind = "lua", chunk = "=" .. source, line = 100, last_line = 100, stored_name = "main" } }
  local stacks = {}
  for n, name in ipairs(names) do
    table.insert(
      functions,
      { kind = "lua", chunk = "=" .. source, line = n, last_line = n, stored_name = name }
    )
    stacks[n] = { frames = { 1, n + 1 }, line = n, value = n * MS, samples = n }
  end
  local lost = { samples = 7, value = 7 * MS }
  return build.from_recording({
    mode = "cpu",
    rate = 1000,
    functions = functions,
    stacks = stacks,
    lost = lost,
  })
end

-- Each of these names means something in one of the formats.
M.AWKWARD_NAMES = { "a;b", "two\nlines", "odd\255\0", "twin", "twin", "ends in 12", "#first", "f<T>(x)::é" }

-- Returns a profile in which "small" allocates a quarter of a byte in each of 4,000 calls, and "large" 2.5.
function M.fractional()
  local recording = {
    mode = "alloc",
    functions = { { kind = "c", stored_name = "small" }, { kind = "c", stored_name = "large" } },
    stacks = {
      { frames = { 1 }, value = 1000, samples = 100 },
      { frames = { 2 }, value = 10000, samples = 1000 },
    },
  }
  return profile.per_call(build.from_recording(recording), 4000)
end

function M.empty()
  return build.from_recording({ mode = "cpu", rate = 1000, functions = {}, stacks = {} })
end

-- Returns a profile of `count` distinct stacks over 2,000 functions. Each stack extends an earlier one by a
-- frame, so they are about 20 deep.
function M.large(count)
  local functions = {}
  for n = 1, 2000 do
    functions[n] =
      { kind = "lua", chunk = "=module" .. n % 50, line = n, last_line = n, stored_name = "f" .. n }
  end
  local stacks = { { frames = { 1, 2, 3, 4, 5, 6, 7, 8, 9, 10 }, line = 10, value = MS, samples = 1 } }
  local children = {}
  local seed = 1
  while #stacks < count do
    seed = (seed * 48271) % 2147483647
    local parent = stacks[seed % #stacks + 1]
    children[parent] = (children[parent] or 0) + 1
    local callee = (parent.frames[#parent.frames] * 37 + children[parent]) % #functions + 1
    local frames = table.move(parent.frames, 1, #parent.frames, 1, {})
    table.insert(frames, callee)
    local samples = seed % 7 + 1
    table.insert(stacks, { frames = frames, line = callee, value = samples * MS, samples = samples })
  end
  return build.from_recording({ mode = "cpu", rate = 1000, functions = functions, stacks = stacks })
end

return M
