--- What is said below a run's figures. Whatever several entries share is said once.
local changes = require "luaperf.report.changes"
local complexity = require "luaperf.report.complexity"
local figures = require "luaperf.report.figures"
local grid = require "luaperf.util.grid"
local metrics = require "luaperf.results.metrics"
local noise = require "luaperf.report.noise"
local number = require "luaperf.util.number"
local reasons = require "luaperf.counters.reasons"
local relevance = require "luaperf.report.relevance"
local runtimes = require "luaperf.results.runtimes"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"
local warnings = require "luaperf.util.warnings"
local wording = require "luaperf.report.wording"

local M = {}

--- The metrics that a report shows. A verbose report shows all, and has no such set.
---@alias luaperf.Shown table<string, true>

--- A remark lists this many of its cases, and counts the others.
local MAX_NAMES = 6

--- A short legend lists this many of the default events that were not counted.
local MAX_UNCOUNTED = 3

--- Returns an entry's name with its side, such as "sort/n=100 (base)".
---@param entry luaperf.Entry
---@return string
function M.name_of(entry)
  return summary.label(entry) .. (entry.side and " (" .. entry.side .. ")" or "")
end

--- Groups entries by what is to be said of them.
---@param entries luaperf.Entry[]
---@param sentences_of fun(entry: luaperf.Entry, shown: luaperf.Shown?): string[]
---@param shown luaperf.Shown?
---@return { words: string, entries: luaperf.Entry[] }[]
local function group_by_words(entries, sentences_of, shown)
  local groups = {}
  local by_words = {}
  for _, entry in ipairs(entries) do
    for _, words in ipairs(sentences_of(entry, shown)) do
      if not by_words[words] then
        by_words[words] = { words = words, entries = {} }
        table.insert(groups, by_words[words])
      end
      table.insert(by_words[words].entries, entry)
    end
  end
  return groups
end

---@param entries luaperf.Entry[]
---@return string
local function names_of(entries)
  local names = {}
  for i, entry in ipairs(entries) do
    names[i] = M.name_of(entry)
  end
  return text.some_of(names, MAX_NAMES)
end

---@param run luaperf.Run
---@return luaperf.Entry[]
local function measured_entries(run)
  return tables.filter(run.benchmarks, function(entry)
    return not entry.error
  end)
end

--- Returns words such as "on LuaJIT 2.1", if some entries are all that were measured on some of the chosen runtimes.
---@param entries luaperf.Entry[]
---@param measured luaperf.Entry[] All those of the run.
---@return string?
local function whole_runtimes(entries, measured)
  local is_among = tables.set(runtimes.of(entries))
  local of_runtimes = tables.filter(measured, function(entry)
    return is_among[entry.lua]
  end)
  local is_whole = #of_runtimes == #entries and #entries < #measured
  return is_whole and runtimes.any_chosen(entries) and "on " .. wording.runtimes(entries) or nil
end

--- Returns the words of the warnings that are not about noise.
---@param holder luaperf.Entry|luaperf.Meta
---@return string[]
local function warnings_of(holder)
  local sentences = {}
  for _, warning in ipairs(warnings.of(holder)) do
    if not noise.CODES[warning.code] then
      table.insert(sentences, warnings.text(warning))
    end
  end
  return sentences
end

---@param entry luaperf.Entry
---@return string[]
local function errors_of(entry)
  return { entry.error }
end

--- Returns those fields of a table by metric that a report explains in full.
---@generic T
---@param by_metric table<string, T>?
---@param entry luaperf.Entry
---@param shown luaperf.Shown?
---@return table<string, T>
local function explained(by_metric, entry, shown)
  local kept = {}
  for metric, value in pairs(by_metric or {}) do
    if not shown or shown[metric] or relevance.is_asked_for(entry, metric) then
      kept[metric] = value
    end
  end
  return kept
end

---@param entry luaperf.Entry
---@param shown luaperf.Shown?
---@return string[]
local function missing_counts_of(entry, shown)
  return grid.by_reason(explained(entry.missing, entry, shown))
end

---@param entry luaperf.Entry
---@param shown luaperf.Shown?
---@return string[]
local function notes_of(entry, shown)
  local sentences = grid.by_reason(explained(entry.notes, entry, shown))
  local lowest_coverage = 1
  for _, share in pairs(explained(entry.coverage, entry, shown)) do
    lowest_coverage = math.min(lowest_coverage, share)
  end
  if lowest_coverage < 1 then
    -- Rounding down to tenths lets entries share one note.
    local share = number.percent(math.max(math.floor(lowest_coverage * 10) / 10, 0.01))
    local words = "* is scaled up from as little as about %s of the time; count fewer events at once"
    table.insert(sentences, words:format(share))
  end
  return sentences
end

--- Returns whether the gate already gives a warning's words, as the remedy for a case that it did not judge.
---@param run luaperf.Run
---@param words string
---@return boolean
local function is_said_by_gate(run, words)
  for _, finding in ipairs(run.gate and run.gate.findings or {}) do
    if finding.remedy == words then
      return true
    end
  end
  return false
end

--- Returns the warnings and errors.
---@param run luaperf.Run
---@return luaperf.Remark[]
function M.problems(run)
  local remarks = {}
  local function add(label, sentences_of)
    for _, group in ipairs(group_by_words(run.benchmarks, sentences_of)) do
      table.insert(remarks, { label = label, words = names_of(group.entries) .. ": " .. group.words })
    end
  end
  add("warning:", warnings_of)
  for _, found in ipairs(noise.of(measured_entries(run))) do
    local words = names_of(found.entries) .. ": " .. warnings.text(found.warning)
    table.insert(remarks, { label = "warning:", words = words })
  end
  add("error:", errors_of)
  for _, words in ipairs(warnings_of(run.meta)) do
    if not is_said_by_gate(run, words) then
      table.insert(remarks, { label = "warning:", words = words })
    end
  end
  if run.meta.interrupted then
    local words = "interrupted; these are the cases that had finished"
    table.insert(remarks, { label = "warning:", words = words })
  end
  return remarks
end

--- Returns which counts are missing, and the limits of the others.
---@param run luaperf.Run
---@param shown luaperf.Shown? Only these metrics are explained, and those that were asked for.
---@return luaperf.Remark[]
local function notes(run, shown)
  local measured = measured_entries(run)
  local remarks = {}
  local function add(label, sentences_of)
    for _, group in ipairs(group_by_words(run.benchmarks, sentences_of, shown)) do
      local words = group.words
      -- What holds for every case needs no names.
      if #group.entries ~= #measured then
        words = ("%s (%s)"):format(words, whole_runtimes(group.entries, measured) or names_of(group.entries))
      end
      table.insert(remarks, { label = label, words = words })
    end
  end
  if run.meta.skipped then
    local words = ("the store has %s of the results already"):format(number.whole(run.meta.skipped))
    table.insert(remarks, { label = "note:", words = words })
  end
  add("not counted:", missing_counts_of)
  add("note:", notes_of)
  return remarks
end

--- Returns the results that have no column: the fits of the growth, and the ratios to anchors, such as
--- "decode +2.1% (+1.6% to +2.6%) against 0123456789".
---@param run luaperf.Run
---@return luaperf.Remark[]
local function results(run)
  local remarks = {}
  for i, words in ipairs(complexity.lines(run)) do
    remarks[i] = { label = "growth:", words = words }
  end
  for _, entry in ipairs(run.benchmarks) do
    for _, anchor in ipairs(entry.anchors or {}) do
      local time = anchor.ratios.runtime
      if time and not anchor.bridge then
        local words = ("%s %s (%s) against %s"):format(
          summary.label(entry),
          changes.show_ratio(time.ratio),
          changes.show_interval(time --[[@as luaperf.Comparison]]),
          wording.short_hash(anchor.commit)
        )
        table.insert(remarks, { label = "anchor:", words = words })
      end
    end
  end
  return remarks
end

---@param run luaperf.Run
---@param shown luaperf.Shown?
---@return luaperf.Remark[]
function M.all(run, shown)
  return tables.join(results(run), notes(run, shown), M.problems(run))
end

--- Returns a few words on the default events that were not counted, and that no note explains.
---@param run luaperf.Run
---@param shown luaperf.Shown
---@return string[] sentences
function M.uncounted(run, shown)
  local lacks_pmu = false
  local others = {}
  for _, entry in ipairs(run.benchmarks) do
    local in_notes = explained(entry.missing, entry, shown)
    for metric, reason in pairs(entry.missing or {}) do
      if not in_notes[metric] and reason == reasons.NO_PMU then
        lacks_pmu = true
      elseif not in_notes[metric] then
        others[metric] = others[metric] or {}
        table.insert(others[metric], entry)
      end
    end
  end
  if not next(others) then
    return lacks_pmu and { "No hardware counters." } or {}
  end
  local measured = measured_entries(run)
  local phrases = {}
  for i, metric in ipairs(text.keys(others)) do
    local where = whole_runtimes(others[metric], measured)
    phrases[i] = where and ("%s (%s)"):format(metric, where) or metric
  end
  local names = text.some_of(phrases, MAX_UNCOUNTED)
  return { ("Not counted: %s%s."):format(lacks_pmu and "hardware events, " or "", names) }
end

---@param estimate luaperf.Estimate It has an interval.
---@return boolean
local function shows_both_ends(estimate)
  return figures.wide_interval(estimate) ~= nil and not metrics.is_rare(estimate)
end

--- Returns the sentences that say how to read a run's figures.
---@param run luaperf.Run
---@return string
function M.legend(run)
  local any_interval = false
  local any_wide_interval = false
  local any_exact = false
  local any_partly_counted = false
  local any_without_interval = false
  for _, entry in ipairs(run.benchmarks) do
    for _, estimate in pairs(entry.summary or {}) do
      if estimate.exact then
        any_exact = true
      elseif summary.is_constant(estimate) then
        any_partly_counted = true
      elseif estimate.high then
        any_interval = true
        any_wide_interval = any_wide_interval or shows_both_ends(estimate)
      else
        any_without_interval = true
      end
    end
  end
  local sentences = { "Figures are per call." }
  if run.meta.backend then
    sentences = { "Figures are per call, except for the total iterations." }
  end
  if any_interval then
    table.insert(sentences, "± is the 99% interval across processes.")
  end
  if any_wide_interval then
    table.insert(sentences, "(A to B) is such an interval that is too wide for ±.")
  end
  if any_exact then
    local marks = any_wide_interval and "either" or "±"
    table.insert(sentences, ("A count without %s is exact."):format(marks))
  end
  if any_without_interval then
    table.insert(sentences, "~ marks a figure from too few processes for an interval.")
  end
  if any_partly_counted then
    table.insert(sentences, "~ marks a count that never varied, but was not taken over a whole life.")
  end
  return table.concat(sentences, " ")
end

return M
