--- Lays out the figures of a run as tables. On a terminal they fit 100 columns.
---
--- Here a case is the list of its entries on one runtime, and the first of them is the baseline.
local figures = require "luaperf.report.figures"
local grid = require "luaperf.util.grid"
local overview = require "luaperf.report.overview"
local runtimes = require "luaperf.results.runtimes"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"

local M = {}

--- How much room the names and the bars get. A name that is wider gets a line to itself. The first of these
--- with which the columns fit is used.
local ROOMS = {
  { name = 30, bar = 10 },
  { name = 30, bar = 5 },
  { name = 30, bar = 0 },
  { name = 16, bar = 5 },
  { name = 16, bar = 0 },
}

--- An optional column may narrow the bar, but not take its place. So it must fit one of this many first rooms.
local ROOMS_FOR_OPTIONAL = 2

local NAME_TITLE = "benchmark"

--- The first table for one of ROOMS, before any counts are added.
---@class luaperf.TableLayout
---@field name_width integer
---@field columns luaperf.RunColumn[]

--- What a table calls an entry. Rows that follow each other share a line with their heading.
---@alias luaperf.RowName { name: string, heading: string? }

--- On a terminal, rivals are indented below the name of their case, and so are the runtimes of a case with no rivals.
--- The only runtime of a run is named above the tables, and not in them.
---@param document luaperf.Document
---@param cases luaperf.Entry[][]
---@return table<luaperf.Entry, luaperf.RowName>
local function row_names(document, cases)
  local entries = {}
  for _, case in ipairs(cases) do
    tables.append(entries, case)
  end
  local label_of = runtimes.shared(entries) and summary.bare_label or summary.label
  local _, namesakes = tables.group(entries, summary.bare_label)
  local names = {}
  for _, case in ipairs(cases) do
    for _, entry in ipairs(case) do
      local runtime = #namesakes[summary.bare_label(entry)] > 1 and summary.named_runtime(entry)
      if document.is_markdown or (#case == 1 and not runtime) then
        names[entry] = { name = label_of(entry) }
      elseif #case == 1 then
        names[entry] = { name = "  " .. runtime, heading = summary.bare_label(entry) }
      else
        local heading = label_of(tables.merge(summary.identity(entry), { target = "default" }))
        names[entry] = { name = "  " .. entry.target, heading = heading }
      end
    end
  end
  return names
end

--- Returns a column of bars: each rival's time as a share of that of the slowest.
---@param cases luaperf.Entry[][]
---@param room integer With 0, there is no bar.
---@return luaperf.RunColumn
local function bar_column(cases, room)
  local bars = {}
  for _, case in ipairs(cases) do
    local times_ns = {}
    -- This is never 0, so that it can be a divisor.
    local slowest_ns = 1e-9
    for _, entry in ipairs(case) do
      if room > 0 and #case > 1 and not entry.error and entry.summary.runtime then
        times_ns[entry] = entry.summary.runtime.value
        slowest_ns = math.max(slowest_ns, times_ns[entry])
      end
    end
    for entry, time_ns in pairs(times_ns) do
      bars[entry] = grid.bar(time_ns / slowest_ns, room)
    end
  end
  return overview.column("", bars, "l")
end

--- Returns the columns before the bars, and those after them.
---@param run luaperf.Run
---@param cases luaperf.Entry[][]
---@return luaperf.RunColumn[] times The time and its margin.
---@return luaperf.RunColumn[] ratios The ratio to the baseline, its verdict and its interval.
local function time_columns(run, cases)
  local find_comparison = figures.comparison_finder(run)
  local times = {}
  local margins = {}
  local ratios = {}
  local verdicts = {}
  local intervals = {}
  for _, case in ipairs(cases) do
    for _, entry in ipairs(case) do
      times[entry] = { figures.value(entry, "runtime"), style = entry.error and "red" or nil }
      if not entry.error and entry.summary.runtime then
        margins[entry] = { figures.margin(entry.summary.runtime), style = "dim" }
      end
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
  local column = overview.column
  local ratio = column(next(ratios) and "ratio" or "", ratios, "r")
  return { column("time", times, "r"), column("", margins, "l") }, {
    ratio,
    column("", verdicts, "l"),
    column("", intervals, "l"),
  }
end

--- Returns the width of the widest name that shares its line with figures.
---@param document luaperf.Document
---@param cases luaperf.Entry[][]
---@param room integer
---@return integer
local function width_of_names(document, cases, room)
  local widest = #NAME_TITLE
  for _, row_name in pairs(row_names(document, cases)) do
    local width = grid.width(row_name.name)
    if width <= room then
      widest = math.max(widest, width)
    end
  end
  return widest
end

---@param document luaperf.Document
---@param run luaperf.Run
---@param cases luaperf.Entry[][]
---@return luaperf.TableLayout[] layouts One for each of ROOMS.
local function layouts_of(document, run, cases)
  local times, ratios = time_columns(run, cases)
  local layouts = {}
  for i, room in ipairs(ROOMS) do
    layouts[i] = { name_width = width_of_names(document, cases, room.name), columns = {} }
    for _, column in ipairs(tables.join(times, { bar_column(cases, room.bar) }, ratios)) do
      if column.width > 0 then
        table.insert(layouts[i].columns, column)
      end
    end
  end
  return layouts
end

--- Returns the first layout that has room for some more columns, with those added. Markdown always has room.
---@param document luaperf.Document
---@param layouts luaperf.TableLayout[]
---@param more luaperf.RunColumn[]
---@return luaperf.TableLayout? widened Nil if none has room.
local function widened(document, layouts, more)
  for _, layout in ipairs(layouts) do
    local columns = tables.join(layout.columns, more)
    local widths = { layout.name_width }
    for _, column in ipairs(columns) do
      table.insert(widths, column.width)
    end
    if document.is_markdown or grid.fits(widths) then
      return { name_width = layout.name_width, columns = columns }
    end
  end
  return nil
end

--- Adds a table. An entry that has no figure in any of the columns has no row, except in the table of times.
---@param document luaperf.Document
---@param cases luaperf.Entry[][]
---@param layout luaperf.TableLayout
---@param has_times boolean
local function add_table(document, cases, layout, has_times)
  local titles = { NAME_TITLE }
  local align = "l"
  for _, column in ipairs(layout.columns) do
    table.insert(titles, document.is_markdown and column.name or column.title)
    align = align .. column.align
  end
  local names = row_names(document, cases)
  local rows = {}
  local heading
  for _, case in ipairs(cases) do
    for _, entry in ipairs(case) do
      local row = { names[entry].name, has_failed = entry.error ~= nil }
      local has_row = has_times
      for _, column in ipairs(layout.columns) do
        local cell = column.cells[entry] or ""
        table.insert(row, cell)
        has_row = has_row or (cell ~= "" and cell ~= "-")
      end
      if has_row and names[entry].heading and names[entry].heading ~= heading then
        table.insert(rows, { names[entry].heading })
      end
      if has_row then
        heading = names[entry].heading
        table.insert(rows, row)
      end
    end
  end
  document:table(titles, rows, align, layout.name_width)
end

--- Adds the times in a table of their own, and then as many tables as each group of columns needs to fit.
---@param document luaperf.Document
---@param cases luaperf.Entry[][]
---@param layouts luaperf.TableLayout[]
---@param groups luaperf.RunColumn[][]
local function add_separate_tables(document, cases, layouts, groups)
  add_table(document, cases, widened(document, layouts, {}) or layouts[#layouts], true)
  for _, columns in ipairs(groups) do
    local parts = {}
    for _, column in ipairs(columns) do
      local wider = widened(document, { parts[#parts] }, { column })
      if wider then
        parts[#parts] = wider
      else
        table.insert(parts, { name_width = layouts[1].name_width, columns = { column } })
      end
    end
    for _, part in ipairs(parts) do
      add_table(document, cases, part, false)
    end
  end
end

--- Adds one table. There are more only if the columns that are not optional cannot fit in one.
---@param document luaperf.Document
---@param run luaperf.Run
---@return luaperf.RunColumn[] shown The columns that follow the time and its ratio.
function M.add_brief(document, run)
  local cases = figures.cases(run)
  local layouts = layouts_of(document, run, cases)
  local shown, optional = overview.columns(run)
  local layout = widened(document, layouts, shown)
  if not layout then
    add_separate_tables(document, cases, layouts, { shown })
    return shown
  end
  local roomy_layouts = { table.unpack(layouts, 1, ROOMS_FOR_OPTIONAL) }
  for _, column in ipairs(optional) do
    local wider = widened(document, roomy_layouts, tables.join(shown, { column }))
    if wider then
      table.insert(shown, column)
      layout = wider
    end
  end
  add_table(document, cases, layout, true)
  return shown
end

--- Adds the table of times, and then tables with every other figure.
---@param document luaperf.Document
---@param run luaperf.Run
function M.add_all(document, run)
  local cases = figures.cases(run)
  add_separate_tables(document, cases, layouts_of(document, run, cases), { overview.all_columns(run) })
end

return M
