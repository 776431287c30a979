--- Pools runs. The outcome does not depend on their order, and a run that comes twice counts once. Pure.
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local format_version = require "luaperf.util.format_version"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"
local verdict = require "luaperf.results.verdict"

local M = {}

--- What must be the same, where it is known.
---@type [string, fun(meta: luaperf.Meta): string?][]
local IDENTITY = {
  {
    "commit",
    function(meta)
      return meta.commit and meta.commit .. (meta.dirty and " with changes " .. (meta.changes or "") or "")
    end,
  },
  {
    "base",
    function(meta)
      return meta.base and (meta.base.commit or meta.base.label)
    end,
  },
  {
    "machine",
    function(meta)
      return meta.cpu
    end,
  },
  {
    "host",
    function(meta)
      return meta.host
    end,
  },
  {
    "Lua version",
    function(meta)
      return meta.lua
    end,
  },
}

---@class luaperf.Part An entry, and where it is from.
---@field entry luaperf.Entry
---@field units table<string, string>
---@field loaded luaperf.Loaded

--- Such as "commit (abc in a.json, def in b.json)".
---@param what string
---@param sources table<string, string> By value.
---@return string?
local function difference(what, sources)
  local parts = text.keys(sources)
  for i, value in ipairs(parts) do
    parts[i] = value .. " in " .. sources[value]
  end
  return parts[2] and ("%s (%s)"):format(what, table.concat(parts, ", "))
end

---@param all luaperf.Loaded[]
---@return table<string, luaperf.Part[]>
local function parts_by_key(all)
  local by_key = {}
  for _, loaded in ipairs(all) do
    for _, entry in ipairs(loaded.run.benchmarks) do
      local key = summary.key(entry)
      by_key[key] = by_key[key] or {}
      table.insert(by_key[key], { entry = entry, units = loaded.units[entry], loaded = loaded })
    end
  end
  return by_key
end

--- Why some runs should not be pooled, each with the values and where they are.
---@param all luaperf.Loaded[]
---@return string[]
function M.conflicts(all)
  local found, conflicts = {}, {}
  local function note(what, value, loaded)
    found[what] = found[what] or {}
    if value and (not found[what][value] or core.precedes(loaded.source, found[what][value])) then
      found[what][value] = loaded.source
    end
  end
  for _, loaded in ipairs(all) do
    for _, row in ipairs(IDENTITY) do
      note(row[1], row[2](loaded.run.meta), loaded)
    end
    for _, entry in ipairs(loaded.run.benchmarks) do
      local of = " of " .. summary.label(entry)
      note("the collector's mode" .. of, not entry.error and (entry.gc or loaded.run.meta.gc), loaded)
      note("the parameters" .. of, entry.params and next(entry.params) and core.json(entry.params), loaded)
      for metric, unit in pairs(loaded.units[entry]) do
        note(("the unit of %s%s"):format(metric, of), unit, loaded)
      end
    end
  end
  for _, what in ipairs(text.keys(found)) do
    conflicts[#conflicts + 1] = difference(what, found[what])
  end
  return conflicts
end

--- The first unit by name keeps a metric's name. Figures in another are never added to those.
---@param parts luaperf.Part[]
---@return table<string, string> units
local function separate_units(parts)
  local units, renamed = {}, {}
  for _, part in ipairs(parts) do
    for metric, unit in pairs(part.units) do
      units[metric] = units[metric] and core.precedes(units[metric], unit) and units[metric] or unit
    end
  end
  for _, part in ipairs(parts) do
    for metric, unit in pairs(part.units) do
      local name = ("%s (%s)"):format(metric, unit)
      for _, row in
        ipairs(
          unit ~= units[metric]
              and tables.join(part.entry.results, part.entry.counts or {}, { part.entry.summary })
            or {}
        )
      do
        row[name], row[metric], renamed[name] = row[metric], nil, unit
      end
    end
  end
  return tables.merge(units, renamed)
end

---@param row luaperf.Row
---@return string
local function keys_of(row)
  return table.concat(text.keys(row), "\0")
end

--- The rows of each run, from the part that has most of them, in the order of the runs' ids.
---@param parts luaperf.Part[]
---@param field "results"|"counts"
---@return luaperf.Row[]
local function join_rows(parts, field)
  local best, joined, shapes = {}, {}, {}
  for _, part in ipairs(parts) do
    local by_run = {}
    for _, row in ipairs(part.entry[field] or {}) do
      local rows = by_run[row.run] or {}
      rows[#rows + 1], by_run[row.run] = row, rows
    end
    for id, rows in pairs(by_run) do
      local other = best[id] or {}
      local better = #rows > #other or #rows == #other and core.precedes(core.json(rows), core.json(other))
      best[id] = better and rows or other
    end
  end
  for _, id in ipairs(text.keys(best)) do
    table.move(best[id], 1, #best[id], #joined + 1, joined)
    shapes[keys_of(best[id][1])], shapes[keys_of(best[id][#best[id]])] = true, true
  end
  if next(shapes, (next(shapes))) then
    summary.mark_gaps(joined)
  end
  return joined
end

---@param parts luaperf.Part[] In a fixed order.
---@return luaperf.Entry
local function pool(parts)
  local first, measured, warnings, stored = parts[1].entry, {}, {}, {}
  local entry =
    { benchmark_name = first.benchmark_name, target = first.target, side = first.side, results = {} }
  for _, part in ipairs(parts) do
    measured[#measured + 1] = not part.entry.error and part or nil
    entry.baseline = entry.baseline or part.entry.baseline
    entry.params, entry.error = entry.params or part.entry.params, entry.error or part.entry.error
  end
  if not measured[1] then
    return entry
  end
  local units = separate_units(measured)
  entry.results, entry.counts = join_rows(measured, "results"), join_rows(measured, "counts")
  entry.missing, entry.notes = {}, {}
  for _, part in ipairs(measured) do
    local one = part.entry
    entry.missing, entry.notes =
      tables.merge(one.missing or {}, entry.missing), tables.merge(one.notes or {}, entry.notes)
    warnings, stored =
      tables.merge(warnings, tables.set(one.warnings or {})), tables.merge(one.summary or {}, stored)
    entry.unresolved, entry.gc =
      entry.unresolved or one.unresolved, entry.gc or one.gc or part.loaded.run.meta.gc
    for metric, share in pairs(one.coverage or {}) do
      entry.coverage = entry.coverage or {}
      entry.coverage[metric] = math.min(entry.coverage[metric] or 1, share)
    end
  end
  if entry.error then
    warnings["it failed in another of the runs: " .. entry.error], entry.error = true, nil
  end
  summary.summarize(entry, units)
  entry.summary, entry.total_iterations = tables.merge(stored, entry.summary), summary.iterations(entry)
  for metric in pairs(entry.summary) do
    entry.missing[metric] = nil
  end
  for words in pairs(warnings) do
    local outdated = words:find("^measured in only")
      and #summary.series(entry, "runtime").ids >= summary.WITNESSES
    warnings[words] = not outdated or nil
  end
  entry.warnings = text.keys(warnings)
  return entry
end

--- What all that know it agree on, and the latest date.
---@param all luaperf.Loaded[]
---@param conflicts string[]
---@return luaperf.Meta
local function common_meta(all, conflicts)
  local meta, texts, warnings = {}, {}, {}
  for _, loaded in ipairs(all) do
    for key, value in pairs(loaded.run.meta) do
      local json = core.json(value)
      texts[key] = texts[key] or json
      if key == "date" or key == "interrupted" or key == "base" or key == "head" then
        meta[key] = value or meta[key]
      elseif texts[key] == json then
        meta[key] = value
      else
        texts[key], meta[key] = "", nil
      end
    end
    warnings = tables.merge(warnings, tables.set(loaded.run.meta.warnings or {}))
  end
  for _, conflict in ipairs(conflicts) do
    meta.commit = not conflict:find("^commit") and meta.commit or nil
    warnings["these runs were pooled though they differ in " .. conflict] = true
  end
  meta.warnings = next(warnings) and text.keys(warnings) or nil
  return meta
end

--- By date, and then by content.
---@param all luaperf.Loaded[]
---@return luaperf.Loaded[]
function M.sorted(all)
  local keys, sorted = {}, tables.join(all)
  for _, loaded in ipairs(all) do
    local parts = { loaded.run.meta.date or "", core.json(loaded.run.meta) }
    for _, entry in ipairs(loaded.run.benchmarks) do
      parts[#parts + 1] = summary.key(entry)
        .. (entry.results[1] and entry.results[1].run or entry.error or "")
    end
    keys[loaded] = table.concat(parts, "\0")
  end
  table.sort(sorted, function(a, b)
    return core.precedes(keys[a], keys[b])
  end)
  return sorted
end

--- The keys of the entries. Those of one run keep their order; else it is by name, baselines first.
---@param all luaperf.Loaded[]
---@param by_key table<string, luaperf.Part[]>
---@return string[]
local function order_of(all, by_key)
  local keys, baselines, ranks = {}, {}, {}
  for i, entry in ipairs(all[1].run.benchmarks) do
    keys[i] = summary.key(entry)
  end
  if #keys == #text.keys(by_key) then
    return keys
  end
  for _, loaded in ipairs(all) do
    for _, item in ipairs(tables.join(loaded.run.benchmarks, loaded.run.comparisons)) do
      baselines[item.benchmark_name] = baselines[item.benchmark_name] or item.baseline
    end
  end
  for key, parts in pairs(by_key) do
    local entry = parts[1].entry
    local target = entry.target == baselines[entry.benchmark_name] and "" or "." .. entry.target
    ranks[table.concat({ text.natural(entry.benchmark_name), target, entry.side or "", key }, "\0")] = key
  end
  keys = text.keys(ranks)
  for i, rank in ipairs(keys) do
    keys[i] = ranks[rank]
  end
  return keys
end

--- Raises if they conflict, unless `force` is set. Their rows go into the result.
---@param all luaperf.Loaded[] One or more.
---@param force? boolean
---@return luaperf.Run
function M.runs(all, force)
  all = M.sorted(all)
  local conflicts, by_key, firsts = M.conflicts(all), parts_by_key(all), {}
  for _, loaded in ipairs(all) do
    if (loaded.run.meta.base == nil) ~= (all[1].run.meta.base == nil) then
      errors.fail(
        "a comparison of versions cannot be pooled with a plain run (%s and %s)",
        all[1].source,
        loaded.source
      )
    end
  end
  if conflicts[1] and not force then
    local more = conflicts[6] and ("; and %d more"):format(#conflicts - 5) or ""
    errors.fail(
      "the runs differ in %s%s; --force pools them anyway",
      table.concat(conflicts, "; and in ", 1, math.min(#conflicts, 5)),
      more
    )
  end
  local run =
    { format = format_version.CURRENT, meta = common_meta(all, conflicts), benchmarks = {}, comparisons = {} }
  run.added, run.removed = run.meta.base and {}, run.meta.base and {}
  for _, key in ipairs(order_of(all, by_key)) do
    local entry = pool(by_key[key])
    local rivals = entry.benchmark_name .. (entry.side and "\0" .. entry.target or "")
    entry.gc = entry.gc ~= run.meta.gc and entry.gc or nil
    run.benchmarks[#run.benchmarks + 1], firsts[rivals] = entry, firsts[rivals] or entry
    if firsts[rivals] ~= entry and not (entry.error or firsts[rivals].error) then
      local comparisons = verdict.compare(firsts[rivals], entry)
      table.move(comparisons, 1, #comparisons, #run.comparisons + 1, run.comparisons)
    end
  end
  return run
end

return M
