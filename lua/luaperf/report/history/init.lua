--- A history as text for a terminal, or as Markdown: its shifts, and a sparkline for each case.
local grid = require "luaperf.util.grid"
local markup = require "luaperf.report.markup"
local remarks = require "luaperf.report.remarks"
local shifts = require "luaperf.report.history.shifts"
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

local TREND_TITLES = { "benchmark", "oldest to newest", "first", "latest", "basis" }

--- Returns the sentences that say what the history covers, and that nothing was found if that is so.
---@param data luaperf.HistoryData
---@return string
local function headline(data)
  local count = #data.commits
  if count == 0 then
    return "The store has no result of the main branch."
  elseif count == 1 then
    return ("1 commit, %s. A shift needs at least two."):format(shifts.version_at(data, 0))
  end
  local first = shifts.version_at(data, 0)
  local words = ("%s, from %s to %s."):format(
    wording.counted(count, "commit"),
    first,
    shifts.version_at(data, count - 1)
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

---@param groups luaperf.ShiftGroup[]
---@return luaperf.Cell[][]
local function shift_rows(groups)
  local rows = {}
  for i, group in ipairs(groups) do
    if i > 1 then
      table.insert(rows, { "" })
    end
    table.insert(rows, { { group.commit .. " " .. group.subject, style = "bold" } })
    local doubts = {}
    for j, row in ipairs(group.rows) do
      local is_same_case = j > 1 and group.rows[j - 1].name == row.name
      local cells =
        { row.metric, row.before, "→", row.after, row.change, { row.verdict, style = row.style } }
      grid.add_row(rows, is_same_case and "" or "  " .. row.name, cells, SHIFT_NAME_COLUMNS)
      for _, doubt in ipairs(row.doubts) do
        -- A case's other metrics mostly share the doubts of its first.
        if not doubts[row.name .. doubt] then
          doubts[row.name .. doubt] = true
          table.insert(rows, { { "    " .. doubt, style = "yellow" } })
        end
      end
    end
  end
  return rows
end

---@param data luaperf.HistoryData
---@param colour? boolean
---@return string
function M.terminal(data, colour)
  local blocks = { wording.paragraph(headline(data)) }
  local groups, omitted = shifts.groups(data)
  if #groups > 0 then
    table.insert(blocks, grid.render(shift_rows(groups), "llrlrrl", colour))
  end
  local footer = remarks.render(notes_of(data, omitted), colour)
  local cases, legend = trends.rows(data)
  if #cases > 0 then
    local rows = { grid.heading(TREND_TITLES) }
    for _, case in ipairs(cases) do
      local cells = { case.sparkline, case.first, case.latest, { case.basis, style = "dim" } }
      grid.add_row(rows, case.name, cells, TREND_NAME_COLUMNS + math.max(36 - #data.commits, 0))
    end
    table.insert(blocks, grid.render(rows, "llrrl", colour))
    table.insert(footer, 1, wording.paragraph(legend, "dim", colour))
  end
  table.insert(blocks, table.concat(footer, "\n"))
  return table.concat(blocks, "\n\n") .. "\n"
end

---@param groups luaperf.ShiftGroup[]
---@return string
local function markdown_shifts(groups)
  local rows = { { "commit", "subject", "benchmark", "metric", "before", "after", "change", "verdict" } }
  for _, group in ipairs(groups) do
    for i, row in ipairs(group.rows) do
      local commit = i == 1 and { group.commit, group.subject } or { "", "" }
      local verdict = table.concat(tables.join({ markup.MARKS[row.style] .. row.verdict }, row.doubts), "; ")
      table.insert(
        rows,
        tables.join(commit, { row.name, row.metric, row.before, row.after, row.change, verdict })
      )
    end
  end
  return markup.render_table(rows, "llllrrrl")
end

---@param data luaperf.HistoryData
---@return string
function M.markdown(data)
  local blocks = { markup.escape(headline(data)) }
  local groups, omitted = shifts.groups(data)
  if #groups > 0 then
    table.insert(blocks, markdown_shifts(groups))
  end
  local cases, legend = trends.rows(data)
  if #cases > 0 then
    local rows = { TREND_TITLES }
    for _, case in ipairs(cases) do
      table.insert(rows, { case.name, case.sparkline, case.first, case.latest, case.basis })
    end
    table.insert(blocks, markup.render_table(rows, "llrrl"))
    table.insert(blocks, legend)
  end
  local notes = notes_of(data, omitted)
  -- The command prints the store's warnings to standard error, which a comment does not get.
  for _, words in ipairs(data.notes or {}) do
    table.insert(notes, { label = "warning:", words = words })
  end
  markup.add_remarks(blocks, notes)
  return table.concat(blocks, "\n\n") .. "\n"
end

return M
