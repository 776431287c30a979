-- Writes made-up results on three runtimes, for the tests of their pages: the store `matrix`, and the runs of its first
-- and last commits as base.json and head.json. From the seventh commit on, `sort` is slower only on LuaJIT.
-- Usage: runtimes.lua NAME
-- NAME is that of the third runtime.
local core = require "luaperf.core"
local history = require "spec.support.history"
local matrix = require "spec.support.matrix"
local save = require "luaperf.results.save"
local stores = require "luaperf.history.store"

local RUNTIMES = { "Lua 5.4", matrix.JIT, (...) }
local COMMITS = 12

local function run_of(number)
  local entries = {}
  local function add(lua, level, fields)
    local speed = lua == matrix.JIT and 1 or 8
    table.insert(entries, matrix.on(lua, "run" .. number, speed * level + number, fields))
  end
  for _, lua in ipairs(RUNTIMES) do
    add(lua, 1000, { benchmark_name = "decode", target = "cjson" })
    add(lua, 3000, { benchmark_name = "decode", target = "dkjson" })
  end
  for _, n in ipairs({ 10, 100, 1000 }) do
    for _, lua in ipairs(RUNTIMES) do
      local has_regressed = lua == matrix.JIT and number >= 7
      add(lua, (has_regressed and 200 or 100) * n, {
        benchmark_name = "sort/n=" .. n,
        params = { n = n },
        complexity = { benchmark_name = "sort", param = "n" },
      })
    end
  end
  return matrix.run(entries, history.run(number, {}).meta)
end

local store <close> = stores.open("matrix")
for number = 1, COMMITS do
  store:add(run_of(number))
end
assert(core.replace_file("base.json", save.run(run_of(1))))
assert(core.replace_file("head.json", save.run(run_of(COMMITS))))
