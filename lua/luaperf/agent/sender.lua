--- Streams the frames of a traced program to a reader as they are recorded, and reports when that fails. It runs in
--- the agent. The reader is a viewer (`luaperf view`, or the separate program Despiker), a FIFO or a file.
local check = require "luaperf.agent.check"
local core = require "luaperf.agent.core"
local programs = require "luaperf.agent.programs"
local tracer_options = require "luaperf.agent.tracer_options"
local tracing = require "luaperf.agent.tracing"

local M = {}

---@class luaperf.SenderOptions
---@field frame (string|luaperf.FrameOption)? The default is the first tracer's. With no name, any name matches.
---@field output string? A file or a FIFO to write to, instead of a viewer.

local RULES = { frame = tracer_options.RULES.frame, output = check.of_type("string") }

--- These two are limits of the stream's format; see csrc/trace/wire.h.
local MAX_TRACERS = 1024
local MAX_NAME_BYTES = 255

local ENOENT = 2
local EFBIG = 27 -- A connection gives this errno once it has sent all that Despiker can hold.

--- A viewer's input closes a moment before its exit status is known. Updates go on asking for the status
--- for this long.
local STATUS_WAIT_NS = 1000000000

---@class luaperf.Sender
---@field package tracers luaperf.Tracer[]
---@field package frame luaperf.FrameOption
---@field package view_command luaperf.ViewCommand
---@field package output string?
---@field package connection luaperf.Connection?
---@field package place string? Where the stream goes, for messages.
---@field package reader_left_ns integer? When the reader was first seen to have gone.
---@field package earlier_drops integer The frames that earlier connections dropped.
local Sender = { __name = "luaperf.Sender" }
Sender.__index = Sender

--- Returns whether a frame's name fits in a stream and on Despiker's command line, where "NULL" means any
--- name.
---@param name string
---@return boolean
local function is_valid_name(name)
  return name ~= "" and name ~= "NULL" and #name <= MAX_NAME_BYTES and not name:find("\0", 1, true)
end

--- Checks the option `frame`, and returns it as a new table.
---@param option string|luaperf.FrameOption
---@param where string How an error names the options.
---@return luaperf.FrameOption
local function read_frame(option, where)
  local frame = tracer_options.read_frame(option, where)
  if frame.name and not is_valid_name(frame.name) then
    error(
      ("%s: frame: 'name' must have 1 to %d bytes, no NUL, and not be 'NULL'"):format(where, MAX_NAME_BYTES),
      0
    )
  end
  return { name = frame.name, level = frame.level }
end

--- Checks a sender's options, and returns the two of them.
---@param options luaperf.SenderOptions?
---@param where string How an error names the options.
---@return luaperf.FrameOption? frame
---@return string? output
local function read_options(options, where)
  options = check.fields(options, RULES, where)
  local frame = options.frame and read_frame(options.frame, where)
  return frame, options.output
end

--- Opens the connection to a path, or to a viewer's command.
---@param sender luaperf.Sender
---@param place string
---@param target string|string[]
---@param for_despiker boolean?
---@return boolean? connected
---@return string? message It starts with the path or the program.
---@return integer? errno
local function connect(sender, place, target, for_despiker)
  local settings = { name = sender.frame.name, level = sender.frame.level, for_despiker = for_despiker }
  local connection, message, errno = tracing.connect(sender.tracers, target, settings)
  if not connection then
    return nil, message, errno
  end
  sender.connection = connection
  sender.place = place
  return true
end

--- Returns the command of `luaperf view` with some flags, or nil and the reason why it cannot run.
---@alias luaperf.ViewCommand fun(flags: string[]): string[]?, string?

---@class luaperf.ViewerCandidate
---@field place string How messages name it.
---@field argv string[]? Its command. A viewer that is known to be absent has none.
---@field why_absent string?
---@field is_despiker boolean? Whether the stream must keep to Despiker's limits.

--- Returns the paths at which Despiker may be: the given one, the current directory, and beside the
--- script and the executable.
---@param given string?
---@return string[]
local function despiker_paths(given)
  local paths = {}
  if given then
    -- A name with no slash would be looked for on PATH only.
    local is_in_current_directory = not given:find("/") and core.file_kind(given)
    table.insert(paths, is_in_current_directory and "./" .. given or given)
  end
  table.insert(paths, (core.real_path(".") or ".") .. "/despiker")
  local function add_beside(program)
    local real_path = core.real_path(program)
    if real_path then
      table.insert(paths, real_path:match("^.*/") .. "despiker")
    end
  end
  local arguments = rawget(_G, "arg")
  if type(arguments) == "table" and type(arguments[0]) == "string" then
    add_beside(arguments[0])
  end
  add_beside("/proc/self/exe")
  return paths
end

--- Returns `luaperf view` as a candidate, for frames with this name and level.
---@param name string
---@param level string
---@param view_command luaperf.ViewCommand
---@return luaperf.ViewerCandidate
local function own_viewer(name, level, view_command)
  local argv, why_absent = view_command({ "--frame=" .. name, "--level=" .. level })
  return { place = "luaperf view", argv = argv, why_absent = why_absent, is_despiker = false }
end

--- Returns the viewers to try, in order: Despiker in several places, and then `luaperf view`.
---@param given string? The path of a viewer to try first.
---@param frame luaperf.FrameOption
---@param view_command luaperf.ViewCommand
---@return luaperf.ViewerCandidate[]
local function viewers_to_try(given, frame, view_command)
  local name = frame.name or "NULL" -- Despiker takes this word for any name.
  local level = ("%d"):format(frame.level or 0) -- 0 means any level.
  local candidates = {}
  local seen = {}
  local function add_despiker(path)
    if not seen[path] then
      seen[path] = true
      local argv = { path, "--frameInfo", name, "--frameNestLevel", level }
      table.insert(candidates, { place = path, argv = argv, is_despiker = true })
    end
  end
  for _, path in ipairs(despiker_paths(given)) do
    add_despiker(path)
  end
  local on_path = programs.find("despiker")
  if on_path then
    add_despiker(on_path)
  else
    table.insert(candidates, { place = "despiker on PATH", why_absent = "not found" })
  end
  table.insert(candidates, own_viewer(name, level, view_command))
  return candidates
end

--- Connects to the first viewer that starts.
---@param sender luaperf.Sender
---@param path string?
---@return boolean? started
---@return string? message
---@return integer? errno
local function start_viewer(sender, path)
  local failures = {}
  for _, viewer in ipairs(viewers_to_try(path, sender.frame, sender.view_command)) do
    if viewer.argv then
      local connected, message = connect(sender, viewer.place, viewer.argv, viewer.is_despiker)
      if connected then
        return true
      end
      local message_names_place = viewer.argv[1] == viewer.place
      table.insert(failures, message_names_place and message or viewer.place .. ": " .. message)
    else
      table.insert(failures, viewer.place .. ": " .. viewer.why_absent)
    end
  end
  return nil, "no viewer could be started:\n  " .. table.concat(failures, "\n  "), ENOENT
end

--- Starts a viewer, or opens the output. The next update sends all that the tracers retain.
---@param path? string The viewer to try first.
---@param options? luaperf.SenderOptions A `frame` that is given here also holds for later starts.
---@return boolean? started
---@return string? message It lists each place that was tried.
---@return integer? errno
function Sender:start(path, options)
  check.value(path or "", check.of_type("string"), "start: the viewer's path")
  local frame, output = read_options(options, "start: options")
  if path and output then
    error("start: give a viewer's path or 'output', not both", 0)
  elseif self:sending() then
    error("start: it is sending already; call reset first", 0)
  end
  self:reset()
  self.frame = frame or self.frame
  output = output or self.output
  if path or not output then
    return start_viewer(self, path)
  end
  local connected, message, errno = connect(self, output, output, true)
  if not connected then
    return nil, "cannot write " .. message, errno
  end
  return true
end

--- Sends the frames that have ended since the last update. It never waits.
---@return boolean? sending It is false with no reader, and nil just once if a viewer or a write failed.
---@return string? message
---@return integer? errno
function Sender:update()
  local connection = self.connection
  if not connection then
    return false
  end
  local sent, message, errno = connection:update()
  if sent then
    return true
  elseif errno then
    self:reset()
    local remedy = errno == EFBIG and "; Despiker holds 216000 updates, so start again" or ""
    return nil, ("cannot send to %s: %s%s"):format(self.place, message, remedy), errno
  end
  -- The reader has gone. If it was a viewer, its exit status tells whether it crashed.
  local how, code = connection:ending()
  self.reader_left_ns = self.reader_left_ns or core.now()
  if how or core.now() - self.reader_left_ns > STATUS_WAIT_NS then
    self:reset()
  end
  if how and code > 0 then
    return nil, ("the viewer (%s) %s"):format(self.place, programs.ending(how, code))
  end
  return false
end

--- Returns whether the sender was started, and its reader is still there.
---@return boolean
function Sender:sending()
  return self.connection ~= nil and self.connection:is_open()
end

--- Returns how many frames were left out, for example because the viewer was behind.
---@return integer
function Sender:dropped()
  if not self.connection then
    return self.earlier_drops
  end
  return self.earlier_drops + self.connection:dropped()
end

--- Sends what is left, and disconnects. The viewer stays open.
function Sender:reset()
  if self.connection then
    self.connection:close()
    self.earlier_drops = self:dropped()
    self.connection = nil
    self.reader_left_ns = nil
  end
end

Sender.close = Sender.reset
Sender.__close = Sender.reset

--- Checks one tracer or a list of them, and returns a new list.
---@param tracers luaperf.Tracer|luaperf.Tracer[]
---@return luaperf.Tracer[]
local function read_tracers(tracers)
  local list = {}
  for i, tracer in ipairs(check.is_list(tracers) and tracers or { tracers }) do
    list[i] = tracer
  end
  if not list[1] or #list > MAX_TRACERS then
    error(("trace.sender: it takes 1 to %d tracers"):format(MAX_TRACERS), 0)
  end
  local seen = {}
  for i, tracer in ipairs(list) do
    local is_open_tracer = pcall(tracing.frame_of, tracer)
    if not is_open_tracer or seen[tracer] then
      error(("trace.sender: item %d must be an open tracer that is not listed before"):format(i), 0)
    end
    seen[tracer] = true
  end
  return list
end

--- Returns a sender that has not been started. Raises if a tracer or an option is not valid.
---@param tracers luaperf.Tracer|luaperf.Tracer[]
---@param options? luaperf.SenderOptions
---@param view_command luaperf.ViewCommand
---@return luaperf.Sender
function M.new(tracers, options, view_command)
  local list = read_tracers(tracers)
  local frame, output = read_options(options, "trace.sender: options")
  if not frame then
    local name, level = tracing.frame_of(list[1])
    frame = read_frame({ name = name, level = level }, "trace.sender: the tracer")
  end
  local sender =
    { tracers = list, frame = frame, output = output, view_command = view_command, earlier_drops = 0 }
  return setmetatable(sender, Sender)
end

return M
