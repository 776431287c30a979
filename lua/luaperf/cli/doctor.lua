--- Defines `luaperf doctor`, which says what this machine can count and what makes it noisy.
local doctor = require "luaperf.counters.doctor"
local flags = require "luaperf.cli.flags"

local M = {}

---@param command table
function M.configure(command)
  flags.output(command, flags.LIST_FORMATS)
end

---@param args table
---@return integer status
function M.main(args)
  return flags.show(doctor.doctor(), args)
end

return M
