--- A run or a comparison of versions, for a terminal or as Markdown.
local changes = require "luaperf.report.changes"
local documents = require "luaperf.report.document"
local explanations = require "luaperf.report.explanations"
local gate_report = require "luaperf.report.gate"
local highlights = require "luaperf.report.highlights"
local overview = require "luaperf.report.overview"
local remarks = require "luaperf.report.remarks"
local run_tables = require "luaperf.report.run_tables"
local runtimes = require "luaperf.results.runtimes"
local tables = require "luaperf.util.tables"
local wording = require "luaperf.report.wording"

local M = {}

local NAME_COLUMNS = 56

local CHANGE_TITLES = { "base", "head", "change", "interval", "verdict" }

--- Returns the legend of a report that is not verbose. Who reads Markdown cannot add a flag.
---@param document luaperf.Document
---@param legend string
---@return string
local function with_hint(document, legend)
  return document.is_markdown and legend or legend .. " --verbose shows more."
end

---@param document luaperf.Document
---@param run luaperf.Run
---@param verbose boolean?
local function add_plain_run(document, run, verbose)
  if #run.benchmarks == 0 then
    local said = remarks.all(run)
    return document:prose(#said == 0 and { { "There was nothing to measure." } } or {}, said)
  end
  if runtimes.any_chosen(run.benchmarks) then
    document:prose({ { ("On %s."):format(wording.runtimes(run.benchmarks)) } })
  end
  local legend, shown
  if verbose then
    run_tables.add_all(document, run)
    legend = remarks.legend(run)
  else
    local columns = run_tables.add_brief(document, run)
    legend = with_hint(document, overview.legend(run, columns))
    shown = overview.shown(columns)
  end
  explanations.add(document, run, verbose)
  document:prose({ { legend, style = "dim" } }, remarks.all(run, shown))
end

--- A row of times has its case's name. On a terminal, the rows of other metrics are indented below that name.
---@param document luaperf.Document
---@param title string
---@param list luaperf.Change[]
local function add_changes(document, title, list)
  local vm_columns = changes.vm_columns(list)
  local titles = tables.join({ title }, CHANGE_TITLES)
  for _, metric in ipairs(vm_columns) do
    local is_shortened = metric == "lua.instructions" and not document.is_markdown
    table.insert(titles, is_shortened and "lua.instr." or metric)
  end
  local rows = {}
  for i, change in ipairs(list) do
    local label = change.name
    if change.metric ~= "runtime" and document.is_markdown then
      label = change.name .. ": " .. change.metric
    elseif change.metric ~= "runtime" then
      label = "  " .. change.metric
      if i == 1 or change.name ~= list[i - 1].name then
        table.insert(rows, { change.name })
      end
    end
    local interval = { change.interval, style = "dim" }
    local verdict = { change.verdict, style = change.style }
    local cells = { label, change.base, change.head, change.change, interval, verdict }
    local row = tables.join(cells, changes.vm_cells(change, vm_columns)) --[[@as luaperf.TableRow]]
    row.has_failed = change.verdict == "failed"
    table.insert(rows, row)
  end
  document:table(titles, rows, "lrrrllr", NAME_COLUMNS)
end

---@param document luaperf.Document
---@param run luaperf.Run
local function add_outcome(document, run)
  local outcome = gate_report.describe(run)
  if outcome then
    document:prose({ { outcome.headline, style = outcome.style } }, outcome.details)
  end
end

---@param document luaperf.Document
---@param run luaperf.Run
---@param verbose boolean?
local function add_comparison(document, run, verbose)
  document:title(changes.title(run) .. wording.on_runtimes(run.benchmarks), "luaperf")
  -- The outcome is where it is seen first: at the top of a pull request's comment, and at the end on a terminal.
  if document.is_markdown then
    add_outcome(document, run)
  end
  local chosen = verbose and highlights.all(run) or highlights.of(run)
  add_changes(document, "benchmark", chosen.rows)
  add_changes(document, "other metrics", chosen.others or {})
  explanations.add(document, run, verbose)
  local said = remarks.all(run, chosen.shown)
  if #chosen.unchanged > 0 or #chosen.rows > 0 or #said > 0 then
    local paragraphs = {}
    for i, sentence in ipairs(chosen.unchanged) do
      paragraphs[i] = { sentence }
    end
    table.insert(
      paragraphs,
      { verbose and chosen.legend or with_hint(document, chosen.legend), style = "dim" }
    )
    document:prose(paragraphs, said)
  end
  if not document.is_markdown then
    add_outcome(document, run)
  end
end

---@param run luaperf.Run
---@param format string "table" or "markdown".
---@param colour? boolean
---@param verbose? boolean
---@return string
function M.render(run, format, colour, verbose)
  local document = documents.new(format, colour)
  local add = run.meta.base and add_comparison or add_plain_run
  add(document, run, verbose)
  return document:text()
end

return M
