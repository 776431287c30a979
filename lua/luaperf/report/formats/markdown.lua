--- A run as GitHub-flavoured Markdown.
local changes = require "luaperf.report.changes"
local highlights = require "luaperf.report.highlights"
local explanations = require "luaperf.report.explanations"
local figures = require "luaperf.report.figures"
local gate_report = require "luaperf.report.gate"
local markup = require "luaperf.report.markup"
local overview = require "luaperf.report.overview"
local remarks = require "luaperf.report.remarks"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"

local M = {}

--- Adds a table of changes as a block, unless it is empty.
---@param blocks string[]
---@param title string
---@param list luaperf.Change[]
local function add_change_table(blocks, title, list)
  local vm_columns = changes.vm_columns(list)
  local rows = { tables.join({ title, "base", "head", "change", "99% interval", "verdict" }, vm_columns) }
  for _, change in ipairs(list) do
    local name = change.name .. (change.metric ~= "runtime" and ": " .. change.metric or "")
    local verdict = (markup.MARKS[change.style] or "") .. change.verdict
    local cells = { name, change.base, change.head, change.change, change.interval, verdict }
    table.insert(rows, tables.join(cells, changes.vm_cells(change, vm_columns)))
  end
  if #list > 0 then
    table.insert(blocks, markup.render_table(rows, "lrrrllr"))
  end
end

--- The times come first, and the rest is folded away.
---@param run luaperf.Run
---@return string[] blocks
local function all_changes(run)
  local blocks = {}
  local times, others = changes.rows(run)
  add_change_table(blocks, "benchmark", times)
  tables.append(blocks, explanations.markdown(run))
  markup.add_remarks(blocks, tables.join(remarks.results(run), remarks.problems(run)))
  table.insert(blocks, "<details><summary>Other metrics, and notes</summary>")
  add_change_table(blocks, "metric", others)
  table.insert(blocks, markup.escape(changes.legend(run)))
  markup.add_remarks(blocks, remarks.notes(run))
  table.insert(blocks, "</details>")
  return blocks
end

---@param run luaperf.Run
---@return string[] blocks
local function main_changes(run)
  local blocks = {}
  local main = highlights.of(run)
  add_change_table(blocks, "benchmark", main.rows)
  if main.unchanged then
    table.insert(blocks, markup.escape(main.unchanged))
  end
  tables.append(blocks, explanations.markdown(run))
  markup.add_remarks(blocks, remarks.all(run, main.shown))
  table.insert(blocks, markup.escape(main.legend))
  return blocks
end

--- This is meant for a pull request, so the outcome comes first.
---@param run luaperf.Run
---@param verbose boolean?
---@return string[] blocks
local function comparison_blocks(run, verbose)
  local blocks = { "### luaperf: " .. markup.escape(changes.title(run)) }
  local outcome = gate_report.describe(run)
  if outcome then
    table.insert(blocks, "**" .. markup.escape(outcome.headline) .. "**")
    markup.add_remarks(blocks, outcome.details)
  end
  return tables.join(blocks, verbose and all_changes(run) or main_changes(run))
end

---@param run luaperf.Run
---@param columns luaperf.OverviewColumn[] They follow the time and its ratio.
---@return string
local function time_table(run, columns)
  local find_comparison = figures.comparison_finder(run)
  local has_ratios = #run.comparisons > 0
  local titles = { "benchmark", "time" }
  if has_ratios then
    tables.append(titles, { "ratio", "verdict" })
  end
  for _, column in ipairs(columns) do
    table.insert(titles, column.name)
  end
  local rows = { titles }
  for _, entry in ipairs(run.benchmarks) do
    local row = { summary.label(entry), figures.cell(entry, "runtime") }
    local comparison = find_comparison(entry, "runtime")
    if comparison then
      local ratio, interval = figures.ratio(comparison)
      local against = comparison.baseline and " (against " .. comparison.baseline .. ")" or ""
      tables.append(row, { ratio .. " " .. interval, comparison.verdict .. against })
    elseif has_ratios then
      tables.append(row, { "", "" })
    end
    for _, column in ipairs(columns) do
      table.insert(row, column.cells[entry] or "")
    end
    table.insert(rows, row)
  end
  return markup.render_table(rows, has_ratios and "lrrlr" or "lr")
end

---@param run luaperf.Run
---@param columns luaperf.OverviewColumn[]
---@return string
local function count_table(run, columns)
  local rows = { { "benchmark" } }
  for _, column in ipairs(columns) do
    table.insert(rows[1], column.name)
  end
  for _, entry in ipairs(run.benchmarks) do
    if not entry.error then
      local row = { summary.label(entry) }
      for _, column in ipairs(columns) do
        table.insert(row, column.cells[entry])
      end
      table.insert(rows, row)
    end
  end
  return markup.render_table(rows, "lr")
end

---@param run luaperf.Run
---@param verbose boolean?
---@return string[] blocks
local function plain_run_blocks(run, verbose)
  if not verbose then
    local columns = overview.columns(run)
    local blocks = tables.join({ time_table(run, columns) }, explanations.markdown(run))
    table.insert(blocks, markup.escape(overview.legend(run, columns)))
    markup.add_remarks(blocks, remarks.all(run, overview.shown(columns)))
    return blocks
  end
  local blocks = { time_table(run, overview.context(run)) }
  for _, columns in ipairs({ overview.all_columns(run) }) do
    if #columns > 0 then
      table.insert(blocks, count_table(run, columns))
    end
  end
  tables.append(blocks, explanations.markdown(run))
  table.insert(blocks, markup.escape(remarks.legend(run)))
  markup.add_remarks(blocks, remarks.all(run))
  return blocks
end

---@param run luaperf.Run
---@param _ boolean? Markdown has no colours.
---@param verbose boolean?
---@return string
function M.render(run, _, verbose)
  local blocks_of = run.meta.base and comparison_blocks or plain_run_blocks
  return table.concat(blocks_of(run, verbose), "\n\n") .. "\n"
end

return M
