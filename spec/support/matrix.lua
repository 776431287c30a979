-- Made-up runs on several runtimes, so that tests need none of them.
local events = require "luaperf.counters.events"
local history = require "spec.support.history"
local random = require "luaperf.util.random"
local reasons = require "luaperf.counters.reasons"
local runtimes = require "luaperf.results.runtimes"
local save = require "luaperf.results.save"
local support = require "spec.support"
local tables = require "luaperf.util.tables"
local verdict = require "luaperf.results.verdict"

local M = {}

M.JIT = "LuaJIT 2.1"
M.NO_INSTRUCTIONS = "compiled code counts no instructions"

-- Returns an entry whose calls take about `level` ns. `fields` has its identity, and anything else that it has.
function M.entry(run_id, level, fields)
  local entry = tables.merge(history.entry("x", run_id, level, random.new(level)), fields)
  entry.gc = entry.gc or (entry.lua == "Lua 5.4" and "generational" or "incremental")
  for _, row in ipairs(entry.results) do
    row.side = entry.side
    row.reference = entry.lua == M.JIT and 2000 or 20000
  end
  entry.missing = {}
  for event in events.KERNEL_DEFAULTS:gmatch("[^,]+") do
    entry.missing[event] = not entry.summary[event] and reasons.NO_PMU or nil
  end
  if entry.lua == M.JIT then
    entry.missing["lua.instructions"] = M.NO_INSTRUCTIONS
    entry.summary["lua.instructions"] = nil
    for _, row in ipairs(entry.counts) do
      row["lua.instructions"] = nil
    end
  end
  return entry
end

-- Returns the same for a runtime of the setting `lua`.
function M.on(lua, run_id, level, fields)
  return M.entry(run_id, level, tables.merge({ lua = lua, lua_from = "setting" }, fields or {}))
end

-- Returns a run of some entries, as `luaperf run` makes it. Entries with sides make a comparison.
function M.run(entries, more_meta)
  local meta = { commit = "abc", cpu = "X", lua = runtimes.shared(entries), gc = entries[1].gc }
  local run = { format = 2, meta = tables.merge(meta, more_meta or {}), benchmarks = {}, comparisons = {} }
  for i, entry in ipairs(entries) do
    run.benchmarks[i] = tables.merge(entry)
    run.benchmarks[i].gc = entry.gc ~= meta.gc and entry.gc or nil
    if entry.side == "head" then
      run.meta.base = { label = "old" }
      run.meta.head = { label = "new" }
      tables.append(run.comparisons, verdict.compare(entries[i - 1], entry))
    end
  end
  return run
end

-- Returns the run as an earlier release wrote it: only its meta names the runtime.
function M.without_runtimes(run)
  for _, item in ipairs(tables.join(run.benchmarks, run.comparisons)) do
    item.lua = nil
  end
  return run
end

-- Writes a run file in the scratch directory, and returns its path.
function M.write(name, run)
  return support.write(name, save.run(run))
end

return M
