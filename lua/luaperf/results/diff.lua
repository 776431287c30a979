--- Judges two runs that were made at different times. It is pure, and runs in the tool.
local complexity = require "luaperf.results.complexity"
local directions = require "luaperf.results.directions"
local findings_of = require "luaperf.results.gate.findings"
local gates = require "luaperf.results.gate"
local runtimes = require "luaperf.results.runtimes"
local stored_gates = require "luaperf.results.gate.stored"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"
local unpaired = require "luaperf.results.unpaired"
local warnings = require "luaperf.util.warnings"

local M = {}

---@class luaperf.DiffOptions: luaperf.GateOptions, luaperf.DirectionOptions, luaperf.ProfileOutputOptions
---@field force boolean? Judge times even across CPUs, runtimes or collector modes.

--- Those of each luaperf.Pair.
local REMEDIES = {
  interval_remedy = "see the warnings; if none explains it, measure at least 5 times on each side",
  width_remedy = "measure both for longer on a quiet machine, or use `luaperf compare`",
}

--- The entries of one case in the two runs. One of them may be absent.
---@class luaperf.Match
---@field base luaperf.Entry?
---@field head luaperf.Entry?

--- Returns copies of a run's entries, as one side of the result. Of a comparison of versions, its head is used.
---@param run luaperf.Run
---@param side "base"|"head"
---@param meta luaperf.Meta That of the result. An entry names its collector's mode and its release if they are others.
---@return luaperf.Entry[]
local function entries_as_side(run, side, meta)
  local entries = {}
  for _, entry in ipairs(run.benchmarks) do
    if entry.side ~= "base" then
      local gc = entry.gc or run.meta.gc
      local release = entry.lua_release or run.meta.lua_release
      table.insert(
        entries,
        tables.merge(entry, {
          side = side,
          gc = gc ~= meta.gc and gc or nil,
          lua_release = release ~= meta.lua_release and release or nil,
        })
      )
    end
  end
  return entries
end

--- Returns whether each side has just one runtime, or is another tool's, and the two are not the same.
---@param base luaperf.Entry[]
---@param head luaperf.Entry[]
---@return boolean
local function is_across_runtimes(base, head)
  for _, entries in ipairs({ base, head }) do
    if #entries == 0 or (#runtimes.of(entries) > 0 and not runtimes.shared(entries)) then
      return false
    end
  end
  return base[1].lua ~= head[1].lua
end

--- Matches the entries of two sides: first head's cases in their order, and then those that only base has.
--- Across two runtimes, they are matched by their names alone, and no label names a runtime.
---@param base luaperf.Entry[] They get the `lua_from` of the result, as do head's.
---@param head luaperf.Entry[]
---@return luaperf.Match[]
local function match_entries(base, head)
  local all = tables.join(head, base)
  local is_across = is_across_runtimes(base, head)
  local sideless = {}
  for i, entry in ipairs(all) do
    sideless[i] = summary.identity(entry)
  end
  local identities = runtimes.identities(sideless)
  for i, entry in ipairs(all) do
    entry.lua_from = not is_across and identities[sideless[i]].lua_from or nil
  end
  local matches = {}
  for i, sides in ipairs((tables.group(all, summary.pair_key))) do
    matches[i] = {}
    for _, entry in ipairs(sides) do
      matches[i][entry.side] = entry
    end
  end
  return matches
end

--- Returns a finding if base ran on another runtime than head, and the user chose either. Counts are still compared
--- then, but they say nothing of head on base's runtime.
---@param base luaperf.Entry[]
---@param head luaperf.Entry[]
---@return luaperf.GateFinding?
local function finding_on_runtimes(base, head)
  local before = runtimes.shared(base)
  local after = runtimes.shared(head)
  if not (before and after) or before == after or not runtimes.any_chosen(tables.join(base, head)) then
    return nil
  end
  local reason = ("base ran on %s, and head on %s"):format(before, after)
  return findings_of.unjudged(nil, reason, "measure both with the same --lua, or add --force")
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
  local meta = tables.merge(head.meta)
  if not runtimes.shared(tables.join(base.benchmarks, head.benchmarks)) then
    meta.lua = nil
    meta.lua_release = nil
  end
  local base_entries = entries_as_side(base, "base", meta)
  local head_entries = entries_as_side(head, "head", meta)
  local incomplete = { not options.force and finding_on_runtimes(base_entries, head_entries) or nil }
  local all_pairs = {}
  for _, match in ipairs(match_entries(base_entries, head_entries)) do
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

  for i, side in ipairs({ base, head }) do
    tables.append(incomplete, stored_gates.origin_findings(side.meta, labels[i]))
    if side.meta.interrupted then
      table.insert(all_warnings, warnings.new("interrupted_file", { file = labels[i] }))
      table.insert(incomplete, findings_of.unjudged(nil, labels[i] .. " was interrupted", "run it again"))
    end
  end
  run.meta =
    tables.merge(meta, { base = describe_side(base, labels[1]), head = describe_side(head, labels[2]) })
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
