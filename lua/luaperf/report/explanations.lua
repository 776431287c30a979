--- The few lines that say why: a comparison's explanations, or the profiles of a plain run's entries.
local grid = require "luaperf.util.grid"
local number = require "luaperf.util.number"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"
local wording = require "luaperf.report.wording"

local M = {}

local MAX_FUNCTIONS = 3

--- A comment has room for this many blocks. The cases beyond them are counted.
local MAX_MARKDOWN_BLOCKS = 10

--- A name that is wider than this gets a line to itself.
local NAME_COLUMNS = 36

local WHAT_IS_CHARGED = {
  cpu = "CPU time",
  wall = "elapsed time",
  alloc = "bytes allocated",
  heap = "bytes kept",
}

--- Returns one line of printable text that fits the terminal.
---@param words string
---@return string
local function one_line(words)
  return wording.cut_end((words:gsub("\t", " ")), grid.COLUMNS)
end

---@param fn luaperf.ExplainedFunction
---@return string
local function name_of(fn)
  if fn.status == "renamed" then
    return ("%s (was %s)"):format(fn.name, fn.base_name or "another function")
  elseif fn.status == "new" or fn.status == "gone" then
    return ("%s (%s)"):format(fn.name, fn.status)
  end
  return fn.name
end

--- Returns where to look in a function, or nil if it is not in any source.
---@param fn luaperf.ExplainedFunction
---@return string?
local function place_of(fn)
  local line = fn.hottest_line or fn.line
  if line == 0 then
    return nil
  end
  local place = ("%s:%d"):format(fn.hottest_source or fn.source, line)
  if fn.head == 0 then
    place = place .. " of base"
  end
  if fn.callee then
    place = ("%s, in %s"):format(place, fn.callee)
  end
  return fn.hottest_text and place .. ":  " .. fn.hottest_text or place
end

--- Returns the functions with the largest changes. Those that went the way of the whole case come first.
---@param functions luaperf.ExplainedFunction[]
---@return luaperf.ExplainedFunction[]
local function largest(functions)
  local sum = 0
  for _, fn in ipairs(functions) do
    sum = sum + fn.change
  end
  local by_size = tables.ranked(functions, function(fn)
    return math.abs(fn.change)
  end)
  local with_case = {}
  local against_case = {}
  for i = 1, math.min(#by_size, MAX_FUNCTIONS) do
    local goes_with_case = (by_size[i].change >= 0) == (sum >= 0)
    table.insert(goes_with_case and with_case or against_case, by_size[i])
  end
  return tables.join(with_case, against_case)
end

--- Returns two lines for each function: its costs, and the line of source to look at.
---@param functions luaperf.ExplainedFunction[]
---@param unit string
---@param colour boolean?
---@return string[]
local function function_lines(functions, unit, colour)
  local rows = {}
  for i, fn in ipairs(functions) do
    local name = "  " .. name_of(fn)
    rows[i] = {
      grid.width(name) > NAME_COLUMNS and "" or name,
      number.quantity(fn.base, unit),
      "→",
      number.quantity(fn.head, unit),
      { wording.signed(fn.change, unit), style = fn.change > 0 and "red" or "green" },
      { ("[%s, %s]"):format(wording.signed(fn.low, unit), wording.signed(fn.high, unit)), style = "dim" },
    }
  end
  local next_row = grid.render(rows, "lrlrrl", colour):gmatch("[^\n]+")
  local lines = {}
  for i, fn in ipairs(functions) do
    if rows[i][1] == "" then
      table.insert(lines, one_line("  " .. name_of(fn)))
    end
    table.insert(lines, (next_row()))
    local place = place_of(fn)
    if place then
      table.insert(lines, one_line("    " .. place))
    end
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

---@param explanation luaperf.Explanation
---@param colour boolean?
---@return string
local function explanation_block(explanation, colour)
  local name = summary.label(explanation)
  local what = explanation.metric == "runtime" and "time" or explanation.metric
  if explanation.error then
    local words = ("The %s of %s is not explained: %s"):format(what, name, explanation.error)
    return wording.paragraph(words, "yellow", colour)
  end
  local lines = {}
  if #explanation.functions == 0 then
    local words = ("No function of %s changed confidently in %s, so none is blamed."):format(name, what)
    if explanation.resolution and explanation.resolution > 0 then
      local size = number.quantity(explanation.resolution, explanation.unit)
      words = ("%s A change below %s a call could be missed."):format(words, size)
    end
    lines[1] = wording.paragraph(words, nil, colour)
  else
    local heading = ("Why the %s of %s changed (each function's own, per call):"):format(what, name)
    lines = function_lines(largest(explanation.functions), explanation.unit, colour)
    table.insert(lines, 1, wording.paragraph(heading, "bold", colour))
    if #explanation.functions > MAX_FUNCTIONS then
      local words = ("  and %d more, in the JSON and the page"):format(#explanation.functions - MAX_FUNCTIONS)
      table.insert(lines, grid.paint(words, "dim", colour))
    end
  end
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
  for i = 1, math.min(#profile.functions, MAX_FUNCTIONS) do
    local fn = profile.functions[i]
    if fn.self > 0 then
      local line = hottest_line(profile, i - 1)
      local place = line and ("%s:%d"):format(line.source, line.line) or ""
      local share = "  " .. number.percent(fn.self / profile.total)
      table.insert(rows, { share, number.quantity(fn.self, profile.unit), fn.name, { place, style = "dim" } })
    end
  end
  local lines = { wording.paragraph(heading, "bold", colour) }
  if #rows > 0 then
    table.insert(lines, grid.render(rows, "rrl", colour))
  end
  add_warnings(lines, profile.warnings, colour)
  return table.concat(lines, "\n")
end

--- Returns a block of lines for each explanation of a comparison, or for each profile of a plain run.
---@param run luaperf.Run
---@param colour? boolean
---@return string[] blocks
function M.terminal(run, colour)
  local blocks = {}
  for _, explanation in ipairs(run.explanations or {}) do
    table.insert(blocks, explanation_block(explanation, colour))
  end
  if run.explanations and #blocks == 0 then
    return { "No case changed confidently in time or in lua.bytes, so nothing is blamed." }
  end
  for _, entry in ipairs(run.benchmarks) do
    if entry.profile and not entry.side then
      table.insert(blocks, profile_block(entry, colour))
    end
  end
  return blocks
end

--- Returns the same lines as a block of code, in which nothing is markup, a link or a mention.
---@param run luaperf.Run
---@return string[] blocks None, or one.
function M.markdown(run)
  local blocks = M.terminal(run)
  if #blocks == 0 then
    return {}
  end
  local body = table.concat(blocks, "\n\n", 1, math.min(#blocks, MAX_MARKDOWN_BLOCKS))
  if #blocks > MAX_MARKDOWN_BLOCKS then
    body = ("%s\n\n%d more are in the JSON and the page."):format(body, #blocks - MAX_MARKDOWN_BLOCKS)
  end
  -- Only a run of backticks that is as long as the fence can end the block.
  local fence = "```"
  for backticks in body:gmatch("`+") do
    if #backticks >= #fence then
      fence = backticks .. "`"
    end
  end
  return { ("%stext\n%s\n%s"):format(fence, body, fence) }
end

return M
