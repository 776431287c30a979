--- The data of a run's page. docs/reference/formats.md describes it.
local changes = require "luaperf.report.changes"
local complexities = require "luaperf.results.complexity"
local complexity_report = require "luaperf.report.complexity"
local difference = require "luaperf.profile.difference"
local documents = require "luaperf.report.document"
local explanations = require "luaperf.report.explanations"
local figures = require "luaperf.report.figures"
local format_version = require "luaperf.util.format_version"
local gate_report = require "luaperf.report.gate"
local highlights = require "luaperf.report.highlights"
local json = require "luaperf.util.json"
local metrics = require "luaperf.results.metrics"
local profile_page = require "luaperf.web.profile"
local remarks = require "luaperf.report.remarks"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"

local M = {}

local MAX_SAMPLES = 500

--- Returns the time per call in each row, sorted. Of many rows it returns evenly spaced ones, from the
--- least to the most.
---@param entry luaperf.Entry
---@return number[]
local function samples_of(entry)
  local times = {}
  for _, row in ipairs(entry.results) do
    if type(row.runtime) == "number" then
      table.insert(times, row.runtime)
    end
  end
  table.sort(times)
  if #times <= MAX_SAMPLES then
    return times
  end
  local spaced = {}
  for i = 1, MAX_SAMPLES do
    spaced[i] = times[1 + (i - 1) * (#times - 1) // (MAX_SAMPLES - 1)]
  end
  return spaced
end

---@param entry luaperf.Entry
---@param metric_names string[]
---@param comparison luaperf.Comparison? That of its time.
---@return table
local function benchmark_data(entry, metric_names, comparison)
  local data = tables.merge(summary.identity(entry), {
    label = summary.label(entry),
    case_label = summary.case_label(entry),
    side = entry.side,
    params = json.object(entry.params or {}),
    summary = json.object(entry.summary or {}),
    error = entry.error,
    complexity = entry.complexity,
    samples = samples_of(entry),
    shown = {},
  })
  for i, metric in ipairs(metric_names) do
    data.shown[i] = figures.cell(entry, metric)
  end
  if comparison and entry.side ~= "base" then
    local ratio, interval = figures.ratio(comparison)
    data.ratio = ratio .. " " .. interval
    data.verdict = comparison.verdict
    data.style = figures.VERDICT_STYLES[comparison.verdict]
  end
  return data
end

--- Returns the metrics besides the time, with a list for each table of a benchmark's card. The first has the
--- rates and the percentiles, which are other views of the time.
---@param entries luaperf.Entry[]
---@param names string[]
---@return string[][]
local function metric_groups(entries, names)
  local is_of_time = {}
  for _, entry in ipairs(entries) do
    for metric, estimate in pairs(entry.summary or {}) do
      if estimate.unit:find("/s$") or metrics.is_percentile(metric, estimate.unit) then
        is_of_time[metric] = true
      end
    end
  end
  local of_time = {}
  local counts = {}
  for _, metric in ipairs(names) do
    if is_of_time[metric] then
      table.insert(of_time, metric)
    elseif metric ~= "runtime" then
      table.insert(counts, metric)
    end
  end
  return { of_time, counts }
end

--- Returns, for each of head's entries, the change of each metric besides the time. A change in an event that
--- happens by chance has no verdict worth showing.
---@param run luaperf.Run
---@param find_comparison luaperf.ComparisonFinder
---@return table<luaperf.Entry, table<string, luaperf.Change>>
local function changes_by_entry(run, find_comparison)
  local by_entry = {}
  for _, sides in ipairs(changes.cases(run)) do
    local rows = {}
    for metric, estimate in pairs(sides.head.summary or {}) do
      local comparison = metric ~= "runtime" and find_comparison(sides.head, metric)
      local before = sides.base and sides.base.summary and sides.base.summary[metric]
      if
        comparison
        and before
        and not metrics.follows_chance(metric, math.max(before.value, estimate.value))
      then
        rows[metric] = changes.row(sides.base, sides.head, metric, comparison)
      end
    end
    by_entry[sides.head] = json.object(rows)
  end
  return by_entry
end

--- Returns the views of a run's profiles. A case whose two sides both have one gets their difference.
---@param run luaperf.Run
---@return table[] views
---@return table<luaperf.Entry, integer> places The place of each entry's view, from 0.
local function profile_views(run)
  local views = {}
  local places = {}
  for _, sides in ipairs(changes.cases(run)) do
    local base = sides.base and sides.base.profile
    local head = sides.head.profile
    if base and head and base.mode == head.mode then
      places[sides.base] = #views
      places[sides.head] = #views
      local view = profile_page.difference_view(difference.of(base, head, { "base", "head" }))
      table.insert(views, tables.merge(view, { name = summary.label(sides.head) }))
    end
  end
  for _, entry in ipairs(run.benchmarks) do
    if entry.profile and not places[entry] then
      places[entry] = #views
      table.insert(views, tables.merge(profile_page.view(entry.profile), { name = remarks.name_of(entry) }))
    end
  end
  return views, places
end

--- Returns a run's explanations with their words. Each has the place of its case's profile, if that measures the same thing.
---@param run luaperf.Run
---@param places table<luaperf.Entry, integer>
---@return table[]
local function explanations_data(run, places)
  local heads = {}
  for _, sides in ipairs(changes.cases(run)) do
    heads[summary.case_key(sides.head)] = sides.head
  end
  local list = {}
  for i, explanation in ipairs(run.explanations) do
    local head = heads[summary.case_key(explanation)]
    local is_drawn = head
      and head.profile
      and head.profile.unit == explanation.unit
      and head.profile.mode == (explanation.mode or head.profile.mode)
    local functions = {}
    for place, fn in ipairs(explanation.functions or {}) do
      functions[place] = tables.merge(fn, { shown = explanations.describe_function(fn, explanation.unit) })
    end
    local words = explanations.describe(explanation)
    local profile = is_drawn and places[head] or nil
    list[i] = tables.merge(explanation, {
      functions = functions,
      places = explanations.describe_places(explanation),
      holders = require("luaperf.report.holders").of_explanation(explanation),
      words = words,
      label = summary.label(explanation),
      shortage = explanations.describe_shortage(explanation),
      profile = profile,
    })
  end
  return list
end

---@param run luaperf.Run
---@return table[]
local function complexity_data(run)
  local find_base = complexities.base_finder(run.complexity or {})
  local list = {}
  for i, complexity in ipairs(run.complexity or {}) do
    list[i] = tables.merge(complexity, {
      words = complexity_report.describe_change(complexity, find_base),
      style = figures.VERDICT_STYLES[complexity.verdict],
    })
  end
  return list
end

--- Returns what the terminal's table has of a comparison. A row's `counts` are the changes that are beside its time.
---@param run luaperf.Run
---@return table
local function comparison_data(run)
  local chosen = highlights.of(run)
  local columns = changes.vm_columns(chosen.rows)
  local rows = {}
  for i, row in ipairs(chosen.rows) do
    rows[i] = tables.merge(row, { counts = changes.vm_cells(row, columns) })
    rows[i].vm_changes = nil
  end
  return { title = changes.title(run), changes = rows, count_columns = columns, unchanged = chosen.unchanged }
end

---@param run luaperf.Run
---@return string[] notes
---@return luaperf.Style[] styles That of each note in a terminal.
local function notes_of(run)
  local notes = {}
  local styles = {}
  for i, remark in ipairs(remarks.all(run)) do
    notes[i] = remark.label .. " " .. remark.words
    styles[i] = documents.style_of(remark.label)
  end
  for _, name in ipairs(run.removed or {}) do
    table.insert(notes, "removed: " .. name)
    table.insert(styles, "yellow")
  end
  return notes, styles
end

---@param run luaperf.Run
---@return table
function M.of_run(run)
  local metric_names = metrics.names(run.benchmarks)
  local find_comparison = figures.comparison_finder(run)
  local profiles, profile_places = profile_views(run)
  local entry_changes = changes_by_entry(run, find_comparison)
  local gc_modes = figures.collector_modes(run)
  local notes, note_styles = notes_of(run)
  local benchmarks = {}
  for i, entry in ipairs(run.benchmarks) do
    benchmarks[i] = tables.merge(benchmark_data(entry, metric_names, find_comparison(entry, "runtime")), {
      changes = entry_changes[entry],
      gc = gc_modes[entry],
      profile = profile_places[entry],
    })
  end
  return tables.merge(run.meta.base and comparison_data(run) or {}, {
    format = format_version.CURRENT,
    kind = "run",
    meta = json.object(run.meta),
    metrics = metric_names,
    metric_groups = metric_groups(run.benchmarks, metric_names),
    benchmarks = benchmarks,
    comparisons = run.comparisons,
    added = run.added,
    removed = run.removed,
    gate = run.gate,
    outcome = gate_report.describe(run),
    explanations = run.explanations and explanations_data(run, profile_places),
    complexity = complexity_data(run),
    profiles = profiles,
    legend = table.concat(tables.join({ remarks.legend(run) }, changes.drift(run)), " "),
    notes = notes,
    note_styles = note_styles,
  })
end

return M
