--- A run as tables for a terminal of 100 columns.
local changes = require "luaperf.report.changes"
local figures = require "luaperf.report.figures"
local gate_report = require "luaperf.report.gate"
local grid = require "luaperf.util.grid"
local remarks = require "luaperf.report.remarks"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"

local M = {}

--- A name that is wider than this gets a line to itself.
local NAME_COLUMNS = 30

--- In a comparison, names get the first of these widths with which the table fits.
local WIDEST_NAME = 56
local NARROWEST_NAME = 8
local NAME_STEP = 4

local BAR_COLUMNS = 10

---@param words string
---@param style luaperf.Style?
---@param colour boolean?
---@return string
local function paragraph(words, style, colour)
  return grid.render({ { { words, style = style } } }, "l", colour)
end

---@param rows luaperf.Cell[][]
---@return boolean
local function fits(rows)
  local total = -grid.GAP
  for _, width in ipairs(grid.widths(rows)) do
    total = total + width + grid.GAP
  end
  return total <= grid.COLUMNS
end

--- Returns a row for each entry that has cells. Rivals are indented below the name of their case.
---@param cases luaperf.Entry[][]
---@param titles string[]
---@param cells_of fun(entry: luaperf.Entry, case: luaperf.Entry[]): luaperf.Cell[]?
---@return luaperf.Cell[][]
local function rows_of(cases, titles, cells_of)
  local rows = { grid.heading(titles) }
  for _, case in ipairs(cases) do
    local has_rivals = #case > 1
    local needs_heading = has_rivals
    for _, entry in ipairs(case) do
      local cells = cells_of(entry, case)
      if cells then
        if needs_heading then
          table.insert(rows, { entry.benchmark_name })
          needs_heading = false
        end
        local name = has_rivals and "  " .. entry.target or summary.label(entry)
        grid.add_row(rows, name, cells, NAME_COLUMNS)
      end
    end
  end
  return rows
end

---@param case luaperf.Entry[]
---@return number ns Never 0, so that it can be a divisor.
local function slowest_time(case)
  local slowest_ns = 1e-9
  for _, entry in ipairs(case) do
    if not entry.error and entry.summary.runtime then
      slowest_ns = math.max(slowest_ns, entry.summary.runtime.value)
    end
  end
  return slowest_ns
end

---@param entry luaperf.Entry
---@param case luaperf.Entry[]
---@param comparison luaperf.Comparison?
---@return luaperf.Cell[]
local function time_cells(entry, case, comparison)
  if entry.error then
    return { { "failed", style = "red" } }
  end
  local runtime = entry.summary.runtime
  if not runtime then
    return { "-" }
  end
  local cells = { figures.value(entry, "runtime"), { figures.margin(runtime), style = "dim" } }
  if #case == 1 then
    return cells
  end
  table.insert(cells, grid.bar(runtime.value / slowest_time(case), BAR_COLUMNS))
  if comparison then
    local ratio, interval = figures.ratio(comparison)
    table.insert(cells, ratio)
    table.insert(cells, { comparison.verdict, style = figures.VERDICT_STYLES[comparison.verdict] })
    table.insert(cells, { interval, style = "dim" })
  elseif entry == case[1] then
    table.insert(cells, { "baseline", style = "dim" })
  end
  return cells
end

---@param run luaperf.Run
---@param cases luaperf.Entry[][]
---@param colour boolean?
---@return string
local function time_table(run, cases, colour)
  local find_comparison = figures.comparison_finder(run)
  local titles = { "benchmark", "time", "" }
  if #run.comparisons > 0 then
    tables.append(titles, { "", "ratio" })
  end
  local rows = rows_of(cases, titles, function(entry, case)
    return time_cells(entry, case, find_comparison(entry, "runtime"))
  end)
  return grid.render(rows, "lrllrl", colour)
end

---@param cases luaperf.Entry[][]
---@param columns string[]
---@return luaperf.Cell[][]
local function count_rows(cases, columns)
  return rows_of(cases, tables.join({ "benchmark" }, columns), function(entry)
    local cells = {}
    local has_a_count = false
    for i, column in ipairs(columns) do
      cells[i] = figures.cell(entry, column)
      has_a_count = has_a_count or cells[i] ~= "-"
    end
    if has_a_count and not entry.error then
      return cells
    end
  end)
end

--- Returns as many tables as the columns need to fit the width.
---@param cases luaperf.Entry[][]
---@param columns string[]
---@param colour boolean?
---@return string[]
local function count_tables(cases, columns, colour)
  local groups = {}
  for _, column in ipairs(columns) do
    local last = groups[#groups]
    if last and fits(count_rows(cases, tables.join(last, { column }))) then
      table.insert(last, column)
    else
      table.insert(groups, { column })
    end
  end
  local rendered = {}
  for i, group in ipairs(groups) do
    rendered[i] = grid.render(count_rows(cases, group), "lr", colour)
  end
  return rendered
end

---@param legend string
---@param run luaperf.Run
---@param colour boolean?
---@return string
local function footer(legend, run, colour)
  return table.concat(
    tables.join({ paragraph(legend, "dim", colour) }, remarks.render(remarks.all(run), colour)),
    "\n"
  )
end

---@param run luaperf.Run
---@param colour boolean?
---@return string[] blocks
local function plain_run_blocks(run, colour)
  local cases = figures.cases(run)
  if #cases == 0 then
    local said = remarks.render(remarks.all(run), colour)
    return { #said > 0 and table.concat(said, "\n") or "There was nothing to measure." }
  end
  local other_columns, vm_columns = figures.count_columns(run)
  return tables.join(
    { time_table(run, cases, colour) },
    count_tables(cases, other_columns, colour),
    count_tables(cases, vm_columns, colour),
    { footer(remarks.legend(run), run, colour) }
  )
end

--- A row of times has its case's name. The rows of other metrics are indented below that name.
---@param titles string[]
---@param list luaperf.Change[]
---@param name_columns integer
---@return luaperf.Cell[][]
local function change_rows(titles, list, name_columns)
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
    local cells =
      tables.join({ change.base, change.head, change.change, interval, verdict }, change.vm_changes or {})
    grid.add_row(rows, label, cells, name_columns)
  end
  return rows
end

--- Returns a table of changes, with as much room for names as the other columns leave.
---@param titles string[]
---@param list luaperf.Change[]
---@param colour boolean?
---@return string
local function change_table(titles, list, colour)
  local rows
  for name_columns = WIDEST_NAME, NARROWEST_NAME, -NAME_STEP do
    rows = change_rows(titles, list, name_columns)
    if fits(rows) then
      break
    end
  end
  return grid.render(rows, "lrrrllr", colour)
end

---@param run luaperf.Run
---@param colour boolean?
---@return string[] blocks
local function comparison_blocks(run, colour)
  local blocks = { paragraph(changes.title(run)) }
  local times, others = changes.rows(run)
  local titles = { "base", "head", "change", "interval", "verdict" }
  if #times > 0 then
    local time_titles = tables.join({ "benchmark" }, titles, { "lua.instr.", "lua.bytes" })
    table.insert(blocks, change_table(time_titles, times, colour))
  end
  if #others > 0 then
    table.insert(blocks, change_table(tables.join({ "other metrics" }, titles), others, colour))
  end
  if #times > 0 or #remarks.all(run) > 0 then
    table.insert(blocks, footer(changes.legend(run), run, colour))
  end
  local outcome = gate_report.describe(run)
  if outcome then
    local lines = remarks.render(outcome.details, colour)
    table.insert(lines, 1, paragraph(outcome.headline, outcome.style, colour))
    table.insert(blocks, table.concat(lines, "\n"))
  end
  return blocks
end

---@param run luaperf.Run
---@param colour? boolean
---@return string
function M.render(run, colour)
  local blocks = run.meta.base and comparison_blocks(run, colour) or plain_run_blocks(run, colour)
  return table.concat(blocks, "\n\n") .. "\n"
end

return M
