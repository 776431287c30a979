--- Chooses the columns that follow the time in a run's tables.
---
--- In a brief report some were asked for (see relevance.lua), and two are usual: the bytes and the allocations.
--- The others are optional: they tell rivals apart, and a terminal shows them only if there is room.
local figures = require "luaperf.report.figures"
local grid = require "luaperf.util.grid"
local metrics = require "luaperf.results.metrics"
local relevance = require "luaperf.report.relevance"
local remarks = require "luaperf.report.remarks"
local tables = require "luaperf.util.tables"

local M = {}

---@class luaperf.RunColumn
---@field name string A metric, or the name of something else that an entry has.
---@field title string The name, or a shorter one for a terminal.
---@field cells table<luaperf.Entry, luaperf.Cell?>
---@field align "l"|"r"
---@field width integer

local USUAL = { "lua.bytes", "lua.allocations" }

local SHORT_TITLES = {
  ["lua.bytes"] = "bytes",
  ["lua.allocations"] = "allocs",
  ["lua.instructions"] = "lua.instr.",
}

--- The time on the CPU is shown if it differs from the elapsed time by more than this factor, as it does for
--- code that waits or has threads.
local CPU_TIME_FACTOR = 1.5

---@param name string
---@param cells table<luaperf.Entry, luaperf.Cell?>
---@param align "l"|"r"
---@param title string? By default, it is the name.
---@return luaperf.RunColumn
function M.column(name, cells, align, title)
  local width = grid.width(title or name)
  for _, cell in pairs(cells) do
    width = math.max(width, grid.width(cell))
  end
  return { name = name, title = title or name, cells = cells, align = align, width = width }
end

--- Returns a column with a cell for each entry that did not fail.
---@param run luaperf.Run
---@param name string
---@param cell_of fun(entry: luaperf.Entry, name: string): string
---@param title string?
---@return luaperf.RunColumn
local function new_column(run, name, cell_of, title)
  local cells = {}
  for _, entry in ipairs(run.benchmarks) do
    if not entry.error then
      cells[entry] = cell_of(entry, name)
    end
  end
  return M.column(name, cells, "r", title)
end

--- An event that the user named has all its digits and its margin. Any other metric is brief.
---@param entry luaperf.Entry
---@param metric string
---@return string
local function metric_cell(entry, metric)
  if relevance.is_named(entry, metric) then
    return figures.cell(entry, metric)
  end
  return figures.brief(entry, metric)
end

---@param entry luaperf.Entry
---@return boolean
local function waits_or_has_threads(entry)
  local elapsed = entry.summary.runtime
  local on_cpu = entry.summary["task-clock"]
  if not elapsed or not on_cpu or entry.unresolved then
    return false
  end
  return math.max(elapsed.value, on_cpu.value) > CPU_TIME_FACTOR * math.min(elapsed.value, on_cpu.value)
end

--- Returns the metrics that were asked for, and those that say something although they were not.
---@param run luaperf.Run
---@return table<string, true> asked
---@return table<string, true> telling
local function sort_out(run)
  local find_comparison = figures.comparison_finder(run)
  local asked = {}
  local telling = {}
  for _, case in ipairs(figures.cases(run)) do
    for _, entry in ipairs(case) do
      for metric in pairs(entry.summary or {}) do
        if relevance.is_asked_for(entry, metric) then
          asked[metric] = true
        elseif metric == "peak-memory" or (metric == "task-clock" and waits_or_has_threads(entry)) then
          telling[metric] = true
        elseif
          metric ~= "runtime" and relevance.is_notable(find_comparison(entry, metric), case[1], entry)
        then
          telling[metric] = true
        end
      end
    end
  end
  return asked, telling
end

--- Returns the columns that are not metrics, and that a verbose report has too.
---@param run luaperf.Run
---@return luaperf.RunColumn[]
local function context_columns(run)
  local modes = figures.collector_modes(run)
  local function mode_of(entry)
    return modes[entry] or "-"
  end
  return next(modes) and { new_column(run, "gc", mode_of) } or {}
end

--- Returns the columns of a verbose report, in two groups.
---@param run luaperf.Run
---@return luaperf.RunColumn[] others The kernel's counts and the benchmarks' own metrics.
---@return luaperf.RunColumn[] vm The counts of the Lua VM.
function M.all_columns(run)
  local others = context_columns(run)
  local vm = {}
  if run.meta.backend then
    table.insert(others, new_column(run, figures.ITERATIONS, figures.cell))
  end
  for _, metric in ipairs(metrics.names(run.benchmarks)) do
    if metric ~= "runtime" then
      table.insert(metrics.is_from_vm(metric) and vm or others, new_column(run, metric, figures.cell))
    end
  end
  for _, entry in ipairs(run.benchmarks) do
    if figures.instructions_per_cycle(entry) then
      table.insert(others, new_column(run, figures.IPC, figures.cell))
      break
    end
  end
  return others, vm
end

--- Returns the columns of a brief report, with the most important first.
---@param run luaperf.Run
---@return luaperf.RunColumn[] required
---@return luaperf.RunColumn[] optional
function M.columns(run)
  local names = metrics.names(run.benchmarks)
  local present = tables.set(names)
  local asked, telling = sort_out(run)
  local added = {}
  local function add(columns, candidates, wanted)
    for _, metric in ipairs(candidates) do
      if wanted[metric] and not added[metric] then
        -- A benchmark's own metric may have the name that a short title would take.
        local is_short = not asked[metric] and not present[SHORT_TITLES[metric]]
        table.insert(columns, new_column(run, metric, metric_cell, is_short and SHORT_TITLES[metric] or nil))
        added[metric] = true
      end
    end
  end
  local required = context_columns(run)
  add(required, names, asked)
  add(required, USUAL, present)
  local optional = { asked.cycles and asked.instructions and new_column(run, figures.IPC, figures.cell) }
  add(optional, tables.join({ "lua.instructions", "peak-memory" }, names), telling)
  return required, optional
end

---@param columns luaperf.RunColumn[]
---@return luaperf.Shown
function M.shown(columns)
  local shown = { runtime = true }
  for _, column in ipairs(columns) do
    shown[column.name] = true
  end
  return shown
end

--- Returns the sentences that say how to read the table. They explain only the marks that it has.
---@param run luaperf.Run
---@param columns luaperf.RunColumn[]
---@return string
function M.legend(run, columns)
  local cells = {}
  for _, entry in ipairs(run.benchmarks) do
    table.insert(cells, figures.cell(entry, "runtime"))
    for _, column in ipairs(columns) do
      table.insert(cells, column.cells[entry] or "")
    end
  end
  local all_cells = table.concat(cells, " ")
  local has_intervals = all_cells:find("±", 1, true) or all_cells:find(" to ", 1, true)
  local sentences = { has_intervals and "Per call, with 99% intervals." or "Per call." }
  if all_cells:find("~", 1, true) then
    table.insert(sentences, "~ is not exact.")
  end
  return table.concat(tables.join(sentences, remarks.uncounted(run, M.shown(columns))), " ")
end

return M
