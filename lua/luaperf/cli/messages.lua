--- What the `luaperf` command says on standard error.
local core = require "luaperf.core"
local text = require "luaperf.util.text"

local M = {}

local STDERR = 2

--- Writes a message. It may have several lines, but nothing else that a terminal would obey.
---@param message string
function M.complain(message)
  local printable = message:gsub("\t", "  "):gsub("[^\n]+", text.printable)
  core.write(STDERR, "luaperf: " .. printable .. "\n")
end

--- Says that a flag which takes one value was given several.
---@param flag string
function M.warn_of_repeat(flag)
  M.complain(("warning: %s was given more than once; only its last value is used"):format(flag))
end

return M
