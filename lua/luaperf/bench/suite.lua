--- Finds spec files and lists their cases. Specs are loaded in workers, never in the caller.
local check = require "luaperf.util.check"
local core = require "luaperf.core"
local hosts = require "luaperf.bench.hosts"
local options = require "luaperf.bench.options"
local text = require "luaperf.util.text"
local worker = require "luaperf.bench.worker"

local M = {}

---@class luaperf.SpecFile
---@field file string
---@field path string
---@field found boolean In a directory, where it may be a module that a spec loads.

---@param given string
---@return string[] files
local function files_in(given)
  local files = {}
  local names, message = core.list_directory(given)
  for _, name in ipairs(text.sort(names or error(message, 0))) do
    local file = given:gsub("/+$", "") .. "/" .. name
    files[#files + 1] = name:find("^[^._].*%.lua$") and core.file_kind(file) == "file" and file or nil
  end
  if not files[1] then
    check.fail("%s: there is no spec file (*.lua) in this directory", given)
  end
  return files
end

---@param paths string[]
---@return luaperf.SpecFile[]
function M.files(paths)
  local specs, seen = {}, {}
  for _, given in ipairs(paths[1] and paths or { "bench" }) do
    local kind, message = core.file_kind(given)
    if not kind then
      check.fail("%s%s", message, paths[1] and "" or "; name a spec file, or put some in bench/")
    elseif kind ~= "file" and kind ~= "directory" then
      check.fail("%s: a spec must be a regular file, because every process loads it again", given)
    end
    for _, file in ipairs(kind == "file" and { given } or files_in(given)) do
      local path = core.real_path(file) or file
      specs[#specs + 1] = not seen[path] and { file = file, path = path, found = kind ~= "file" } or nil
      seen[path] = true
    end
  end
  return specs
end

---@class luaperf.Selection
---@field filter (string|string[])? Keeps the cases whose name contains one of these texts or Lua patterns.
---@field target (string|string[])? Keeps these targets.
---@field timeout number?
---@field directory string?
---@field modules string[]?

---@param spec luaperf.SpecFile
---@param selection luaperf.Selection
---@return { cases: luaperf.Case[], required: string[] }
local function describe(spec, selection)
  local reader <close> = worker.start({
    timeout_ns = math.ceil((selection.timeout or options.TIMEOUT) * 1e9),
    directory = selection.directory,
    locate = function()
      return spec.file .. ":1"
    end,
  })
  local directories = hosts.directories(spec.path, selection.modules)
  local cases, required = reader:call("describe", spec.file, spec.path, directories, spec.found)
  return { cases = cases, required = required }
end

--- Raises if a spec is at fault.
---@param specs luaperf.SpecFile[]
---@param selection luaperf.Selection
---@return luaperf.Case[]
function M.load(specs, selection)
  local failures, described, required = {}, {}, {}
  for i, spec in ipairs(specs) do
    failures[i], described[i] = worker.try(describe, spec, selection)
    for _, path in ipairs(described[i] and described[i].required or {}) do
      required[path] = true
    end
  end
  local cases, by_name = {}, {}
  for i, spec in ipairs(specs) do
    if failures[i] and not (spec.found and required[spec.path]) then
      error(failures[i].message, 0)
    end
    for _, case in ipairs(described[i] and described[i].cases or {}) do
      local first = by_name[case.name]
      if first then
        check.fail(
          "%s:%d: duplicate name '%s', also at %s:%d",
          case.file,
          case.line,
          case.name,
          first.file,
          first.line
        )
      end
      case.path, by_name[case.name], cases[#cases + 1] = spec.path, case, case
    end
  end
  return cases
end

---@param cases luaperf.Case[]
---@param filters string[]
---@return luaperf.Case[]
local function by_filter(cases, filters)
  local kept, names, matched = {}, {}, {}
  for i, case in ipairs(cases) do
    local wanted = not filters[1]
    for _, filter in ipairs(filters) do
      if text.matches(case.name, filter) then
        wanted, matched[filter] = true, true
      end
    end
    names[i], kept[#kept + 1] = case.name, wanted and case or nil
  end
  for _, filter in ipairs(filters) do
    if not matched[filter] then
      check.fail("the filter '%s' matches no benchmark%s", filter, text.suggest(filter, names))
    end
  end
  return kept
end

---@param cases luaperf.Case[]
---@param targets string[]
---@return luaperf.Case[]
local function by_target(cases, targets)
  local kept, wanted, known = {}, {}, {}
  for _, target in ipairs(targets) do
    wanted[target] = true
  end
  for _, case in ipairs(cases) do
    local own = {}
    for _, target in ipairs(case.targets) do
      own[#own + 1], known[target] = (wanted[target] or not targets[1]) and target or nil, true
    end
    kept[#kept + 1] = own[1] and check.merge(case, { targets = own })
  end
  for _, target in ipairs(targets) do
    if not known[target] then
      check.fail("no benchmark has the target '%s'%s", target, text.suggest(target, text.keys(known)))
    end
  end
  return kept
end

--- Raises if nothing is left.
---@param cases luaperf.Case[]
---@param selection luaperf.Selection
---@return luaperf.Case[]
function M.select(cases, selection)
  if not cases[1] then
    check.fail("found only modules, and no spec: a spec returns a list of benchmarks")
  end
  return by_target(by_filter(cases, check.as_list(selection.filter)), check.as_list(selection.target))
end

return M
