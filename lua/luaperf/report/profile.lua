--- A profile for a terminal: the functions with the most cost of their own, and the hottest lines. Of the
--- difference of two profiles, it shows the functions whose own cost changed the most.
local core = require "luaperf.core"
local documents = require "luaperf.report.document"
local excerpts = require "luaperf.profile.excerpts"
local export = require "luaperf.profile.export"
local grid = require "luaperf.util.grid"
local jit_report = require "luaperf.report.jit"
local holders = require "luaperf.report.holders"
local number = require "luaperf.util.number"
local profiles = require "luaperf.profile"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"
local wording = require "luaperf.report.wording"

local M = {}

--- How many functions a table shows, unless it is told otherwise.
local DEFAULT_TOP = 15

--- The most columns that a name and a place may take.
local NAME_COLUMNS = 36
local PLACE_COLUMNS = 32

--- The most columns that a function's four figures take, with all the gaps of its row.
local FIGURE_COLUMNS = 36

--- On LuaJIT, the share of its self that was interpreted takes this many more.
local INTERPRETED_COLUMNS = 9

--- The tables have this many lines, and this many of LuaJIT's places, for each function that they are asked to show.
local LINES_PER_FUNCTION = 2 / 3
local PLACES_PER_FUNCTION = 1 / 3

--- A line's costliest callee is named if it has at least this share of the line's cost.
local NOTABLE_CALLEE = 0.25

local CALLEE_COLUMNS = 20

--- The callee is not named if that would leave less room than this for the line's text.
local LEAST_CODE_COLUMNS = 12

local MAX_NAMED_SOURCES = 3

local FUNCTION_TITLES = { "self", "", "total", "", "function", "defined at" }
local LUAJIT_TITLES = { "self", "", "total", "", "interp.", "function", "defined at" }
local LINE_TITLES = { "cost", "", "hottest lines" }
local CHANGE_TITLES = { "base self", "head self", "change", "", "function", "defined at" }

local NOISE_MARK = "~"

local NO_VERDICT = "one profile of each side gives no interval, so none of these changes is certain. "
  .. "`luaperf compare --profile` measures both sides in many processes, and judges them."

---@class luaperf.ProfileTableOptions
---@field top integer? How many functions to show.
---@field colour boolean?

--- What the two tables of a profile hold, and how wide they may be.
---@class luaperf.ProfileLayout
---@field functions integer How many to show.
---@field lines integer
---@field columns integer? Without it, names and places have a fixed room.
---@field order ("self"|"total")? That of the functions. The default is "self".

---@param name string A function's name, or a description in parentheses.
---@param columns integer?
---@return string
local function name_cell(name, columns)
  local cut = name:find("^%(") and wording.cut_end or wording.cut_start
  return cut(name, columns or NAME_COLUMNS)
end

--- Returns a source with a line, such as "json.lua:120". A line of 0 is left out.
---@param source string
---@param line integer
---@param columns integer?
---@return string
local function place_cell(source, line, columns)
  return wording.cut_start(line > 0 and ("%s:%d"):format(source, line) or source, columns or PLACE_COLUMNS)
end

--- Returns the room for a name and for a place. They share what the figures leave.
---@param layout luaperf.ProfileLayout
---@param is_luajit boolean?
---@return integer? name_columns
---@return integer? place_columns
local function room_in(layout, is_luajit)
  local columns = is_luajit and (layout.columns or grid.COLUMNS) - INTERPRETED_COLUMNS or layout.columns
  if not columns then
    return nil, nil
  end
  local room = math.max(columns - FIGURE_COLUMNS, #"function" + #"defined at")
  local name_columns = room * NAME_COLUMNS // (NAME_COLUMNS + PLACE_COLUMNS)
  return name_columns, room - name_columns
end

--- Formats a cost. No cost at all is a dash, because it means only that no sample fell there.
---@param value number
---@param unit string
---@return string
local function cost_cell(value, unit)
  return value == 0 and "-" or number.quantity(value, unit)
end

--- Formats a part of a whole as a percentage with one decimal.
---@param part number
---@param whole number
---@return string
local function share_cell(part, whole)
  if part == 0 or whole == 0 then
    return ""
  end
  return number.fixed(part / whole * 100, 1) .. "%"
end

--- Returns a copy of some rows with the greatest cost first. Rows that tie keep their order.
---@generic T: { self: number }
---@param rows T[]
---@param cost "self"|"total"
---@return T[]
local function by_cost(rows, cost)
  return tables.ranked(rows, function(row)
    return row[cost]
  end)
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

--- Formats the share of a function's Lua code that LuaJIT interpreted. It is empty for a function without such code.
---@param fn luaperf.ProfileFunction
---@return string
local function interpreted_cell(fn)
  local interpreted = fn.interpreted or 0
  if interpreted + (fn.compiled or 0) == 0 then
    return ""
  end
  return number.fixed(interpreted / fn.self * 100, 0) .. "%"
end

---@param data luaperf.ProfileData
---@param layout luaperf.ProfileLayout
---@param is_luajit boolean
---@return luaperf.Cell[][]
local function function_rows(data, layout, is_luajit)
  local top = layout.functions
  local order = layout.order or "self"
  local name_columns, place_columns = room_in(layout, is_luajit)
  local rows = {}
  local rest = 0
  local function add_row(figures, interpreted, words)
    table.insert(rows, tables.join(figures, { is_luajit and interpreted or nil }, words))
  end
  for i, fn in ipairs(by_cost(data.functions, order)) do
    if i > top then
      rest = rest + fn.self
    else
      local figures = {
        cost_cell(fn.self, data.unit),
        { share_cell(fn.self, data.total), style = order == "self" and "bold" or nil },
        cost_cell(fn.total, data.unit),
        { share_cell(fn.total, data.total), style = order == "total" and "bold" or nil },
      }
      local place = { place_cell(fn.source, fn.line, place_columns), style = "dim" }
      add_row(figures, interpreted_cell(fn), { name_cell(fn.name, name_columns), place })
    end
  end
  if #data.functions > top then
    local count = wording.counted(#data.functions - top, "more function")
    local others = { wording.cut_end(count, name_columns or NAME_COLUMNS), style = "dim" }
    add_row({ cost_cell(rest, data.unit), share_cell(rest, data.total), "", "" }, "", { others })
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

---@param data luaperf.ProfileData
---@param layout luaperf.ProfileLayout
---@return luaperf.Cell[][]
local function line_rows(data, layout)
  local hottest = table.move(by_cost(data.lines, "self"), 1, math.min(layout.lines, #data.lines), 1, {})
  local _, place_columns = room_in(layout)
  local rows = {}
  for _, row in ipairs(hottest) do
    table.insert(rows, {
      cost_cell(row.self, data.unit),
      { share_cell(row.self, data.total), style = "bold" },
      { place_cell(row.source, row.line, place_columns), style = "dim" },
    })
  end
  local room = layout.columns or grid.COLUMNS
  for _, width in ipairs(grid.widths(tables.join({ LINE_TITLES }, rows))) do
    room = room - width - grid.GAP
  end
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
  return rows
end

--- Returns a note that names the sources whose text was kept out of a profile, if there are any.
---@param data luaperf.ProfileData|luaperf.Dump
---@return luaperf.Remark?
function M.left_out_note(data)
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
  return { label = "note:", words = words:format(text.some_of(names, MAX_NAMED_SOURCES)) }
end

--- Adds the table of functions and that of lines.
---@param document luaperf.Document
---@param data luaperf.ProfileData
---@param layout luaperf.ProfileLayout
function M.add_tables(document, data, layout)
  local is_luajit = profiles.interpreted(data) ~= nil
  local titles = is_luajit and LUAJIT_TITLES or FUNCTION_TITLES
  document:table(titles, function_rows(data, layout, is_luajit), is_luajit and "rrrrrl" or "rrrrl")
  document:table(LINE_TITLES, line_rows(data, layout), "rrl")
end

---@param document luaperf.Document
---@param data luaperf.ProfileData
---@param top integer
local function add_profile(document, data, top)
  document:verbatim({ grid.paint(headline(data), "bold", document.colour) })
  if data.mode == "retained" then
    return holders.add(document, holders.of_profile(data, top))
  end
  M.add_tables(document, data, { functions = top, lines = math.ceil(top * LINES_PER_FUNCTION) })
  jit_report.add_table(document, data, math.ceil(top * PLACES_PER_FUNCTION))
  local jit_note = jit_report.note(data)
  document:prose(
    {},
    tables.join({ jit_note and { label = "note:", words = jit_note } }, { M.left_out_note(data) })
  )
end

---@param difference luaperf.ProfileDifference
---@return luaperf.Cell[][]
local function side_rows(difference)
  local function row(label, side)
    local summary = export.summary(tables.merge(side, { mode = difference.mode, unit = difference.unit }))
    return { { label, style = "bold" }, summary, { wording.cut_start(side.name, 40), style = "dim" } }
  end
  local change = wording.signed(difference.change, difference.unit)
  if difference.base.total > 0 and difference.change ~= 0 then
    local sign = difference.change > 0 and "+" or ""
    change = ("%s (%s%s)"):format(change, sign, number.percent(difference.change / difference.base.total))
  end
  return {
    row("base", difference.base),
    row("head", difference.head),
    { { "change", style = "bold" }, change },
  }
end

---@param fn luaperf.FunctionChange
---@return string
local function described(fn)
  if fn.status == "renamed" then
    return ("%s (was %s)"):format(wording.cut_start(fn.name, 20), wording.cut_start(fn.base_name or "", 16))
  end
  -- Any other kind of function that one side lacks may only have gone without a sample there.
  if fn.status ~= "same" and fn.kind == "lua" then
    return ("%s (%s)"):format(name_cell(fn.name), fn.status)
  end
  return name_cell(fn.name)
end

---@param difference luaperf.ProfileDifference
---@param top integer
---@return luaperf.Cell[][] rows
---@return boolean has_noise Whether a row has the mark of noise.
local function change_rows(difference, top)
  local unit = difference.unit
  local rows = {}
  local has_noise = false
  local rest = { base = 0, head = 0 }
  for i, fn in ipairs(difference.functions) do
    if i > top then
      rest.base = rest.base + fn.base
      rest.head = rest.head + fn.head
    else
      has_noise = has_noise or fn.within_noise
      table.insert(rows, {
        cost_cell(fn.base, unit),
        cost_cell(fn.head, unit),
        { wording.signed(fn.change, unit), style = fn.within_noise and "dim" or "bold" },
        fn.within_noise and NOISE_MARK or "",
        described(fn),
        { place_cell(fn.source, fn.line), style = "dim" },
      })
    end
  end
  if #difference.functions > top then
    local others = { wording.counted(#difference.functions - top, "more function"), style = "dim" }
    local change = wording.signed(rest.head - rest.base, unit)
    table.insert(rows, { cost_cell(rest.base, unit), cost_cell(rest.head, unit), change, "", others })
  end
  return rows, has_noise
end

---@param document luaperf.Document
---@param difference luaperf.ProfileDifference
---@param top integer
local function add_difference(document, difference, top)
  document:table({}, side_rows(difference), "l")
  if difference.growth then
    return holders.add(document, { holders.of_growth(difference.growth, top) })
  end
  local rows, has_noise = change_rows(difference, top)
  document:table(CHANGE_TITLES, rows, "rrrl")
  jit_report.add_changes(document, difference, math.ceil(top * PLACES_PER_FUNCTION))
  local notes = { { label = "note:", words = NO_VERDICT } }
  if has_noise then
    table.insert(notes, 1, { label = NOISE_MARK, words = "sampling alone could make a change of this size" })
  end
  document:prose({}, notes)
end

---@param shown luaperf.ProfileData|luaperf.ProfileDifference
---@param options? luaperf.ProfileTableOptions
---@return string
function M.render(shown, options)
  options = options or {}
  local document = documents.new("table", options.colour)
  local add = shown.kind == "profile_difference" and add_difference or add_profile
  add(document, shown --[[@as any]], options.top or DEFAULT_TOP)
  document:warnings(shown.warnings)
  return document:text()
end

return M
