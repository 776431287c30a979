--- Sends the lines of `luaperf periodic` to standard output or to a FIFO.
local core = require "luaperf.core"

local M = {}

local STDOUT = 1
local EPIPE = 32

--- `write` returns false once the output has ended. It adds a message if that is a failure.
---@class luaperf.LineSink
---@field write fun(line: string): boolean, string?
---@field dropped integer How many lines were lost for lack of room.

--- Returns the sink for standard output. A reader that closes the pipe, as `head` does, is no failure.
---@return luaperf.LineSink
function M.stdout()
  local sink = { dropped = 0 }
  function sink.write(line)
    local written, message, errno = core.write(STDOUT, line)
    if written then
      return true
    elseif errno == EPIPE then
      return false
    end
    return false, "cannot write to standard output: " .. message
  end
  return sink
end

--- Returns the sink for a FIFO. It never waits, so a reader that is slow or absent loses whole lines.
---@param fifo luaperf.Fifo
---@return luaperf.LineSink
function M.fifo(fifo)
  local sink = { dropped = 0 }
  -- If only part of a line fits, the rest is kept here, and is sent before any other line.
  local unsent = ""
  function sink.write(line)
    if unsent ~= "" then
      local written = fifo:write(unsent)
      unsent = unsent:sub(written + 1)
    end
    local written = 0
    if unsent == "" then
      written = fifo:write(line)
    end
    if written == 0 then
      sink.dropped = sink.dropped + 1
    else
      unsent = line:sub(written + 1)
    end
    return true
  end
  return sink
end

return M
