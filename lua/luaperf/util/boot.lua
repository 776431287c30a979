--- Sets up the search paths in an interpreter that luaperf started.
--- Such an interpreter begins with paths that lead to luaperf alone, so the C module is loaded here,
--- before they are replaced.
require "luaperf.core"

local M = {}

--- Switches to the parent's search paths. luaperf's own modules still load from where the parent has
--- them, whatever the current directory is and whatever the measured code does to package.path.
---@param path string
---@param cpath string
function M.adopt(path, cpath)
  local luaperf_path = package.path
  -- The measured code may replace these two globals.
  local searchpath = package.searchpath
  local loadfile = loadfile

  local function search_luaperf(name)
    if not name:find("^luaperf%f[.\0]") or package.preload[name] then
      return nil
    end
    local file = searchpath(name, luaperf_path)
    if not file then
      return nil
    end
    return loadfile(file), file
  end

  table.insert(package.searchers, 1, search_luaperf)
  package.path = path
  package.cpath = cpath
end

return M
