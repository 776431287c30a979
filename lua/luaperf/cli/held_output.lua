--- Holds back what a command prints while luaperf has the terminal. It goes to a file, and not to a pipe, so that the
--- command never waits for luaperf and can outlive it.
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local messages = require "luaperf.cli.messages"
local temporary = require "luaperf.util.temporary"

local M = {}

local STDIN = 0
local STDOUT = 1
local STDERR = 2

--- More than this would take long to show, and would scroll out of reach. So it stays in the file.
local MAX_WAITING_BYTES = 1 << 20

---@class luaperf.HeldOutput
---@field path string
---@field streams table The command's, as for core.spawn. It gets no input from the terminal.
---@field is_complete boolean Whether nothing writes to the file. The owner sets it.
---@field private directory luaperf.TemporaryDirectory
---@field private writer luaperf.Descriptor
---@field private reader luaperf.Descriptor
---@field private shown_bytes integer
local HeldOutput = {}
HeldOutput.__index = HeldOutput

--- Raises if the file cannot be made.
---@return luaperf.HeldOutput
function M.new()
  local directory = temporary.directory()
  local path = directory.path .. "/output"
  local writer, message = core.output(path)
  if not writer then
    directory.close()
    errors.fail("cannot hold the command's output: %s; TMPDIR may name another place", message)
  end
  local fd = assert(writer):number()
  local streams = { stdout = fd, stderr = core.terminal_columns(STDERR) and fd }
  if core.terminal_columns(STDIN) then
    streams.stdin = false
  end
  return setmetatable({
    path = path,
    streams = streams,
    is_complete = true,
    directory = directory,
    writer = writer,
    reader = errors.must(core.input(path)),
    shown_bytes = 0,
  }, HeldOutput)
end

--- Returns how many bytes the command has printed.
---@return integer
function HeldOutput:size()
  local status = core.file_status(self.path)
  return status and status.size or 0
end

--- Prints what has not been shown yet, as it is.
---@return boolean ends_in_line Whether it printed something that no newline ends.
function HeldOutput:show()
  local size = self:size()
  local ends_in_line = false
  while self.shown_bytes < size and size - self.shown_bytes <= MAX_WAITING_BYTES do
    local bytes = self.reader:read(core.now())
    if not bytes or not core.write(STDOUT, bytes) then
      break
    end
    self.shown_bytes = self.shown_bytes + #bytes
    ends_in_line = bytes:sub(-1) ~= "\n"
  end
  return ends_in_line
end

--- Shows the rest. The file is removed only if all that it will ever have has been shown.
function HeldOutput:__close()
  self:show()
  self.writer:close()
  self.reader:close()
  if not self.is_complete then
    messages.complain("the command goes on, and prints to " .. self.path)
  elseif self.shown_bytes < self:size() then
    messages.complain("all that the command printed is in " .. self.path)
  else
    self.directory.close()
  end
end

return M
