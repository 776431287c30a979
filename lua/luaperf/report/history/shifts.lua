--- Words the shifts and creeps of a history, grouped by the commits that made them.
local changes = require "luaperf.report.changes"
local number = require "luaperf.util.number"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"
local wording = require "luaperf.report.wording"

local M = {}

--- Every change of a time is shown. Exact counts change in most commits, so only this many of the other
--- changes are, beside those in a commit that changed the same case's time.
local MAX_OTHER_CHANGES = 20

--- Any other verdict is yellow.
local STYLES_BY_WORSE = { [true] = "red", [false] = "green" }

--- The changes of one commit, or the creeps over one range of commits.
---@class luaperf.ShiftGroup
---@field commit string The commit's short hash, or a range. It says so if the commit is not sure.
---@field subject string
---@field shifts luaperf.WordedShift[] Those of one case are together.

--- What the terminal, Markdown and the page all say of a shift.
---@class luaperf.ShiftWords
---@field name string
---@field before string
---@field after string
---@field change string It is empty where a ratio would mean nothing.
---@field verdict string
---@field style luaperf.Style
---@field suspects string? If several commits may have made it: the words that stand before the name of the one at `at`.
---@field creep string? Of a slow change: the words that stand in place of a commit's subject.
---@field doubts string[] Reasons not to blame the commit yet.
---@field rank integer Its place in a table of all shifts and creeps, from 0.
---@field is_minor boolean? It is shown only on the page, and only on request.

---@class luaperf.WordedShift: luaperf.HistoryShift
---@field shown luaperf.ShiftWords

--- Returns the label or the short hash of a version.
---@param version luaperf.StoredVersion
---@return string
function M.name_of(version)
  local is_hash = version.version == version.commit or version.version:find("^" .. ("%x"):rep(40))
  return is_hash and wording.short_hash(version.version) or version.version
end

--- Returns the name of the version at a place of the main line.
---@param data luaperf.HistoryData
---@param place integer
---@return string
function M.version_at(data, place)
  return M.name_of(data.commits[place + 1])
end

--- Returns words for the commits that lead from one place to a later one, of which the store need not have all.
--- Returns nil for a single commit.
---@param data luaperf.HistoryData
---@param from integer
---@param to integer
---@return string?
local function commits_between(data, from, to)
  local count = 0
  for place = from + 1, to do
    local version = data.commits[place + 1]
    if version.follows_gap and not version.distance then
      return "commits"
    end
    count = count + math.max(version.distance or 1, 1)
  end
  return count > 1 and number.whole(count) .. " commits" or nil
end

--- Returns words such as "one of 6 commits, most likely", or nil if only one commit can have made a shift.
---@param data luaperf.HistoryData
---@param shift luaperf.HistoryShift
---@return string?
local function suspects_of(data, shift)
  local since = math.min(shift.since, (shift.earliest or shift.at) - 1)
  local commits = commits_between(data, since, shift.latest or shift.at)
  if not commits then
    return nil
  end
  local which = shift.earliest and "most likely" or "up to"
  return ("one of %s, %s"):format(commits == "commits" and "several commits" or commits, which)
end

--- Returns why a workload shift is not blamed on the code.
---@param data luaperf.HistoryData
---@param shift luaperf.HistoryShift
---@return string
local function workload_words(data, shift)
  if shift.same_code then
    return "the workload changed, and no code of the project did"
  elseif shift.from_anchor then
    return "the new workload changes the anchor's figure by this much"
  end
  local words =
    "the workload changed, so this does not judge the code; to do so, run: luaperf compare --base %s --head %s"
  local base = data.commits[(shift.earliest and shift.earliest - 1 or shift.since) + 1]
  local head = data.commits[(shift.latest or shift.at) + 1]
  if not (tostring(base.commit):find("^%x+$") and tostring(head.commit):find("^%x+$")) then
    return "the workload changed, so this does not judge the code"
  end
  return words:format(wording.short_hash(base.commit), wording.short_hash(head.commit))
end

---@param data luaperf.HistoryData
---@param shift luaperf.HistoryShift
---@param is_creep boolean?
---@param is_of_workload boolean
---@return string[]
local function doubts_of(data, shift, is_creep, is_of_workload)
  local doubts = { is_of_workload and workload_words(data, shift) or nil }
  local suspects = commits_between(data, shift.since, shift.at)
  if suspects and not is_creep then
    local words = "any of the %s after %s may have done it, because only the last has a result"
    table.insert(doubts, words:format(suspects, M.version_at(data, shift.since)))
  end
  if shift.earliest then
    local words = "the noise hides the exact commit, which is from %s to %s"
    table.insert(doubts, words:format(M.version_at(data, shift.earliest), M.version_at(data, shift.latest)))
  end
  if shift.unconfirmed then
    table.insert(doubts, "no later commit confirms it yet")
  end
  if shift.other_machine and not shift.metric:find("^lua%.") then
    table.insert(doubts, "the CPU changed too")
  end
  if shift.other_spec and not is_of_workload then
    table.insert(doubts, "the workload changed too")
  end
  if shift.metric == "runtime" and shift.basis ~= "anchor" and not is_of_workload then
    table.insert(doubts, "it has no anchor, so the machine may have caused it")
  end
  return doubts
end

---@param shift luaperf.HistoryShift
---@return string
local function verdict_of(shift)
  if shift.worse == nil then
    return shift.after > shift.before and "higher" or "lower"
  elseif shift.metric == "runtime" then
    return shift.worse and "slower" or "faster"
  end
  return shift.worse and "worse" or "better"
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

--- Returns the words of a shift, which has no rank yet.
---@param data luaperf.HistoryData
---@param shift luaperf.HistoryShift
---@param is_creep boolean?
---@param is_of_workload boolean
---@return table
local function words_of(data, shift, is_creep, is_of_workload)
  local before, after = levels_of(data, shift)
  local has_ratio = shift.before >= 0 and shift.after >= 0
  local words = {
    name = summary.label(shift),
    before = before,
    after = after,
    change = has_ratio and changes.show_ratio(shift.ratio) or "",
    verdict = is_of_workload and "other workload" or verdict_of(shift),
    style = STYLES_BY_WORSE[shift.worse] or "yellow",
    doubts = doubts_of(data, shift, is_creep, is_of_workload),
  }
  if is_creep then
    local span = commits_between(data, shift.since, shift.at) or "1 commit"
    words.creep = ("a creep over %s, which no single one explains"):format(span)
  else
    words.suspects = suspects_of(data, shift)
  end
  return words
end

--- Returns the changes to show, with those of times first, and the minor ones.
---@param all luaperf.WordedShift[] The largest first.
---@return luaperf.WordedShift[]
---@return luaperf.WordedShift[] minor
local function choose(all)
  local function place_of(shift)
    return summary.key(shift) .. shift.at
  end
  local times = {}
  local has_time = {}
  for _, shift in ipairs(all) do
    if shift.metric == "runtime" then
      table.insert(times, shift)
      has_time[place_of(shift)] = true
    end
  end
  local others = {}
  local minor = {}
  local room = MAX_OTHER_CHANGES
  for _, shift in ipairs(all) do
    if shift.metric ~= "runtime" and has_time[place_of(shift)] then
      table.insert(others, shift)
    elseif shift.metric ~= "runtime" and room > 0 then
      table.insert(others, shift)
      room = room - 1
    elseif shift.metric ~= "runtime" then
      table.insert(minor, shift)
    end
  end
  return tables.join(times, others), minor
end

--- Returns the groups to show. The one with the largest change of a time is first.
---@param data luaperf.HistoryData Its shifts have their words.
---@return luaperf.ShiftGroup[]
---@return luaperf.WordedShift[] minor The changes of other metrics that are left out.
function M.groups(data)
  local function commits_of(shift)
    local commit = M.version_at(data, shift.at)
    if shift.shown.creep then
      return M.version_at(data, shift.since) .. ".." .. commit
    end
    return shift.shown.suspects and shift.shown.suspects .. " " .. commit or commit
  end
  local chosen, minor = choose(tables.join(data.shifts, data.creeps, data.workload_shifts))
  local groups = {}
  for i, list in ipairs((tables.group(chosen, commits_of))) do
    local first = list[1]
    groups[i] = {
      commit = commits_of(first),
      subject = first.shown.creep or data.commits[first.at + 1].subject or "",
      shifts = tables.join(table.unpack((tables.group(list, summary.label)))),
    }
  end
  return groups, minor
end

--- Gives each shift and creep of a history its words and its rank, in the field `shown`.
---@param data luaperf.HistoryData
function M.add_words(data)
  for _, list in ipairs({ data.shifts, data.creeps, data.workload_shifts }) do
    for _, shift in ipairs(list) do
      ---@cast shift luaperf.WordedShift
      shift.shown = words_of(data, shift, list == data.creeps or shift.creep, list == data.workload_shifts)
    end
  end
  local groups, minor = M.groups(data)
  local ranked = {}
  for _, group in ipairs(groups) do
    tables.append(ranked, group.shifts)
  end
  for i, shift in ipairs(tables.join(ranked, minor)) do
    shift.shown.rank = i - 1
    shift.shown.is_minor = i > #ranked or nil
  end
end

return M
