--- Turns a run into the JSON of a run file, which docs/reference/formats.md describes. It runs in the tool.
local core = require "luaperf.core"
local disclosure = require "luaperf.results.disclosure"
local json = require "luaperf.util.json"
local tables = require "luaperf.util.tables"

local M = {}

--- The fields that are JSON objects, and so must be written as {} when they are empty.
local OBJECT_FIELDS =
  { "params", "summary", "missing", "notes", "better", "assume_exact", "fail_over", "digests", "meta", "run" }

--- Returns a copy of a run, an entry or a cell's meta, with its OBJECT_FIELDS marked as JSON objects.
---@generic T: table
---@param record T
---@return T
function M.with_objects(record)
  local document = tables.merge(record)
  for _, field in ipairs(OBJECT_FIELDS) do
    if type(record[field]) == "table" then
      document[field] = json.object(tables.merge(record[field]))
    end
  end
  return document
end

--- Returns the table that core.json writes as the run's file. The run is not changed.
---@param run luaperf.Run
---@param sources luaperf.SourcesChoice
---@return table
function M.document(run, sources)
  run = disclosure.run(run, sources)
  local entries = {}
  for i, entry in ipairs(run.benchmarks) do
    entries[i] = M.with_objects(entry)
  end
  return M.with_objects(tables.merge(run, { benchmarks = entries }))
end

--- Returns the contents of the run's file, under the rule for source text.
---@param run luaperf.Run
---@return string
function M.run(run)
  return core.json(M.document(run), true) .. "\n"
end

return M
