--- Defines `luaperf doctor`, which says what this machine can count and what makes it noisy.
local doctor = require "luaperf.counters.doctor"
local flags = require "luaperf.cli.flags"
local results = require "luaperf.cli.results"

local M = {}

---@param command table
function M.configure(command)
  flags.output(command, flags.LIST_FORMATS)
end

---@param args table
---@return integer status
function M.main(args)
  return results.show_list(doctor.doctor(), args)
end

return M
