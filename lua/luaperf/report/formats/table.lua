--- A run as tables for a terminal of 100 columns.
local changes = require "luaperf.report.changes"
local figures = require "luaperf.report.figures"
local grid = require "luaperf.util.grid"
local remarks = require "luaperf.report.remarks"
local summary = require "luaperf.results.summary"

local M = {}

--- A longer name gets a line to itself.
local NAME_COLUMNS = 30
local BAR_COLUMNS = 10

local VERDICT_STYLES = { slower = "red", faster = "green", unsure = "dim" }

--- A row for each entry; rivals are indented below their case.
---@param cases luaperf.Entry[][]
---@param titles string[]
---@param cells_of fun(entry: luaperf.Entry, case: luaperf.Entry[]): luaperf.Cell[]?
---@return luaperf.Cell[][]
local function rows_of(cases, titles, cells_of)
  local rows = { grid.heading(titles) }
  for _, case in ipairs(cases) do
    local named = #case == 1
    for _, entry in ipairs(case) do
      local cells = cells_of(entry, case)
      if cells then
        rows[#rows + 1], named = not named and { entry.benchmark_name } or nil, true
        grid.add_row(rows, #case == 1 and summary.label(entry) or "  " .. entry.target, cells, NAME_COLUMNS)
      end
    end
  end
  return rows
end

---@param run luaperf.Run
---@param cases luaperf.Entry[][]
---@return luaperf.Cell[][]
local function time_rows(run, cases)
  local find, titles = figures.index(run), { "benchmark", "time", "" }
  if run.comparisons[1] then
    table.move({ "", "ratio" }, 1, 2, 4, titles)
  end
  return rows_of(cases, titles, function(entry, case)
    if entry.error then
      return { { "failed", style = "red" } }
    end
    local runtime, slowest_ns = entry.summary.runtime, 1e-9
    if not runtime then
      return { "-" }
    end
    local cells = { figures.value(entry, "runtime"), { figures.margin(runtime), style = "dim" } }
    for _, rival in ipairs(case) do
      slowest_ns =
        math.max(slowest_ns, not rival.error and rival.summary.runtime and rival.summary.runtime.value or 0)
    end
    cells[3] = #case > 1 and grid.bar(runtime.value / slowest_ns, BAR_COLUMNS) or nil
    local comparison = find(entry, "runtime")
    if comparison then
      local ratio, interval = figures.ratio(comparison)
      cells[4], cells[6] = ratio, { interval, style = "dim" }
      cells[5] = { comparison.verdict, style = VERDICT_STYLES[comparison.verdict] }
    elseif #case > 1 and entry == case[1] then
      cells[4] = { "baseline", style = "dim" }
    end
    return cells
  end)
end

---@param cases luaperf.Entry[][]
---@param metrics string[]
---@return luaperf.Cell[][]
local function count_rows(cases, metrics)
  return rows_of(cases, { "benchmark", table.unpack(metrics) }, function(entry)
    local cells, any = {}, false
    for i, metric in ipairs(metrics) do
      cells[i] = figures.cell(entry, metric)
      any = any or cells[i] ~= "-"
    end
    return any and not entry.error and cells or nil
  end)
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

--- As many tables as the metrics need to fit the width.
---@param blocks string[]
---@param cases luaperf.Entry[][]
---@param metrics string[]
---@param colour boolean?
local function add_counts(blocks, cases, metrics, colour)
  local first = 1
  while metrics[first] do
    local last = first
    while metrics[last + 1] and fits(count_rows(cases, { table.unpack(metrics, first, last + 1) })) do
      last = last + 1
    end
    blocks[#blocks + 1] = grid.render(count_rows(cases, { table.unpack(metrics, first, last) }), "lr", colour)
    first = last + 1
  end
end

--- A table of changes, with as much room for names as the other columns leave.
---@param titles string[]
---@param list luaperf.Change[]
---@param name_of fun(change: luaperf.Change, rows: luaperf.Cell[][], i: integer): string
---@param colour boolean?
---@return string
local function change_table(titles, list, name_of, colour)
  local limit = 60
  local rows
  repeat
    rows, limit = { grid.heading(titles) }, limit - 4
    for i, change in ipairs(list) do
      local verdict, interval = { change.verdict, style = change.style }, { change.interval, style = "dim" }
      local cells =
        { change.base, change.head, change.change, interval, verdict, table.unpack(change.beside or {}) }
      grid.add_row(rows, name_of(change, rows, i), cells, limit)
    end
  until fits(rows) or limit < 10
  return grid.render(rows, "lrrrllr", colour)
end

---@param run luaperf.Run
---@param colour? boolean
---@return string
local function render_changes(run, colour)
  local times, others = changes.rows(run)
  local blocks = { grid.render({ { changes.title(run) } }, "l") }
  local titles = { "benchmark", "base", "head", "change", "interval", "verdict", "lua.instr.", "lua.bytes" }
  blocks[#blocks + 1] = times[1]
    and change_table(titles, times, function(change)
      return change.name
    end, colour)
  blocks[#blocks + 1] = others[1]
    and change_table({ "other metrics", table.unpack(titles, 2, 6) }, others, function(change, rows, i)
      rows[#rows + 1] = change.name ~= (others[i - 1] or {}).name and { change.name } or nil
      return "  " .. change.metric
    end, colour)
  local footer, outcome, passed = remarks.render(remarks.all(run), colour), changes.outcome(run)
  table.insert(footer, 1, grid.render({ { { changes.legend(run), style = "dim" } } }, "l", colour))
  blocks[#blocks + 1] = table.concat(footer, "\n")
  blocks[#blocks + 1] = outcome
    and grid.render({ { { outcome, style = passed and "green" or "red" } } }, "l", colour)
  return table.concat(blocks, "\n\n") .. "\n"
end

---@param run luaperf.Run
---@param colour? boolean
---@return string
function M.render(run, colour)
  if run.meta.base then
    return render_changes(run, colour)
  end
  local cases = figures.cases(run)
  local blocks = { cases[1] and grid.render(time_rows(run, cases), "lrllrl", colour) }
  local others, vm = figures.counts(run)
  add_counts(blocks, cases, others, colour)
  add_counts(blocks, cases, vm, colour)
  local footer = remarks.render(remarks.all(run), colour)
  if cases[1] then
    table.insert(footer, 1, grid.render({ { { remarks.legend(run), style = "dim" } } }, "l", colour))
  end
  blocks[#blocks + 1] = footer[1] and table.concat(footer, "\n") or "There was nothing to measure."
  return table.concat(blocks, "\n\n") .. "\n"
end

return M
