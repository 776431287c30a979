--- Compares and converts paths. Two paths can be compared only once both are real: absolute, and
--- with no symbolic link, "." or "..".
local core = require "luaperf.core"
local fs = require "luaperf.util.fs"

local M = {}

--- Returns the names between the slashes of a path, without any ".".
---@param path string
---@return string[]
function M.components(path)
  local components = {}
  for name in path:gmatch("[^/]+") do
    if name ~= "." then
      table.insert(components, name)
    end
  end
  return components
end

--- Returns whether a path starts with a slash.
---@param path string
---@return boolean
function M.is_absolute(path)
  return path:sub(1, 1) == "/"
end

--- Returns the real form of a path. The path need not exist, because a build may still make it.
---@param path string
---@param directory? string Where a relative path starts; by default, the current directory.
---@return string
function M.resolve(path, directory)
  if directory and not M.is_absolute(path) then
    path = directory .. "/" .. path
  end
  local resolved = "/"
  for _, name in ipairs(M.components(fs.absolute(path))) do
    if name == ".." then
      resolved = fs.directory_of(resolved)
    else
      local longer = resolved:gsub("/$", "") .. "/" .. name
      resolved = core.real_path(longer) or longer
    end
  end
  return resolved
end

--- Returns the absolute path to which a relative one leads from a real directory, without following any link.
---@param directory string
---@param path string
---@return string
function M.join(directory, path)
  local joined = directory
  for _, name in ipairs(M.components(path)) do
    joined = name == ".." and fs.directory_of(joined) or joined:gsub("/$", "") .. "/" .. name
  end
  return joined
end

--- Returns whether a real path is a real directory or lies below it.
---@param directory string
---@param path string
---@return boolean
function M.contains(directory, path)
  return directory == "/" or path == directory or path:sub(1, #directory + 1) == directory .. "/"
end

--- Returns the relative path that leads from a real directory to a real path.
---@param directory string
---@param path string
---@return string
function M.relative(directory, path)
  local from = M.components(directory)
  local to = M.components(path)
  local shared = 0
  while shared < #from and from[shared + 1] == to[shared + 1] do
    shared = shared + 1
  end
  local steps = {}
  for _ = shared + 1, #from do
    table.insert(steps, "..")
  end
  table.move(to, shared + 1, #to, #steps + 1, steps)
  return #steps > 0 and table.concat(steps, "/") or "."
end

--- Returns the part of a path below a directory of installed modules, or nil if it is in none. Distributions, luarocks
--- and conda all install below one such as share/lua/5.4, and a project may keep one for its dependencies.
---@param path string
---@return string?
function M.below_installed(path)
  for _, name in ipairs({ "share", "lib", "lib64" }) do
    local below = (path .. "/"):match("^.*/" .. name .. "/lua/%d+%.%d+/(.-)/?$")
    if below then
      return below
    end
  end
  return nil
end

--- Returns how many levels above its starting directory a relative path reaches on its way.
---@param path string
---@return integer
function M.levels_up(path)
  local level = 0
  local highest = 0
  for _, name in ipairs(M.components(path)) do
    level = level + (name == ".." and 1 or -1)
    highest = math.max(highest, level)
  end
  return highest
end

return M
