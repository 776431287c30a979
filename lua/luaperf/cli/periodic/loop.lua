--- Runs the loop of `luaperf periodic`, which waits for the clock or for a request, and prints a sample.
---
--- A sample is one reading of all the counters. A request is a word that another program writes to a FIFO:
--- "EXIT" ends the loop, "PID" prints this process's id, and any other word asks for a sample.
local core = require "luaperf.core"
local grid = require "luaperf.util.grid"
local subprocess = require "luaperf.util.subprocess"

local M = {}

--- No wait is longer than this, so a signal that comes just before one is not missed for long.
local MAX_WAIT_NS = 100000000

--- An unfinished request is cut to this length, which is enough to tell it from PID and EXIT.
local MAX_PARTIAL_BYTES = 8

---@class luaperf.LoopSetup
---@field sampler luaperf.Sampler
---@field columns luaperf.Column[]
---@field format luaperf.SampleFormat
---@field sink luaperf.LineSink
---@field strict boolean If true, a missing count is a failure.
---@field notify fun(message: string) It shows a warning to the user.
---@field requests luaperf.Fifo? If given, samples are taken on request, and not by the clock.
---@field process luaperf.Process? The command that is being counted.

--- This says why the loop ended. It has neither field if it was asked to end.
---@class luaperf.LoopEnding
---@field failure string?
---@field command_status integer? The exit status of the command, if that ended first.

---@class luaperf.SampleLoop
---@field setup luaperf.LoopSetup
---@field writer luaperf.SampleWriter
---@field reading luaperf.Reading? It is refilled for each sample.
---@field covers_from_ns integer The next sample's counts start this long after the loop did.
---@field warned table<string, boolean> The events that were said to be scaled.
---@field ending luaperf.LoopEnding? Setting it ends the loop.
local Loop = {}
Loop.__index = Loop

--- Returns whether the loop was ended, a signal was caught, or enough samples were taken.
---@return boolean
function Loop:is_over()
  return self.ending ~= nil or core.caught_signal() ~= nil or self.setup.sampler:done()
end

--- Writes a line, and ends the loop if the output has ended.
---@param line string
function Loop:print(line)
  local still_open, failure = self.setup.sink.write(line)
  if not still_open then
    self.ending = { failure = failure }
  end
end

--- Warns, once for each event, that its count is an estimate. That happens when there are more events than
--- hardware counters, so that they take turns.
---@param name string
function Loop:warn_of_scaling(name)
  if not self.warned[name] then
    self.warned[name] = true
    local warning = "warning: %s is counted part of the time, and scaled up; count fewer events at once"
    self.setup.notify(warning:format(name))
  end
end

--- Reads the counters, and prints a line.
function Loop:print_sample()
  local setup = self.setup
  local reading, elapsed_ns = setup.sampler:sample(self.reading)
  self.reading = reading
  local seconds = (elapsed_ns - self.covers_from_ns) / 1e9
  if setup.sampler.options.delta then
    self.covers_from_ns = elapsed_ns
  end
  local sample = { values = {}, elapsed_ns = elapsed_ns }
  for _, event in ipairs(setup.sampler.layout.events) do
    local share = reading[event.name] and reading:coverage(event.name)
    if not share and setup.strict then
      self.ending = { failure = "cannot count " .. grid.by_reason(reading:missing())[1] }
      return
    elseif share and share < 1 then
      sample.coverage = sample.coverage or {}
      sample.coverage[event.name] = share
      self:warn_of_scaling(event.name)
    end
  end
  for i, column in ipairs(setup.columns) do
    sample.values[i] = column.value(reading, seconds)
  end
  self:print(self.writer(sample))
end

--- Waits for the command until the deadline. If it ends, a last sample is printed and the loop ends.
---@param deadline_ns integer
function Loop:wait_for_command(deadline_ns)
  local how, code = self.setup.process:wait(deadline_ns)
  if how and not core.caught_signal() then
    self:print_sample()
    self.ending = self.ending or { command_status = subprocess.status(how, code) }
  end
end

--- Prints a sample whenever one is due, until the loop is over.
function Loop:sample_by_clock()
  while not self:is_over() do
    local due_ns = self.setup.sampler:deadline_ns()
    local wake_ns = math.min(due_ns, core.now() + MAX_WAIT_NS)
    if self.setup.process then
      self:wait_for_command(wake_ns)
    else
      core.sleep_until(wake_ns)
    end
    if not self:is_over() and core.now() >= due_ns then
      self:print_sample()
    end
  end
end

--- Reads from the FIFO of requests. A word ends at white space, or where its writer paused.
---@param fifo luaperf.Fifo
---@param partial string The unfinished word that the last call returned.
---@return string words These are complete.
---@return string partial
local function read_words(fifo, partial)
  -- With a word unfinished, the read does not wait, and finding nothing ends that word.
  local deadline_ns = partial == "" and core.now() + MAX_WAIT_NS or 0
  local bytes = fifo:read(deadline_ns)
  if bytes == "" then
    return partial, ""
  end
  local received = partial .. bytes
  -- The range from NUL to the space holds all white space.
  local complete = received:match("^.*[\0- ]") or ""
  return complete, received:sub(#complete + 1, #complete + MAX_PARTIAL_BYTES)
end

--- Answers requests until the loop is over.
function Loop:sample_on_request()
  local words
  local partial = ""
  while not self:is_over() do
    words, partial = read_words(self.setup.requests, partial)
    for word in words:gmatch("[^\0- ]+") do
      if self:is_over() then
        break
      elseif word == "EXIT" then
        self.ending = {}
      elseif word == "PID" then
        self:print((" %d\n"):format(core.pid()))
      else
        self:print_sample()
      end
    end
    if self.setup.process and not self:is_over() then
      -- A deadline of 0 has passed, so this only checks whether the command has ended.
      self:wait_for_command(0)
    end
  end
end

--- Prints samples until enough are taken, a signal is caught, or something ends or fails.
---@param setup luaperf.LoopSetup
---@return luaperf.LoopEnding
function M.run(setup)
  local writer, header = setup.format(setup.columns)
  local loop = setmetatable({ setup = setup, writer = writer, covers_from_ns = 0, warned = {} }, Loop)
  if header then
    loop:print(header)
  end
  if setup.requests then
    loop:sample_on_request()
  else
    loop:sample_by_clock()
  end
  return loop.ending or {}
end

return M
