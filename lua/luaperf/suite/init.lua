--- Lists the cases that are to be measured: finds the spec files, loads their cases, selects some of them, and
--- takes one shard of those. It runs in the tool, but each spec is loaded in a worker.
---
--- A shard is the part of the cases that one of several machines measures.
local cases_of = require "luaperf.suite.cases"
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local settings = require "luaperf.suite.settings"
local spelling = require "luaperf.agent.spelling"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"
local worker = require "luaperf.runtime.worker"

local M = {}

local DEFAULT_PATHS = { "bench" }

---@class luaperf.SpecFile
---@field file string The name that messages use.
---@field path string The real path.
---@field may_be_module boolean It was found in a directory, so it may be a module that a spec loads.

--- Returns the spec file at a path, or those in the directory there. A directory may have none.
---@param location string Where the file or directory is.
---@param name string What messages call it.
---@return luaperf.SpecFile[]
local function specs_at(location, name)
  local kind = core.file_kind(location)
  if kind == "file" then
    return { { file = name, path = errors.must(core.real_path(location)), may_be_module = false } }
  elseif kind ~= "directory" then
    errors.fail("%s: a spec must be a regular file, because every process loads it again", name)
  end
  local specs = {}
  for _, entry in ipairs(text.sort(errors.must(core.list_directory(location)))) do
    local path = location .. "/" .. entry
    -- A file whose name starts with "." or "_" is not a spec.
    if entry:find("^[^._].*%.lua$") and core.file_kind(path) == "file" then
      local file = name:gsub("/+$", "") .. "/" .. entry
      table.insert(specs, { file = file, path = errors.must(core.real_path(path)), may_be_module = true })
    end
  end
  return specs
end

--- Returns the specs of some paths, or of bench/ if there are no paths. Raises if a path has none.
---@param paths string[]
---@return luaperf.SpecFile[]
function M.files(paths)
  local specs = {}
  for _, path in ipairs(#paths > 0 and paths or DEFAULT_PATHS) do
    local kind, message = core.file_kind(path)
    if not kind then
      errors.fail("%s%s", message, #paths > 0 and "" or "; name a spec file, or put some in bench/")
    end
    local found = specs_at(path, path)
    if #found == 0 then
      errors.fail("%s: there is no spec file (*.lua) in this directory", path)
    end
    tables.append(specs, found)
  end
  return specs
end

--- Returns the specs that a tree itself has at some paths. It may have none.
---@param paths string[]
---@param tree luaperf.Tree
---@param search_path luaperf.SearchPath Tells what a path stands for in the tree.
---@return luaperf.SpecFile[]
function M.own_files(paths, tree, search_path)
  local specs = {}
  for _, path in ipairs(#paths > 0 and paths or DEFAULT_PATHS) do
    for _, reading in ipairs(search_path:translate(path)) do
      local location = tree.directory .. "/" .. reading
      if not reading:find("^/") and core.file_kind(location) then
        tables.append(specs, specs_at(location, reading))
        break
      end
    end
  end
  return specs
end

--- Returns the specs to measure in a tree. For a path at which it has none, M.files gives them.
---@param paths string[]
---@param tree luaperf.Tree
---@param search_path luaperf.SearchPath
---@return luaperf.SpecFile[]
function M.files_for(paths, tree, search_path)
  local function own_or_users(some_paths)
    local own = M.own_files(some_paths, tree, search_path)
    return #own > 0 and own or M.files(some_paths)
  end
  if #paths == 0 then
    return own_or_users(paths)
  end
  local specs = {}
  for _, path in ipairs(paths) do
    tables.append(specs, own_or_users({ path }))
  end
  return specs
end

---@class luaperf.Selection
---@field filter (string|string[])? Keeps the cases whose name contains one of these texts or Lua patterns.
---@field target (string|string[])? Keeps these targets.
---@field group (string|string[])? Keeps these groups; by default "default", which has the benchmarks that name none.

--- Returns the name of a case, followed by the names of its phases.
---@param case luaperf.Case
---@return string[]
local function names_of(case)
  local names = { case.name }
  for target in pairs(case.phases) do
    tables.append(names, cases_of.names(case, target))
  end
  return names
end

--- Returns whether some filter matches the name of a case, or of one of its phases.
---@param case luaperf.Case
---@param filters string[] With none, every case passes.
---@return boolean
local function passes_filters(case, filters)
  for _, filter in ipairs(filters) do
    for _, name in ipairs(names_of(case)) do
      if text.matches(name, filter) then
        return true
      end
    end
  end
  return #filters == 0
end

--- Returns the cases that a selection keeps, each with only the targets that it keeps.
---@param cases luaperf.Case[]
---@param selection luaperf.Selection|luaperf.RunOptions
---@return luaperf.Case[]
function M.matching(cases, selection)
  local filters = tables.as_list(selection.filter)
  local wanted_targets = tables.as_list(selection.target)
  local wanted_groups = tables.set(tables.as_list(selection.group or "default"))
  local kept = {}
  for _, case in ipairs(cases) do
    local targets = tables.common(case.targets, #wanted_targets > 0 and wanted_targets or case.targets)
    if #targets > 0 and wanted_groups[case.group] and passes_filters(case, filters) then
      table.insert(kept, tables.merge(case, { targets = targets }))
    end
  end
  return kept
end

--- Returns the end of the message about a filter that matches nothing: what the user may have meant.
---@param filter string
---@param cases luaperf.Case[]
---@param groups string[] Those of all the cases.
---@param targets string[] Those of all the cases.
---@return string
local function filter_hint(filter, cases, groups, targets)
  local in_other_group = M.matching(cases, { filter = filter, group = groups })[1]
  if in_other_group then
    return " here; add --group " .. in_other_group.group
  elseif tables.set(targets)[filter:match("[^/]*$")] then
    return "; choose a target with --target"
  end
  return spelling.suggest(filter, tables.column(cases, "name"))
end

--- Works like M.matching, but raises if a group, a filter or a target keeps nothing.
---@param cases luaperf.Case[]
---@param selection luaperf.Selection|luaperf.RunOptions
---@return luaperf.Case[]
function M.select(cases, selection)
  if #cases == 0 then
    errors.fail("found only modules, and no spec: a spec returns a list of benchmarks")
  end
  local groups = text.sort(tables.distinct(tables.column(cases, "group")))
  local targets = {}
  for _, case in ipairs(cases) do
    tables.append(targets, case.targets)
  end
  for _, group in ipairs(tables.as_list(selection.group or "default")) do
    if not tables.set(groups)[group] then
      local known = table.concat(groups, ", ")
      errors.fail("no benchmark is in the group '%s'; name one with --group: %s", group, known)
    end
  end
  for _, filter in ipairs(tables.as_list(selection.filter)) do
    if #M.matching(cases, { filter = filter, group = selection.group }) == 0 then
      errors.fail(
        "the filter '%s' matches no benchmark%s",
        filter,
        filter_hint(filter, cases, groups, targets)
      )
    end
  end
  for _, target in ipairs(tables.as_list(selection.target)) do
    if #M.matching(cases, { filter = selection.filter, group = selection.group, target = target }) == 0 then
      errors.fail("no benchmark has the target '%s'%s", target, spelling.suggest(target, targets))
    end
  end
  return M.matching(cases, selection)
end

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
  for _, name in ipairs(names_of(case)) do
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

--- Reads a shard such as "2/4", the second of four parts. Returns nil for anything else.
---@param word any
---@return integer? part
---@return integer? parts
function M.parse_shard(word)
  local first, second = tostring(word):match("^(%d%d?%d?%d?%d?)/(%d%d?%d?%d?%d?)$")
  if not first then
    return nil
  end
  local part = tonumber(first, 10)
  local parts = tonumber(second, 10)
  if part < 1 or part > parts then
    return nil
  end
  return part, parts
end

--- Returns the cases of one shard. They are dealt out in the order of their names, so that every
--- machine finds the same parts.
---@param cases luaperf.Case[]
---@param shard string? Without one, all the cases are returned.
---@return luaperf.Case[]
function M.shard(cases, shard)
  local part, parts = M.parse_shard(shard or "1/1")
  local part_of = {}
  for i, name in ipairs(text.sort(tables.column(cases, "name"))) do
    part_of[name] = (i - 1) % parts + 1
  end
  return tables.filter(cases, function(case)
    return part_of[case.name] == part
  end)
end

return M
