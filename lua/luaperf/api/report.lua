--- perf.report: a page about a run, or about the history in a store; or that page's data.
local application = require "luaperf.util.application"
local check = require "luaperf.util.check"
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local figures = require "luaperf.report.figures"
local format_version = require "luaperf.util.format_version"
local json = require "luaperf.util.json"
local metrics = require "luaperf.results.metrics"
local output = require "luaperf.api.output"
local remarks = require "luaperf.report.remarks"
local tables = require "luaperf.util.tables"

local M = {}

---@class luaperf.ReportOptions: luaperf.OutputOptions
---@field store string?
---@field force boolean? Pool files even across commits, machines or units.
---@field format "html"|"json"? By default, json for an output that ends in .json.
---@field output string? A file to replace. With only a format, standard output is written.

M.FORMATS = { "html", "json" }

M.RULES = {
  store = require("luaperf.results.store.filing").RULES.store,
  force = check.of_type("boolean"),
  format = check.one_of(M.FORMATS),
  output = output.RULES.output,
}

local MAX_SAMPLES = 500

--- The time per call in each row, in order; of many, evenly spaced ones from the least to the most.
---@param entry luaperf.Entry
---@return number[]
local function samples_of(entry)
  local all, kept = {}, {}
  for _, row in ipairs(entry.results) do
    all[#all + 1] = type(row.runtime) == "number" and row.runtime or nil
  end
  table.sort(all)
  for i = 1, #all > MAX_SAMPLES and MAX_SAMPLES or 0 do
    kept[i] = all[1 + (i - 1) * (#all - 1) // (MAX_SAMPLES - 1)]
  end
  return kept[1] and kept or all
end

---@param run luaperf.Run
---@return table
local function of_run(run)
  local data = {
    format = format_version.CURRENT,
    kind = "run",
    meta = json.object(run.meta),
    benchmarks = {},
    notes = {},
  }
  local find = figures.index(run)
  data.metrics, data.comparisons, data.legend =
    metrics.names(run.benchmarks), run.comparisons, remarks.legend(run)
  for i, entry in ipairs(run.benchmarks) do
    local shown, comparison = {}, entry.side ~= "base" and find(entry, "runtime")
    for k, metric in ipairs(data.metrics) do
      shown[k] = figures.cell(entry, metric)
    end
    data.benchmarks[i] = {
      benchmark_name = entry.benchmark_name,
      target = entry.target,
      side = entry.side,
      params = json.object(entry.params or {}),
      summary = json.object(entry.summary or {}),
      error = entry.error,
      samples = samples_of(entry),
      shown = shown,
      ratio = comparison and table.concat({ figures.ratio(comparison) }, " ") or nil,
      verdict = comparison and comparison.verdict or nil,
    }
  end
  for i, remark in ipairs(remarks.all(run)) do
    data.notes[i] = remark.label .. " " .. remark.words
  end
  return data
end

--- Another program's store says nothing of its commits, but a repository here may.
---@param known table<string, table>
---@param version string
---@return table
local function from_git(known, version)
  local git = require "luaperf.bench.versions.git"
  known[version] = known[version]
    or version:find("^%x%x%x%x%x%x%x+$") and git.facts(git.resolve(version))
    or {}
  return known[version]
end

---@param url string
---@return table
local function of_store(url)
  application.expect_large_heap()
  local store <close> = require("luaperf.results.store").open(url)
  local history, known = require("luaperf.results.history").new(), {}
  local warnings = store:each(function(address, digest)
    digest.run = (digest.run.subject or digest.run.date) and digest.run
      or tables.merge(from_git(known, address.version), digest.run)
    history:add(address, digest)
  end)
  local data = history:finish()
  if not data.series[1] then
    errors.fail(
      "the store %s has no results%s",
      url,
      warnings[1] and " that can be read: " .. warnings[1] or ""
    )
  end
  data.notes = warnings
  return data
end

---@param paths? string|string[]
---@param options? luaperf.ReportOptions
---@return table? data
---@return string? message
---@return integer? errno
function M.report(paths, options)
  options = check.fields(options, M.RULES, "report: options")
  local first = tables.as_list(paths)[1]
  if (first == nil) == (options.store == nil) then
    errors.fail("report: name files of results, or a store with --store%s", first and ", not both" or "")
  elseif first and core.file_kind(first) == "directory" then
    errors.fail("%s is a directory; name a store with --store", first)
  end
  local done, message, errno = output.check({ output = options.output, format = "html" })
  local data = done
    and (
      options.store and of_store(options.store)
      or of_run((require("luaperf.api.merge").pooled(paths, options.force, "report")))
    )
  if data and (options.format or options.output) then
    local title, bytes = (options.store or first):match("([^/]*)/*$"), core.json(data)
    local page = output.format_of(options) ~= "json"
      and require("luaperf.web.page").build("dashboard", title, bytes)
    done, message, errno = output.put(page or bytes .. "\n", options)
  end
  return done and data or nil, message, errno
end

return M
