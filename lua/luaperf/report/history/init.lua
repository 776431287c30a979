--- A history as text for a terminal, or as Markdown: its shifts, and a sparkline for each case. The page takes
--- its words from here too.
local documents = require "luaperf.report.document"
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
  abandoned = "%s that the main branch has abandoned (%s)",
  merged = "%s of a side line that was merged into the main one (%s)",
}

--- Such a note names at most this many commits.
local MAX_APART_NAMES = 5

local SHIFT_TITLES = { "commit", "subject", "benchmark", "metric", "before", "after", "change", "verdict" }
local TREND_TITLES = { "benchmark", "oldest to newest", "first", "latest", "basis" }

--- With fewer commits than this and no anchor, small shifts cannot be found.
local SHORT_HISTORY = 30

---@param series luaperf.HistorySeries
---@return boolean
local function has_anchor(series)
  ---@type table<string, true>
  local has_basis = tables.set(series.commits.basis)
  return has_basis.anchor == true
end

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
  if #data.shifts + #data.creeps + #data.workload_shifts > 0 then
    return words
  end
  words = words .. " No shift or creep stands out from the noise."
  if count < SHORT_HISTORY and #tables.filter(data.series, has_anchor) == 0 then
    return words .. " With so few commits and no anchor, only a large one would."
  end
  return words
end

--- Returns the names of the versions off the main line, by their kind.
---@param data luaperf.HistoryData
---@return table<string, string[]>
local function other_names(data)
  local names_by_kind = { abandoned = {}, merged = {}, branch = {}, try = {} }
  for _, version in ipairs(data.others) do
    table.insert(names_by_kind[version.kind], shifts.name_of(version))
  end
  return names_by_kind
end

--- Returns a phrase for each kind of commit that has left the main line.
---@param data luaperf.HistoryData
---@return string[]
local function apart_phrases(data)
  local names_by_kind = other_names(data)
  local phrases = {}
  for _, kind in ipairs(text.keys(APART_WORDS)) do
    local names = names_by_kind[kind]
    if #names > 0 then
      local count = wording.counted(#names, "commit")
      table.insert(phrases, APART_WORDS[kind]:format(count, text.some_of(names, MAX_APART_NAMES)))
    end
  end
  return phrases
end

--- Adds to a history the names and sentences that the page shares with the table. docs/reference/formats.md lists them.
---@param data table A luaperf.HistoryData.
function M.add_words(data)
  shifts.add_words(data)
  for _, version in ipairs(tables.join(data.commits, data.others)) do
    version.name = shifts.name_of(version)
  end
  for _, series in ipairs(data.series) do
    series.label = summary.label(series)
    series.case_label = summary.case_label(series)
    for _, change in ipairs(series.changes) do
      change.words = trends.describe_change(data, change)
    end
  end
  data.shown = { headline = headline(data), legend = trends.legend(data), apart = apart_phrases(data) }
end

---@param data luaperf.HistoryData
---@param omitted integer
---@return luaperf.Remark[]
local function notes_of(data, omitted)
  local only_on_page = {}
  if omitted > 0 then
    table.insert(only_on_page, wording.counted(omitted, "smaller change") .. " of other metrics")
  end
  local names_by_kind = other_names(data)
  local elsewhere = #names_by_kind.branch + #names_by_kind.try
  if elsewhere > 0 then
    table.insert(only_on_page, wording.counted(elsewhere, "version") .. " from other branches or try runs")
  end
  local notes = trends.notes(data)
  for _, phrase in ipairs(apart_phrases(data)) do
    table.insert(notes, { label = "note:", words = "left out above: " .. phrase })
  end
  if #only_on_page > 0 then
    local words = "the page (-o history.html) also has " .. table.concat(only_on_page, ", and ")
    table.insert(notes, { label = "note:", words = words })
  end
  return notes
end

--- On a terminal, each commit heads its shifts, and each doubt has a line below its shift.
---@param groups luaperf.ShiftGroup[]
---@return luaperf.Cell[][]
local function terminal_rows(groups)
  local rows = {}
  for i, group in ipairs(groups) do
    if i > 1 then
      table.insert(rows, { "" })
    end
    table.insert(rows, { { group.commit .. " " .. group.subject, style = "bold" } })
    local previous_name
    local is_said = {}
    for _, shift in ipairs(group.shifts) do
      local shown = shift.shown
      local name = shown.name
      local label = name == previous_name and "" or "  " .. name
      previous_name = name
      local verdict = { shown.verdict, style = shown.style }
      table.insert(rows, { label, shift.metric, shown.before, "→", shown.after, shown.change, verdict })
      for _, doubt in ipairs(shown.doubts) do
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

---@param groups luaperf.ShiftGroup[]
---@return luaperf.Cell[][]
local function markdown_rows(groups)
  local rows = {}
  for _, group in ipairs(groups) do
    for i, shift in ipairs(group.shifts) do
      -- Each row names its commit, because a document that is too long may lack the row before.
      local commit = { group.commit, i == 1 and group.subject or "" }
      local shown = shift.shown
      local verdict =
        { table.concat(tables.join({ shown.verdict }, shown.doubts), "; "), style = shown.style }
      local cells = { shown.name, shift.metric, shown.before, shown.after, shown.change, verdict }
      table.insert(rows, tables.join(commit, cells))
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
  local groups, minor = shifts.groups(data)
  local notes = notes_of(data, #minor)
  if document.is_markdown then
    document:table(SHIFT_TITLES, markdown_rows(groups), "llllrrrl")
    -- The command prints the store's warnings to standard error, which a comment does not get.
    for _, words in ipairs(data.notes or {}) do
      table.insert(notes, { label = "warning:", words = words })
    end
  else
    document:table({}, terminal_rows(groups), "llrlrrl", SHIFT_NAME_COLUMNS)
  end
  local rows, legend = trends.rows(data, not document.is_markdown)
  document:table(TREND_TITLES, rows, "llrrl", TREND_NAME_COLUMNS + math.max(36 - #data.commits, 0))
  document:prose({ rows[1] and { legend, style = "dim" } }, notes)
  return document:text()
end

return M
