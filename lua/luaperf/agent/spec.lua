--- Loads a spec file in a worker's agent, and records which code it loads.
local core = require "luaperf.agent.core"
local dialect = require "luaperf.agent.dialect"

local M = {}

--- A spec file returns a list of these.
---@class luaperf.Benchmark: luaperf.MeasureOptions, luaperf.Body
---@field name string
---@field group string? Keeps it out of a run that does not name the group.
---@field params table<string, (string|number|boolean)[]>? A grid: each combination is a case.
---@field setup (fun(params: table): any)? Runs once in each process. Returns the state; by default, params.
---@field prepare (fun(state: any): any)? Runs before each call, and is not measured. Its result goes to run.
---@field targets table<string, luaperf.Target>? Rival implementations of run.
---@field baseline string? The target that the others are set against; by default, the first by name.
---@field check (fun(result: any, state: any): boolean?, string?)? Raising or returning false fails the case.
---@field metrics (fun(result: any, state: any): table<string, number>)? Figures of your own.
---@field units table<string, string>? The units of those figures; by default, "count".
---@field better table<string, "higher"|"lower">? Which way each of those figures is better.
---@field fail_over luaperf.Thresholds? The thresholds of the gate for this benchmark.
---@field throughput (luaperf.Amounts|fun(params: table, state: any): luaperf.Amounts)? The work in one call.
---@field complexity string? A numeric parameter. The growth of the time with it is fitted.
---@field teardown (fun(state: any))? Always runs; with nil if setup failed.

--- A body is what is measured. It has exactly one of run, phases, command and shell.
---@class luaperf.Body
---@field run (fun(input: any): any)?
---@field phases { name: string, run: fun(input: any): any }[]? Each gets the result of the one before.
---@field command (string[]|fun(params: table, state: any): string[])? A program and its arguments.
---@field shell (string|fun(params: table, state: any): string)? A line for sh.
---@field result_file (string|fun(params: table, state: any): string)? A file of metrics that the command writes.
---@field gc luaperf.CollectorMode? A target's own mode wins over the setting.
---@field lua string? So does a target's own runtime.

---@alias luaperf.Target (fun(input: any): any)|luaperf.Body

--- The directories in which `require` looks first. A relative one starts in the worker's own.
---@class luaperf.Modules: { [integer]: string }
---@field of_spec table<string, true>? Those of them that hold specs, which are often named after modules.
---@field helpers string? The directory whose Lua files are helpers of the spec, but for those of other modules.
---@field withheld string[]? The variables of the environment that the worker must not have.
---@field is_recorded boolean? The worker records every file that is opened, and so must not be timed.

--- What a worker has loaded.
---@class luaperf.Loaded
---@field modules table<string, string> The real path of each of the user's modules, by its name.
---@field started_ns integer When it began to load the spec, as a time of core.unix_now.
---@field opens string[] If it records: the different records of csrc/base/opens.h, in order.
---@field chunks table<string, true> If it records: the files that dofile, loadfile or load compiled.

--- Each release of Lua reads the variable with its own suffix if that is set, and else the plain one.
local VARIABLE_SUFFIXES = { "", "_5_2", "_5_3", "_5_4", "_5_5" }

--- These are in package.loaded without any file.
local STANDARD_LIBRARIES = " _G coroutine debug io math os package string table utf8 "

--- The file in which `require` found each module, by the module's name. It is false for one that is part of the runtime.
---@type table<string, string|false>
local found_files = {}

---@type luaperf.Modules
local searched = {}

local started_ns = 0

--- Returns whether a key of package.loaded is the name of a module that is not luaperf's.
---@param name any
---@return boolean
local function is_user_module(name)
  return type(name) == "string" and not (name .. "."):find("^luaperf%.")
end

--- Returns the file in which `require` would now find a module, unless it has a loader in package.preload.
---@param name string
---@return string?
local function search(name)
  return not package.preload[name] and dialect.searchpath(name, package.path .. ";" .. package.cpath) or nil
end

--- Finds the files of the modules that no recording searcher loaded, by searching for them now.
local function record_other_modules()
  for name in pairs(package.loaded) do
    if is_user_module(name) and found_files[name] == nil then
      found_files[name] = search(name)
    end
  end
end

--- Records the modules that are loaded before any spec. They are the runtime's own, even if the project has a file of
--- the same name, unless LUA_INIT has loaded some.
local function record_first_modules()
  local has_init = os.getenv("LUA_INIT")
    or os.getenv("LUA_INIT_" .. _VERSION:match("[%d.]+$"):gsub("%.", "_"))
  for name in pairs(package.loaded) do
    if is_user_module(name) then
      local is_library = STANDARD_LIBRARIES:find(" " .. name .. " ", 1, true)
      found_files[name] = has_init and not is_library and search(name) or false
    end
  end
end

--- Returns a searcher that records the files that another one finds. Searching again later could give
--- another file, because a spec may change package.path.
---@param searcher function
---@return function
local function recording(searcher)
  return function(name)
    -- Called directly, the searcher would put this line's place in front of a syntax error.
    local succeeded, loader, file = pcall(searcher, name)
    if not succeeded then
      error(loader, 0)
    end
    if type(loader) == "function" and not package.preload[name] then
      -- Before Lua 5.2, a searcher does not tell the file.
      local chunk = debug.getinfo(loader, "S")
      local chunk_file = chunk.what == "main" and chunk.source:match("^@(.*)")
      found_files[name] = type(file) == "string" and file or chunk_file or search(name)
    end
    return loader, file
  end
end

--- Returns a searcher for a directory with ";" or "?" in its name, which package.path cannot hold.
---@param directory string
---@return function
local function directory_searcher(directory)
  return function(name)
    for _, ending in ipairs({ ".lua", "/init.lua" }) do
      local path = directory .. "/" .. name:gsub("%.", "/") .. ending
      if core.file_kind(path) == "file" then
        return assert(loadfile(path)), path
      end
    end
  end
end

--- Puts templates around those in a variable such as LUA_PATH, and in each of its versioned forms that is set.
---@param variable string
---@param first string Templates that each end in ";".
---@param last string
local function extend_variable(variable, first, last)
  for _, suffix in ipairs(VARIABLE_SUFFIXES) do
    -- Two semicolons stand for the default path.
    local value = os.getenv(variable .. suffix) or (suffix == "" and ";;")
    if value then
      local extended = (first .. value .. ";" .. last):gsub(";;+", ";;")
      -- Where the parts meet there must be no more than one semicolon, unless the default was asked for.
      if not value:find(";;", 1, true) then
        extended = extended:gsub(";;", ";")
      end
      assert(core.set_variable(variable .. suffix, (extended:gsub("([^;]);$", "%1"))))
    end
  end
end

--- Gives the programs that this worker starts the environment of its version, with its search path.
---@param modules luaperf.Modules
local function set_environment(modules)
  for _, variable in ipairs(modules.withheld or {}) do
    assert(core.set_variable(variable, nil))
  end
  local here = core.real_path(".") or "."
  if core.real_path(os.getenv("PWD") or "") ~= here then
    assert(core.set_variable("PWD", here))
  end
  local path = { first = "", last = "" }
  local cpath = { first = "", last = "" }
  for _, directory in ipairs(modules) do
    -- A program may change its directory, so it gets absolute paths wherever a template can hold them.
    local absolute = directory:find("^/") and directory or here .. "/" .. directory
    local usable = absolute:find("[;?]") and directory or absolute
    local place = modules.of_spec and modules.of_spec[directory] and "last" or "first"
    if not usable:find("[;?]") then
      path[place] = ("%s%s/?.lua;%s/?/init.lua;"):format(path[place], usable, usable)
      cpath[place] = ("%s%s/?.so;"):format(cpath[place], usable)
    end
  end
  extend_variable("LUA_PATH", path.first, path.last)
  extend_variable("LUA_CPATH", cpath.first, cpath.last)
end

--- Returns what the recording has so far. It is nil unless this worker records.
---@type (fun(): string[], table<string, true>)?
local recorded

--- Makes `require` look in some directories before all others, and record what it finds. The programs that
--- the worker starts look there too.
---@param directories luaperf.Modules
function M.search_first(directories)
  searched = directories
  started_ns = core.unix_now()
  if directories.is_recorded then
    recorded = require("luaperf.agent.opens").start()
  end
  set_environment(directories)
  record_first_modules()
  local searchers = dialect.searchers()
  for i = #directories, 1, -1 do
    local directory = directories[i]
    if directory:find("[;?]") then
      table.insert(searchers, 2, directory_searcher(directory))
    else
      package.path = ("%s/?.lua;%s/?/init.lua;%s"):format(directory, directory, package.path)
      package.cpath = ("%s/?.so;%s"):format(directory, package.cpath)
    end
  end
  for i, searcher in ipairs(searchers) do
    searchers[i] = recording(searcher)
  end
end

--- Reports what this worker has loaded.
---@return luaperf.Loaded
function M.required()
  local report = { modules = {}, started_ns = started_ns, opens = {}, chunks = {} }
  if recorded then
    report.opens, report.chunks = recorded()
  end
  record_other_modules()
  for name, file in pairs(found_files) do
    if file and is_user_module(name) then
      report.modules[name] = core.real_path(file)
    end
  end
  return report
end

--- Returns whether a Lua module is a helper of the spec.
---@param name string
---@param path string The real path of its file.
---@return boolean
local function is_helper(name, path)
  for directory in pairs(searched.of_spec or {}) do
    local stem = directory .. "/" .. name:gsub("%.", "/")
    if path == core.real_path(stem .. ".lua") or path == core.real_path(stem .. "/init.lua") then
      return true
    end
  end
  local function contains(directory, file)
    return file:sub(1, #directory + 1) == directory .. "/"
  end
  local helpers = searched.helpers and core.real_path(searched.helpers)
  if not helpers or not contains(helpers, path) then
    return false
  end
  for _, directory in ipairs(searched) do
    local modules = core.real_path(directory)
    if
      modules
      and contains(helpers, modules)
      and contains(modules, path)
      and not searched.of_spec[directory]
    then
      return false
    end
  end
  return true
end

--- Unloads the spec's helpers, so that they run again when it is loaded again. The code stays loaded.
function M.forget_workload()
  for name, file in pairs(found_files) do
    local path = file and core.real_path(file)
    if path and path:find("%.lua$") and is_user_module(name) and is_helper(name, path) then
      package.loaded[name] = nil
    end
  end
end

--- Keeps `require` from finding the spec itself, which is often named after the module that it measures.
---@param path string
---@param label string If it is a relative path, it leads to this tree's own copy of the spec.
local function hide_from_require(path, label)
  local name = path:match("([^/.]+)%.lua$")
  local function finds_spec(templates)
    local found = core.real_path(dialect.searchpath(name, templates) or "")
    return found ~= nil and (found == path or found == core.real_path(label))
  end
  if not name or package.preload[name] or not finds_spec(package.path) then
    return
  end
  package.preload[name] = function()
    local whole_path = package.path
    package.preload[name] = nil
    -- Lua 5.1 and LuaJIT have marked the module as being loaded, and would take the next `require` for a loop.
    package.loaded[name] = nil
    package.path = whole_path:gsub("[^;]+", function(template)
      return finds_spec(template) and "" or template
    end)
    local loaded, result = pcall(require, name)
    package.path = whole_path
    if not loaded then
      error(result, 0)
    end
    return result
  end
end

--- Runs a spec file, and returns its result and its text. Raises if it cannot be loaded.
---@param path string
---@param label string The name that messages use for the file.
---@return any returned
---@return string source
function M.load(path, label)
  local chunk, source = require("luaperf.agent.source").load(path, label)
  if not chunk then
    error(source, 0)
  end
  hide_from_require(path, label)
  return chunk(), source
end

--- Returns what a target measures, or nil if the benchmark has no such target.
---@param benchmark luaperf.Benchmark
---@param target string
---@return luaperf.Body?
function M.body(benchmark, target)
  local targets = benchmark.targets or { default = benchmark }
  local body = targets[target]
  if type(body) == "function" then
    return { run = body }
  end
  return body --[[@as luaperf.Body?]]
end

return M
