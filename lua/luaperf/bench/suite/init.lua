--- Finds spec files and lists their cases. Specs are loaded in workers, never in the caller.
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local fs = require "luaperf.util.fs"
local options = require "luaperf.bench.suite.settings"
local specs_of = require "luaperf.worker.spec"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"
local worker = require "luaperf.bench.worker_process"

local M = {}

---@class luaperf.SpecFile
---@field file string
---@field path string
---@field found boolean In a directory, where it may be a module that a spec loads.

---@param given string
---@param root string Is put before a path to reach it.
---@return string[] files
local function files_in(given, root)
  local files = {}
  for _, name in ipairs(text.sort(errors.must(core.list_directory(root .. given)))) do
    local file = given:gsub("/+$", "") .. "/" .. name
    files[#files + 1] = name:find("^[^._].*%.lua$") and core.file_kind(root .. file) == "file" and file or nil
  end
  if not files[1] then
    errors.fail("%s: there is no spec file (*.lua) in this directory", given)
  end
  return files
end

---@param paths string[]
---@param directory? string To which they are relative, if not the current one.
---@return luaperf.SpecFile[]
function M.files(paths, directory)
  local specs, root = {}, directory and directory .. "/" or ""
  for _, given in ipairs(paths[1] and paths or { "bench" }) do
    local kind, message = core.file_kind(root .. given)
    if not kind then
      errors.fail("%s%s", message, paths[1] and "" or "; name a spec file, or put some in bench/")
    elseif kind ~= "file" and kind ~= "directory" then
      errors.fail("%s: a spec must be a regular file, because every process loads it again", given)
    end
    for _, file in ipairs(kind == "file" and { given } or files_in(given, root)) do
      specs[#specs + 1] =
        { file = file, path = errors.must(core.real_path(root .. file)), found = kind ~= "file" }
    end
  end
  return specs
end

--- A tree's own specs. With `elsewhere`, one that is not there is taken from where the user is.
---@param paths string[]
---@param tree luaperf.Tree
---@param elsewhere boolean
---@return luaperf.SpecFile[]
function M.files_of(paths, tree, elsewhere)
  local found = {}
  for _, path in ipairs(paths[1] and paths or { "bench" }) do
    local inside = not path:find("^/") and core.file_kind(tree.directory .. "/" .. path)
    local specs = inside and M.files({ path }, tree.directory)
      or elsewhere and M.files(paths[1] and { path } or {})
      or {}
    table.move(specs, 1, #specs, #found + 1, found)
  end
  return found
end

---@class luaperf.Selection
---@field filter (string|string[])? Keeps the cases whose name contains one of these texts or Lua patterns.
---@field target (string|string[])? Keeps these targets.
---@field group (string|string[])? Keeps these groups; "default", which has the benchmarks that name none.
---@field timeout number?
---@field directory string?
---@field modules string[]?

---@param spec luaperf.SpecFile
---@param selection luaperf.Selection
---@return { cases: luaperf.Case[], required: table<string, string> }
local function describe(spec, selection)
  local reader <close> = worker.start({
    timeout_ns = options.timeout_ns({}, selection),
    directory = selection.directory,
    locate = function()
      return spec.file .. ":1"
    end,
  })
  local beside = { fs.directory_of(spec.path) }
  local directories = tables.join(selection.modules or {}, beside, specs_of.PROJECT_DIRECTORIES)
  local cases, required = reader:call("describe", spec.file, spec.path, directories, spec.found)
  return { cases = cases, required = required }
end

--- Its own name, and those of its phases.
---@param case luaperf.Case
---@return string[]
local function names_of(case)
  local names = { case.name }
  for target in pairs(case.phases) do
    names = tables.join(names, specs_of.names(case, target))
  end
  return names
end

--- Raises if a spec is at fault.
---@param specs luaperf.SpecFile[]
---@param selection luaperf.Selection
---@return luaperf.Case[]
function M.load(specs, selection)
  local failures, described, required, seen = {}, {}, {}, {}
  for i, spec in ipairs(specs) do
    if not seen[spec.path] then
      seen[spec.path], failures[i], described[i] = true, worker.try(describe, spec, selection)
    end
    for _, path in pairs(described[i] and described[i].required or {}) do
      required[path] = required[path] or path ~= spec.path
    end
  end
  local cases, by_name = {}, {}
  for i, spec in ipairs(specs) do
    if failures[i] and not (spec.found and required[spec.path]) then
      error(failures[i].message, 0)
    end
    for _, case in ipairs(described[i] and described[i].cases or {}) do
      local names = names_of(case)
      for _, name in ipairs(names) do
        local first = by_name[name]
        if first and first ~= case then
          errors.fail(
            "%s:%d: duplicate name '%s', also at %s:%d",
            case.file,
            case.line,
            name,
            first.file,
            first.line
          )
        end
        by_name[name] = case
      end
      case.path, cases[#cases + 1] = spec.path, case
    end
  end
  return cases
end

--- The cases and targets that a selection keeps.
---@param cases luaperf.Case[]
---@param selection luaperf.Selection|luaperf.RunOptions
---@return luaperf.Case[]
function M.matching(cases, selection)
  local kept, wanted = {}, tables.set(tables.as_list(selection.target))
  local groups = tables.set(tables.as_list(selection.group or "default"))
  for _, case in ipairs(cases) do
    local named, targets = not tables.as_list(selection.filter)[1], {}
    for _, filter in ipairs(tables.as_list(selection.filter)) do
      for _, name in ipairs(names_of(case)) do
        named = named or text.matches(name, filter)
      end
    end
    for _, target in ipairs(named and groups[case.group] and case.targets or {}) do
      targets[#targets + 1] = (wanted[target] or not next(wanted)) and target or nil
    end
    kept[#kept + 1] = targets[1] and tables.merge(case, { targets = targets })
  end
  return kept
end

--- The same, but raises if a filter or a target keeps nothing.
---@param cases luaperf.Case[]
---@param selection luaperf.Selection
---@return luaperf.Case[]
function M.select(cases, selection)
  local names, targets, groups, group = {}, {}, {}, selection.group
  for i, case in ipairs(cases) do
    names[i], groups[case.group] = case.name, true
    table.move(case.targets, 1, #case.targets, #targets + 1, targets)
  end
  if not cases[1] then
    errors.fail("found only modules, and no spec: a spec returns a list of benchmarks")
  end
  for _, name in ipairs(tables.as_list(group or "default")) do
    if not groups[name] then
      errors.fail(
        "no benchmark is in the group '%s'; name one with --group: %s",
        name,
        table.concat(text.keys(groups), ", ")
      )
    end
  end
  for _, filter in ipairs(tables.as_list(selection.filter)) do
    if not M.matching(cases, { filter = filter, group = group })[1] then
      local outside = M.matching(cases, { filter = filter, group = text.keys(groups) })[1]
      local hint = outside and " here; add --group " .. outside.group
        or tables.set(targets)[filter:match("[^/]*$")] and "; choose a target with --target"
        or text.suggest(filter, names)
      errors.fail("the filter '%s' matches no benchmark%s", filter, hint)
    end
  end
  for _, target in ipairs(tables.as_list(selection.target)) do
    if not M.matching(cases, { filter = selection.filter, group = group, target = target })[1] then
      errors.fail("no benchmark has the target '%s'%s", target, text.suggest(target, targets))
    end
  end
  return M.matching(cases, selection)
end

--- Such as "2/4".
---@param word any
---@return integer? part
---@return integer? parts
function M.parse_shard(word)
  local part, parts = tostring(word):match("^(%d%d?%d?%d?%d?)/(%d%d?%d?%d?%d?)$")
  if part and tonumber(part) >= 1 and tonumber(part) <= tonumber(parts) then
    return math.tointeger(tonumber(part)), math.tointeger(tonumber(parts))
  end
end

--- Deals the cases out in the order of their names, so that each machine finds the same parts.
---@param cases luaperf.Case[]
---@param shard string?
---@return luaperf.Case[]
function M.shard(cases, shard)
  local part, parts = M.parse_shard(shard or "1/1")
  local names, ours, kept = {}, {}, {}
  for i, case in ipairs(cases) do
    names[i] = case.name
  end
  for i, name in ipairs(text.sort(names)) do
    ours[name] = (i - 1) % parts + 1 == part
  end
  for _, case in ipairs(cases) do
    kept[#kept + 1] = ours[case.name] and case or nil
  end
  return kept
end

return M
