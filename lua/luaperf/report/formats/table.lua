--- A run as text for a terminal of 100 columns.
local changes = require "luaperf.report.changes"
local explanations = require "luaperf.report.explanations"
local gate_report = require "luaperf.report.gate"
local grid = require "luaperf.util.grid"
local highlights = require "luaperf.report.highlights"
local overview = require "luaperf.report.overview"
local remarks = require "luaperf.report.remarks"
local run_tables = require "luaperf.report.run_tables"
local tables = require "luaperf.util.tables"
local wording = require "luaperf.report.wording"

local M = {}

--- In a comparison, names get the first of these widths with which the table fits.
local WIDEST_NAME = 56
local NARROWEST_NAME = 8
local NAME_STEP = 4

local CHANGE_TITLES = { "base", "head", "change", "interval", "verdict" }

local HINT = " --verbose shows more."

---@param legend string
---@param said luaperf.Remark[]
---@param colour boolean?
---@return string
local function footer(legend, said, colour)
  return table.concat(
    tables.join({ wording.paragraph(legend, "dim", colour) }, remarks.render(said, colour)),
    "\n"
  )
end

---@param run luaperf.Run
---@param colour boolean?
---@param verbose boolean?
---@return string[] blocks
local function plain_run_blocks(run, colour, verbose)
  if #run.benchmarks == 0 then
    local said = remarks.render(remarks.all(run), colour)
    return { #said > 0 and table.concat(said, "\n") or "There was nothing to measure." }
  elseif verbose then
    return tables.join(
      run_tables.verbose(run, colour),
      explanations.terminal(run, colour),
      { footer(remarks.legend(run), remarks.all(run), colour) }
    )
  end
  local blocks, columns = run_tables.brief(run, colour)
  tables.append(blocks, explanations.terminal(run, colour))
  local legend = overview.legend(run, columns) .. HINT
  table.insert(blocks, footer(legend, remarks.all(run, overview.shown(columns)), colour))
  return blocks
end

--- A row of times has its case's name. The rows of other metrics are indented below that name.
---@param title string
---@param list luaperf.Change[]
---@param name_columns integer
---@return luaperf.Cell[][]
local function change_rows(title, list, name_columns)
  local vm_columns = changes.vm_columns(list)
  local titles = tables.join({ title }, CHANGE_TITLES)
  for _, metric in ipairs(vm_columns) do
    table.insert(titles, metric == "lua.instructions" and "lua.instr." or metric)
  end
  local rows = { grid.heading(titles) }
  local previous_name
  for _, change in ipairs(list) do
    local label = change.name
    if change.metric ~= "runtime" then
      label = "  " .. change.metric
      if change.name ~= previous_name then
        table.insert(rows, { change.name })
      end
    end
    previous_name = change.name
    local interval = { change.interval, style = "dim" }
    local verdict = { change.verdict, style = change.style }
    local cells = { change.base, change.head, change.change, interval, verdict }
    grid.add_row(rows, label, tables.join(cells, changes.vm_cells(change, vm_columns)), name_columns)
  end
  return rows
end

--- Adds a table of changes, with as much room for names as the other columns leave. An empty list adds none.
---@param blocks string[]
---@param title string
---@param list luaperf.Change[]
---@param colour boolean?
local function add_change_table(blocks, title, list, colour)
  if #list == 0 then
    return
  end
  local rows
  for name_columns = WIDEST_NAME, NARROWEST_NAME, -NAME_STEP do
    rows = change_rows(title, list, name_columns)
    if grid.fits(grid.widths(rows)) then
      break
    end
  end
  table.insert(blocks, grid.render(rows, "lrrrllr", colour))
end

---@param run luaperf.Run
---@param colour boolean?
---@return string[] blocks
local function all_changes(run, colour)
  local blocks = {}
  local times, others = changes.rows(run)
  add_change_table(blocks, "benchmark", times, colour)
  add_change_table(blocks, "other metrics", others, colour)
  tables.append(blocks, explanations.terminal(run, colour))
  local said = remarks.all(run)
  if #times > 0 or #said > 0 then
    table.insert(blocks, footer(changes.legend(run), said, colour))
  end
  return blocks
end

---@param run luaperf.Run
---@param colour boolean?
---@return string[] blocks
local function main_changes(run, colour)
  local blocks = {}
  local found = highlights.of(run)
  add_change_table(blocks, "benchmark", found.rows, colour)
  tables.append(blocks, explanations.terminal(run, colour))
  local said = remarks.all(run, found.shown)
  local last_block = footer(found.legend .. HINT, said, colour)
  if found.unchanged then
    table.insert(blocks, wording.paragraph(found.unchanged) .. "\n" .. last_block)
  elseif #found.rows > 0 or #said > 0 then
    table.insert(blocks, last_block)
  end
  return blocks
end

---@param run luaperf.Run
---@param colour boolean?
---@param verbose boolean?
---@return string[] blocks
local function comparison_blocks(run, colour, verbose)
  local blocks = { wording.paragraph(changes.title(run)) }
  tables.append(blocks, verbose and all_changes(run, colour) or main_changes(run, colour))
  local outcome = gate_report.describe(run)
  if outcome then
    local lines = remarks.render(outcome.details, colour)
    table.insert(lines, 1, wording.paragraph(outcome.headline, outcome.style, colour))
    table.insert(blocks, table.concat(lines, "\n"))
  end
  return blocks
end

---@param run luaperf.Run
---@param colour? boolean
---@param verbose? boolean
---@return string
function M.render(run, colour, verbose)
  local blocks_of = run.meta.base and comparison_blocks or plain_run_blocks
  return table.concat(blocks_of(run, colour, verbose), "\n\n") .. "\n"
end

return M
