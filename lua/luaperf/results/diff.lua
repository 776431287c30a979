--- Judges two runs that were made at different times. Pure.
local gates = require "luaperf.results.gate"
local metrics = require "luaperf.results.metrics"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"
local unpaired = require "luaperf.results.unpaired"
local warnings = require "luaperf.results.warnings"

local M = {}

---@class luaperf.DiffOptions: luaperf.GateOptions, luaperf.OutputOptions
---@field force boolean? Judge times even across CPUs, Lua versions or collector modes.

--- Of a stored comparison, the head's.
---@param run luaperf.Run
---@param side "base"|"head"
---@return luaperf.Entry[]
---@return table<string, luaperf.Entry> by_key
local function entries_of(run, side)
  local entries, by_key = {}, {}
  for _, entry in ipairs(run.benchmarks) do
    if entry.side ~= "base" then
      entries[#entries + 1] = tables.merge(entry, { side = side })
      by_key[("ss"):pack(entry.benchmark_name, entry.target)] = entries[#entries]
    end
  end
  return entries, by_key
end

---@param runs table<"base"|"head", luaperf.Run>
---@param pair luaperf.Pair
---@param force boolean?
---@param warn fun(format: string, ...: any)
local function add_judge(runs, pair, force, warn)
  local function report(found)
    for _, warning in ipairs(found) do
      warn("%s", warnings.text(warning))
    end
  end
  local conditions, differences =
    unpaired.conditions(runs.base.meta, runs.head.meta, pair.base, pair.head, force)
  report(differences)
  function pair.judge(metric, risk)
    local comparison, doubts = unpaired.judge(pair.base, pair.head, metric, risk, conditions)
    report(doubts)
    return comparison
  end
end

---@param base luaperf.Run
---@param head luaperf.Run
---@param labels string[] Of the two.
---@param options luaperf.DiffOptions
---@return luaperf.Run
function M.runs(base, head, labels, options)
  local run = {
    format = head.format,
    meta = tables.merge(head.meta),
    benchmarks = {},
    comparisons = {},
    added = {},
    removed = {},
  }
  local runs, warned, matched = { base = base, head = head }, {}, {}
  local function warn(format, ...)
    warned[format:format(...)] = true
  end
  local bases, base_by_key = entries_of(base, "base")
  local heads, head_by_key = entries_of(head, "head")
  for _, entry in ipairs(heads) do
    local pair = { base = base_by_key[("ss"):pack(entry.benchmark_name, entry.target)], head = entry }
    run.benchmarks[#run.benchmarks + 1] = pair.base
    run.benchmarks[#run.benchmarks + 1] = entry
    run.added[#run.added + 1] = not pair.base and summary.label(entry) or nil
    if pair.base and not pair.base.error and not entry.error then
      add_judge(runs, pair, options.force, warn)
      matched[#matched + 1] = pair
      for _, metric in ipairs(metrics.names({ entry })) do
        run.comparisons[#run.comparisons + 1] = pair.judge(metric)
      end
    end
  end
  for _, entry in ipairs(bases) do
    run.removed[#run.removed + 1] = not head_by_key[("ss"):pack(entry.benchmark_name, entry.target)]
        and summary.label(entry)
      or nil
  end
  for i, side in ipairs({ "base", "head" }) do
    run.meta[side] =
      { label = labels[i], commit = runs[side].meta.commit, dirty = runs[side].meta.dirty == true or nil }
    if runs[side].meta.interrupted then
      warn("%s was interrupted, and may lack cases", labels[i])
    end
  end
  local gate = gates.apply(matched, options)
  run.meta.interrupted, run.meta.warnings, run.gate =
    nil, text.keys(warned), gate and gates.conclude(gate, run)
  return run
end

return M
