--- Declares the flags that choose an anchor, which `run` and `backfill` share.
local M = {}

--- Declares --anchor and --no-anchor. Both set the option `anchor`, the second to false.
---@param command table
---@param help string For --anchor.
function M.configure(command, help)
  command:mutex(
    command:option("--anchor", help):argname("REV"),
    command
      :flag("--no-anchor", "Measure with no anchor, whatever .luaperf.lua says.")
      :target("anchor")
      :action("store_false")
  )
end

return M
