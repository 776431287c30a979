--- Finds and reads a project's settings in .luaperf.lua, and keeps paths right when the tool moves up to that
--- file's directory.
local check = require "luaperf.agent.check"
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local fs = require "luaperf.util.fs"
local source = require "luaperf.agent.source"

local M = {}

M.FILE_NAME = ".luaperf.lua"

--- Where the file is.
---@class luaperf.ProjectLocation
---@field root string The real path of its directory.
---@field shown string Its path from the current directory.
---@field prefix string The current directory's path from the root, with a last slash. It is empty in the root.

--- Looks in the current directory, and then in each one above it up to the top of the git repository.
--- Outside a repository, a file in a directory above is not used: it may be someone else's.
---@return luaperf.ProjectLocation?
function M.find()
  local directory = core.real_path(".")
  local prefix = ""
  local shown = M.FILE_NAME
  local nearest
  while directory do
    if not nearest and core.file_kind(directory .. "/" .. M.FILE_NAME) then
      nearest = { root = directory, shown = shown, prefix = prefix }
    end
    if core.file_kind(directory .. "/.git") or (nearest and nearest.prefix == "") then
      return nearest
    elseif directory == "/" then
      return nil
    end
    prefix = directory:match("[^/]*$") .. "/" .. prefix
    shown = "../" .. shown
    directory = fs.directory_of(directory)
  end
end

--- In an empty environment, `build = make` without quotes would silently set nothing.
local NO_GLOBALS = {
  __index = function(_, name)
    error(("'%s' is not defined; the file holds only data, and text needs quotes"):format(name), 2)
  end,
}

--- Returns the settings in the file. Raises if they are at fault.
---@param path string
---@param rules table<string, luaperf.Rule> The keys that it may have.
---@return table
function M.read(path, rules)
  local chunk, message = source.load(path)
  if not chunk then
    -- Lua's message names the file only for a syntax error.
    error(message:find(path, 1, true) and message or path .. ": " .. message, 0)
  end
  debug.setupvalue(chunk, 1, setmetatable({}, NO_GLOBALS))
  local _, settings = errors.must(pcall(chunk))
  if type(settings) ~= "table" then
    errors.fail("%s must return a table, as in: return { fail_over = 0.02 }", path)
  end
  return check.fields(settings, rules, path)
end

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

--- Turns paths from the current directory into paths from the root.
---@param paths string[]
---@param prefix string
---@return string[]
function M.rebase_all(paths, prefix)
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
