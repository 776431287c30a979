--- A bisection as text for a terminal, or as Markdown: the commit, its change, why, and what is left open.
local changes = require "luaperf.report.changes"
local explanations = require "luaperf.report.explanations"
local grid = require "luaperf.util.grid"
local markup = require "luaperf.report.markup"
local number = require "luaperf.util.number"
local remarks = require "luaperf.report.remarks"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"

local M = {}

local SHORT_HASH_DIGITS = 10

--- A range lists this many commits. The JSON has them all.
local MAX_SUSPECTS = 12

--- What is left of the whole slowdown is mentioned only if it is surely more than this factor.
local NOTABLE_REMAINDER = 1.005

local SUBJECT_COLUMNS = 36

local CHANGE_TITLES = { "benchmark", "metric", "from", "before", "after", "change", "interval" }
local STEP_TITLES = { "commit", "against", "change", "interval", "outcome", "subject" }

---@param commit string
---@return string
local function short(commit)
  return commit:sub(1, SHORT_HASH_DIGITS)
end

---@param commit luaperf.NamedCommit
---@return string
local function named(commit)
  return short(commit.commit) .. " " .. commit.subject
end

--- Returns the answer in one sentence.
---@param bisection luaperf.Bisection
---@return string
local function answer(bisection)
  if bisection.outcome == "none" then
    return "No case is surely slower at head than at base, so there is nothing to search for."
  end
  local adjective = bisection.metric == "runtime" and "slower" or "worse"
  if bisection.outcome == "found" then
    return ("The first %s commit is %s"):format(adjective, named(bisection.suspects[1]))
  elseif #bisection.suspects == 1 then
    return ("This commit is probably the first %s one, but that was not confirmed:"):format(adjective)
  end
  local words = "The first %s commit is one of these %d, or the change is spread over them:"
  return words:format(adjective, #bisection.suspects)
end

--- Returns a line for each commit of a range.
---@param bisection luaperf.Bisection
---@return string[]
local function suspect_lines(bisection)
  if bisection.outcome ~= "range" then
    return {}
  end
  local suspects = bisection.suspects --[[@as luaperf.NamedCommit[] ]]
  local lines = {}
  for i = 1, math.min(#suspects, MAX_SUSPECTS) do
    lines[i] = named(suspects[i])
  end
  if #suspects > MAX_SUSPECTS then
    lines[MAX_SUSPECTS] = ("and %d more, up to %s"):format(
      #suspects - MAX_SUSPECTS + 1,
      named(suspects[#suspects])
    )
  end
  return lines
end

--- Returns the change that the suspects made, and that from base to head.
---@param bisection luaperf.Bisection
---@return string[][]
local function change_rows(bisection)
  local rows = {}
  local function add(from, change)
    table.insert(rows, {
      #rows == 0 and summary.label(bisection --[[@as luaperf.Entry]]) or "",
      #rows == 0 and bisection.metric or "",
      from,
      number.quantity(change.base, bisection.unit),
      number.quantity(change.head, bisection.unit),
      changes.show_ratio(change.ratio),
      changes.show_interval(change),
    })
  end
  if bisection.ratio then
    add(bisection.outcome == "found" and "that commit" or "those commits", bisection)
  end
  if bisection.ends then
    add("base to head", bisection.ends)
  end
  return rows
end

---@param bisection luaperf.Bisection
---@return string[][]
local function step_rows(bisection)
  local rows = {}
  for i, step in ipairs(bisection.steps) do
    rows[i] = {
      short(step.commit),
      short(step.against),
      step.ratio and changes.show_ratio(step.ratio) or "",
      step.ratio and changes.show_interval(step --[[@as luaperf.Comparison]]) or "",
      step.outcome,
      text.wrap(step.subject, SUBJECT_COLUMNS)[1] or "",
    }
  end
  return rows
end

--- Returns whether the ends surely differ by more than the suspects explain.
---@param bisection luaperf.Bisection
---@return boolean
local function leaves_remainder(bisection)
  local ends = bisection.ends
  if not (ends and bisection.ratio) then
    return false
  elseif ends.exact and bisection.exact then
    return math.abs(ends.head - ends.base) > math.abs(bisection.head - bisection.base)
  elseif ends.ratio > 1 then
    return ends.low > bisection.high * NOTABLE_REMAINDER
  end
  return ends.high * NOTABLE_REMAINDER < bisection.low
end

--- Returns a remark on a case of the ends' comparison, unless it is cleared or is the one that was searched for.
---@param finding luaperf.GateFinding
---@param bisection luaperf.Bisection
---@return luaperf.Remark?
local function remark_on_finding(finding, bisection)
  local is_searched = bisection.metric
    and finding.metric == bisection.metric
    and finding.name == summary.label(bisection --[[@as luaperf.Entry]])
  if finding.outcome == "regression" and not is_searched then
    local words = "%s: %s got worse too, and was not searched for; choose it with --filter and --metric"
    return { label = "note:", words = words:format(finding.name, finding.metric) }
  elseif finding.outcome == "undecided" then
    local most = finding.worse_by_at_most
    local bound = most == math.huge and "by any amount"
      or "by up to " .. number.percent(most --[[@as number]])
    local words = ("%s: %s may be worse at head %s; raise --time to tell"):format(
      finding.name,
      finding.metric,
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

--- Returns a remark for each reason why commits could not be placed.
---@param bisection luaperf.Bisection
---@return luaperf.Remark[]
local function remarks_on_steps(bisection)
  local is_suspect = {}
  for _, suspect in ipairs(bisection.outcome == "range" and bisection.suspects or {}) do
    is_suspect[suspect.commit] = true
  end
  local list = {}
  local unsure = {}
  local is_said = {}
  for _, step in ipairs(bisection.steps) do
    if step.outcome == "skipped" and not is_said[step.commit] then
      is_said[step.commit] = true
      table.insert(list, { label = "skipped:", words = ("%s: %s"):format(short(step.commit), step.reason) })
    elseif step.outcome == "unsure" and is_suspect[step.commit] then
      unsure[short(step.commit)] = true
    end
  end
  if next(unsure) then
    local words = "the noise hid whether %s changed; raise --time or --max-time"
    table.insert(list, { label = "undecided:", words = words:format(table.concat(text.keys(unsure), ", ")) })
  end
  return list
end

---@param bisection luaperf.Bisection
---@return luaperf.Remark[]
local function remarks_of(bisection)
  local list = {}
  if bisection.merged_by then
    table.insert(
      list,
      { label = "note:", words = "it came in with the merge " .. named(bisection.merged_by) }
    )
  end
  if leaves_remainder(bisection) then
    local last = bisection.merged_by or bisection.suspects[#bisection.suspects]
    local words = "that is only a part of the change from base to head; --base %s searches the later commits"
    table.insert(list, { label = "note:", words = words:format(short(last.commit)) })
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
  local count = bisection.commits
  local ends = changes.title(bisection --[[@as luaperf.Run]])
  return ("%s, %s commit%s"):format(ends, number.whole(count), count == 1 and "" or "s")
end

--- Returns a bisection's explanations in the form of a run.
---@param bisection luaperf.Bisection
---@return luaperf.Run
local function as_explained_run(bisection)
  local run = { benchmarks = {}, explanations = bisection.explanations[1] and bisection.explanations }
  return run --[[@as luaperf.Run]]
end

---@param bisection luaperf.Bisection
---@param colour? boolean
---@param verbose? boolean Whether the steps are listed.
---@return string
function M.terminal(bisection, colour, verbose)
  local answer_rows = { { { answer(bisection), style = "bold" } } }
  for _, line in ipairs(suspect_lines(bisection)) do
    table.insert(answer_rows, { "  " .. line })
  end
  local blocks = { grid.render({ { title(bisection) } }, "l"), grid.render(answer_rows, "l", colour) }
  local function add_table(titles, rows, align)
    if #rows > 0 then
      table.insert(blocks, grid.render(tables.join({ grid.heading(titles) }, rows), align, colour))
    end
  end
  add_table(CHANGE_TITLES, change_rows(bisection), "lllrrrl")
  tables.append(blocks, explanations.terminal(as_explained_run(bisection), colour))
  add_table(STEP_TITLES, verbose and step_rows(bisection) or {}, "llrl")
  local footer = remarks.render(remarks_of(bisection), colour)
  if #footer > 0 then
    table.insert(blocks, table.concat(footer, "\n"))
  end
  return table.concat(blocks, "\n\n") .. "\n"
end

---@param bisection luaperf.Bisection
---@param verbose? boolean Whether the steps are listed.
---@return string
function M.markdown(bisection, verbose)
  local blocks = {
    "### luaperf bisect: " .. markup.escape(title(bisection)),
    "**" .. markup.escape(answer(bisection)):gsub(" +$", "") .. "**",
  }
  local items = {}
  for i, line in ipairs(suspect_lines(bisection)) do
    items[i] = "- " .. markup.escape(line)
  end
  if #items > 0 then
    table.insert(blocks, table.concat(items, "\n"))
  end
  local function add_table(titles, rows, align)
    if #rows > 0 then
      table.insert(blocks, markup.render_table(tables.join({ titles }, rows), align))
    end
  end
  add_table(CHANGE_TITLES, change_rows(bisection), "lllrrrl")
  tables.append(blocks, explanations.markdown(as_explained_run(bisection)))
  add_table(STEP_TITLES, verbose and step_rows(bisection) or {}, "llrl")
  markup.add_remarks(blocks, remarks_of(bisection))
  return table.concat(blocks, "\n\n") .. "\n"
end

return M
