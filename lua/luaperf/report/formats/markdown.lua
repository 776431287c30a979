--- A run as GitHub-flavoured Markdown.
local changes = require "luaperf.report.changes"
local figures = require "luaperf.report.figures"
local remarks = require "luaperf.report.remarks"
local summary = require "luaperf.results.summary"
local text = require "luaperf.util.text"

local M = {}

--- Text that stays text: no markup, link, mention or extra cell.
---@param words string
---@return string
function M.escape(words)
  local plain = text.printable((words:gsub("[\r\n\t]+", " ")))
  -- GitHub finds mentions and issue numbers after it has undone backslashes; a word joiner stops it.
  return (plain:gsub("[\\`*_%[%]<>|~&$!#@]", "\\%0"):gsub("[@#]", "%0&#8288;"):gsub("://", "&#8288;://"))
end

---@param rows string[][] The first has the titles.
---@param align string "l" or "r" for each column; the last letter goes for the rest.
---@return string
function M.table(rows, align)
  local lines, rule = {}, {}
  for i, row in ipairs(rows) do
    local cells = {}
    for column = 1, #rows[1] do
      cells[column] = M.escape(row[column] or "")
      rule[column] = align:sub(math.min(column, #align)):find("^r") and "---:" or ":---"
    end
    lines[i] = "| " .. table.concat(cells, " | ") .. " |"
  end
  table.insert(lines, 2, "| " .. table.concat(rule, " | ") .. " |")
  return table.concat(lines, "\n")
end

---@param list luaperf.Remark[]
---@return string? items
function M.remarks(list)
  local lines = {}
  for i, remark in ipairs(list) do
    lines[i] = ("- **%s** %s"):format(remark.label, M.escape(remark.words))
  end
  return lines[1] and table.concat(lines, "\n")
end

local MARKS = { red = "🔴 ", green = "🟢 ", yellow = "🟡 " }

---@param titles string[]
---@param list luaperf.Change[]
---@return string
local function change_table(titles, list)
  local rows = { titles }
  for _, change in ipairs(list) do
    local name, verdict =
      change.name .. (change.beside and "" or ": " .. change.metric),
      (MARKS[change.style] or "") .. change.verdict
    rows[#rows + 1] = {
      name,
      change.base,
      change.head,
      change.change,
      change.interval,
      verdict,
      table.unpack(change.beside or {}),
    }
  end
  return M.table(rows, "lrrrllr")
end

--- For a pull request: the outcome and the times first, and the rest folded away.
---@param run luaperf.Run
---@return string
local function render_changes(run)
  local times, others = changes.rows(run)
  local titles =
    { "benchmark", "base", "head", "change", "99% interval", "verdict", table.unpack(changes.BESIDE) }
  local outcome, blocks = changes.outcome(run), { "### luaperf: " .. M.escape(changes.title(run)) }
  blocks[#blocks + 1] = outcome and "**" .. M.escape(outcome) .. "**"
  blocks[#blocks + 1] = times[1] and change_table(titles, times)
  blocks[#blocks + 1] = M.remarks(remarks.problems(run))
  blocks[#blocks + 1] = "<details><summary>Other metrics, and notes</summary>"
  blocks[#blocks + 1] = others[1] and change_table({ "metric", table.unpack(titles, 2, 6) }, others)
  blocks[#blocks + 1] = M.escape(changes.legend(run))
  blocks[#blocks + 1] = M.remarks(remarks.notes(run))
  return table.concat(blocks, "\n\n") .. "\n\n</details>\n"
end

---@param run luaperf.Run
---@return string
function M.render(run)
  if run.meta.base then
    return render_changes(run)
  end
  local find = figures.index(run)
  local times = { { "benchmark", "time", table.unpack(run.comparisons[1] and { "ratio", "verdict" } or {}) } }
  for _, entry in ipairs(run.benchmarks) do
    local row, comparison = { summary.label(entry), figures.cell(entry, "runtime") }, find(entry, "runtime")
    if comparison then
      row[3] = table.concat({ figures.ratio(comparison) }, " ")
      row[4] = comparison.verdict
        .. (comparison.baseline and " (against " .. comparison.baseline .. ")" or "")
    end
    times[#times + 1] = row
  end
  local blocks = { M.table(times, "lrrl") }
  for _, metrics in ipairs({ figures.counts(run) }) do
    local rows = { { "benchmark", table.unpack(metrics) } }
    for _, entry in ipairs(run.benchmarks) do
      local row = { summary.label(entry) }
      for i, metric in ipairs(metrics) do
        row[i + 1] = figures.cell(entry, metric)
      end
      rows[#rows + 1] = not entry.error and row or nil
    end
    blocks[#blocks + 1] = metrics[1] and M.table(rows, "lr")
  end
  blocks[#blocks + 1] = M.escape(remarks.legend(run))
  blocks[#blocks + 1] = M.remarks(remarks.all(run))
  return table.concat(blocks, "\n\n") .. "\n"
end

return M
