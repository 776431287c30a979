--- Takes a snapshot of who holds the memory of this Lua state.
local core = require "luaperf.agent.core"

local M = {}

local OWN_CHUNKS = debug.getinfo(1, "S").source:gsub("agent/heap%.lua$", "")

---@class luaperf.HeapSnapshot
---@field holders string As core.heap gives them.
---@field was_collected boolean
---@field directory string? The working directory.

--- Returns a snapshot, or nil and the reason why there is none.
---@param may_collect boolean Without it no finalizer runs, and the garbage counts as not reached.
---@param root_name string? The name of one more root, which is preferred to the others.
---@param root any
---@return luaperf.HeapSnapshot?
---@return string? message
function M.snapshot(may_collect, root_name, root)
  local was_collected = may_collect and core.collect_all()
  local holders, message = core.heap(OWN_CHUNKS, root_name, root)
  if not holders then
    return nil, "cannot read the heap: " .. message
  end
  return { holders = holders, was_collected = was_collected, directory = core.real_path(".") }
end

return M
