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

--- The changes of one commit, or the creeps over one range of commits.
---@class luaperf.ShiftGroup
---@field commit string The commit's short hash, or a range.
---@field subject string
---@field rows luaperf.ShiftRow[]

---@class luaperf.ShiftRow
---@field name string The case.
---@field metric string
---@field before string
---@field after string
---@field change string
---@field verdict string
---@field style luaperf.Style
---@field doubts string[] Reasons not to blame the commit yet.

---@class luaperf.MoveKind
---@field is_creep boolean?
---@field is_of_workload boolean?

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
---@param kind luaperf.MoveKind
---@return string[]
local function doubts_of(data, shift, kind)
  local doubts = { kind.is_of_workload and workload_words(data, shift) or nil }
  local suspects = commits_between(data, shift.since, shift.at)
  if suspects and not kind.is_creep then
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
  if shift.other_spec and not kind.is_of_workload then
    table.insert(doubts, "the workload changed too")
  end
  if shift.metric == "runtime" and shift.basis ~= "anchor" and not kind.is_of_workload then
    table.insert(doubts, "it has no anchor, so the machine may have caused it")
  end
  return doubts
end

---@param data luaperf.HistoryData
---@param shift luaperf.HistoryShift
---@param kind luaperf.MoveKind
---@return luaperf.ShiftRow
local function row_of(data, shift, kind)
  local unit = data.series[shift.series + 1].unit
  local before = number.quantity(shift.before, unit)
  local after = number.quantity(shift.after, unit)
  if before == after then
    before = number.whole(shift.before, unit)
    after = number.whole(shift.after, unit)
  end
  local verdict = shift.worse and "worse" or "better"
  local style = shift.worse and "red" or "green"
  if shift.worse == nil then
    verdict = kind.is_of_workload and "other workload" or (shift.after > shift.before and "higher" or "lower")
    style = "yellow"
  elseif shift.metric == "runtime" then
    verdict = shift.worse and "slower" or "faster"
  end
  local has_ratio = shift.before >= 0 and shift.after >= 0
  return {
    name = summary.label(shift --[[@as luaperf.Entry]]),
    metric = shift.metric,
    before = before,
    after = after,
    change = has_ratio and changes.show_ratio(shift.ratio) or "",
    verdict = verdict,
    style = style,
    doubts = doubts_of(data, shift, kind),
  }
end

--- Returns the changes to show, with those of times first, and how many are left out.
---@param all luaperf.HistoryShift[] The largest first.
---@return luaperf.HistoryShift[]
---@return integer omitted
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
  local room = MAX_OTHER_CHANGES
  for _, shift in ipairs(all) do
    if shift.metric ~= "runtime" and has_time[place_of(shift)] then
      table.insert(others, shift)
    elseif shift.metric ~= "runtime" and room > 0 then
      table.insert(others, shift)
      room = room - 1
    end
  end
  return tables.join(times, others), #all - #times - #others
end

--- Returns the groups to show. The one with the largest change of a time is first.
---@param data luaperf.HistoryData
---@return luaperf.ShiftGroup[]
---@return integer omitted How many changes of other metrics are left out.
function M.groups(data)
  local is_creep = tables.set(data.creeps)
  local is_of_workload = tables.set(data.workload_shifts)
  local chosen, omitted = choose(tables.join(data.shifts, data.creeps, data.workload_shifts))
  local groups = {}
  local by_commit = {}
  for _, shift in ipairs(chosen) do
    local commit = M.version_at(data, shift.at)
    local subject = data.commits[shift.at + 1].subject or ""
    local kind = { is_creep = is_creep[shift] or shift.creep, is_of_workload = is_of_workload[shift] }
    if kind.is_creep then
      commit = M.version_at(data, shift.since) .. ".." .. commit
      local span = commits_between(data, shift.since, shift.at) or "1 commit"
      subject = ("a creep over %s, which no single one explains"):format(span)
    end
    if not by_commit[commit] then
      by_commit[commit] = { commit = commit, subject = subject, rows = {} }
      table.insert(groups, by_commit[commit])
    end
    table.insert(by_commit[commit].rows, row_of(data, shift, kind))
  end
  for _, group in ipairs(groups) do
    -- The rows of one case go together.
    local cases = tables.group(group.rows, function(row)
      return row.name
    end)
    group.rows = tables.join(table.unpack(cases))
  end
  return groups, omitted
end

return M
