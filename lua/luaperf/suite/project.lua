--- Keeps the paths on a command line right when the command moves up to its project's directory.
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local fs = require "luaperf.util.fs"
local tables = require "luaperf.util.tables"

local M = {}

--- Turns a path from the current directory into one from the root. It stays relative, because in a
--- comparison it names the same place in each version.
---@param path string
---@param prefix string The current directory's path from the root, with a last slash.
---@return string
local function rebase(path, prefix)
  if path:find("^/") then
    return path
  end
  local rest = path .. "/"
  -- The prefix has no symbolic link, so each leading ".." cancels its last directory.
  while prefix ~= "" and rest:find("^%.%./") do
    prefix = prefix:gsub("[^/]*/$", "")
    rest = rest:sub(#"../" + 1)
  end
  local rebased = (prefix .. rest):gsub("/+$", "")
  return rebased ~= "" and rebased or "."
end

---@param paths string[]
---@param prefix string
---@return string[]
local function rebase_all(paths, prefix)
  local rebased = {}
  for i, path in ipairs(paths) do
    rebased[i] = rebase(path, prefix)
  end
  return rebased
end

--- Makes the URL of a store absolute if it is a relative directory.
---@param url string?
---@param directory string What it is relative to.
---@return string?
function M.absolute_store(url, directory)
  if not url or url:find("^/") then
    return url
  end
  local path = directory .. "/" .. url
  local is_remote = url:find("^[^/]*:") and not core.file_kind(path)
  return is_remote and url or path
end

--- Returns the parsed flags, with each path as it reads from the project's root.
---@param args table
---@param location luaperf.ProjectLocation
---@return table args
function M.from_root(args, location)
  local moved = tables.merge(args)
  moved.spec = rebase_all(args.spec, location.prefix)
  moved.store = M.absolute_store(args.store, fs.absolute("."))
  if args.output and args.output ~= "-" then
    moved.output = fs.absolute(args.output)
  end
  for _, side in ipairs({ "base", "head" }) do
    if args[side] and core.file_kind(args[side]) == "directory" then
      moved[side] = fs.absolute(args[side])
    end
  end
  -- If head is a directory of its own, --path is a place in that directory already.
  if moved.head == args.head then
    moved.path = rebase_all(args.path, location.prefix)
  end
  return moved
end

--- Returns search paths in which the template that finds a module is absolute.
---@param templates string
---@param module string
---@return string
local function anchor(templates, module)
  local anchored = templates:gsub("[^;]+", function(template)
    if package.searchpath(module, template) then
      return fs.absolute(template)
    end
  end)
  return anchored
end

--- Returns search paths whose relative templates start from the root. "./?.lua" and its like stay: they
--- mean wherever the work is done.
---@param templates string
---@param prefix string
---@return string
local function rebase_templates(templates, prefix)
  local rebased = templates:gsub("[^;]+", function(template)
    if not template:find("^%./%?") then
      return rebase(template, prefix)
    end
  end)
  return rebased
end

--- Changes to the project's root. `require` goes on finding what it found before.
---@param location luaperf.ProjectLocation
function M.enter(location)
  -- The first of these modules is found as ?/init.lua, and the second as ?.lua.
  local path = anchor(anchor(package.path, "luaperf"), "luaperf.util.fs")
  local cpath = anchor(package.cpath, "luaperf.core")
  package.path = rebase_templates(path, location.prefix)
  package.cpath = rebase_templates(cpath, location.prefix)
  errors.must(core.change_directory(location.root))
end

return M
