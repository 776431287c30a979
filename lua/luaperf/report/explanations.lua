--- The few lines that say why: a comparison's explanations, or the profiles of a plain run's entries.
local cells = require "luaperf.report.profile_cells"
local grid = require "luaperf.util.grid"
local holders = require "luaperf.report.holders"
local match = require "luaperf.profile.match"
local number = require "luaperf.util.number"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"
local wording = require "luaperf.report.wording"

local M = {}

--- How much of an explanation is shown.
---@class luaperf.ExplanationLimits
---@field functions number
---@field places number
---@field native_callees number Of a longer chain of native functions, only this many innermost ones are shown.
---@field markdown_blocks number A comment has room for this many blocks. The cases beyond them are counted.
---@field cuts_text boolean Whether a name and the text of a line are cut to fit the terminal.

---@type luaperf.ExplanationLimits
local BRIEF = { functions = 3, places = 3, native_callees = 2, markdown_blocks = 10, cuts_text = true }

---@type luaperf.ExplanationLimits
local WHOLE = {
  functions = math.huge,
  places = math.huge,
  native_callees = math.huge,
  markdown_blocks = math.huge,
  cuts_text = false,
}

--- A plain run names this many functions of each profile.
local PROFILED_FUNCTIONS = 3

--- The share of a function that LuaJIT interprets is shown if it has moved by this much.
local NOTABLE_INTERPRETED_SHIFT = 0.25

--- A plain run names the costliest place that keeps code from being compiled, if it has this share of the time.
local NOTABLE_PLACE_SHARE = 0.05

--- A name that is wider than this gets a line to itself.
local NAME_COLUMNS = 36

local WHAT_IS_CHARGED = {
  cpu = "CPU time",
  wall = "elapsed time",
  alloc = "bytes allocated",
  heap = "bytes kept",
}

--- The text of a line keeps this many columns, however long its path is.
local LEAST_TEXT_COLUMNS = 20

--- Returns one line of printable text.
---@param start string It is never cut, since an editor may jump to the path in it.
---@param rest string
---@param limits luaperf.ExplanationLimits
---@return string
local function one_line(start, rest, limits)
  start = text.printable(start)
  rest = rest:gsub("\t", " ")
  if not limits.cuts_text then
    return start .. text.printable(rest)
  end
  return start .. wording.cut_end(rest, math.max(grid.columns() - grid.width(start), LEAST_TEXT_COLUMNS))
end

--- Returns text that is wrapped for a terminal.
---@param words string
---@param style luaperf.Style?
---@param colour boolean?
---@return string
local function paragraph(words, style, colour)
  return grid.render({ { { words, style = style } } }, "l", colour)
end

--- Returns words such as "in fast.scan > strchr", or nil if no C function has most of a function's change.
---@param fn luaperf.ExplainedFunction
---@param limits luaperf.ExplanationLimits
---@return string?
local function callees_of(fn, limits)
  local natives = fn.native_callees or {}
  if #natives > limits.native_callees then
    natives = { "…", table.unpack(natives, #natives - limits.native_callees + 1) }
  end
  return fn.callee and "in " .. table.concat(tables.join({ fn.callee }, natives), " > ")
end

--- Returns where to look in a function, or nil if it is not in any source.
---@param fn luaperf.ExplainedFunction
---@param limits luaperf.ExplanationLimits
---@return string?
local function place_of(fn, limits)
  local line = fn.hottest_line or fn.line
  if line == 0 then
    return callees_of(fn, limits)
  end
  local place = ("%s:%d"):format(fn.hottest_source or fn.source, line)
  if fn.head == 0 then
    place = place .. " of base"
  end
  return fn.callee and ("%s, %s"):format(place, callees_of(fn, limits)) or place
end

--- Returns words such as "2% → 90% interpreted", or nil if that share has not moved.
---@param fn luaperf.ExplainedFunction
---@return string?
local function interpreted_shift(fn)
  local base = fn.base_interpreted and fn.base > 0 and fn.base_interpreted / fn.base
  local head = fn.head_interpreted and fn.head > 0 and fn.head_interpreted / fn.head
  if math.abs((head or 0) - (base or 0)) < NOTABLE_INTERPRETED_SHIFT then
    return nil
  elseif base and head then
    return ("%s%% → %s%% interpreted"):format(number.fixed(base * 100, 0), number.fixed(head * 100, 0))
  end
  return ("%s%% interpreted"):format(number.fixed((head or base) * 100, 0))
end

--- Returns the words that say what has happened at a place. One that both versions have did not start or stop
--- anything from being compiled.
---@param place luaperf.ExplainedPlace
---@return string
local function place_heading(place)
  if place.base_processes == 0 then
    return "No longer compiled"
  elseif place.head_processes == 0 then
    return "Now compiled"
  end
  return place.change > 0 and "Costs more than on base" or "Costs less than on base"
end

--- Returns two sentences on each place that keeps more or less code from being compiled, the largest change first.
---@param explanation luaperf.Explanation
---@return { what: string, size: string, change: number }[]
function M.describe_places(explanation)
  local by_size = tables.ranked(explanation.jit or {}, function(place)
    return math.abs(place.change)
  end)
  local described = {}
  for i, place in ipairs(by_size) do
    local where = cells.place(place)
    if where ~= "" then
      where = where .. (place.head_processes == 0 and " of base " or " ")
    end
    local change = wording.signed(place.change, explanation.unit)
    local size = "%s in the interpreter; in %d of %d processes on head, %d of %d on base"
    local count = explanation.processes or 0
    described[i] = {
      what = place_heading(place) .. ": " .. where .. place.reason,
      size = size:format(change, place.head_processes, count, place.base_processes, count),
      change = place.change,
    }
  end
  return described
end

--- Returns the sentence that tells how to give an explanation more time, if it ran out of that.
---@param explanation luaperf.Explanation
---@return string?
function M.describe_shortage(explanation)
  local time = explanation.longer_time
  return time and ("The explanation ran out of time. --time %ss gives it more."):format(number.fixed(time, 0))
end

--- A function's figures and places as text, which the page shows too.
---@class luaperf.DescribedFunction
---@field status string?
---@field base string
---@field head string
---@field change string
---@field interval string
---@field place string?
---@field call string? Where the call is through which most of its growth comes.

---@param fn luaperf.ExplainedFunction
---@param unit string
---@param limits? luaperf.ExplanationLimits By default, nothing is left out.
---@return luaperf.DescribedFunction
function M.describe_function(fn, unit, limits)
  local remarks = tables.join({ match.remark(fn.status, fn.base_name) }, { interpreted_shift(fn) })
  return {
    status = remarks[1] and table.concat(remarks, ", "),
    base = number.quantity(fn.base, unit),
    head = number.quantity(fn.head, unit),
    change = wording.signed(fn.change, unit),
    interval = ("[%s, %s]"):format(wording.signed(fn.low, unit), wording.signed(fn.high, unit)),
    place = place_of(fn, limits or WHOLE),
    call = fn.reached_from and ("reached from %s:%d"):format(fn.reached_from.source, fn.reached_from.line),
  }
end

--- Returns the sentence that introduces an explanation's functions, or that says why it has none.
---@param explanation luaperf.Explanation
---@return string words
---@return luaperf.Style?
function M.describe(explanation)
  local name = summary.label(explanation)
  local what = explanation.metric == "runtime" and "time" or explanation.metric
  if explanation.error then
    return ("The %s of %s is not explained: %s"):format(what, name, explanation.error), "yellow"
  elseif #explanation.functions > 0 or (explanation.jit or {})[1] or (explanation.holders or {})[1] then
    local whose = explanation.jit and "each function's own with its inlined calls" or "each function's own"
    return ("Why the %s of %s changed (%s, per benchmark call):"):format(what, name, whose), "bold"
  end
  local words = ("No function of %s changed confidently in %s, so none is blamed."):format(name, what)
  if explanation.resolution and explanation.resolution > 0 then
    local size = number.quantity(explanation.resolution, explanation.unit)
    return ("%s A change below %s a call could be missed."):format(words, size)
  end
  return words
end

--- Returns the functions with the largest changes. Those that went the way of the whole case come first.
---@param functions luaperf.ExplainedFunction[]
---@param count number
---@return luaperf.ExplainedFunction[]
local function largest(functions, count)
  local sum = 0
  for _, fn in ipairs(functions) do
    sum = sum + fn.change
  end
  local by_size = tables.ranked(functions, function(fn)
    return math.abs(fn.change)
  end)
  local with_case = {}
  local against_case = {}
  for i = 1, math.min(#by_size, count) do
    local goes_with_case = (by_size[i].change >= 0) == (sum >= 0)
    table.insert(goes_with_case and with_case or against_case, by_size[i])
  end
  return tables.join(with_case, against_case)
end

--- Returns a line that has a place and its text, or nil without a place.
---@param place string?
---@param code string?
---@param limits luaperf.ExplanationLimits
---@return string?
local function source_line(place, code, limits)
  return place and one_line("    " .. place, code and ":  " .. code or "", limits)
end

--- Returns the lines of each function: its costs, and the lines of source to look at.
---@param functions luaperf.ExplainedFunction[]
---@param unit string
---@param limits luaperf.ExplanationLimits
---@param colour boolean?
---@return string[]
local function function_lines(functions, unit, limits, colour)
  local rows = {}
  local names = {}
  local places = {}
  local calls = {}
  for i, fn in ipairs(functions) do
    local shown = M.describe_function(fn, unit, limits)
    names[i] = "  " .. fn.name .. (shown.status and " (" .. shown.status .. ")" or "")
    places[i] = source_line(shown.place, fn.hottest_text, limits)
    calls[i] = source_line(shown.call, (fn.reached_from or {}).text, limits)
    rows[i] = {
      grid.width(names[i]) > NAME_COLUMNS and "" or names[i],
      shown.base,
      "→",
      shown.head,
      { shown.change, style = fn.change > 0 and "red" or "green" },
      { shown.interval, style = "dim" },
    }
  end
  local next_row = grid.render(rows, "lrlrrl", colour):gmatch("[^\n]+")
  local lines = {}
  for i, row in ipairs(rows) do
    if row[1] == "" then
      table.insert(lines, one_line("", names[i], limits))
    end
    table.insert(lines, (next_row()))
    lines[#lines + 1] = places[i]
    lines[#lines + 1] = calls[i]
  end
  return lines
end

---@param lines string[]
---@param warnings string[]?
---@param colour boolean?
local function add_warnings(lines, warnings, colour)
  for _, warning in ipairs(warnings or {}) do
    table.insert(lines, grid.note("  warning:", warning, "yellow", colour))
  end
end

--- Returns the line that tells where to find what a brief explanation leaves out.
---@param what string
---@param document luaperf.Document
---@return string
local function left_out(what, document)
  -- Who reads Markdown cannot add a flag.
  local words = document.is_markdown and "  and %s, in the JSON and the page" or "  and %s, with --verbose"
  return grid.paint(words:format(what), "dim", document.colour)
end

---@param explanation luaperf.Explanation
---@param limits luaperf.ExplanationLimits
---@param document luaperf.Document
---@return string
local function explanation_block(explanation, limits, document)
  local colour = document.colour
  local words, style = M.describe(explanation)
  local lines = { paragraph(words, style, colour) }
  if explanation.error then
    return lines[1]
  end
  local functions = largest(explanation.functions, limits.functions)
  tables.append(lines, function_lines(functions, explanation.unit, limits, colour))
  if #explanation.functions > #functions then
    table.insert(lines, left_out(("%d more"):format(#explanation.functions - #functions), document))
  end
  local places = M.describe_places(explanation)
  for i = 1, math.min(#places, limits.places) do
    table.insert(lines, grid.note(" ", text.printable(places[i].what), nil, colour))
    table.insert(lines, "    " .. places[i].size)
  end
  if #places > limits.places then
    table.insert(lines, left_out(wording.counted(#places - limits.places, "more place"), document))
  end
  for _, holder in ipairs(holders.of_explanation(explanation)) do
    table.insert(lines, "  " .. text.printable(holder.what))
    for _, remark in ipairs(holder.remarks) do
      table.insert(lines, grid.paint("    " .. text.printable(remark), "dim", colour))
    end
  end
  local shortage = M.describe_shortage(explanation)
  lines[#lines + 1] = shortage and grid.paint("  " .. shortage, "dim", colour)
  add_warnings(lines, explanation.warnings, colour)
  return table.concat(lines, "\n")
end

--- Returns the hottest line of a function. For a C function or the collector, that is a line that calls it.
---@param profile luaperf.ProfileData
---@param place integer
---@return luaperf.ProfileLine?
local function hottest_line(profile, place)
  local hottest
  local most = 0
  for _, row in ipairs(profile.lines) do
    local value = row["function"] == place and row.self or 0
    for _, callee in ipairs(row.callees or {}) do
      if callee["function"] == place then
        value = callee.value
      elseif row["function"] == place then
        value = value - callee.value
      end
    end
    if value > most then
      hottest = row
      most = value
    end
  end
  return hottest
end

---@param entry luaperf.Entry It has a profile.
---@param colour boolean?
---@return string
local function profile_block(entry, colour)
  local profile = entry.profile --[[@as luaperf.ProfileData]]
  local heading = ("Profile of %s (%s per call, by each function's self):"):format(
    summary.label(entry),
    WHAT_IS_CHARGED[profile.mode]
  )
  local rows = {}
  for i = 1, math.min(#profile.functions, PROFILED_FUNCTIONS) do
    local fn = profile.functions[i]
    if fn.self > 0 then
      local line = hottest_line(profile, i - 1)
      local place = line and ("%s:%d"):format(line.source, line.line) or ""
      local share = "  " .. number.percent(fn.self / profile.total)
      table.insert(rows, { share, number.quantity(fn.self, profile.unit), fn.name, { place, style = "dim" } })
    end
  end
  local lines = { paragraph(heading, "bold", colour) }
  if #rows > 0 then
    table.insert(lines, grid.render(rows, "rrl", colour))
  end
  local place = (profile.jit or {})[1]
  if place and place.cost >= NOTABLE_PLACE_SHARE * profile.total then
    local cause = (cells.place(place) .. " " .. place.reason):gsub("^ ", "")
    local words = ("%s is interpreted because %s"):format(number.percent(place.cost / profile.total), cause)
    table.insert(lines, grid.note(" ", text.printable(words), nil, colour))
  end
  add_warnings(lines, profile.warnings, colour)
  return table.concat(lines, "\n")
end

--- Adds a block of lines for each explanation of a comparison, or for each profile of a plain run.
---@param document luaperf.Document
---@param run { benchmarks: luaperf.Entry[], explanations: luaperf.Explanation[]? }
---@param verbose boolean? Each explanation is then shown whole.
function M.add(document, run, verbose)
  local limits = verbose and WHOLE or BRIEF
  local blocks = {}
  for _, explanation in ipairs(run.explanations or {}) do
    table.insert(blocks, explanation_block(explanation, limits, document))
  end
  if run.explanations and #blocks == 0 then
    blocks[1] = "No case changed confidently in time or in lua.bytes, so nothing is blamed."
  end
  for _, entry in ipairs(run.benchmarks) do
    if entry.profile and not entry.side then
      table.insert(blocks, profile_block(entry, document.colour))
    end
  end
  if document.is_markdown and #blocks > limits.markdown_blocks then
    local more = ("%d more are in the JSON and the page."):format(#blocks - limits.markdown_blocks)
    blocks = tables.join({ table.unpack(blocks, 1, limits.markdown_blocks) }, { more })
  end
  document:verbatim(blocks)
end

return M
