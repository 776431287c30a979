--- Defines `luaperf list`, which shows the events and whether each works here.
local flags = require "luaperf.cli.flags"
local list = require "luaperf.counters.list"
local results = require "luaperf.cli.results"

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
  return results.show_list(list.list(args.pattern), args)
end

return M
