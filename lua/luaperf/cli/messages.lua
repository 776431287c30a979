--- What the `luaperf` command says on standard error.
local core = require "luaperf.core"
local disclosure = require "luaperf.results.disclosure"
local text = require "luaperf.util.text"
local warnings = require "luaperf.util.warnings"

local M = {}

local STDERR = 2

--- Writes a message. It may have several lines, but nothing else that a terminal would obey. Only a
--- terminal gets the source text that Lua puts in a message.
---@param message string
function M.complain(message)
  local shown = core.terminal_columns(STDERR) and message or disclosure.message(message)
  local printable = shown:gsub("\t", "  "):gsub("[^\n]+", text.printable)
  core.write(STDERR, "luaperf: " .. printable .. "\n")
end

--- Says that a flag which takes one value was given several.
---@param flag string
function M.warn_of_repeat(flag)
  M.complain(("warning: %s was given more than once; only its last value is used"):format(flag))
end

--- Prints a warning.
---@param code string
---@param values? table
function M.warn(code, values)
  M.complain("warning: " .. warnings.text(warnings.new(code, values)))
end

return M
