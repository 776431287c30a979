--- Chooses a run's format, and writes it out.
local check = require "luaperf.util.check"
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local grid = require "luaperf.util.grid"
local text = require "luaperf.util.text"

local M = {}

M.FORMATS = { "table", "json", "csv", "markdown", "lines", "go", "github" }

local EXTENSIONS = { json = "json", csv = "csv", md = "markdown", markdown = "markdown" }

---@class luaperf.OutputOptions
---@field format "table"|"json"|"csv"|"markdown"|"lines"|"go"|"github"|"html"? By default, as the extension of `output` says.
---@field output string? A file to replace. With only a format, standard output is written.
---@field emitter luaperf.Emitter? Is given every figure.

---@type table<string, luaperf.Rule>
M.RULES = {
  format = check.one_of(M.FORMATS),
  output = check.of_type("string"),
  emitter = {
    "an object with a method emit(name, value, metric, unit)",
    function(value)
      return (type(value) == "table" or type(value) == "userdata") and type(value.emit) == "function"
    end,
  },
}

---@param run luaperf.Run
---@param format string
---@param colour? boolean
---@return string
function M.render(run, format, colour)
  return require("luaperf.report.formats." .. format).render(run, colour)
end

local PRINTABLE = {
  __tostring = function(run)
    return M.render(run, "table"):sub(1, -2)
  end,
}

--- Makes `print(run)` show the table.
---@param run luaperf.Run
---@return luaperf.Run
function M.printable(run)
  return setmetatable(run, PRINTABLE)
end

---@param options luaperf.OutputOptions
---@return string? path Nil for standard output.
local function file_of(options)
  return options.output ~= "-" and options.output or nil
end

--- For before the measuring.
---@param options luaperf.OutputOptions
---@return boolean? writable
---@return string? message
---@return integer? errno
function M.check(options)
  local writable, message, errno = true, nil, nil
  if file_of(options) and not options.format and options.output:find("%.html?$") then
    errors.fail("this writes no page; write FILE.json, and give that to `luaperf report` or `luaperf view`")
  elseif file_of(options) then
    writable, message, errno = core.check_replaceable(options.output)
  end
  return writable, message and "cannot write " .. message, errno
end

--- After what the host has printed, and with no SIGPIPE.
---@param bytes string|table A table is written as JSON.
---@return boolean? written
---@return string? message
---@return integer? errno
function M.print(bytes)
  io.stdout:flush()
  local written, message, errno = (type(bytes) == "table" and core.write_json or core.write)(
    1,
    bytes --[[@as any]]
  )
  return written, message and "cannot write to standard output: " .. message, errno
end

---@param options luaperf.OutputOptions
---@return string
function M.format_of(options)
  return options.format or EXTENSIONS[text.lower((options.output or ""):match("%.([^.]*)$") or "")] or "table"
end

--- Writes to the output file, or to standard output.
---@param bytes string|table
---@param options luaperf.OutputOptions
---@return boolean? written
---@return string? message
---@return integer? errno
function M.put(bytes, options)
  if not file_of(options) then
    return M.print(bytes)
  end
  local written, message, errno = (type(bytes) == "table" and core.write_json or core.replace_file)(
    options.output,
    bytes --[[@as any]]
  )
  return written, message and "cannot write " .. message, errno
end

---@param run luaperf.Run
---@param options luaperf.OutputOptions
---@return boolean? written
---@return string? message
---@return integer? errno
function M.write(run, options)
  local written, message, errno = true, nil, nil
  if options.format or options.output then
    local colour = not file_of(options) and grid.colourful(1)
    local format = M.format_of(options)
    local contents = format == "json" and require("luaperf.results.save").document(run)
      or M.render(run, format, colour)
    written, message, errno = M.put(contents, options)
  end
  if options.emitter then
    require("luaperf.report.formats.lines").send(run, options.emitter)
  end
  return written, message, errno
end

return M
