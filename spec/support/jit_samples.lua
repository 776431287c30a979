-- Made-up samples of LuaJIT, with its compiler's events.
local build = require "luaperf.profile.build"
local jit_code = require "luaperf.agent.jit_code"
local recordings = require "luaperf.profile.recording"
local tables = require "luaperf.util.tables"

local M = {}

M.SOURCE = [[
local function score(item)
  local weigh = function() return 2 end
  return item * weigh()
end
local function total(items)
  local sum = 0
  for i = 1, #items do
    sum = sum + score(items[i])
    sum = sum + os.time()
  end
  return sum
end
]]

local FUNCTIONS = { score = { place = 1, 1, 4 }, total = { place = 2, 5, 12 } }
local OTHERS = { c = 3, inlined = 4, compiler = 5 }
local TIERS_OF_OTHERS = { c = "interpreted", inlined = "compiled", compiler = "interpreted" }

local MESSAGES = {
  closure = "NYI: bytecode %d",
  inner = "inner loop in root trace",
  leaving = "leaving loop in root trace",
  blacklisted = "blacklisted",
}

local function function_at(line)
  return line <= 4 and FUNCTIONS.score or FUNCTIONS.total
end

-- Returns the samples of one process that ran M.SOURCE from `path`, after `shift` other lines.
-- Each of `costs` is { line, milliseconds, state }. The state is a luaperf.Tier or a key of OTHERS.
-- Each of `starts` is { kind, line, outcome, { line, key of MESSAGES }... }.
function M.samples(path, costs, starts, more, shift)
  shift = shift or 0
  local chunk = "@" .. path
  local function position(line)
    local fn = function_at(line)
    local key = jit_code.function_key(chunk, fn[1] + shift, fn[2] + shift)
    local span = { fn = key, first = fn[1] + shift, last = fn[2] + shift }
    return { chunk = jit_code.chunk_key(chunk), fn = key, pc = line - fn[1], line = line + shift, span = span }
  end
  local events =
    tables.merge({ starts = {}, recompiled = {}, callee_names = { time = "os.time" } }, more or {})
  for i, given in ipairs(starts or {}) do
    local start = tables.merge(position(given[2]), { kind = given[1], outcome = given[3], aborts = {} })
    start.spans =
      { tables.merge(start.span, { first = start.line, last = start.kind == "loop" and 10 + shift or nil }) }
    start.callee = start.kind == "sequel" and "time" or nil
    for _, abort in ipairs({ table.unpack(given, 4) }) do
      local fields =
        { count = 1, code = 1, message = MESSAGES[abort[2]], is_at_blacklisted = abort[2] == "blacklisted" }
      fields.instruction = abort[2] == "closure" and "FNEW" or nil
      table.insert(start.aborts, tables.merge(position(abort[1]), fields))
    end
    events.starts[i] = start
    events.recompiled[#events.recompiled + 1] = given.is_recompiled and start.spans[1] or nil
  end
  local sums = {}
  for i, cost in ipairs(costs) do
    local frames = tables.distinct({ 2, function_at(cost[1]).place, OTHERS[cost[3]] })
    sums[i] = {
      frames = frames,
      line = cost[1] + shift,
      vm = TIERS_OF_OTHERS[cost[3]] or cost[3],
      weight = cost[2] * 1e6,
      samples = cost[2],
      waiting = false,
    }
  end
  return {
    mode = "cpu",
    rate = 1000,
    method = "signal",
    is_luajit = true,
    functions = {
      { kind = "lua", key = 1, chunk = chunk, line = 1 + shift, last_line = 4 + shift },
      { kind = "lua", key = 2, chunk = chunk, line = 5 + shift, last_line = 12 + shift },
      { kind = "c", key = 3 },
      { kind = "inlined", key = 4 },
      { kind = "compiler", key = 5 },
    },
    names = { [3] = "os.time" },
    sums = sums,
    jit_events = starts and events,
  }
end

-- The closure in `score` keeps that function and the loop in `total` from being compiled.
M.CLOSURE_COSTS =
  { { 2, 300, "interpreted" }, { 3, 100, "interpreted" }, { 8, 200, "interpreted" }, { 9, 400, "c" } }
M.CLOSURE_STARTS =
  { { "function", 1, "given up", { 2, "closure" } }, { "loop", 7, "given up", { 1, "blacklisted" } } }

-- Writes M.SOURCE as lib.lua in a directory, and returns its profile. The other arguments are those of M.samples.
function M.profile(directory, ...)
  assert(io.open(directory .. "/lib.lua", "w")):write(M.SOURCE):close()
  return (build.from_recording(recordings.of({ M.samples(directory .. "/lib.lua", ...) }), directory))
end

return M
