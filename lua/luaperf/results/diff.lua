--- Judges two runs that were made at different times. It is pure, and runs in the tool.
local complexity = require "luaperf.results.complexity"
local directions = require "luaperf.results.directions"
local findings_of = require "luaperf.results.gate.findings"
local gates = require "luaperf.results.gate"
local stored_gates = require "luaperf.results.gate.stored"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"
local unpaired = require "luaperf.results.unpaired"
local warnings = require "luaperf.util.warnings"

local M = {}

---@class luaperf.DiffOptions: luaperf.GateOptions, luaperf.DirectionOptions, luaperf.ProfileOutputOptions
---@field force boolean? Judge times even across CPUs, Lua versions or collector modes.

--- Those of each luaperf.Pair.
local REMEDIES = {
  interval_remedy = "see the warnings; if none explains it, measure at least 5 times on each side",
  width_remedy = "measure both for longer on a quiet machine, or use `luaperf compare`",
}

--- The entries of one case in the two runs. One of them may be absent.
---@class luaperf.Match
---@field base luaperf.Entry?
---@field head luaperf.Entry?

--- Matches the entries of two runs: first head's cases in their order, and then those that only base has.
--- If a run is itself a comparison of versions, its head is used.
---@param base luaperf.Run
---@param head luaperf.Run
---@return luaperf.Match[]
local function match_entries(base, head)
  local runs = { base = base, head = head }
  local matches = {}
  local by_case = {}
  for _, side in ipairs({ "head", "base" }) do
    for _, entry in ipairs(runs[side].benchmarks) do
      if entry.side ~= "base" then
        local key = summary.case_key(entry)
        if not by_case[key] then
          by_case[key] = {}
          table.insert(matches, by_case[key])
        end
        -- An entry names the collector's mode only if that is not the run's, and the result has head's meta.
        local gc = entry.gc or runs[side].meta.gc
        -- The same goes for Lua's release.
        local release = entry.lua_release or runs[side].meta.lua_release
        by_case[key][side] = tables.merge(entry, {
          side = side,
          gc = gc ~= head.meta.gc and gc or nil,
          lua_release = release ~= head.meta.lua_release and release or nil,
        })
      end
    end
  end
  return matches
end

---@param run luaperf.Run
---@param label string
---@return { label: string, commit: string?, dirty: boolean? }
local function describe_side(run, label)
  return { label = label, commit = run.meta.commit, dirty = run.meta.dirty == true or nil }
end

--- Returns the comparison of two runs, with a gate if the options or head's benchmarks have a threshold.
---@param base luaperf.Run
---@param head luaperf.Run
---@param labels string[] The names of the two runs.
---@param options luaperf.DiffOptions
---@return luaperf.Run
function M.runs(base, head, labels, options)
  local run = { format = head.format, benchmarks = {}, comparisons = {}, added = {}, removed = {} }
  local all_warnings = tables.join(warnings.of(base.meta), warnings.of(head.meta))
  local all_pairs = {}
  for _, match in ipairs(match_entries(base, head)) do
    if not match.head then
      table.insert(run.removed, summary.label(match.base))
    elseif not match.base then
      table.insert(run.benchmarks, match.head)
      table.insert(run.added, summary.label(match.head))
    else
      -- One file is enough to state a direction, and the gate asks head for it.
      match.head.better = directions.combine(match.base.better, match.head.better)
      tables.append(run.benchmarks, { match.base, match.head })
    end
    if match.base and match.head and not match.base.error and not match.head.error then
      local comparisons, conditions, more_warnings =
        unpaired.compare(base.meta, head.meta, match.base, match.head, options.force)
      table.insert(all_pairs, tables.merge(match, REMEDIES, { conditions = conditions }))
      tables.append(run.comparisons, comparisons)
      tables.append(all_warnings, more_warnings)
    end
  end

  run.complexity = complexity.of(run.benchmarks)

  local incomplete = {}
  for i, side in ipairs({ base, head }) do
    tables.append(incomplete, stored_gates.origin_findings(side.meta, labels[i]))
    if side.meta.interrupted then
      table.insert(all_warnings, warnings.new("interrupted_file", { file = labels[i] }))
      table.insert(incomplete, findings_of.unjudged(nil, labels[i] .. " was interrupted", "run it again"))
    end
  end
  run.meta =
    tables.merge(head.meta, { base = describe_side(base, labels[1]), head = describe_side(head, labels[2]) })
  run.meta.interrupted = nil
  run.meta.warning_codes = nil
  run.meta = tables.merge(run.meta, warnings.fields(all_warnings))

  if gates.is_wanted(options, head.benchmarks) then
    local findings = gates.judge_once(all_pairs, options)
    run.gate = gates.conclude(tables.join(findings, incomplete), run, options)
  end
  return run
end

return M
