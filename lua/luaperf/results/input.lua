--- Reads the bytes of a file of results, which may be standard input, and may be packed with gzip. It runs in the tool.
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local fs = require "luaperf.util.fs"
local signals = require "luaperf.util.signals"

local M = {}

local GZIP_MAGIC = "\x1f\x8b"

--- A wait for more bytes is broken off this often, to look for an interrupt.
local POLL_NS = 100000000

--- A second reading of standard input would find it empty, and could not say why.
local standard_input_was_read = false

--- Returns all that a stream gives. Raises if that is more than the limit.
---@param stream luaperf.Descriptor|luaperf.Gunzip
---@param limit integer In bytes.
---@param name string Starts each message.
---@return string
local function read_to_end(stream, limit, name)
  local parts = {}
  local size = 0
  while true do
    signals.check_interrupt()
    local bytes, message = stream:read(core.now() + POLL_NS)
    if not bytes then
      if message then
        errors.fail("%s: %s", name, message)
      end
      return table.concat(parts)
    end
    size = size + #bytes
    if size > limit then
      errors.fail("%s: larger than the limit of %d MiB", name, limit >> 20)
    end
    table.insert(parts, bytes)
  end
end

--- Returns the contents of a file, unpacked if need be. Raises with the file's name and the cause.
---@param path string "-" is standard input.
---@param limit integer The most bytes that it may hold, packed or unpacked.
---@return string bytes
---@return string name What messages should call the file.
function M.read(path, limit)
  local name = path == "-" and "standard input" or path
  local bytes
  if path ~= "-" then
    bytes = errors.must(fs.read(path, limit))
  elseif standard_input_was_read then
    errors.fail("standard input ('-') can be read only once; give the other results as a file")
  else
    standard_input_was_read = true
    local stream <close> = errors.must(core.input())
    bytes = read_to_end(stream, limit, name)
  end
  if bytes:sub(1, #GZIP_MAGIC) == GZIP_MAGIC then
    local stream <close> = core.gunzip(bytes)
    bytes = read_to_end(stream, limit, name .. ", unpacked")
  end
  return bytes, name
end

return M
