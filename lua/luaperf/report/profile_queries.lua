--- The tables that look inside a profile's functions: the hottest lines, a function's callers and callees, and its
--- source with each line's cost.
local cells = require "luaperf.report.profile_cells"
local core = require "luaperf.core"
local excerpts = require "luaperf.profile.excerpts"
local grid = require "luaperf.util.grid"
local number = require "luaperf.util.number"
local profiles = require "luaperf.profile"
local query = require "luaperf.profile.query"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"
local wording = require "luaperf.report.wording"

local M = {}

--- A name that means several functions gets an answer for this many.
local MAX_FUNCTIONS = 5

--- A main chunk is a whole file, so only its lines with a cost are shown, and this many around each.
local CONTEXT_LINES = 2

--- Cost that is on no line is named if it is more than this share of the function's total.
local NOTABLE_SHARE = 0.01

--- A line's costliest callee is named if it has at least this share of the line's cost.
local NOTABLE_CALLEE = 0.25

local CALLEE_COLUMNS = 20

--- The callee is not named if that would leave less room than this for the line's text.
local LEAST_CODE_COLUMNS = 12

local LINE_TITLES = { "cost", "", "hottest lines" }
local SOURCE_TITLES = { "own", "", "total", "", "line", "" }
local CODE_COLUMN = 6

local TAB = "    "

--- Returns the text of each of some lines, for those that the profile has. Each source is read once.
---@param data luaperf.ProfileData
---@param lines luaperf.ProfileLine[]
---@return table<luaperf.ProfileLine, string>
local function texts_of(data, lines)
  local split_sources = {}
  local texts = {}
  for _, row in ipairs(lines) do
    split_sources[row.source] = split_sources[row.source] or excerpts.lines_of(data.sources[row.source] or "")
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
  return ("  [%s %s]"):format(number.percent(callee.value / row.self), wording.cut_end(name, CALLEE_COLUMNS))
end

--- Adds the table of the hottest lines.
---@param document luaperf.Document
---@param data luaperf.ProfileData
---@param count integer The most that are shown.
function M.add_lines(document, data, count)
  local hottest = query.hottest_lines(data)
  hottest = table.move(hottest, 1, math.min(count, #hottest), 1, {})
  local rows = {}
  for i, row in ipairs(hottest) do
    local share = { cells.share(row.self, data.total), style = "bold" }
    rows[i] = { cells.cost(row.self, data.unit), share, { cells.place(row), style = "dim" } }
  end
  local room = cells.room(LINE_TITLES, rows, #LINE_TITLES + 1)
  local texts = texts_of(data, hottest)
  for i, row in ipairs(hottest) do
    local code = texts[row] and texts[row]:gsub("[ \t]+", " "):match("[^ ].*")
    code = code or ("(no text; in %s)"):format(data.functions[row["function"] + 1].name)
    local remark = callee_remark(data, row)
    if room - core.width(remark) < LEAST_CODE_COLUMNS then
      remark = ""
    end
    table.insert(rows[i], wording.cut_end(code, room - core.width(remark)) .. remark)
  end
  document:table(LINE_TITLES, rows, "rrl")
end

---@param data luaperf.ProfileData
---@param fn luaperf.ProfileFunction
---@param colour boolean?
---@return string
local function heading(data, fn, colour)
  local function figure(value)
    return value > 0 and ("%s (%s)"):format(cells.cost(value, data.unit), cells.share(value, data.total))
      or "-"
  end
  local title = fn.source == "" and fn.name or fn.name .. "  " .. cells.place(fn)
  local figures = ("total %s, self %s"):format(figure(fn.total), figure(fn.self))
  return grid.paint(text.printable(title), "bold", colour) .. "\n" .. figures
end

--- Adds an answer for each of the costliest functions that a name means.
---@param document luaperf.Document
---@param data luaperf.ProfileData
---@param name string
---@param add_answer fun(place: integer)
local function add_answers(document, data, name, add_answer)
  local places = query.find(data, name)
  for i = 1, math.min(#places, MAX_FUNCTIONS) do
    document:verbatim({ heading(data, data.functions[places[i] + 1], document.colour) })
    add_answer(places[i])
  end
  if #places == 0 then
    local words = "that name is in source text which is left out of this output; --sources all keeps it"
    document:prose({}, { { label = "note:", words = words } })
  elseif #places > MAX_FUNCTIONS then
    local words = "%d more match, with smaller totals; give a whole name, or a place such as FILE:LINE"
    document:prose({}, { { label = "note:", words = words:format(#places - MAX_FUNCTIONS) } })
  end
end

---@param document luaperf.Document
---@param data luaperf.ProfileData
---@param title string
---@param neighbours luaperf.Neighbour[]
---@param top integer
local function add_neighbours(document, data, title, neighbours, top)
  local titles = { "cost", "", title, data.mode ~= "retained" and "defined at" or nil }
  local rows = {}
  for i = 1, math.min(#neighbours, top) do
    local value = neighbours[i].value
    local fn = data.functions[neighbours[i].place + 1]
    local share = { cells.share(value, data.total), style = "bold" }
    rows[i] = { cells.cost(value, data.unit), share, fn.name, { cells.place(fn), style = "dim" } }
  end
  if #neighbours > top then
    table.insert(rows, { "", "", { ("%d more; --top shows them"):format(#neighbours - top), style = "dim" } })
  end
  -- A path in a heap may have a place in it.
  document:table(titles, data.mode == "retained" and rows or cells.fit_names(titles, rows, 3), "rrl")
end

--- Adds who calls the functions that a name means, and what they call.
---@param document luaperf.Document
---@param data luaperf.ProfileData
---@param name string
---@param top integer The most rows in one table.
function M.add_callers(document, data, name, top)
  local is_heap = data.mode == "retained"
  add_answers(document, data, name, function(place)
    local callers, callees = query.neighbours(data, place)
    add_neighbours(document, data, is_heap and "held by" or "called by", callers, top)
    add_neighbours(document, data, is_heap and "holds" or "calls", callees, top)
  end)
end

--- Adds the lines that have the self of a function which has no lines of its own.
---@param document luaperf.Document
---@param data luaperf.ProfileData
---@param place integer
---@param top integer
local function add_calling_lines(document, data, place, top)
  local calls = {}
  for _, row in ipairs(data.lines) do
    for _, callee in ipairs(row.callees or {}) do
      if callee["function"] == place then
        table.insert(calls, tables.merge(row, { self = callee.value, callees = {} }))
      end
    end
  end
  local words = calls[1] and "it is not Lua, so these are the lines that have its self" or "it is not Lua"
  document:prose({}, { { label = "note:", words = words } })
  M.add_lines(document, tables.merge(data, { lines = calls }), top)
end

--- Returns the numbers of the lines to show of a function, in order.
---@param fn luaperf.ProfileFunction
---@param costs table<integer, luaperf.ProfileLine> By their numbers.
---@param line_count integer That of the source's text, or 0 without one.
---@return integer[]
local function numbers_of(fn, costs, line_count)
  local numbers = {}
  local function add_range(first, last)
    for line = math.max(first, 1), math.min(last, line_count) do
      table.insert(numbers, line)
    end
  end
  local is_main_chunk = fn.line == 0
  if not is_main_chunk then
    add_range(fn.line, fn.last_line)
  end
  for line in pairs(costs) do
    table.insert(numbers, line)
    if is_main_chunk then
      add_range(line - CONTEXT_LINES, line + CONTEXT_LINES)
    end
  end
  table.sort(numbers)
  return tables.distinct(numbers)
end

--- Returns the words that say why a function's lines do not account for its total, or nil if they do.
---@param data luaperf.ProfileData
---@param fn luaperf.ProfileFunction
---@param rows table<integer, luaperf.ProfileLine> Its lines.
---@return string?
function M.note_on_totals(data, fn, rows)
  if not profiles.has_line_totals(data) then
    return "an earlier release made this profile, so its lines have no totals"
  end
  local unplaced = fn.total
  for _, row in pairs(rows) do
    unplaced = unplaced - (row.total or 0)
  end
  if unplaced <= NOTABLE_SHARE * fn.total then
    return nil
  end
  return ("the line is not known for at least %s of its total"):format(number.quantity(unplaced, data.unit))
end

--- Returns what the reader of a function's lines must know that they lack.
---@param data luaperf.ProfileData
---@param fn luaperf.ProfileFunction
---@param costs table<integer, luaperf.ProfileLine>
---@return luaperf.Remark[]
local function source_notes(data, fn, costs)
  local notes = {}
  if not data.sources[fn.source] then
    table.insert(notes, { label = "note:", words = "the profile has no text of " .. fn.source })
  end
  local words = M.note_on_totals(data, fn, costs)
  notes[#notes + 1] = words and { label = "note:", words = words }
  return notes
end

---@param document luaperf.Document
---@param data luaperf.ProfileData
---@param place integer That of a Lua function.
local function add_source_of(document, data, place)
  local fn = data.functions[place + 1]
  local costs = {}
  for _, row in ipairs(data.lines) do
    costs[row.line] = row["function"] == place and row or costs[row.line]
  end
  local texts = excerpts.lines_of(data.sources[fn.source] or "")
  local numbers = numbers_of(fn, costs, #texts)
  local rows = {}
  local codes = {}
  for i, line in ipairs(numbers) do
    if i > 1 and line > numbers[i - 1] + 1 then
      table.insert(rows, { "", "", "", "", { "…", style = "dim" } })
    end
    local own = costs[line] and costs[line].self or 0
    local total = costs[line] and costs[line].total or 0
    table.insert(rows, {
      own > 0 and cells.cost(own, data.unit) or "",
      { cells.share(own, data.total), style = "bold" },
      total > 0 and cells.cost(total, data.unit) or "",
      cells.share(total, data.total),
      { tostring(line), style = "dim" },
    })
    codes[#rows] = (texts[line] or ""):gsub("\t", TAB)
  end
  local room = cells.room(SOURCE_TITLES, rows, CODE_COLUMN)
  for i, code in pairs(codes) do
    rows[i][CODE_COLUMN] = wording.cut_end(code, room)
  end
  document:table(SOURCE_TITLES, rows, "rrrrrl")
  document:prose({}, source_notes(data, fn, costs))
end

--- Adds the source of the functions that a name means.
---@param document luaperf.Document
---@param data luaperf.ProfileData
---@param name string
---@param top integer The most lines that are shown for a function which is not Lua.
function M.add_source(document, data, name, top)
  add_answers(document, data, name, function(place)
    if data.functions[place + 1].kind == "lua" then
      add_source_of(document, data, place)
    else
      add_calling_lines(document, data, place, top)
    end
  end)
end

return M
