--- Streams frames to a viewer as they are recorded: which viewer, and what to say when it goes.
local check = require "luaperf.util.check"
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local fs = require "luaperf.util.fs"
local interpreter = require "luaperf.util.interpreter"
local subprocess = require "luaperf.util.subprocess"
local tables = require "luaperf.util.tables"
local tracer_options = require "luaperf.trace.options"
local tracing = require "luaperf.trace.native"

local M = {}

---@class luaperf.SenderOptions
---@field frame (string|{ name: string?, level: integer? })? No name is any, and so is level 0. By default, the tracer's.
---@field output string? A file or a FIFO to write to, instead of a viewer.

local RULES = { frame = tracer_options.RULES.frame, output = check.of_type("string") }

local MAX_TRACERS, MAX_NAME = 1024, 255
local ENOENT, EFBIG = 2, 27

--- A viewer's input closes a moment before its exit status is known.
local STATUS_WAIT_NS = 1000000000

---@class luaperf.Sender
---@field package tracers luaperf.Tracer[]
---@field package frame { name: string?, level: integer? }
---@field package output string?
---@field package feed luaperf.Feed?
---@field package place string? Where the stream goes.
---@field package left_ns integer? When the reader was first seen to have gone.
---@field package earlier_drops integer
local Sender = {}
Sender.__index, Sender.__name = Sender, "luaperf.Sender"

---@param options luaperf.SenderOptions?
---@param where string
---@return { name: string?, level: integer? }? frame
---@return string? output
local function settle(options, where)
  options = check.fields(options, RULES, where)
  local frame = options.frame and tracer_options.frame(options.frame, where)
  local name = frame and frame.name
  if name and (name == "" or name == "NULL" or #name > MAX_NAME or name:find("\0", 1, true)) then
    errors.fail("%s: frame: 'name' must have 1 to %d bytes, no NUL, and not be 'NULL'", where, MAX_NAME)
  end
  return frame and tables.merge(frame), options.output
end

--- The programs to try, in order. One that is not there has no `argv`, but a reason.
---@param path string?
---@param frame { name: string?, level: integer? }
---@return { place: string, argv: string[]?, why: string?, ours: boolean? }[]
local function viewers(path, frame)
  local name, level, list, seen = frame.name or "NULL", ("%d"):format(frame.level or 0), {}, {}
  local function add(program)
    if program and not seen[program] then
      list[#list + 1] =
        { place = program, argv = { program, "--frameInfo", name, "--frameNestLevel", level } }
      seen[program] = true
    end
  end
  add(path and (not path:find("/") and core.file_kind(path) and "./" .. path or path))
  add(fs.absolute("despiker"))
  local arguments = rawget(_G, "arg")
  for _, program in ipairs({ type(arguments) == "table" and arguments[0] or "", "/proc/self/exe" }) do
    local real = type(program) == "string" and core.real_path(program)
    add(real and fs.directory_of(real) .. "/despiker")
  end
  local on_path = subprocess.find_program("despiker")
  add(on_path)
  list[#list + 1] = not on_path and { place = "despiker on PATH", why = "not found" } or nil
  local call = ("exit({ 'view', %q, %q })"):format("--frame=" .. name, "--level=" .. level)
  list[#list + 1] = package.searchpath("socket", package.path)
      and { place = "luaperf view", argv = interpreter.command("luaperf.cli", call), ours = true }
    or { place = "luaperf view", why = "it needs LuaSocket; install lua-socket, or the rock luasocket" }
  return list
end

--- Starts a viewer, or opens the output. The next update sends all that the tracers retain.
---@param path? string The viewer to try first.
---@param options? luaperf.SenderOptions A `frame` stays for later starts.
---@return boolean? started
---@return string? message Lists each place that was tried.
---@return integer? errno
function Sender:start(path, options)
  check.value(path or "", check.of_type("string"), "start: the viewer's path")
  local frame, output = settle(options, "start: options")
  if path and output then
    errors.fail("start: give a viewer's path or 'output', not both")
  elseif self:sending() then
    errors.fail("start: it is sending already; call reset first")
  end
  self:reset()
  self.frame, output = frame or self.frame, output or not path and self.output or nil
  local settings = tables.merge(self.frame, { for_despiker = true })
  local message, errno
  if output then
    self.place, self.feed, message, errno = output, tracing.feed(self.tracers, output, settings)
    return self.feed and true, message and "cannot write " .. message, errno
  end
  local tried = {}
  for i, viewer in ipairs(viewers(path, self.frame)) do
    if viewer.argv then
      settings.for_despiker = not viewer.ours
      self.place, self.feed, message = viewer.place, tracing.feed(self.tracers, viewer.argv, settings)
    end
    if self.feed then
      return true
    end
    tried[i] = viewer.argv and viewer.argv[1] == viewer.place and message
      or viewer.place .. ": " .. (viewer.why or message)
  end
  return nil, "no viewer could be started:\n  " .. table.concat(tried, "\n  "), ENOENT
end

--- Sends the frames that have ended since the last time. It never waits.
---@return boolean? sending False with no viewer; nil, once, when that crashed or the output failed.
---@return string? message
---@return integer? errno
function Sender:update()
  local feed = self.feed
  if not feed then
    return false
  end
  local sent, message, errno = feed:update()
  if sent then
    return true
  elseif errno then
    self:reset()
    local why = errno == EFBIG and "; Despiker holds 216000 updates, so start again" or ""
    return nil, ("cannot send to %s: %s%s"):format(self.place, message, why), errno
  end
  local how, code = feed:ending()
  self.left_ns = self.left_ns or core.now()
  if how or core.now() - self.left_ns > STATUS_WAIT_NS then
    self:reset()
  end
  if how and code > 0 then
    return nil, ("the viewer (%s) %s"):format(self.place, subprocess.ending(how, code))
  end
  return false
end

--- Whether it was started, and the reader is still there.
---@return boolean
function Sender:sending()
  return self.feed ~= nil and self.feed:is_open()
end

--- The frames that were left out, as when the viewer was behind.
---@return integer
function Sender:dropped()
  return self.earlier_drops + (self.feed and self.feed:dropped() or 0)
end

--- Sends what is left and lets go of the viewer, which stays open.
function Sender:reset()
  if self.feed then
    self.feed:close()
    self.earlier_drops, self.feed, self.left_ns = self:dropped(), nil, nil
  end
end

Sender.close, Sender.__close = Sender.reset, Sender.reset

---@param tracers luaperf.Tracer|luaperf.Tracer[]
---@param options? luaperf.SenderOptions
---@return luaperf.Sender
function M.new(tracers, options)
  local list, seen = tables.is_list(tracers) and tables.join(tracers) or { tracers }, {}
  if not list[1] or #list > MAX_TRACERS then
    errors.fail("trace.sender: it takes 1 to %d tracers", MAX_TRACERS)
  end
  for i, tracer in ipairs(list) do
    if not pcall(tracing.frame_of, tracer) or seen[tracer] then
      errors.fail("trace.sender: item %d must be an open tracer that is not listed before", i)
    end
    seen[tracer] = true
  end
  local frame, output = settle(options, "trace.sender: options")
  local name, level = tracing.frame_of(list[1])
  frame = frame or settle({ frame = { name = name, level = level } }, "trace.sender: the tracer")
  return setmetatable({ tracers = list, frame = frame, output = output, earlier_drops = 0 }, Sender)
end

return M
