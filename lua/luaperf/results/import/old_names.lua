--- Gives today's names to the cases that luaperf 0.1 imported and saved in a run file.
---
--- That version put Go's package and number of CPUs, and hyperfine's parameters, in a name only when two
--- cases of the file would otherwise have shared it. It kept them in `params`, so the name can be made again.
local go = require "luaperf.results.import.go"
local hyperfine = require "luaperf.results.import.hyperfine"
local import = require "luaperf.results.import"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"
local warnings = require "luaperf.results.warnings"

local M = {}

--- Returns today's name for a case that was imported from Go's text.
---@param name string
---@param params table
---@return string
local function go_name(name, params)
  local package = params.pkg and tostring(params.pkg)
  if package and name:sub(1, #package + 1) == package .. "/" then
    name = name:sub(#package + 2)
  end
  -- The "-1" stands for no number of CPUs, and keeps a name's own ending from being taken for one.
  return go.case_name(package, name .. "-" .. tostring(params.procs or "1"))
end

--- Returns today's name for a case that was imported from hyperfine.
---@param name string
---@param params table
---@return string
local function hyperfine_name(name, params)
  local ending = ""
  for _, key in ipairs(text.keys(params)) do
    ending = ending .. "/" .. key .. "=" .. tostring(params[key])
  end
  if name:sub(-#ending) == ending then
    name = name:sub(1, -#ending - 1)
  end
  return hyperfine.case_name(name, params)
end

--- Returns the name that an entry would get today, which may be the one that it has.
---@param entry luaperf.Entry
---@return string
local function current_name(entry)
  local params = entry.params or {}
  if not (next(params) and import.is_imported(entry)) then
    return entry.benchmark_name
  end
  -- hyperfine's CPU time is a row of `counts`, and each of its runs is a process. Go's text has neither.
  local is_from_hyperfine = #(entry.counts or {}) > 0 or entry.results[#entry.results].process > 1
  if is_from_hyperfine then
    return hyperfine_name(entry.benchmark_name, params)
  elseif params.pkg or params.procs then
    return go_name(entry.benchmark_name, params)
  end
  return entry.benchmark_name
end

--- Returns a run whose imported cases have today's names. A case keeps its name if the new one is taken.
---@param run luaperf.Run
---@return luaperf.Run
function M.updated(run)
  local is_taken = {}
  for _, entry in ipairs(run.benchmarks) do
    is_taken[summary.key(entry)] = true
  end
  local entries = {}
  for i, entry in ipairs(run.benchmarks) do
    local renamed = tables.merge(entry, { benchmark_name = current_name(entry) })
    local key = summary.key(renamed)
    entries[i] = is_taken[key] and entry or renamed
    is_taken[key] = true
  end
  return tables.merge(run, { benchmarks = entries })
end

--- Returns a warning for each case that a run has under both its old name and its new one.
---@param run luaperf.Run
---@return luaperf.Warning[]
function M.split_cases(run)
  local is_present = {}
  for _, entry in ipairs(run.benchmarks) do
    is_present[entry.benchmark_name] = true
  end
  local found = {}
  for _, entry in ipairs(run.benchmarks) do
    local name = current_name(entry)
    if name ~= entry.benchmark_name and is_present[name] then
      table.insert(found, warnings.new("two_names", { old = entry.benchmark_name, new = name }))
    end
  end
  return found
end

return M
