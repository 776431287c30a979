--- Lays out one view of `luaperf top`: what is sampled, the profile's tables, and the remarks on them.
local core = require "luaperf.core"
local documents = require "luaperf.report.document"
local export = require "luaperf.profile.export"
local grid = require "luaperf.util.grid"
local number = require "luaperf.util.number"
local profile_report = require "luaperf.report.profile"
local query = require "luaperf.profile.query"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"
local wording = require "luaperf.report.wording"

local M = {}

--- The functions get this share of the tables' rows, and the lines get the rest.
local FUNCTION_SHARE = 0.6

--- The tables have these rows too: an empty one and the titles for each, and one for the other functions.
local FRAME_ROWS = 5

--- In a live view, warnings get at most this share of the height.
local WARNING_SHARE = 0.2

--- A view that is not live may scroll, so its tables have at least this many rows.
local LEAST_TABLE_ROWS = 10

---@class luaperf.TopView
---@field subject string Such as "process 12 (nginx) and 4 more".
---@field luas string[] The kinds of Lua that have run in it.
---@field data luaperf.ProfileData
---@field span_ns integer The time in which the samples were taken.
---@field cpu_ns integer The CPU time that the processes used in it.
---@field is_all_time boolean
---@field idleness string? Why no sample shows Lua code, with the remedy.

---@class luaperf.TopLayout
---@field columns integer
---@field rows integer The height to fill. A live view has just that many lines.
---@field order "self"|"total"
---@field colour boolean?
---@field footer string? A live view has one, on the last of its rows.

--- Returns the share of the cost that has no stack.
---@param data luaperf.ProfileData
---@return number
local function unknown_share(data)
  local unknown = data.lost.value
  for _, fn in ipairs(data.functions) do
    unknown = unknown + (fn.kind == "unknown" and fn.self or 0)
  end
  return unknown / (data.total + data.lost.value)
end

---@param view luaperf.TopView
---@param layout luaperf.TopLayout
---@return string[]
local function heading(view, layout)
  local cpu_use = number.fixed(view.cpu_ns / view.span_ns * 100, 0) .. "% CPU"
  local subject = table.concat(tables.join({ view.subject }, view.luas, { cpu_use }), ", ")
  local span = (view.is_all_time and "all " or "last ") .. number.quantity(view.span_ns, "ns")
  local summary = ("%s: %s"):format(span, export.summary(view.data))
  if view.data.samples > 0 and view.data.total > 0 then
    summary = ("%s, %s%% unknown"):format(summary, number.fixed(unknown_share(view.data) * 100, 1))
  end
  return {
    grid.paint(wording.cut_end(subject, layout.columns), "bold", layout.colour),
    wording.cut_end(summary, layout.columns),
  }
end

--- Returns the lines of the warnings. If they have too little room, each is cut to one line, and the last view, which
--- stays on the terminal, has them whole.
---@param data luaperf.ProfileData
---@param layout luaperf.TopLayout
---@return string[]
local function warning_lines(data, layout)
  local note = profile_report.left_out_note(data, "top")
  local remarks = { note and note.label .. " " .. note.words }
  tables.append(remarks, export.warnings(data))
  local lines = text.wrap(table.concat(remarks, "\n"), layout.columns)
  local room = layout.footer and math.floor(layout.rows * WARNING_SHARE) or #lines
  if #lines > room then
    lines = {}
    for i = 1, math.min(room - 1, #remarks) do
      lines[i] = wording.cut_end(remarks[i], layout.columns)
    end
    table.insert(lines, "q quits, and prints the warnings whole")
  end
  for i, line in ipairs(lines) do
    lines[i] = grid.paint(line, "dim", layout.colour)
  end
  return lines[1] and tables.join({ "" }, lines) or lines
end

--- Returns the lines of the tables. Rows that one table does not need go to the other.
---@param data luaperf.ProfileData
---@param layout luaperf.TopLayout
---@param rows integer
---@return string[]
local function table_lines(data, layout, rows)
  local wanted = math.max(math.ceil(rows * FUNCTION_SHARE), rows - #query.hottest_lines(data), 1)
  local functions = math.min(wanted, #data.functions)
  local rendered = grid.with_columns(layout.columns, function()
    local document = documents.new("table", layout.colour)
    profile_report.add_tables(
      document,
      data,
      { functions = functions, lines = rows - functions, order = layout.order }
    )
    return document:text()
  end)
  local lines = { "" }
  for line in rendered:gmatch("(.-)\n") do
    table.insert(lines, line)
  end
  return lines
end

--- A table never cuts a path, so a row can be wider than the screen. Such a row goes on at the right of further lines,
--- and loses its colours. A path is broken only if it is wider than the screen by itself.
---@param lines string[]
---@param columns integer
---@return string[]
local function folded(lines, columns)
  local narrow = {}
  for _, line in ipairs(lines) do
    local plain = line:gsub("\27%[%d+m", "")
    local parts = core.width(plain) > columns and text.wrap(plain, columns, true) or { line }
    for i, part in ipairs(parts) do
      local indent = i > 1 and columns - core.width(part) or 0
      table.insert(narrow, (" "):rep(indent) .. part)
    end
  end
  return narrow
end

--- Returns the lines of the tables of a live view, with as many rows as fit in a height.
---@param data luaperf.ProfileData
---@param layout luaperf.TopLayout
---@param height integer
---@return string[]
local function live_table_lines(data, layout, height)
  local rows = height - FRAME_ROWS
  while true do
    local lines = folded(table_lines(data, layout, rows), layout.columns)
    if #lines <= height or rows <= 1 then
      return lines
    end
    rows = rows - 1
  end
end

---@param view luaperf.TopView
---@param layout luaperf.TopLayout
---@return string[]
function M.lines(view, layout)
  local lines = heading(view, layout)
  if view.idleness then
    table.insert(lines, "")
    tables.append(lines, text.wrap(view.idleness, layout.columns))
  end
  if view.data.samples > 0 then
    local warnings = warning_lines(view.data, layout)
    local height = layout.rows - #lines - #warnings
    if layout.footer then
      tables.append(lines, live_table_lines(view.data, layout, height - 1))
    else
      tables.append(lines, table_lines(view.data, layout, math.max(height - FRAME_ROWS, LEAST_TABLE_ROWS)))
    end
    tables.append(lines, warnings)
  end
  if not layout.footer then
    return lines
  end
  lines = folded(lines, layout.columns)
  local fitted = {}
  for row = 1, layout.rows - 1 do
    fitted[row] = lines[row] or ""
  end
  table.insert(fitted, grid.paint(wording.cut_end(layout.footer, layout.columns), "bold", layout.colour))
  return fitted
end

return M
