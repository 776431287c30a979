--- The loop of `luaperf periodic`: waits for the clock or for a request, and prints a sample.
local core = require "luaperf.core"
local flags = require "luaperf.cli.flags"
local grid = require "luaperf.util.grid"
local subprocess = require "luaperf.util.subprocess"

local M = {}

local EPIPE = 32

--- A signal that comes just before a wait begins is seen this much later at worst.
local LOOK_NS = 100000000

---@class luaperf.Session
---@field sampler luaperf.Sampler
---@field columns luaperf.Column[]
---@field format fun(sample: luaperf.Sample): string
---@field strict boolean A count that is missing is fatal.
---@field requests luaperf.Fifo?
---@field sink luaperf.Fifo? In place of standard output.
---@field process luaperf.Process? The command that is counted.
---@field status integer? Set to end the loop.
---@field failure string?
---@field unsent string? The rest of a line that the sink had no room for.
---@field dropped integer
---@field warned table<string, boolean>
---@field reading luaperf.Reading?
---@field last_ns integer

--- A sink whose reader is slow or absent loses whole lines, and is never waited for.
---@param session luaperf.Session
---@param line string
function M.emit(session, line)
  local sink = session.sink
  if not sink then
    local written, message, errno = core.write(1, line)
    if not written then
      session.status = errno == EPIPE and flags.FINE or flags.FAILED
      session.failure = errno ~= EPIPE and "cannot write to standard output: " .. message or nil
    end
    return
  end
  local unsent = session.unsent and session.unsent:sub(sink:write(session.unsent) + 1) or ""
  local written = unsent == "" and sink:write(line) or 0
  session.dropped = session.dropped + (written == 0 and 1 or 0)
  unsent = written > 0 and line:sub(written + 1) or unsent
  session.unsent = unsent ~= "" and unsent or nil
end

---@param session luaperf.Session
---@param words string
local function warn_once(session, words)
  if not session.warned[words] then
    session.warned[words] = true
    flags.complain("warning: " .. words)
  end
end

---@param session luaperf.Session
local function take_sample(session)
  local reading, elapsed_ns = session.sampler:sample(session.reading)
  local sample, seconds = { values = {}, elapsed_ns = elapsed_ns }, (elapsed_ns - session.last_ns) / 1e9
  session.reading, session.last_ns = reading, session.sampler.options.delta and elapsed_ns or 0
  for _, event in ipairs(session.sampler.layout.events) do
    local name = event.name
    local share = reading[name] and reading:coverage(name)
    if not share and session.strict then
      session.status, session.failure = flags.FAILED, "cannot count " .. grid.by_reason(reading:missing())[1]
      return
    elseif share and share < 1 then
      sample.coverage = sample.coverage or {}
      sample.coverage[name] = share
      warn_once(session, name .. " is counted part of the time, and scaled up; count fewer events at once")
    end
  end
  for i, column in ipairs(session.columns) do
    sample.values[i] = column.value(reading, seconds)
  end
  M.emit(session, session.format(sample))
end

---@param session luaperf.Session
---@return boolean
local function over(session)
  return session.status ~= nil or core.caught_signal() ~= nil or session.sampler:done()
end

--- When the command has ended, takes a last sample and its exit status.
---@param session luaperf.Session
---@param deadline_ns integer
local function watch_command(session, deadline_ns)
  local how, code = session.process:wait(deadline_ns)
  if how and not core.caught_signal() then
    take_sample(session)
    session.status = session.status or subprocess.status(how, code)
  end
end

---@param session luaperf.Session
local function by_clock(session)
  while not over(session) do
    local deadline_ns = session.sampler:deadline_ns()
    local wake_ns = math.min(deadline_ns, core.now() + LOOK_NS)
    if session.process then
      watch_command(session, wake_ns)
    else
      core.sleep_until(wake_ns)
    end
    if not over(session) and core.now() >= deadline_ns then
      take_sample(session)
    end
  end
end

--- A word ends at white space, or where its writer paused.
---@param session luaperf.Session
local function by_request(session)
  local partial = ""
  while not over(session) do
    local bytes = session.requests:read(partial ~= "" and 0 or core.now() + LOOK_NS)
    local words = partial .. bytes
    partial = bytes ~= "" and words:reverse():match("^[^\0- ]*"):reverse() or ""
    words, partial = words:sub(1, #words - #partial), partial:sub(1, 8)
    for word in words:gmatch("[^\0- ]+") do
      if over(session) then
        break
      elseif word == "EXIT" then
        session.status = flags.FINE
      elseif word == "PID" then
        M.emit(session, (" %d\n"):format(core.pid()))
      else
        take_sample(session)
      end
    end
    if session.process and not over(session) then
      watch_command(session, 0)
    end
  end
end

---@param session luaperf.Session
---@return integer status
function M.run(session)
  local wait = session.requests and by_request or by_clock
  wait(session)
  if session.dropped > 0 then
    flags.complain(
      ("warning: %d lines were dropped, because nothing read them from the FIFO"):format(session.dropped)
    )
  end
  if session.failure then
    flags.complain(session.failure)
  end
  return session.status or flags.FINE
end

return M
