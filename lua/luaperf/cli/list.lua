--- Defines `luaperf list`, which shows the events and whether each works here.
local flags = require "luaperf.cli.flags"
local list = require "luaperf.counters.list"

local M = {}

---@param command table
function M.configure(command)
  command
    :argument(
      "pattern",
      "Show only names with this text or Lua pattern, or a kind such as cache or tracepoint."
    )
    :args("?")
  flags.output(command, flags.LIST_FORMATS)
end

---@param args table
---@return integer status
function M.main(args)
  return flags.show(list.list(args.pattern), args)
end

return M
