--- Reads a trace in either format, told apart by content.
local application = require "luaperf.util.application"
local chrome = require "luaperf.trace.chrome"
local errors = require "luaperf.util.errors"
local fs = require "luaperf.util.fs"
local stream = require "luaperf.trace.stream"
local text = require "luaperf.util.text"

local M = {}

M.MAX_BYTES = 1 << 30

--- Raises, naming the source and the cause.
---@param bytes string
---@param source string
---@return luaperf.Trace
function M.bytes(bytes, source)
  if stream.recognises(bytes) or source:find("%.despiker$") then
    return stream.parse(bytes)
  end
  local valid, result = pcall(chrome.parse, text.from_file(bytes))
  return valid and result or errors.fail("%s: %s", source, result)
end

---@param path string
---@return luaperf.Trace
function M.file(path)
  application.expect_large_heap()
  return M.bytes(errors.must(fs.read(path, M.MAX_BYTES)), path)
end

return M
