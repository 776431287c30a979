--- A profile for a terminal: the functions with the most cost of their own, and the hottest lines.
local cells = require "luaperf.report.profile.cells"
local core = require "luaperf.core"
local export = require "luaperf.profile.export"
local grid = require "luaperf.util.grid"
local number = require "luaperf.util.number"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"

local M = {}

--- The table has this many lines for each function that it is asked to show.
local LINES_PER_FUNCTION = 2 / 3

--- A line's costliest callee is named if it has at least this share of the line's cost.
local NOTABLE_CALLEE = 0.25

local CALLEE_COLUMNS = 20

local MAX_NAMED_SOURCES = 3

--- Returns a copy of some rows with the greatest self first. Rows that tie keep their order.
---@generic T: { self: number }
---@param rows T[]
---@return T[]
local function by_self(rows)
  local order = {}
  for i, row in ipairs(rows) do
    order[row] = i
  end
  local sorted = tables.join(rows)
  table.sort(sorted, function(a, b)
    if a.self ~= b.self then
      return a.self > b.self
    end
    return order[a] < order[b]
  end)
  return sorted
end

--- Returns what was measured, with the samples whose stack is unknown and those that were lost.
---@param data luaperf.ProfileData
---@return string
local function headline(data)
  local unknown = 0
  for _, stack in ipairs(data.stacks) do
    if data.functions[stack.frames[#stack.frames] + 1].kind == "unknown" then
      unknown = unknown + stack.samples
    end
  end
  local words = export.summary(data)
  if unknown > 0 then
    words = ("%s, %s of them with an unknown stack"):format(words, number.whole(unknown))
  end
  if data.lost.samples > 0 then
    local lost = number.quantity(data.lost.value, data.unit)
    words = ("%s; %s more (%s) lost"):format(words, number.whole(data.lost.samples), lost)
  end
  return words
end

---@param data luaperf.ProfileData
---@param top integer
---@return luaperf.Cell[][]
local function function_rows(data, top)
  local rows = { grid.heading({ "self", "", "total", "", "function", "defined at" }) }
  local rest = 0
  for i, fn in ipairs(by_self(data.functions)) do
    if i > top then
      rest = rest + fn.self
    else
      table.insert(rows, {
        cells.cost(fn.self, data.unit),
        { cells.share(fn.self, data.total), style = "bold" },
        cells.cost(fn.total, data.unit),
        cells.share(fn.total, data.total),
        cells.name(fn.name),
        { cells.place(fn.source, fn.line), style = "dim" },
      })
    end
  end
  if #data.functions > top then
    local others = { cells.counted(#data.functions - top, "more function"), style = "dim" }
    table.insert(rows, { cells.cost(rest, data.unit), cells.share(rest, data.total), "", "", others })
  end
  return rows
end

--- Returns the text of each of some lines, for those that the profile has. Each source is read once.
---@param data luaperf.ProfileData
---@param lines luaperf.ProfileLine[]
---@return table<luaperf.ProfileLine, string>
local function texts_of(data, lines)
  local split_sources = {}
  local texts = {}
  for _, row in ipairs(lines) do
    if not split_sources[row.source] then
      local split = {}
      for line in (data.sources[row.source] or ""):gmatch("([^\n]*)\n") do
        table.insert(split, line)
      end
      split_sources[row.source] = split
    end
    texts[row] = split_sources[row.source][row.line]
  end
  return texts
end

--- Returns words such as "  [62% string.find]" if much of a line's cost is a C function's or the collector's.
---@param data luaperf.ProfileData
---@param row luaperf.ProfileLine
---@return string
local function callee_remark(data, row)
  local callee = row.callees and row.callees[1]
  if not callee or row.self == 0 or callee.value < row.self * NOTABLE_CALLEE then
    return ""
  end
  local fn = data.functions[callee["function"] + 1]
  local name = fn.name:match("^%((.*)%)$") or fn.name
  return ("  [%s %s]"):format(number.percent(callee.value / row.self), cells.cut_end(name, CALLEE_COLUMNS))
end

---@param data luaperf.ProfileData
---@param count integer
---@return luaperf.Cell[][]
local function line_rows(data, count)
  local hottest = table.move(by_self(data.lines), 1, math.min(count, #data.lines), 1, {})
  local rows = { grid.heading({ "cost", "", "hottest lines" }) }
  for _, row in ipairs(hottest) do
    table.insert(rows, {
      cells.cost(row.self, data.unit),
      { cells.share(row.self, data.total), style = "bold" },
      { cells.place(row.source, row.line), style = "dim" },
    })
  end
  local room = grid.COLUMNS
  for _, width in ipairs(grid.widths(rows)) do
    room = room - width - grid.GAP
  end
  local texts = texts_of(data, hottest)
  for i, row in ipairs(hottest) do
    local code = texts[row] and texts[row]:gsub("[ \t]+", " "):match("[^ ].*")
    code = code or ("(no text; in %s)"):format(data.functions[row["function"] + 1].name)
    local remark = callee_remark(data, row)
    table.insert(rows[i + 1], cells.cut_end(code, room - core.width(remark)) .. remark)
  end
  return rows
end

--- Returns a note that names the sources whose text was kept out of a profile, if there are any.
---@param data luaperf.ProfileData
---@param colour boolean?
---@return string?
local function left_out_note(data, colour)
  local faults = data.source_faults or {}
  local names = {}
  for _, source in ipairs(text.keys(faults)) do
    if faults[source] == "blanked" or faults[source] == "withheld" then
      table.insert(names, text.printable(source))
    end
  end
  if #names == 0 then
    return nil
  end
  local words = "some source text of %s is left out; --sources all keeps it"
  return grid.note("note:", words:format(text.some_of(names, MAX_NAMED_SOURCES)), "dim", colour)
end

---@param data luaperf.ProfileData
---@param options? luaperf.ProfileTableOptions
---@return string
function M.render(data, options)
  options = options or {}
  local top = options.top or cells.DEFAULT_TOP
  local parts = { grid.paint(headline(data), "bold", options.colour) }
  if #data.functions > 0 then
    table.insert(parts, grid.render(function_rows(data, top), "rrrrl", options.colour))
  end
  if #data.lines > 0 then
    table.insert(
      parts,
      grid.render(line_rows(data, math.ceil(top * LINES_PER_FUNCTION)), "rrl", options.colour)
    )
  end
  tables.append(parts, { left_out_note(data, options.colour) })
  return cells.with_warnings(parts, data.warnings, options.colour)
end

return M
