--- A profile for a terminal: the functions with the most cost of their own, and the hottest lines. Of the
--- difference of two profiles, it shows the functions whose own cost changed the most.
local cells = require "luaperf.report.profile_cells"
local documents = require "luaperf.report.document"
local export = require "luaperf.profile.export"
local grid = require "luaperf.util.grid"
local jit_report = require "luaperf.report.jit"
local holders = require "luaperf.report.holders"
local match = require "luaperf.profile.match"
local number = require "luaperf.util.number"
local profiles = require "luaperf.profile"
local queries = require "luaperf.report.profile_queries"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"
local wording = require "luaperf.report.wording"

local M = {}

--- How many functions a table shows, unless it is told otherwise.
local DEFAULT_TOP = 15

--- The tables have this many lines, and this many of LuaJIT's places, for each function that they are asked to show.
local LINES_PER_FUNCTION = 2 / 3
local PLACES_PER_FUNCTION = 1 / 3

--- How many of the hottest lines are shown by default, also on a page.
M.DEFAULT_LINES = math.ceil(DEFAULT_TOP * LINES_PER_FUNCTION)

local MAX_NAMED_SOURCES = 3

local FUNCTION_TITLES = { "self", "", "total", "", "function", "defined at" }
local LUAJIT_TITLES = { "self", "", "total", "", "interp.", "function", "defined at" }
local CHANGE_TITLES = { "base self", "head self", "change", "", "function", "defined at" }

local NOISE_MARK = "~"

local NO_VERDICT = "one profile of each side gives no interval, so none of these changes is certain. "
  .. "`luaperf compare --profile` measures both sides in many processes, and judges them."

---@class luaperf.ProfileTableOptions
---@field top integer? How many functions to show.
---@field sort ("self"|"total")? The order of the functions.
---@field focus string? The profile has been narrowed to this name.
---@field callers string? This and the next show the functions that they name, in place of the usual tables.
---@field source string?

--- What the two tables of a profile hold.
---@class luaperf.ProfileLayout
---@field functions integer How many to show.
---@field lines integer
---@field order ("self"|"total")? That of the functions. The default is "self".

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
        cells.cost(fn.self, data.unit),
        { cells.share(fn.self, data.total), style = order == "self" and "bold" or nil },
        cells.cost(fn.total, data.unit),
        { cells.share(fn.total, data.total), style = order == "total" and "bold" or nil },
      }
      local place = { cells.place(fn), style = "dim" }
      add_row(figures, interpreted_cell(fn), { fn.name, place })
    end
  end
  if #data.functions > top then
    local others = { wording.counted(#data.functions - top, "more function"), style = "dim" }
    add_row({ cells.cost(rest, data.unit), cells.share(rest, data.total), "", "" }, "", { others })
  end
  return rows
end

--- Returns a note that names the sources whose text was kept out of a profile, if there are any.
---@param data luaperf.ProfileData|luaperf.Dump
---@param command string The one that samples. A file that lacks the text cannot get it back.
---@return luaperf.Remark?
function M.left_out_note(data, command)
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
  local words = "some source text of %s is left out; `luaperf %s --sources all` keeps it"
  return { label = "note:", words = words:format(text.some_of(names, MAX_NAMED_SOURCES), command) }
end

--- Adds the table of functions and that of lines.
---@param document luaperf.Document
---@param data luaperf.ProfileData
---@param layout luaperf.ProfileLayout
function M.add_tables(document, data, layout)
  local is_luajit = profiles.interpreted(data) ~= nil
  local titles = is_luajit and LUAJIT_TITLES or FUNCTION_TITLES
  local rows = cells.fit_names(titles, function_rows(data, layout, is_luajit), #titles - 1)
  document:table(titles, rows, is_luajit and "rrrrrl" or "rrrrl")
  queries.add_lines(document, data, layout.lines)
end

---@param document luaperf.Document
---@param data luaperf.ProfileData
---@param top integer
---@param options luaperf.ProfileTableOptions
local function add_profile(document, data, top, options)
  document:verbatim({ grid.paint(headline(data), "bold", document.colour) })
  if options.callers then
    queries.add_callers(document, data, options.callers, top)
  end
  if options.source then
    queries.add_source(document, data, options.source, top)
    return document:prose({}, { M.left_out_note(data, "profile") })
  elseif options.callers then
    return
  elseif data.mode == "retained" then
    return holders.add(
      document,
      (options.sort == "self" and holders.by_self or holders.of_profile)(data, top)
    )
  end
  local layout = { functions = top, lines = math.ceil(top * LINES_PER_FUNCTION), order = options.sort }
  M.add_tables(document, data, layout)
  jit_report.add_table(document, data, math.ceil(top * PLACES_PER_FUNCTION))
  local jit_note = not options.focus and jit_report.note(data) or nil
  document:prose(
    {},
    tables.join({ jit_note and { label = "note:", words = jit_note } }, { M.left_out_note(data, "profile") })
  )
end

---@param difference luaperf.ProfileDifference
---@return luaperf.Cell[][]
local function side_rows(difference)
  local function row(label, side)
    local summary = export.summary(tables.merge(side, { mode = difference.mode, unit = difference.unit }))
    return { { label, style = "bold" }, summary, { side.name, style = "dim" } }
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
  local remark = match.remark(fn.status, fn.base_name)
  return remark and ("%s (%s)"):format(fn.name, remark) or fn.name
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
        cells.cost(fn.base, unit),
        cells.cost(fn.head, unit),
        { wording.signed(fn.change, unit), style = fn.within_noise and "dim" or "bold" },
        fn.within_noise and NOISE_MARK or "",
        described(fn),
        { cells.place(fn), style = "dim" },
      })
    end
  end
  if #difference.functions > top then
    local others = { wording.counted(#difference.functions - top, "more function"), style = "dim" }
    local change = wording.signed(rest.head - rest.base, unit)
    table.insert(rows, { cells.cost(rest.base, unit), cells.cost(rest.head, unit), change, "", others })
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
  document:table(CHANGE_TITLES, cells.fit_names(CHANGE_TITLES, rows, #CHANGE_TITLES - 1), "rrrl")
  jit_report.add_changes(document, difference, math.ceil(top * PLACES_PER_FUNCTION))
  local notes = { { label = "note:", words = NO_VERDICT } }
  if has_noise then
    table.insert(notes, 1, { label = NOISE_MARK, words = "sampling alone could make a change of this size" })
  end
  document:prose({}, notes)
end

---@param shown luaperf.ProfileData|luaperf.ProfileDifference
---@param options? luaperf.ProfileTableOptions
---@param colour boolean?
---@return string
function M.render(shown, options, colour)
  options = options or {}
  local document = documents.new("table", colour)
  local add = shown.kind == "profile_difference" and add_difference or add_profile
  add(document, shown --[[@as any]], options.top or DEFAULT_TOP, options)
  document:warnings(shown.warnings)
  return document:text()
end

return M
