--- Loads a spec file. That runs the user's code and changes package.path, so only workers do it.
local core = require "luaperf.core"

local M = {}

--- A spec file returns a list of these.
---@class luaperf.Benchmark: luaperf.MeasureOptions, luaperf.Body
---@field name string
---@field group string? Keeps it out of a run that does not name the group.
---@field params table<string, (string|number|boolean)[]>? A grid: each combination is a case.
---@field setup (fun(params: table): any)? Once in each process. Returns the state; by default, params.
---@field prepare (fun(state: any): any)? Before each call, not measured. Its result goes to run.
---@field targets table<string, luaperf.Target>? Rival implementations of run.
---@field baseline string? The target that the others are set against; by default, the first by name.
---@field check (fun(result: any, state: any): boolean?, string?)? Raising or returning false fails the case.
---@field metrics (fun(result: any, state: any): table<string, number>)? Figures of your own.
---@field units table<string, string>? The units of those figures; by default, "count".
---@field teardown (fun(state: any))? Always runs; with nil if setup failed.

--- What is measured: one of the first four.
---@class luaperf.Body
---@field run (fun(input: any): any)?
---@field phases { name: string, run: fun(input: any): any }[]? Each gets the result of the one before.
---@field command (string[]|fun(params: table, state: any): string[])? A program and its arguments.
---@field shell (string|fun(params: table, state: any): string)? A line for sh.
---@field result_file (string|fun(params: table, state: any): string)? Of metrics; the command writes it.

---@alias luaperf.Target (fun(input: any): any)|luaperf.Body

--- The modules that add_searcher found.
---@type table<string, string>
local searched = {}

--- A template cannot hold a directory with ";" or "?" in its name.
---@param directory string
local function add_searcher(directory)
  table.insert(package.searchers, 2, function(name)
    for _, ending in ipairs({ ".lua", "/init.lua" }) do
      local path = directory .. "/" .. name:gsub("%.", "/") .. ending
      local file <close> = io.open(path)
      if file then
        searched[name] = core.real_path(path)
        return assert(loadfile(path)), path
      end
    end
  end)
end

--- Where a project usually keeps its modules.
M.PROJECT_DIRECTORIES = { ".", "./lua", "./src" }

--- Puts directories first where `require` looks.
---@param directories string[]
function M.search_first(directories)
  for i = #directories, 1, -1 do
    local directory = directories[i]
    if directory:find("[;?]") then
      add_searcher(directory)
    else
      package.path = ("%s/?.lua;%s/?/init.lua;%s"):format(directory, directory, package.path)
      package.cpath = ("%s/?.so;%s"):format(directory, package.cpath)
    end
  end
end

--- The files of the modules that are loaded, but for luaperf's own.
---@return table<string, string>
function M.required()
  local files = {}
  for name in pairs(package.loaded) do
    local path = type(name) == "string"
      and not name:find("^luaperf%f[.\0]")
      and package.searchpath(name, package.path .. ";" .. package.cpath)
    files[name] = searched[name] or path and core.real_path(path) or nil
  end
  return files
end

--- A spec is often named after the module that it measures, and must then not find itself.
---@param path string
local function hide(path)
  local name = path:match("([^/.]+)%.lua$")
  local function finds_spec(templates)
    return core.real_path(package.searchpath(name, templates) or "") == path
  end
  package.preload[name or ""] = name
      and finds_spec(package.path)
      and function()
        local whole = package.path
        package.preload[name], package.path =
          nil, whole:gsub("[^;]+", function(template)
            return finds_spec(template) and "" or nil
          end)
        local found, module = pcall(require, name)
        package.path = whole
        return found and module or error(module, 0)
      end
    or package.preload[name or ""]
end

---@param path string
---@param label string The name that messages use for the file.
---@return any returned
---@return string source
function M.load(path, label)
  local chunk, source = require("luaperf.util.source").load(path, label)
  if not chunk then
    error(source, 0)
  end
  hide(path)
  return chunk(), source
end

--- What a target measures.
---@param benchmark luaperf.Benchmark
---@param target string
---@return luaperf.Body?
function M.body(benchmark, target)
  local body = (benchmark.targets or { default = benchmark })[target]
  return type(body) == "function" and { run = body } or body --[[@as luaperf.Body?]]
end

--- The names under which a target of a case is reported.
---@param case luaperf.Case
---@param target string
---@return string[]
function M.names(case, target)
  local names = {}
  for i, phase in ipairs(case.phases[target] or {}) do
    names[i] = case.name .. "/" .. phase
  end
  return names[1] and names or { case.name }
end

return M
