--- A run as GitHub-flavoured Markdown.
local changes = require "luaperf.report.changes"
local figures = require "luaperf.report.figures"
local gate_report = require "luaperf.report.gate"
local remarks = require "luaperf.report.remarks"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"

local M = {}

--- Markdown has no colours, so a verdict gets a coloured mark.
local MARKS = { red = "🔴 ", green = "🟢 ", yellow = "🟡 " }

local WORD_JOINER = "&#8288;"

--- Returns text that stays text: it makes no markup, link, mention or extra cell.
---@param words string
---@return string
local function escape(words)
  local one_line = words:gsub("[\r\n\t]+", " ")
  local escaped = text.printable(one_line):gsub("[\\`*_%[%]<>|~&$!#@]", "\\%0")
  -- GitHub finds mentions, issue numbers and URLs after it has undone backslashes. A word joiner stops it.
  escaped = escaped:gsub("[@#]", "%0" .. WORD_JOINER)
  escaped = escaped:gsub("://", WORD_JOINER .. "://")
  return escaped
end

---@param cells string[]
---@return string
local function table_line(cells)
  return "| " .. table.concat(cells, " | ") .. " |"
end

---@param rows string[][] The first has the titles.
---@param align string "l" or "r" for each column. The last letter also goes for the remaining columns.
---@return string
local function render_table(rows, align)
  local lines = {}
  for i, row in ipairs(rows) do
    local cells = {}
    for column = 1, #rows[1] do
      cells[column] = escape(row[column] or "")
    end
    lines[i] = table_line(cells)
  end
  local rule = {}
  for column = 1, #rows[1] do
    local place = math.min(column, #align)
    rule[column] = align:sub(place, place) == "r" and "---:" or ":---"
  end
  table.insert(lines, 2, table_line(rule))
  return table.concat(lines, "\n")
end

--- Adds a list of remarks as a block, unless it is empty.
---@param blocks string[]
---@param list luaperf.Remark[]
local function add_remarks(blocks, list)
  local lines = {}
  for i, remark in ipairs(list) do
    lines[i] = ("- **%s** %s"):format(remark.label, escape(remark.words))
  end
  if #lines > 0 then
    table.insert(blocks, table.concat(lines, "\n"))
  end
end

---@param titles string[]
---@param list luaperf.Change[]
---@return string
local function change_table(titles, list)
  local rows = { titles }
  for _, change in ipairs(list) do
    local name = change.name .. (change.metric ~= "runtime" and ": " .. change.metric or "")
    local verdict = (MARKS[change.style] or "") .. change.verdict
    local cells = { name, change.base, change.head, change.change, change.interval, verdict }
    table.insert(rows, tables.join(cells, change.vm_changes or {}))
  end
  return render_table(rows, "lrrrllr")
end

--- This is meant for a pull request. The outcome and the times come first, and the rest is folded away.
---@param run luaperf.Run
---@return string[] blocks
local function comparison_blocks(run)
  local blocks = { "### luaperf: " .. escape(changes.title(run)) }
  local outcome = gate_report.describe(run)
  if outcome then
    table.insert(blocks, "**" .. escape(outcome.headline) .. "**")
    add_remarks(blocks, outcome.details)
  end
  local times, others = changes.rows(run)
  local titles = { "base", "head", "change", "99% interval", "verdict" }
  if #times > 0 then
    table.insert(blocks, change_table(tables.join({ "benchmark" }, titles, changes.VM_COLUMNS), times))
  end
  add_remarks(blocks, remarks.problems(run))
  table.insert(blocks, "<details><summary>Other metrics, and notes</summary>")
  if #others > 0 then
    table.insert(blocks, change_table(tables.join({ "metric" }, titles), others))
  end
  table.insert(blocks, escape(changes.legend(run)))
  add_remarks(blocks, remarks.notes(run))
  table.insert(blocks, "</details>")
  return blocks
end

---@param run luaperf.Run
---@return string
local function time_table(run)
  local find_comparison = figures.comparison_finder(run)
  local titles = { "benchmark", "time" }
  if #run.comparisons > 0 then
    tables.append(titles, { "ratio", "verdict" })
  end
  local rows = { titles }
  for _, entry in ipairs(run.benchmarks) do
    local row = { summary.label(entry), figures.cell(entry, "runtime") }
    local comparison = find_comparison(entry, "runtime")
    if comparison then
      local ratio, interval = figures.ratio(comparison)
      local against = comparison.baseline and " (against " .. comparison.baseline .. ")" or ""
      tables.append(row, { ratio .. " " .. interval, comparison.verdict .. against })
    end
    table.insert(rows, row)
  end
  return render_table(rows, "lrrl")
end

---@param run luaperf.Run
---@param columns string[]
---@return string
local function count_table(run, columns)
  local rows = { tables.join({ "benchmark" }, columns) }
  for _, entry in ipairs(run.benchmarks) do
    if not entry.error then
      local row = { summary.label(entry) }
      for _, column in ipairs(columns) do
        table.insert(row, figures.cell(entry, column))
      end
      table.insert(rows, row)
    end
  end
  return render_table(rows, "lr")
end

---@param run luaperf.Run
---@return string[] blocks
local function plain_run_blocks(run)
  local blocks = { time_table(run) }
  local other_columns, vm_columns = figures.count_columns(run)
  for _, columns in ipairs({ other_columns, vm_columns }) do
    if #columns > 0 then
      table.insert(blocks, count_table(run, columns))
    end
  end
  table.insert(blocks, escape(remarks.legend(run)))
  add_remarks(blocks, remarks.all(run))
  return blocks
end

---@param run luaperf.Run
---@return string
function M.render(run)
  local blocks = run.meta.base and comparison_blocks(run) or plain_run_blocks(run)
  return table.concat(blocks, "\n\n") .. "\n"
end

return M
