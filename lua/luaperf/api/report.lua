--- perf.report: writes a page about a run or about the history in a store, or that page's data, or a table.
--- It also shows a profile, or converts it to another format.
local check = require "luaperf.agent.check"
local core = require "luaperf.core"
local directions = require "luaperf.results.directions"
local errors = require "luaperf.util.errors"
local file_set = require "luaperf.results.file_set"
local filing = require "luaperf.results.filing"
local formats = require "luaperf.report.formats"
local git = require "luaperf.versions.git"
local histories = require "luaperf.history"
local history_report = require "luaperf.report.history"
local merge = require "luaperf.results.merge"
local merging = require "luaperf.api.merge"
local output = require "luaperf.report.output"
local pages = require "luaperf.web.page"
local profile_output = require "luaperf.api.profile_output"
local run_data = require "luaperf.web.report.run_data"
local setting_rules = require "luaperf.suite.setting_rules"
local spelling = require "luaperf.agent.spelling"
local stores = require "luaperf.history.store"
local tables = require "luaperf.util.tables"

local M = {}

---@class luaperf.ReportOptions: luaperf.ProfileOutputOptions, luaperf.DirectionOptions
---@field store string?
---@field force boolean? Pool the files even if their commits, machines or units differ.
---@field format string? By default, the extension of `output` chooses it, and results are otherwise html.
---@field output (string|string[])? The files to replace. With only a format, standard output is written.

local RESULT_FORMATS = { "table", "html", "json", "markdown" }

M.FORMATS = profile_output.either(RESULT_FORMATS, profile_output.FORMATS)

M.RULES = tables.merge(profile_output.QUERY_RULES, {
  store = filing.RULES.store,
  force = check.of_type("boolean"),
  format = check.one_of(M.FORMATS),
  output = output.RULES.output,
  top = profile_output.RULES.top,
  verbose = output.RULES.verbose,
  sources = output.RULES.sources,
  better = directions.RULE,
  project = setting_rules.PROJECT,
})

--- Returns what a repository here knows of a version, if that looks like a commit's hash.
---@param version string
---@return table
local function ask_git(version)
  if not version:find("^%x%x%x%x%x%x%x+$") then
    return {}
  end
  return git.facts(git.resolve(version)) or {}
end

--- Raises if the store has no results.
---@param url string
---@param options luaperf.ReportOptions
---@return table
local function history_data(url, options)
  local store <close> = stores.open(url)
  local history = histories.new()
  local facts_by_version = {}
  local unreadable = store:each(function(address, digest)
    if not digest.run.subject and not digest.run.date then
      -- A store that another program wrote says nothing of its commits.
      facts_by_version[address.version] = facts_by_version[address.version] or ask_git(address.version)
      digest = tables.merge(digest, { run = tables.merge(facts_by_version[address.version], digest.run) })
    end
    local better = directions.resolve(digest.better, digest.summary, options)
    history:add(address, tables.merge(digest, { better = better }))
  end)
  local sightings, damaged = store:sightings()
  local data = history:finish(sightings)
  if #data.series == 0 then
    errors.fail(
      "the store %s has no results%s",
      url,
      unreadable[1] and " that can be read: " .. unreadable[1] or ""
    )
  end
  history_report.add_words(data)
  return tables.merge(data, { notes = tables.join(unreadable, damaged) })
end

--- Raises unless either files or a store are named.
---@param first_path string?
---@param store string?
local function check_source(first_path, store)
  if first_path and store then
    errors.fail("report: name files of results, or a store with --store, not both")
  elseif not first_path and not store then
    errors.fail("report: name files of results, or a store with --store")
  elseif first_path and core.file_kind(first_path) == "directory" then
    errors.fail("%s is a directory; name a store with --store", first_path)
  end
end

--- Returns the format for a run or a history. Any file name that asks for no other format gets the page.
---@param target luaperf.OutputTarget
---@return string
local function format_of(target)
  if target.format or not output.file_of(target) then
    return target.format or "table"
  end
  local by_extension = formats.for_path(target.output)
  local is_text = spelling.lower(target.output):find("%.txt$")
  return (is_text or by_extension == "json" or by_extension == "markdown") and by_extension or "html"
end

---@param data table The data of the page.
---@param run luaperf.Run? It is nil for a history.
---@param source string The file or the store, whose last part is the page's title.
---@param target luaperf.OutputTarget
---@param colour boolean
---@return string
local function render(data, run, source, target, colour)
  local format = format_of(target)
  if format == "json" then
    return core.json(data) .. "\n"
  elseif format == "html" then
    return pages.build("report", source:match("([^/]*)/*$"), core.json(data))
  elseif run then
    return formats.render(run, format, colour, target.verbose)
  end
  return history_report.render(data, format, colour)
end

---@param paths? string|string[]
---@param options? luaperf.ReportOptions
---@return table? data
---@return string? message
---@return integer? errno
function M.report(paths, options)
  options = check.fields(options, M.RULES, "report: options")
  local first_path = tables.as_list(paths)[1]
  check.value(paths or {}, check.strings, "report: paths")
  check_source(first_path, options.store)
  output.refuse_to_overwrite(options.output, tables.as_list(paths))
  local writable, message, errno = output.check_files(options)
  if not writable then
    return nil, message, errno
  end
  local read = first_path and file_set.read(paths, "report", options)
  if read and #read.profiles > 0 then
    return merging.deliver_profiles(read, options)
  end
  profile_output.refuse_for_others(options, RESULT_FORMATS)
  local run = read and merge.runs(read.runs, options.force) or nil
  local is_written = options.format or options.output
  -- The data that is only returned is a page's all the same.
  run = run and (is_written and output.shown(run, options) or output.for_file(run, options.sources))
  local data = run and run_data.of_run(run) or history_data(options.store, options)
  if not is_written then
    return data
  end
  local written
  written, message, errno = output.put_each(options, function(target, colour)
    return render(data, run, options.store or first_path, target, colour)
  end)
  if not written then
    return nil, message, errno
  end
  return data
end

return M
