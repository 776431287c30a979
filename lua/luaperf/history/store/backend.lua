--- Describes what a store needs from the place that holds its files. directory.lua and remote.lua provide it.
local M = {}

--- The files of one cell. A cell is the directory BENCHMARK/TARGET/VERSION; see filing.lua.
---@class luaperf.CellFiles
---@field result boolean? The cell has a result.json.
---@field meta boolean? The cell may have a file `meta`. A local store says true without looking.
---@field runs string[] The names of the files in runs/.

--- The files of each cell, by the cell's path.
---@alias luaperf.Listing table<string, luaperf.CellFiles>

--- A path and the file's contents. Every path here is relative to the top of the store.
---@alias luaperf.StoreFile [string, string]

--- Each function raises if it fails.
---@class luaperf.StoreBackend
---@field check_writable fun() Raises if the store cannot be written, as far as that can be told cheaply.
---@field list fun(cells: string[]?): luaperf.Listing Lists those of the cells that exist; by default, all.
---@field names fun(directory: string): string[] Lists a directory, which need not exist.
---@field fetch fun(paths: string[]): string Returns a local directory that has those files.
---@field put fun(files: luaperf.StoreFile[]) Replaces each file atomically.
---@field close fun()

--- Returns whether a name in runs/ or ancestry/ is that of a record. Any other file there is unfinished, or is
--- not luaperf's.
---@param name string
---@return boolean
function M.is_run_file(name)
  return name:find("^[^.].*%.json$") ~= nil
end

return M
