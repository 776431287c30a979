--- Lists the cases of spec files. Each spec is loaded in a worker, never in the calling process.
---
--- A spec is a file that returns benchmarks, and a case is a benchmark with one combination of its
--- parameters. A worker is a child process that runs a spec's code.
local cases_of = require "luaperf.suite.cases"
local errors = require "luaperf.util.errors"
local selection = require "luaperf.suite.selection"
local settings = require "luaperf.suite.settings"
local tables = require "luaperf.util.tables"
local worker = require "luaperf.runtime.worker"

local M = {}

--- Returns where a spec is loaded.
---@alias luaperf.LoadingPlace fun(spec_path: string): luaperf.ContenderPlace

--- What came of loading one spec.
---@class luaperf.LoadedSpec
---@field spec luaperf.SpecFile
---@field cases luaperf.Case[]
---@field required string[] The file of each module that it loaded.
---@field failure string?

--- Loads a spec in a new worker, and returns its cases and the modules that it required.
---@param spec luaperf.SpecFile
---@param options luaperf.RunOptions
---@param place_of luaperf.LoadingPlace
---@return luaperf.LoadedSpec
local function load_in_worker(spec, options, place_of)
  local place = place_of(spec.path)
  local reader <close> = worker.start({
    timeout_ns = settings.timeout_ns({}, options),
    directory = place.directory,
    locate = function()
      return spec.file .. ":1"
    end,
  })
  local outline, source, loaded =
    reader:call("describe", spec.file, spec.path, place.modules, spec.may_be_module)
  if not source then
    return { spec = spec, cases = {}, required = {} }
  end
  local is_valid, cases = pcall(cases_of.of_spec, outline, spec.file, source)
  if not is_valid then
    worker.fail(tostring(cases))
  end
  local required = {}
  for _, path in pairs(loaded.modules) do
    -- A version that borrows a spec loads its own copy of each helper.
    table.insert(required, place.helper_of and place.helper_of(path) or path)
  end
  return { spec = spec, cases = cases, required = required }
end

--- Loads each file once, however often it is named.
---@param specs luaperf.SpecFile[]
---@param options luaperf.RunOptions
---@param place luaperf.LoadingPlace
---@return luaperf.LoadedSpec[]
local function load_each(specs, options, place)
  local all = {}
  local seen = {}
  for _, spec in ipairs(specs) do
    if not seen[spec.path] then
      seen[spec.path] = true
      local failure, loaded = worker.try(load_in_worker, spec, options, place)
      if failure then
        loaded = { spec = spec, cases = {}, required = {}, failure = failure.message }
      end
      table.insert(all, loaded)
    end
  end
  return all
end

--- Returns the set of the files that some other spec loaded as a module.
---@param all luaperf.LoadedSpec[]
---@return table<string, true>
local function required_files(all)
  local files = {}
  for _, loaded in ipairs(all) do
    for _, path in ipairs(loaded.required) do
      if path ~= loaded.spec.path then
        files[path] = true
      end
    end
  end
  return files
end

--- Records the names of a case, and raises if another case has one of them.
---@param case luaperf.Case
---@param by_name table<string, luaperf.Case>
local function claim_names(case, by_name)
  for _, name in ipairs(selection.names_of(case)) do
    local first = by_name[name]
    if first and first ~= case then
      local message = "%s:%d: duplicate name '%s', also at %s:%d"
      errors.fail(message, case.file, case.line, name, first.file, first.line)
    end
    by_name[name] = case
  end
end

--- Returns the cases of some specs. Raises if a spec does not load, unless it was found in a directory
--- and another spec requires it as a module. Raises also if two cases have the same name.
---@param specs luaperf.SpecFile[]
---@param options luaperf.RunOptions Its timeout, or the project's, limits the loading of each spec.
---@param place luaperf.LoadingPlace
---@return luaperf.Case[]
function M.load(specs, options, place)
  local all = load_each(specs, options, place)
  local is_required = required_files(all)
  local cases = {}
  local by_name = {}
  for _, loaded in ipairs(all) do
    local spec = loaded.spec
    local is_module = spec.may_be_module and is_required[spec.path]
    if loaded.failure and not is_module then
      error(loaded.failure, 0)
    end
    for _, case in ipairs(loaded.cases) do
      claim_names(case, by_name)
      table.insert(cases, tables.merge(case, { path = spec.path }))
    end
  end
  return cases
end

return M
