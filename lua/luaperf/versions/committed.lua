--- Checks that the files which were read in the working tree are those of its commit. `git status` does not
--- show that: it passes over new files and those that git was told to assume unchanged, and a build comes after it.
local paths = require "luaperf.util.paths"
local tables = require "luaperf.util.tables"

local M = {}

---@class luaperf.Committed
---@field inventory luaperf.Inventory
---@field is_checked table<string, true> The files that were found to be the commit's.
local Committed = {}
Committed.__index = Committed

---@param inventory luaperf.Inventory Those of the working tree.
---@return luaperf.Committed
function M.new(inventory)
  return setmetatable({ inventory = inventory, is_checked = {} }, Committed)
end

--- Returns the first of some tracked files whose contents are not those that the commit has.
---@param files string[]
---@return string?
function Committed:find_changed(files)
  local tree = self.inventory.tree
  local blobs = {}
  local listing = tree:git("ls-tree", "-z", assert(tree.commit), "--", table.unpack(files)) or ""
  for blob, name in listing:gmatch("blob (%x+)\t([^\0]+)") do
    blobs[paths.join(tree.top, name)] = blob
  end
  local next_hash = (tree:git("hash-object", "--", table.unpack(files)) or ""):gmatch("%x+")
  for _, path in ipairs(files) do
    local hash = next_hash()
    -- The commit lists no file of a submodule. A file may have been committed before a filter was set for it.
    local blob = blobs[path] or hash
    if hash ~= blob and tree:git("hash-object", "--no-filters", "--", path) ~= blob then
      return path
    end
    self.is_checked[path] = true
  end
  return nil
end

--- Returns a file that is not the commit's, or nil. What was built counts as its sources do. What git ignores
--- is no part of any commit, and a workload that is not committed is told apart by its digest.
---@param files luaperf.UsedFile[]
---@return string?
function Committed:find_other(files)
  local inventory = self.inventory
  local tracked = {}
  for _, file in ipairs(files) do
    local is_rebuilt = file.build and (inventory.tree:has_built(file.path) or not inventory:is_tracked(file.path))
    local parts =
      tables.join({ not is_rebuilt and file.path or nil }, file.build and file.build.sources or {})
    for _, path in ipairs(file.is_own and parts or {}) do
      local is_guessed = path ~= file.path and not file.build.is_certain[path]
      if inventory:is_tracked(path) then
        tables.append(tracked, { not self.is_checked[path] and path or nil })
      elseif inventory:has(path) and not (file.is_workload or is_guessed or inventory.tree:has_built(path)) then
        return path
      end
    end
  end
  return #tracked > 0 and self:find_changed(tracked) or nil
end

return M
