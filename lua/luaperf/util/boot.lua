--- The first step in an interpreter that luaperf started: it was given paths to luaperf alone.
require "luaperf.core"

local M = {}

--- Takes on the parent's search paths. luaperf's own modules go on loading from where the parent has
--- them, whatever the directory is and whatever the measured code does to package.path.
---@param path string
---@param cpath string
function M.adopt(path, cpath)
  local own, searchpath, loadfile = package.path, package.searchpath, loadfile
  table.insert(package.searchers, 1, function(name)
    local file = name:find("^luaperf%f[.\0]") and not package.preload[name] and searchpath(name, own)
    return file and loadfile(file) or nil, file
  end)
  package.path, package.cpath = path, cpath
end

return M
