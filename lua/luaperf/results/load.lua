--- Reads a run file, which docs/reference/formats.md describes, or another tool's results. A file that cannot be used
--- raises its name and the cause. It runs in the tool.
local complexity = require "luaperf.results.complexity"
local core = require "luaperf.core"
local directions = require "luaperf.results.directions"
local errors = require "luaperf.util.errors"
local go = require "luaperf.results.import.go"
local go_json = require "luaperf.results.import.go_json"
local google = require "luaperf.results.import.google"
local hyperfine = require "luaperf.results.import.hyperfine"
local import = require "luaperf.results.import"
local input = require "luaperf.results.input"
local json = require "luaperf.util.json"
local migration = require "luaperf.results.migration"
local profile_schema = require "luaperf.profile.schema"
local r8 = require "luaperf.results.import.r8"
local schema = require "luaperf.results.schema"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"

local M = {}

--- The most that a file of results may hold, packed or unpacked.
M.MAX_BYTES = 1 << 30

--- A run whose summaries are as they were stored.
---@class luaperf.Loaded
---@field source string The name of its file.
---@field run luaperf.Run
---@field profile luaperf.ProfileData? If the file is a profile, it has this and `source`, and no other field.
---@field imported boolean? The file is another tool's.
---@field units table<luaperf.Entry, table<string, string>> For each entry, the unit of each metric.

--- Every format that luaperf reads has a list of objects under one of these keys. A line of a log has not.
local LIST_KEYS = { "benchmarks", "results", "stacks" }

--- Returns whether a JSON object holds results, and so is not just a line of a log.
---@param object table
---@return boolean
local function holds_results(object)
  for _, key in ipairs(LIST_KEYS) do
    local list = object[key]
    if type(list) == "table" and type(list[1]) == "table" then
      return true
    end
  end
  return false
end

--- Returns whether the valid beginning of a damaged object is that of some results.
---@param beginning string
---@return boolean
local function begins_results(beginning)
  for _, key in ipairs(LIST_KEYS) do
    if beginning:find('"' .. key .. '"[ \t\r\n]*:[ \t\r\n]*%[') then
      return true
    end
  end
  return false
end

--- Returns the number of the line on which a position lies.
---@param text string
---@param position integer
---@return integer
local function line_at(text, position)
  local _, line_ends = text:sub(1, position - 1):gsub("\n", "")
  return line_ends + 1
end

--- Returns the position of the next object that starts a line. An indented one is a part of something else.
---@param text string
---@param from integer
---@return integer?
local function next_object(text, from)
  return text:match('[\r\n](){[ \t\r\n]*"', from)
end

--- Returns the JSON results in a text that also has a program's log, as when standard error went to the same
--- file, or nil if it has none. Raises if they are damaged, or if there is a second set of them, because results
--- must never be passed over.
---@param text string
---@return table? document
local function results_among_log(text)
  local found
  local start = text:match('^[ \t\r\n]*(){[ \t\r\n]*"') or next_object(text, 1)
  while start do
    -- `position` is where the decoding stopped: at the end of the object, or at the fault.
    local object, position, fault = json.decode_object_at(text, start)
    if not object then
      if begins_results(text:sub(start, position)) then
        errors.fail("not valid JSON (%s, on line %d)", fault, line_at(text, position))
      end
      position = start
    elseif holds_results(object) then
      if found then
        errors.fail("a second set of results starts on line %d; split the file", line_at(text, start))
      end
      found = object
    end
    start = next_object(text, position)
  end
  return found
end

--- Returns a decoded document as a run file that has yet to be checked.
---@param document any
---@param source string
---@return table run
---@return boolean imported
local function run_of_document(document, source)
  local is_run_file = type(document) == "table" and type(document.format) == "number" and document.format >= 1
  if is_run_file and document.kind == "bisection" then
    errors.fail("it is the result of `luaperf bisect`, and has no measurements to read back")
  elseif type(document) == "table" and document.kind == "dump" then
    errors.fail("it is the result of `luaperf dump`, and has no measurements to read back")
  elseif is_run_file or profile_schema.claims_profile(document) then
    return document, false
  end
  local run = type(document) == "table"
    and (hyperfine.from_json(document) or r8.from_json(document, source) or google.from_json(document))
  if run then
    return run, true
  end
  return errors.fail(
    "not a luaperf run file (it has no 'format'), nor results of hyperfine, R8 or Google Benchmark"
  )
end

---@param run table
---@return boolean
local function has_rows(run)
  for _, entry in ipairs(run.benchmarks) do
    if #entry.results > 0 then
      return true
    end
  end
  return false
end

--- Tells the format by the contents, and returns them as a run file that has yet to be checked.
---@param contents string
---@param source string
---@return table run
---@return boolean imported
local function run_of_contents(contents, source)
  if not contents:find("[^ \t\r\n]") then
    errors.fail("the file is empty")
  end
  local is_json, decoded = pcall(json.decode, contents)
  local has_results = is_json and type(decoded) == "table" and holds_results(decoded)
  local has_go_events = not has_results and go_json.has_events(contents)
  if is_json and not has_go_events then
    return run_of_document(decoded, source)
  end
  local document = results_among_log(contents)
  local run_in_text = go.from_text(contents)
  if not document then
    if not run_in_text and has_go_events then
      errors.fail(
        "no line has a benchmark's event; run `go test -json` with -bench, and leave its lines as they are"
      )
    elseif not run_in_text then
      errors.fail("not valid JSON (%s), nor Go benchmark text", decoded)
    end
    return assert(run_in_text), true
  elseif run_in_text and has_rows(run_in_text) then
    errors.fail("it has results both as JSON and as Go benchmark text; split the file")
  end
  return run_of_document(document, source)
end

--- Returns the checked run that the contents hold. Raises without the file's name, which M.bytes adds.
---@param contents string
---@param source string
---@param may_be_profile boolean?
---@return luaperf.Loaded
local function parse(contents, source, may_be_profile)
  -- Rows that name no run get this id. It is computed only if some row needs it.
  local id
  local function default_id()
    id = id or import.ID_PREFIX .. core.digest(contents)
    return id
  end
  local run, imported = run_of_contents(contents, source)
  if profile_schema.claims_profile(run) then
    if not may_be_profile then
      errors.fail("it is a profile, and has no benchmark results")
    end
    return { source = source, profile = profile_schema.check(run, "profile") }
  end
  local format = run.format
  local loaded =
    { source = source, run = run, imported = imported, units = schema.check_run(run, default_id) }
  migration.run(loaded, format)
  for _, entry in ipairs(run.benchmarks) do
    if imported and import.is_imported(entry) then
      entry.better = directions.of_foreign(entry.better, loaded.units[entry])
    end
  end
  return loaded
end

--- Reads results from a file's contents.
---@param bytes string
---@param source string Names the file in messages.
---@param may_be_profile? boolean Whether a profile is read too. Otherwise it is refused.
---@return luaperf.Loaded
function M.bytes(bytes, source, may_be_profile)
  local valid, result = pcall(function()
    return parse(errors.must(core.file_text(bytes)), source, may_be_profile)
  end)
  if not valid then
    errors.fail("%s: %s", source, result)
  end
  return result
end

--- Reads results from a file, which may be packed with gzip.
---@param path string "-" is standard input, which can be read only once.
---@param may_be_profile? boolean
---@return luaperf.Loaded
function M.file(path, may_be_profile)
  local bytes, source = input.read(path, M.MAX_BYTES)
  return M.bytes(bytes, source, may_be_profile)
end

--- Returns the run, with its summaries computed again from its rows. A metric that has no rows keeps its
--- stored figure.
---@param loaded luaperf.Loaded
---@return luaperf.Run
function M.summarized(loaded)
  for _, entry in ipairs(loaded.run.benchmarks) do
    if entry.error then
      entry.summary = nil
    else
      local stored = entry.summary or {}
      summary.summarize(entry, loaded.units[entry])
      entry.summary = tables.merge(stored, entry.summary, import.estimates(entry))
    end
  end
  loaded.run.complexity = complexity.of(loaded.run.benchmarks)
  return loaded.run
end

return M
