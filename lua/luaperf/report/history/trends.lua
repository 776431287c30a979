--- Sums up each case of a history in one row with a sparkline, and words what limits those rows.
local core = require "luaperf.core"
local number = require "luaperf.util.number"
local quantile = require "luaperf.util.quantile"
local sparklines = require "luaperf.report.sparklines"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"
local version_at = require("luaperf.report.history.shifts").version_at
local wording = require "luaperf.report.wording"

local M = {}

local MAX_MARKS = 36

--- A sparkline's scale spans at least this many times a point's margin, so that noise looks flat.
local LEAST_SPAN_IN_MARGINS = 12

--- It also spans at least this share of the value.
local LEAST_SPAN_SHARE = 0.05

--- Of each kind of note, only this many are shown.
local MAX_NOTES = 5

--- A note names at most this many cases.
local MAX_NAMES = 3

local BASES = { "anchor", "reference", "raw" }

local BASIS_WORDS = {
  anchor = "'anchor' is drawn from ratios to a fixed commit, free of the machine's drift.",
  reference = "'reference' is corrected for the machine's speed by a fixed workload, which leaves some drift.",
  raw = "'raw' is as measured, with all the machine's drift.",
}

--- Returns the series that stands for each case on the main branch. That is its first, which is the time if
--- it has one.
---@param data luaperf.HistoryData
---@return luaperf.HistorySeries[]
local function main_series(data)
  local chosen = {}
  local seen = {}
  for _, series in ipairs(data.series) do
    local key = summary.key(series --[[@as luaperf.Entry]])
    if not seen[key] and #series.commits.at > 0 then
      seen[key] = true
      table.insert(chosen, series)
    end
  end
  return chosen
end

--- Returns a value for each mark of a sparkline, or false where there is no result. In a long history, a mark
--- is the median of several commits, but the last is always the newest commit alone.
---@param points luaperf.HistoryPoints
---@param commits integer
---@return (number|false)[]
local function mark_values(points, commits)
  local marks = math.min(commits, MAX_MARKS)
  local lists = {}
  for i, place in ipairs(points.at) do
    local mark = place == commits - 1 and marks or 1 + place * (marks - 1) // (commits - 1)
    lists[mark] = lists[mark] or {}
    table.insert(lists[mark], points.value[i] + 0.0)
  end
  local values = {}
  for mark = 1, marks do
    values[mark] = lists[mark] and quantile.median(lists[mark]) or false
  end
  return values
end

---@param points luaperf.HistoryPoints
---@return number
local function least_span(points)
  local margins = {}
  for i, value in ipairs(points.value) do
    margins[i] = points.high[i] ~= core.null and points.high[i] - value or 0
  end
  local usual = math.abs(quantile.median(points.value))
  -- The interval of a point without an anchor is wide, and must not flatten a change that is large.
  return math.max(
    math.min(LEAST_SPAN_IN_MARGINS * quantile.median(margins), usual / 2),
    LEAST_SPAN_SHARE * usual
  )
end

--- Returns the sentences that explain the bases that some series have.
---@param all luaperf.HistorySeries[]
---@return string[]
local function basis_sentences(all)
  local is_used = {}
  for _, series in ipairs(all) do
    for _, basis in ipairs(series.commits.basis) do
      is_used[basis] = true
    end
  end
  local sentences = {}
  for _, basis in ipairs(BASES) do
    tables.append(sentences, { is_used[basis] and BASIS_WORDS[basis] or nil })
  end
  return sentences
end

--- Returns the sentences that explain the bases of all series, for the page.
---@param data luaperf.HistoryData
---@return string
function M.legend(data)
  return table.concat(basis_sentences(data.series), " ")
end

--- Returns a row for each case, and the sentences that say how to read them.
---@param data luaperf.HistoryData
---@param has_headings boolean The runtimes of a case are indented below a row with only its name.
---@return luaperf.Cell[][] rows Each has a name, a sparkline, the first and the latest value, and their basis.
---@return string legend
function M.rows(data, has_headings)
  local rows = {}
  local all = main_series(data)
  local _, namesakes = tables.group(all, summary.bare_label)
  for _, series in ipairs(all) do
    local points = series.commits
    local has_basis = tables.set(points.basis)
    local bases = {}
    for _, basis in ipairs(BASES) do
      if has_basis[basis] then
        table.insert(bases, basis)
      end
    end
    local name = summary.label(series)
    local alike = namesakes[summary.bare_label(series)]
    if has_headings and #alike > 1 then
      tables.append(rows, { series == alike[1] and { summary.bare_label(series) } or nil })
      name = "  " .. (series.lua or "no runtime")
    end
    table.insert(rows, {
      series.metric == "runtime" and name or ("%s (%s)"):format(name, series.metric),
      sparklines.fitted(mark_values(points, #data.commits), least_span(points)),
      number.quantity(points.value[1], series.unit),
      number.quantity(points.value[#points.value], series.unit),
      { table.concat(bases, ", "), style = "dim" },
    })
  end
  local scales = "Figures are per call. Each sparkline has its own scale, which does not start at zero."
  return rows, table.concat(tables.join({ scales }, basis_sentences(all)), " ")
end

--- Returns the sentence on a change in how a series was measured.
---@param data luaperf.HistoryData
---@param change luaperf.HistoryChange
---@return string
function M.describe_change(data, change)
  local commit = version_at(data, change.at)
  if change.kind == "cpu" then
    return ("the CPU changed at %s, from %s to %s"):format(commit, change.from, change.to)
  elseif change.kind == "workload" then
    return "the workload changed at " .. commit
  end
  local limit = change.kind == "break" and ", so a small shift there goes unseen" or ""
  if change.from == change.to then
    return ("from %s on the anchor runs each commit's workload%s"):format(commit, limit)
  elseif change.kind == "break" then
    return ("the anchor changed at %s, and no measured ratio joins the two%s"):format(commit, limit)
  end
  local words = "the anchor changed at %s, from %s to %s"
  return words:format(commit, wording.short_hash(change.from), wording.short_hash(change.to))
end

---@alias luaperf.CaseNote { words: string, place: integer, names: string[] }

--- Notes of one kind. Those with the same words are one note, which names its cases.
---@alias luaperf.CaseNotes table<string, luaperf.CaseNote>

---@param notes luaperf.CaseNotes
---@param words string
---@param place integer
---@param name string
local function add_note(notes, words, place, name)
  notes[words] = notes[words] or { words = words, place = place, names = {} }
  table.insert(notes[words].names, name)
end

--- Returns the latest notes of one kind, the oldest first.
---@param notes luaperf.CaseNotes
---@param cases integer The number of all cases. A note about them all names none.
---@return luaperf.Remark[]
local function as_remarks(notes, cases)
  ---@type luaperf.CaseNote[]
  local sorted = text.values(notes)
  core.sort_by(sorted, "place")
  local remarks = {}
  for i = math.max(#sorted - MAX_NOTES + 1, 1), #sorted do
    local names = sorted[i].names
    local suffix = #names < cases and (" (%s)"):format(text.some_of(names, MAX_NAMES)) or ""
    table.insert(remarks, { label = "note:", words = sorted[i].words .. suffix })
  end
  if #sorted > MAX_NOTES then
    local words = ("%d earlier notes like these are left out"):format(#sorted - MAX_NOTES)
    table.insert(remarks, { label = "note:", words = words })
  end
  return remarks
end

--- Returns where the CPU or the workload changed, where series are not joined, and which cases lack recent results.
---@param data luaperf.HistoryData
---@return luaperf.Remark[]
function M.notes(data)
  -- A new anchor that a ratio joins to the old one limits nothing, so it has no note.
  local by_kind = { cpu = {}, workload = {}, ["break"] = {} }
  local ends = {}
  local all = main_series(data)
  for _, series in ipairs(all) do
    local name = summary.label(series --[[@as luaperf.Entry]])
    for _, change in ipairs(series.changes) do
      if by_kind[change.kind] then
        add_note(by_kind[change.kind], M.describe_change(data, change), change.at, name)
      end
    end
    local last = series.commits.at[#series.commits.at]
    if last < #data.commits - 1 then
      add_note(ends, "there is no result after " .. version_at(data, last), last, name)
    end
  end
  return tables.join(
    as_remarks(by_kind.cpu, #all),
    as_remarks(by_kind.workload, #all),
    as_remarks(by_kind["break"], #all),
    as_remarks(ends, #all)
  )
end

return M
