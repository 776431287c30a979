--- Lays out the figures of a run as tables for a terminal of 100 columns.
---
--- Here a case is the list of its entries, and the first of them is the baseline.
local figures = require "luaperf.report.figures"
local grid = require "luaperf.util.grid"
local overview = require "luaperf.report.overview"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"

local M = {}

---@class luaperf.TableColumn
---@field title string
---@field align "l"|"r"
---@field cells table<luaperf.Entry, luaperf.Cell?>
---@field width integer

--- How much room the names and the bars get.
---@class luaperf.TableLayout
---@field name_columns integer A name that is wider than this gets a line to itself.
---@field bar_columns integer With 0, there is no bar.

--- The first of these with which the columns fit is used.
---@type luaperf.TableLayout[]
local LAYOUTS = {
  { name_columns = 30, bar_columns = 10 },
  { name_columns = 30, bar_columns = 5 },
  { name_columns = 30, bar_columns = 0 },
  { name_columns = 16, bar_columns = 5 },
  { name_columns = 16, bar_columns = 0 },
}

--- An optional column may narrow the bar, but not take its place.
local LAYOUTS_WITH_ROOM = { LAYOUTS[1], LAYOUTS[2] }

local NAME_TITLE = "benchmark"

---@param title string
---@param align "l"|"r"
---@param cells table<luaperf.Entry, luaperf.Cell?>
---@return luaperf.TableColumn
local function new_column(title, align, cells)
  local width = grid.width(title)
  for _, cell in pairs(cells) do
    width = math.max(width, grid.width(cell))
  end
  return { title = title, align = align, cells = cells, width = width }
end

---@param chosen luaperf.OverviewColumn[]
---@return luaperf.TableColumn[]
local function figure_columns(chosen)
  local columns = {}
  for i, column in ipairs(chosen) do
    columns[i] = new_column(column.title, "r", column.cells)
  end
  return columns
end

--- Rivals are indented below the name of their case.
---@param entry luaperf.Entry
---@param case luaperf.Entry[]
---@return string
local function name_of(entry, case)
  return #case > 1 and "  " .. entry.target or summary.label(entry)
end

--- Returns each entry's time as a share of that of its slowest rival. An entry without rivals has none.
---@param cases luaperf.Entry[][]
---@return table<luaperf.Entry, number>
local function shares_of_slowest(cases)
  local shares = {}
  for _, case in ipairs(cases) do
    local times_ns = {}
    -- This is never 0, so that it can be a divisor.
    local slowest_ns = 1e-9
    for _, entry in ipairs(case) do
      if #case > 1 and not entry.error and entry.summary.runtime then
        times_ns[entry] = entry.summary.runtime.value
        slowest_ns = math.max(slowest_ns, times_ns[entry])
      end
    end
    for entry, time_ns in pairs(times_ns) do
      shares[entry] = time_ns / slowest_ns
    end
  end
  return shares
end

--- Returns the columns of the time and of its margin.
---@param run luaperf.Run
---@return luaperf.TableColumn[]
local function time_columns(run)
  local times = {}
  local margins = {}
  for _, entry in ipairs(run.benchmarks) do
    times[entry] = { figures.value(entry, "runtime"), style = entry.error and "red" or nil }
    if not entry.error and entry.summary.runtime then
      margins[entry] = { figures.margin(entry.summary.runtime), style = "dim" }
    end
  end
  return { new_column("time", "r", times), new_column("", "l", margins) }
end

--- Returns the columns of the ratio to the baseline, its verdict and its interval.
---@param run luaperf.Run
---@param cases luaperf.Entry[][]
---@return luaperf.TableColumn[]
local function ratio_columns(run, cases)
  local find_comparison = figures.comparison_finder(run)
  local ratios = {}
  local verdicts = {}
  local intervals = {}
  for _, case in ipairs(cases) do
    for _, entry in ipairs(case) do
      local comparison = not entry.error and find_comparison(entry, "runtime")
      if comparison then
        local ratio, interval = figures.ratio(comparison)
        ratios[entry] = ratio
        verdicts[entry] = { comparison.verdict, style = figures.VERDICT_STYLES[comparison.verdict] }
        intervals[entry] = { interval, style = "dim" }
      elseif #case > 1 and entry == case[1] and not entry.error then
        ratios[entry] = { "baseline", style = "dim" }
      end
    end
  end
  local title = next(ratios) and "ratio" or ""
  return { new_column(title, "r", ratios), new_column("", "l", verdicts), new_column("", "l", intervals) }
end

--- What the first table has in each layout, before any counts are added.
---@class luaperf.TableStart
---@field layout luaperf.TableLayout
---@field name_width integer
---@field columns luaperf.TableColumn[]

---@param cases luaperf.Entry[][]
---@param limit integer
---@return integer
local function width_of_names(cases, limit)
  local widest = #NAME_TITLE
  for _, case in ipairs(cases) do
    for _, entry in ipairs(case) do
      local width = grid.width(name_of(entry, case))
      if width <= limit then
        widest = math.max(widest, width)
      end
    end
  end
  return widest
end

---@param run luaperf.Run
---@param cases luaperf.Entry[][]
---@return table<luaperf.TableLayout, luaperf.TableStart>
local function starts_of(run, cases)
  local times = time_columns(run)
  local ratios = ratio_columns(run, cases)
  local shares = shares_of_slowest(cases)
  local starts = {}
  for _, layout in ipairs(LAYOUTS) do
    local bars = {}
    if layout.bar_columns > 0 then
      for entry, share in pairs(shares) do
        bars[entry] = grid.bar(share, layout.bar_columns)
      end
    end
    local columns = {}
    for _, column in ipairs(tables.join(times, { new_column("", "l", bars) }, ratios)) do
      if column.width > 0 then
        table.insert(columns, column)
      end
    end
    starts[layout] =
      { layout = layout, name_width = width_of_names(cases, layout.name_columns), columns = columns }
  end
  return starts
end

---@param name_width integer
---@param columns luaperf.TableColumn[]
---@return boolean
local function fits(name_width, columns)
  local widths = { name_width }
  for _, column in ipairs(columns) do
    table.insert(widths, column.width)
  end
  return grid.fits(widths)
end

--- Returns the start of the first layout that has room for some more columns, or nil if none has.
---@param starts table<luaperf.TableLayout, luaperf.TableStart>
---@param layouts luaperf.TableLayout[]
---@param more luaperf.TableColumn[]
---@return luaperf.TableStart?
local function first_with_room(starts, layouts, more)
  for _, layout in ipairs(layouts) do
    local start = starts[layout]
    if fits(start.name_width, tables.join(start.columns, more)) then
      return start
    end
  end
  return nil
end

--- Returns a table. An entry that has no figure in any of the columns has no row, unless `whole` is set.
---@param cases luaperf.Entry[][]
---@param columns luaperf.TableColumn[]
---@param how { name_columns: integer, whole: boolean?, colour: boolean? }
---@return string
local function render(cases, columns, how)
  local titles = { NAME_TITLE }
  local align = "l"
  for _, column in ipairs(columns) do
    table.insert(titles, column.title)
    align = align .. column.align
  end
  local rows = { grid.heading(titles) }
  for _, case in ipairs(cases) do
    local needs_heading = #case > 1
    for _, entry in ipairs(case) do
      local cells = {}
      local has_row = how.whole
      for i, column in ipairs(columns) do
        cells[i] = column.cells[entry] or ""
        has_row = has_row or (cells[i] ~= "" and cells[i] ~= "-")
      end
      if has_row and needs_heading then
        table.insert(rows, { entry.benchmark_name })
        needs_heading = false
      end
      if has_row then
        grid.add_row(rows, name_of(entry, case), cells, how.name_columns)
      end
    end
  end
  return grid.render(rows, align, how.colour)
end

--- Returns the table of times, with some more columns.
---@param cases luaperf.Entry[][]
---@param start luaperf.TableStart
---@param more luaperf.TableColumn[]
---@param colour boolean?
---@return string
local function time_table(cases, start, more, colour)
  local how = { name_columns = start.layout.name_columns, whole = true, colour = colour }
  return render(cases, tables.join(start.columns, more), how)
end

--- Returns as many tables as the columns need to fit the width.
---@param cases luaperf.Entry[][]
---@param columns luaperf.TableColumn[]
---@param colour boolean?
---@return string[]
local function count_tables(cases, columns, colour)
  local name_columns = LAYOUTS[1].name_columns
  local name_width = width_of_names(cases, name_columns)
  local groups = {}
  for _, column in ipairs(columns) do
    local last = groups[#groups]
    if last and fits(name_width, tables.join(last, { column })) then
      table.insert(last, column)
    else
      table.insert(groups, { column })
    end
  end
  local rendered = {}
  for i, group in ipairs(groups) do
    rendered[i] = render(cases, group, { name_columns = name_columns, colour = colour })
  end
  return rendered
end

--- Returns the times in a table of their own, and then tables of the given columns.
---@param cases luaperf.Entry[][]
---@param starts table<luaperf.TableLayout, luaperf.TableStart>
---@param columns luaperf.TableColumn[]
---@param colour boolean?
---@return string[]
local function separate_tables(cases, starts, columns, colour)
  local start = first_with_room(starts, LAYOUTS, {}) or starts[LAYOUTS[#LAYOUTS]]
  return tables.join({ time_table(cases, start, {}, colour) }, count_tables(cases, columns, colour))
end

--- Returns one table. There are more only if the columns that are not optional cannot fit in one.
---@param run luaperf.Run
---@param colour boolean?
---@return string[] tables
---@return luaperf.OverviewColumn[] shown
function M.brief(run, colour)
  local cases = figures.cases(run)
  local starts = starts_of(run, cases)
  local candidates = overview.columns(run)
  local shown = {}
  for _, candidate in ipairs(candidates) do
    if not candidate.optional then
      table.insert(shown, candidate)
    end
  end
  local columns = figure_columns(shown)
  local start = first_with_room(starts, LAYOUTS, columns)
  if not start then
    return separate_tables(cases, starts, columns, colour), shown
  end
  for _, candidate in ipairs(candidates) do
    if candidate.optional then
      local more = tables.join(columns, figure_columns({ candidate }))
      local roomy_start = first_with_room(starts, LAYOUTS_WITH_ROOM, more)
      if roomy_start then
        table.insert(shown, candidate)
        columns = more
        start = roomy_start
      end
    end
  end
  return { time_table(cases, start, columns, colour) }, shown
end

--- Returns the table of times, and then tables with every other figure.
---@param run luaperf.Run
---@param colour boolean?
---@return string[] tables
function M.verbose(run, colour)
  local cases = figures.cases(run)
  local others, vm = overview.all_columns(run)
  return tables.join(
    separate_tables(
      cases,
      starts_of(run, cases),
      figure_columns(tables.join(overview.context(run), others)),
      colour
    ),
    count_tables(cases, figure_columns(vm), colour)
  )
end

return M
