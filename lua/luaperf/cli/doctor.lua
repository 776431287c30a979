--- Defines `luaperf doctor`, which says what this machine can count, which Luas it has, and what makes it noisy.
local flags = require "luaperf.cli.flags"
local perf = require "luaperf"
local results = require "luaperf.cli.results"

local M = {}

---@param command table
function M.configure(command)
  flags.output(command, flags.LIST_FORMATS)
end

---@param args table
---@return integer status
function M.main(args)
  return results.show_list(perf.doctor(), args)
end

return M
