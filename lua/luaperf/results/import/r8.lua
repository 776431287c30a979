--- Reads the result.json of R8, Android's code shrinker: one benchmark's name, and its rows. luaperf's store has a file
--- of this form too. It runs in the tool.
local cases = require "luaperf.results.import.cases"
local check = require "luaperf.agent.check"
local core = require "luaperf.core"
local filing = require "luaperf.results.filing"
local format_version = require "luaperf.util.format_version"
local fs = require "luaperf.util.fs"
local json = require "luaperf.util.json"
local text = require "luaperf.util.text"
local warnings = require "luaperf.util.warnings"

local M = {}

local KNOWN_FORMAT = check.integer(1, format_version.CURRENT)

--- Returns what is known of a result.json from its path. luaperf's store keeps a file `meta` beside it.
--- In another program's store, the path BENCHMARK/TARGET/VERSION/result.json is all there is.
---@param source string
---@param name any The benchmark's name in the file.
---@return table description With some of the fields of a store's `meta`.
local function description_of(source, name)
  if source:match("[^/]*$") ~= "result.json" then
    return {}
  end
  local valid, meta = pcall(json.decode, fs.read(fs.directory_of(source) .. "/meta") or "")
  if valid and type(meta) == "table" and check.obeys(meta.format, KNOWN_FORMAT) then
    return meta
  end
  local directory = source:match("([^/]+/[^/]+/[^/]+)/result%.json$")
  local address = directory and filing.address(directory)
  if address and address.benchmark_name == name then
    return { target = address.target, run = { commit = address.version:match("^%x%x%x%x%x%x%x+$") } }
  end
  return {}
end

---@param row table
---@param first table
---@return boolean
local function has_every_field_of(row, first)
  for key in pairs(first) do
    if row[key] == nil then
      return false
    end
  end
  return true
end

--- R8 leaves out a field that is as in the first row. This fills those in.
---
--- R8 joins runs by putting their rows one after another. A complete row may therefore be the first of a
--- later run, and a field that is left out after it may mean that row's value. Such fields are returned.
---@param rows table[]
---@return string[] doubtful_fields
local function fill_gaps(rows)
  local first = rows[1]
  local has_changed = {}
  local is_doubtful = {}
  for _, row in ipairs(rows) do
    local is_complete = has_every_field_of(row, first)
    for key, value in pairs(first) do
      if row[key] == nil then
        row[key] = value
        is_doubtful[key] = has_changed[key]
      elseif is_complete and row[key] ~= value and key ~= "runtime" then
        has_changed[key] = true
      end
    end
  end
  return text.keys(is_doubtful)
end

--- Returns, for each field that is null in some row, the place of the first such row.
---@param rows table[]
---@return table<string, string>
local function null_fields(rows)
  local places = {}
  for i, row in ipairs(rows) do
    for key, value in pairs(row) do
      if value == core.null and not places[key] then
        places[key] = ("results[%d]"):format(i)
      end
    end
  end
  return places
end

---@param rows any[]
---@return boolean
local function are_objects(rows)
  for _, row in ipairs(rows) do
    if not check.is_object(row) then
      return false
    end
  end
  return #rows > 0
end

--- Returns the results in a document, or nil if it has no list `results`. The file has a single case, so a
--- faulty row is left to results/schema.lua, which refuses the whole file and says where the fault is.
---@param document table
---@param source string
---@return table? run
function M.from_json(document, source)
  local rows = document.results
  if not check.is_list(rows) then
    return nil
  end
  local description = description_of(source, document.benchmark_name)
  local case = cases.new(cases.string_or_nil(document.benchmark_name) or source)
  case.results = rows
  case.target = description.target
  case.params = description.params
  case.better = description.better
  if are_objects(rows) then
    for metric, unit in pairs(cases.table_or_empty(description.units)) do
      if rows[1][metric] then
        case.units[metric] = unit
      end
    end
    -- Rows that name their run were written by luaperf, which leaves nothing out.
    if not rows[1].run then
      case.left_out = null_fields(rows)
      for _, field in ipairs(fill_gaps(rows)) do
        table.insert(case.warning_codes, warnings.new("gap_is_ambiguous", { metric = field }))
      end
    end
    for i, row in ipairs(rows) do
      row.round = row.round or i
    end
  end
  return cases.to_run({ case }, cases.table_or_empty(description.run), description.format)
end

return M
