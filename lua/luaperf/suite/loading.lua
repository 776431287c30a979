--- Loads specs in workers, and returns their cases on each runtime. It runs in the tool.
---
--- A spec is loaded in each runtime on which it is to be measured, because it may return other benchmarks there. It
--- starts with the runtimes of the command, and its benchmarks may then name others.
local cases_of = require "luaperf.suite.cases"
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local fs = require "luaperf.util.fs"
local kinds = require "luaperf.runtime.kinds"
local runtimes = require "luaperf.runtime"
local selecting = require "luaperf.suite.selection"
local settings = require "luaperf.suite.settings"
local tables = require "luaperf.util.tables"
local tokens = require "luaperf.profile.tokens"
local worker = require "luaperf.runtime.worker"

local M = {}

--- Returns where a spec is loaded.
---@alias luaperf.LoadingPlace fun(spec_path: string, runtime: luaperf.Runtime): luaperf.ContenderPlace

--- What came of loading one spec, in one runtime or in all.
---@class luaperf.LoadedSpec
---@field cases luaperf.Case[]
---@field required string[] The file of each module that it loaded.
---@field failure string?

--- Loads a spec in a new worker, and returns its cases and the modules that it required.
---@param spec luaperf.SpecFile
---@param runtime luaperf.Runtime
---@param options luaperf.RunOptions
---@param place luaperf.ContenderPlace
---@return luaperf.LoadedSpec
local function load_in_worker(spec, runtime, options, place)
  local reader <close> = worker.start({
    runtime = runtime,
    timeout_ns = settings.timeout_ns({}, options),
    directory = place.directory,
    locate = function()
      return spec.file .. ":1"
    end,
  })
  local outline, source, loaded =
    reader:call("describe", spec.file, spec.path, place.modules, spec.may_be_module)
  if not source then
    return { cases = {}, required = {} }
  end
  local is_valid, cases = pcall(cases_of.of_spec, outline, spec.file, source)
  if not is_valid then
    worker.fail(tostring(cases))
  end
  local required = {}
  for _, path in pairs(loaded.modules) do
    -- A version that borrows a spec loads its own copy of each helper.
    table.insert(required, place.helper_of(path))
  end
  return { cases = cases, required = required }
end

--- Returns whether a string could name the program of a runtime.
---@param word string
---@return boolean
local function looks_like_runtime(word)
  for _, usual in ipairs(kinds.usual_programs()) do
    if word:match("[^/]*$"):find(usual, 1, true) == 1 then
      return true
    end
  end
  return false
end

--- Returns the programs that a spec's text names, as in `lua = "nvim"` or `lua = { "luajit", "love" }`. A spec that
--- uses a host's API as it loads cannot say so in any other Lua.
---@param spec luaperf.SpecFile
---@return string[]
local function programs_in_text(spec)
  local words = tokens.split(core.file_text(fs.read(spec.path) or "") or "").words
  local named = {}
  local is_in_setting = false
  for i, word in ipairs(words) do
    local literal = word:match("^[\"'](.*).$")
    if literal and is_in_setting and looks_like_runtime(literal) then
      table.insert(named, literal)
    end
    local continues = literal or word == "{" or word == ","
    is_in_setting = (word == "=" and words[i - 1] == "lua") or (is_in_setting and continues)
  end
  return named
end

--- Returns a case once for each runtime that it is to be measured on. Raises if one cannot be used.
---@param case luaperf.Case
---@param options luaperf.RunOptions
---@return luaperf.Case[]
local function on_its_runtimes(case, options)
  local setting = settings.given(case.options, options).lua
  local has_rivals = next(case.target_lua) ~= nil
  local needs_setting = false
  for _, target in ipairs(case.targets) do
    needs_setting = needs_setting or not case.target_lua[target]
  end
  local shared = needs_setting and runtimes.all(setting) or { false }
  if has_rivals and #shared > 1 then
    errors.fail(
      "some of its targets name their own 'lua', so the others need one runtime each, and not a list"
    )
  end
  local cases = {}
  for i, runtime in ipairs(shared) do
    local by_target = {}
    for _, target in ipairs(case.targets) do
      by_target[target] = case.target_lua[target] and runtimes.all(case.target_lua[target])[1] or runtime
    end
    local lua_from = has_rivals and "target" or setting and "setting"
    cases[i] = tables.merge(case, { runtimes = by_target, lua_from = lua_from })
  end
  return cases
end

--- Does the same for all the cases of a spec. One that is not selected may need a runtime that this machine lacks.
---@param cases luaperf.Case[]
---@param options luaperf.RunOptions
---@return luaperf.Case[]
local function all_on_their_runtimes(cases, options)
  local all = {}
  for _, case in ipairs(cases) do
    local is_usable, result = pcall(on_its_runtimes, case, options)
    if is_usable then
      tables.append(all, result)
    elseif type(result) ~= "string" then
      error(result, 0)
    elseif #selecting.matching({ case }, options) > 0 then
      errors.fail("%s:%d: benchmark '%s': %s", case.file, case.line, case.benchmark, result)
    end
  end
  return all
end

--- Returns the runtime whose listing of a spec a case is taken from.
---@param case luaperf.Case
---@return luaperf.Runtime
local function home_of(case)
  return case.runtimes[case.targets[1]]
end

--- Returns the runtimes that the text of a spec names, and why another that it names cannot be used.
---@param spec luaperf.SpecFile
---@return luaperf.Runtime[]
---@return string? refusal
local function runtimes_in_text(spec)
  local usable = {}
  local refusal
  for _, word in ipairs(programs_in_text(spec)) do
    local runtime, reason = runtimes.find(word)
    usable[#usable + 1] = runtime
    refusal = refusal or reason and ("%s:1: %s"):format(spec.file, reason)
  end
  return usable, refusal
end

--- Returns cases in the order of some names. Those of one name keep their order.
---@param names string[]
---@param cases luaperf.Case[]
---@return luaperf.Case[]
local function in_order_of(names, cases)
  local _, by_name = tables.group(cases, function(case)
    return case.name
  end)
  local ordered = {}
  for _, name in ipairs(names) do
    tables.append(ordered, by_name[name] or {})
  end
  return ordered
end

--- Loads a spec in each of its runtimes.
---@param spec luaperf.SpecFile
---@param options luaperf.RunOptions
---@param place_of luaperf.LoadingPlace
---@return luaperf.LoadedSpec
local function load_in_each(spec, options, place_of)
  local queue = runtimes.all(settings.given({}, options).lua)
  local function enqueue(runtime)
    if not tables.set(queue)[runtime] then
      table.insert(queue, runtime)
    end
  end
  local all = { cases = {}, required = {} }
  local listed_names = {}
  local failures = {}
  local is_wanted = {}
  local has_loaded = false
  local last_failure
  for _, runtime in ipairs(queue) do
    local failure, loaded = worker.try(load_in_worker, spec, runtime, options, place_of(spec.path, runtime))
    if failure then
      failures[runtime] = (runtime.is_default and "" or ("on %s, "):format(runtime.name)) .. failure.message
      local named, refusal = runtimes_in_text(spec)
      last_failure = not options.lua and refusal or failures[runtime]
      for _, other in ipairs(options.lua and {} or named) do
        enqueue(other)
      end
    else
      has_loaded = true
      tables.append(all.required, loaded.required)
      tables.append(listed_names, tables.column(loaded.cases, "name"))
      for _, case in ipairs(all_on_their_runtimes(loaded.cases, options)) do
        is_wanted[home_of(case)] = true
        enqueue(home_of(case))
        tables.append(all.cases, { home_of(case) == runtime and case or nil })
      end
    end
  end
  for _, runtime in ipairs(queue) do
    all.failure = all.failure or is_wanted[runtime] and failures[runtime]
  end
  all.failure = all.failure or not has_loaded and last_failure or nil
  all.cases = in_order_of(tables.distinct(listed_names), all.cases)
  return all
end

--- Returns the set of the files that some other spec loaded as a module.
---@param specs luaperf.SpecFile[]
---@param loaded table<luaperf.SpecFile, luaperf.LoadedSpec>
---@return table<string, true>
local function required_files(specs, loaded)
  local files = {}
  for _, spec in ipairs(specs) do
    for _, path in ipairs(loaded[spec].required) do
      if path ~= spec.path then
        files[path] = true
      end
    end
  end
  return files
end

--- Records the names of a case, and raises if another case has one of them. The same case on another runtime may.
---@param case luaperf.Case
---@param by_name table<string, luaperf.Case>
local function claim_names(case, by_name)
  for _, name in ipairs(selecting.names_of(case)) do
    local first = by_name[name]
    local is_same_case = first and first.path == case.path and first.benchmark == case.benchmark
    if first and first ~= case and not (is_same_case and home_of(first) ~= home_of(case)) then
      local message = "%s:%d: duplicate name '%s', also at %s:%d"
      errors.fail(message, case.file, case.line, name, first.file, first.line)
    end
    by_name[name] = case
  end
end

--- Returns the cases of some specs, each on one runtime after another. Raises if a spec does not load, unless it was
--- found in a directory and another spec requires it as a module. Raises also if two cases have the same name.
---@param specs luaperf.SpecFile[] A file that is named twice is loaded once.
---@param options luaperf.RunOptions Its timeout, or the project's, limits the loading of each spec.
---@param place luaperf.LoadingPlace
---@return luaperf.Case[]
function M.cases(specs, options, place)
  local distinct = tables.column((tables.group(specs, function(spec)
    return spec.path
  end)), 1)
  local loaded = {}
  for _, spec in ipairs(distinct) do
    loaded[spec] = load_in_each(spec, options, place)
  end
  local is_required = required_files(distinct, loaded)
  local cases = {}
  local by_name = {}
  for _, spec in ipairs(distinct) do
    local is_module = spec.may_be_module and is_required[spec.path]
    if loaded[spec].failure and not is_module then
      error(loaded[spec].failure, 0)
    end
    for _, case in ipairs(loaded[spec].cases) do
      local placed = tables.merge(case, { path = spec.path })
      claim_names(placed, by_name)
      table.insert(cases, placed)
    end
  end
  return cases
end

return M
