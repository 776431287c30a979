--- A bisection as text for a terminal, or as Markdown: the commits, their changes, why, and what is left open.
local changes = require "luaperf.report.changes"
local documents = require "luaperf.report.document"
local explanations = require "luaperf.report.explanations"
local number = require "luaperf.util.number"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"
local wording = require "luaperf.report.wording"

local M = {}

--- A range lists this many commits. The JSON has them all.
local MAX_SUSPECTS = 12

local SUBJECT_COLUMNS = 36

--- Why a range was not split, by its `reason`.
local REASONS = {
  skipped = "the commits between could not be measured",
  spread = "the change is spread over them, in steps too small to tell",
  unsure = "the noise hid which of them it is; raise --time or --max-time",
  interrupted = "the search was interrupted",
}

local CHANGE_TITLES = { "commit", "before", "after", "change", "interval", "subject" }
local STEP_TITLES = { "commit", "against", "change", "interval", "outcome", "subject" }

---@param commit luaperf.NamedCommit
---@return string
local function named(commit)
  return wording.short_hash(commit.commit) .. " " .. commit.subject
end

---@param subject string
---@return string
local function cut(subject)
  local lines = text.wrap(subject, SUBJECT_COLUMNS)
  return (lines[1] or "") .. (lines[2] and " …" or "")
end

--- Returns the word for the way in which head differs from base.
---@param bisection luaperf.Bisection
---@return string
local function adjective(bisection)
  if (bisection.metric or "runtime") == "runtime" then
    return bisection.faster and "faster" or "slower"
  end
  return bisection.faster and "better" or "worse"
end

--- Returns the answer in one sentence.
---@param bisection luaperf.Bisection
---@return string
local function answer(bisection)
  if bisection.outcome == "none" then
    local words = "No case is surely %s at head than at base, so there is nothing to search for."
    return words:format(adjective(bisection))
  end
  local way = adjective(bisection)
  local count = #bisection.changes
  if count == 0 then
    return ("No one commit is known to have made it %s."):format(way)
  elseif bisection.range_is_largest then
    return ("The largest step that made it %s lies in a range that could not be split."):format(way)
  elseif count > 1 then
    return ("%d commits made it %s, most of all %s"):format(count, way, named(bisection.suspects[1]))
  elseif bisection.undone[1] or bisection.ranges[1] then
    return ("The largest step that still makes it %s is %s"):format(way, named(bisection.suspects[1]))
  end
  return ("The first %s commit is %s"):format(way, named(bisection.suspects[1]))
end

--- Returns a change's commit, or its commits as git writes a range.
---@param change luaperf.BisectChange
---@return string
local function commits_of(change)
  if change.commit then
    return wording.short_hash(change.commit)
  end
  return wording.short_hash(change.since)
    .. ".."
    .. wording.short_hash(change.suspects[#change.suspects].commit)
end

--- Returns the rows that add up to the change from base to head, and then that change.
---@param bisection luaperf.Bisection
---@return string[][]
local function change_rows(bisection)
  local rows = {}
  local function add(from, change, words)
    table.insert(rows, {
      from,
      change.base and number.quantity(change.base, bisection.unit) or "",
      change.head and number.quantity(change.head, bisection.unit) or "",
      changes.show_ratio(change.ratio),
      changes.show_interval(change),
      words,
    })
  end
  for _, change in ipairs(tables.join(bisection.changes, bisection.ranges, bisection.opposite)) do
    local words = change.subject and cut(change.subject)
    add(commits_of(change), change, words or wording.counted(#change.suspects, "commit"))
  end
  if bisection.unexplained then
    add("unexplained", tables.merge(bisection.unexplained, { exact = bisection.ends.exact }), "")
  end
  if bisection.ends then
    add("base to head", bisection.ends, "")
  end
  return rows
end

--- Returns a line for each commit of a range.
---@param suspects luaperf.NamedCommit[]
---@return string[]
local function suspect_lines(suspects)
  local lines = {}
  for i = 1, math.min(#suspects, MAX_SUSPECTS) do
    lines[i] = named(suspects[i])
  end
  if #suspects > MAX_SUSPECTS then
    local more = #suspects - MAX_SUSPECTS + 1
    lines[MAX_SUSPECTS] = ("and %d more, up to %s"):format(more, named(suspects[#suspects]))
  end
  return lines
end

---@param bisection luaperf.Bisection
---@return string[][]
local function step_rows(bisection)
  local rows = {}
  for i, step in ipairs(bisection.steps) do
    rows[i] = {
      wording.short_hash(step.commit),
      wording.short_hash(step.against),
      step.ratio and changes.show_ratio(step.ratio) or "",
      step.ratio and changes.show_interval(step --[[@as luaperf.Comparison]]) or "",
      step.outcome,
      cut(step.subject),
    }
  end
  return rows
end

--- Returns a remark on a case of the ends' comparison, unless it is cleared or is the one that was searched for.
---@param finding luaperf.GateFinding
---@param bisection luaperf.Bisection
---@return luaperf.Remark?
local function remark_on_finding(finding, bisection)
  local is_searched = bisection.metric
    and finding.metric == bisection.metric
    and finding.name == summary.label(bisection --[[@as luaperf.Entry]])
  local way = bisection.faster and "better" or "worse"
  if finding.outcome == "regression" and not is_searched then
    local words = "%s: %s got %s too, and was not searched for; choose it with %s"
    local is_other_runtime = finding.lua_from == "setting" and finding.lua ~= bisection.lua
    local flags = is_other_runtime and "--lua, --filter and --metric" or "--filter and --metric"
    return { label = "note:", words = words:format(finding.name, finding.metric, way, flags) }
  elseif finding.outcome == "undecided" then
    local most = finding.worse_by_at_most
    local bound = most == math.huge and "by any amount"
      or "by up to " .. number.percent(most --[[@as number]])
    local words = ("%s: %s may be %s at head %s; raise --time to tell"):format(
      finding.name,
      finding.metric,
      way,
      bound
    )
    return { label = "undecided:", words = words }
  elseif finding.outcome == "unjudged" then
    return { label = "not judged:", words = table.concat({ finding.reason, finding.remedy }, "; ") }
  elseif finding.outcome == "ungated" then
    return { label = "note:", words = finding.reason .. ", so that was not judged" }
  end
  return nil
end

--- Returns a remark for each commit that was skipped, and for each comparison that stayed unsure.
---@param bisection luaperf.Bisection
---@return luaperf.Remark[]
local function remarks_on_steps(bisection)
  local list = {}
  local unsure = {}
  local is_said = {}
  for _, step in ipairs(bisection.steps) do
    if step.outcome == "skipped" and not is_said[step.commit] then
      is_said[step.commit] = true
      table.insert(
        list,
        { label = "skipped:", words = ("%s: %s"):format(wording.short_hash(step.commit), step.reason) }
      )
    elseif step.outcome == "unsure" then
      unsure[wording.short_hash(step.against) .. ".." .. wording.short_hash(step.commit)] = true
    end
  end
  if next(unsure) then
    local words = "the noise hid whether %s changed anything; raise --time or --max-time"
    table.insert(list, { label = "undecided:", words = words:format(table.concat(text.keys(unsure), ", ")) })
  end
  return list
end

---@param bisection luaperf.Bisection
---@return luaperf.Remark[]
local function remarks_of(bisection)
  local list = {}
  for _, change in ipairs(bisection.undone) do
    local words = ("%s (%s) no longer counts since %s"):format(
      change.commit and named(change.suspects[1]) or commits_of(change),
      changes.show_ratio(change.ratio),
      named(change.undone_by)
    )
    table.insert(list, { label = "undone:", words = words })
  end
  for _, change in ipairs(tables.join(bisection.changes, bisection.ranges)) do
    if change.merged_by then
      local words = ("%s came in with the merge %s"):format(commits_of(change), named(change.merged_by))
      table.insert(list, { label = "note:", words = words })
    end
  end
  tables.append(list, remarks_on_steps(bisection))
  for _, finding in ipairs(bisection.findings) do
    tables.append(list, { remark_on_finding(finding, bisection) })
  end
  for _, words in ipairs(bisection.meta.warnings) do
    table.insert(list, { label = "warning:", words = words })
  end
  if bisection.meta.interrupted then
    table.insert(list, { label = "warning:", words = "interrupted; this is as far as the search came" })
  end
  return list
end

---@param bisection luaperf.Bisection
---@return string
local function title(bisection)
  local ends = changes.title(bisection --[[@as luaperf.Run]])
  local range = ends .. ", " .. wording.counted(bisection.commits, "commit")
  if not bisection.metric then
    return range .. wording.on_runtimes(bisection.findings)
  end
  return ("%s: the %s of %s"):format(
    range,
    bisection.metric,
    summary.label(bisection --[[@as luaperf.Entry]])
  )
end

---@param bisection luaperf.Bisection
---@param format string "table" or "markdown".
---@param colour? boolean
---@param verbose? boolean Whether the steps are listed, and the explanations are whole.
---@return string
function M.render(bisection, format, colour, verbose)
  local document = documents.new(format, colour)
  document:title(title(bisection), "luaperf bisect")
  document:prose({ { answer(bisection), style = "bold" } })
  document:table(CHANGE_TITLES, change_rows(bisection), "lrrrll")
  for _, range in ipairs(bisection.ranges) do
    local heading = ("In %s, %s:"):format(commits_of(range), REASONS[range.reason])
    document:list(heading, suspect_lines(range.suspects))
  end
  if bisection.explanations[1] then
    explanations.add(document, { benchmarks = {}, explanations = bisection.explanations }, verbose)
  end
  document:table(STEP_TITLES, verbose and step_rows(bisection) or {}, "llrl")
  document:prose({}, remarks_of(bisection))
  return document:text()
end

return M
