--- A history as text for a terminal, or as Markdown: its shifts, and a sparkline for each case.
local documents = require "luaperf.report.document"
local number = require "luaperf.util.number"
local shifts = require "luaperf.report.history.shifts"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"
local trends = require "luaperf.report.history.trends"
local wording = require "luaperf.report.wording"

local M = {}

--- A name that is wider than this gets a line to itself.
local SHIFT_NAME_COLUMNS = 36
local TREND_NAME_COLUMNS = 22

--- The words of the note about each kind of commit that has left the main line.
local APART_WORDS = {
  abandoned = "left out above: %s that the main branch has abandoned (%s)",
  merged = "left out above: %s of a side line that was merged into the main one (%s)",
}

--- Such a note names at most this many commits.
local MAX_APART_NAMES = 5

local SHIFT_TITLES = { "commit", "subject", "benchmark", "metric", "before", "after", "change", "verdict" }
local TREND_TITLES = { "benchmark", "oldest to newest", "first", "latest", "basis" }

--- Any other verdict is yellow.
local STYLES_BY_WORSE = { [true] = "red", [false] = "green" }

M.add_words = shifts.add_words

--- Returns the sentences that say what the history covers, and that nothing was found if that is so.
---@param data luaperf.HistoryData
---@return string
local function headline(data)
  local count = #data.commits
  local runtimes = wording.on_runtimes(data.series)
  if count == 0 then
    return "The store has no result of the main branch."
  elseif count == 1 then
    return ("1 commit, %s%s. A shift needs at least two."):format(shifts.version_at(data, 0), runtimes)
  end
  local first = shifts.version_at(data, 0)
  local words = ("%s, from %s to %s%s."):format(
    wording.counted(count, "commit"),
    first,
    shifts.version_at(data, count - 1),
    runtimes
  )
  if #data.shifts + #data.creeps + #data.workload_shifts == 0 then
    return words .. " No shift or creep stands out from the noise."
  end
  return words
end

---@param data luaperf.HistoryData
---@param omitted integer
---@return luaperf.Remark[]
local function notes_of(data, omitted)
  local only_on_page = {}
  if omitted > 0 then
    table.insert(only_on_page, wording.counted(omitted, "smaller change") .. " of other metrics")
  end
  local names_by_kind = { abandoned = {}, merged = {}, branch = {}, try = {} }
  for _, version in ipairs(data.others) do
    table.insert(names_by_kind[version.kind], shifts.name_of(version))
  end
  local elsewhere = #names_by_kind.branch + #names_by_kind.try
  if elsewhere > 0 then
    table.insert(only_on_page, wording.counted(elsewhere, "version") .. " from other branches or try runs")
  end
  local notes = trends.notes(data)
  for _, kind in ipairs(text.keys(APART_WORDS)) do
    local names = names_by_kind[kind]
    if #names > 0 then
      local words =
        APART_WORDS[kind]:format(wording.counted(#names, "commit"), text.some_of(names, MAX_APART_NAMES))
      table.insert(notes, { label = "note:", words = words })
    end
  end
  if #only_on_page > 0 then
    local words = "the page (-o history.html) also has " .. table.concat(only_on_page, ", and ")
    table.insert(notes, { label = "note:", words = words })
  end
  return notes
end

--- Returns the two levels of a shift, with all their digits if fewer would not tell them apart.
---@param data luaperf.HistoryData
---@param shift luaperf.HistoryShift
---@return string before
---@return string after
local function levels_of(data, shift)
  local unit = data.series[shift.series + 1].unit
  local look_equal = number.quantity(shift.before, unit) == number.quantity(shift.after, unit)
  local show = look_equal and number.whole or number.quantity
  return show(shift.before, unit), show(shift.after, unit)
end

--- On a terminal, each commit heads its shifts, and each doubt has a line below its shift.
---@param data luaperf.HistoryData
---@param groups luaperf.ShiftGroup[]
---@return luaperf.Cell[][]
local function terminal_rows(data, groups)
  local rows = {}
  for i, group in ipairs(groups) do
    if i > 1 then
      table.insert(rows, { "" })
    end
    table.insert(rows, { { group.commit .. " " .. group.subject, style = "bold" } })
    local previous_name
    local is_said = {}
    for _, shift in ipairs(group.shifts) do
      local name = summary.label(shift --[[@as luaperf.Entry]])
      local label = name == previous_name and "" or "  " .. name
      previous_name = name
      local before, after = levels_of(data, shift)
      local verdict = { shift.shown.verdict, style = STYLES_BY_WORSE[shift.worse] or "yellow" }
      table.insert(rows, { label, shift.metric, before, "→", after, shift.shown.change, verdict })
      for _, doubt in ipairs(shift.shown.doubts) do
        -- A case's other metrics mostly share the doubts of its first.
        if not is_said[name .. doubt] then
          is_said[name .. doubt] = true
          table.insert(rows, { { "    " .. doubt, style = "yellow" } })
        end
      end
    end
  end
  return rows
end

---@param data luaperf.HistoryData
---@param groups luaperf.ShiftGroup[]
---@return luaperf.Cell[][]
local function markdown_rows(data, groups)
  local rows = {}
  for _, group in ipairs(groups) do
    for i, shift in ipairs(group.shifts) do
      -- Each row names its commit, because a document that is too long may lack the row before.
      local commit = { group.commit, i == 1 and group.subject or "" }
      local name = summary.label(shift --[[@as luaperf.Entry]])
      local before, after = levels_of(data, shift)
      local words = table.concat(tables.join({ shift.shown.verdict }, shift.shown.doubts), "; ")
      local verdict = { words, style = STYLES_BY_WORSE[shift.worse] or "yellow" }
      table.insert(
        rows,
        tables.join(commit, { name, shift.metric, before, after, shift.shown.change, verdict })
      )
    end
  end
  return rows
end

---@param data luaperf.HistoryData M.add_words has given its shifts their words.
---@param format string "table" or "markdown".
---@param colour? boolean
---@return string
function M.render(data, format, colour)
  local document = documents.new(format, colour)
  document:prose({ { headline(data) } })
  local groups, omitted = shifts.groups(data)
  local notes = notes_of(data, omitted)
  if document.is_markdown then
    document:table(SHIFT_TITLES, markdown_rows(data, groups), "llllrrrl")
    -- The command prints the store's warnings to standard error, which a comment does not get.
    for _, words in ipairs(data.notes or {}) do
      table.insert(notes, { label = "warning:", words = words })
    end
  else
    document:table({}, terminal_rows(data, groups), "llrlrrl", SHIFT_NAME_COLUMNS)
  end
  local rows, legend = trends.rows(data, not document.is_markdown)
  document:table(TREND_TITLES, rows, "llrrl", TREND_NAME_COLUMNS + math.max(36 - #data.commits, 0))
  document:prose({ rows[1] and { legend, style = "dim" } }, notes)
  return document:text()
end

return M
