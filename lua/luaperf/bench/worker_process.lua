--- The coordinator's handle on one worker process.
local core = require "luaperf.core"
local interpreter = require "luaperf.util.interpreter"
local preload = require "luaperf.worker.preload"
local signals = require "luaperf.util.signals"
local subprocess = require "luaperf.util.subprocess"

local M = {}

--- How long a worker gets to answer an interrupt, or to tear down after one.
local GRACE_NS = 1000000000
local POLL_NS = 100000000

--- How long an interpreter gets to start and split. Ctrl-C waits for that, or the twin would be lost.
local SPLIT_NS = 10000000000

--- Raised when the measured code, or its process, fails.
---@class luaperf.Failure
---@field message string
---@field contender luaperf.Contender?
local Failure = {
  __tostring = function(failure)
    return failure.message
  end,
}

---@param message string
---@param contender luaperf.Contender?
function M.fail(message, contender)
  error(setmetatable({ message = message, contender = contender }, Failure))
end

--- Like pcall for failures alone. Any other error goes on, with its traceback.
---@param fn function
---@param ... any
---@return luaperf.Failure? failure
---@return any result
function M.try(fn, ...)
  local succeeded, result = xpcall(fn, function(problem)
    return type(problem) == "string" and debug.traceback(problem, 2) or problem
  end, ...)
  if succeeded then
    return nil, result
  elseif getmetatable(result) ~= Failure then
    error(result, 0)
  end
  return result
end

---@class luaperf.Worker
---@field channel luaperf.Channel
---@field process luaperf.Process
---@field timeout_ns integer
---@field contender luaperf.Contender?
---@field locate fun(order: string): string The "file:line" to blame when the worker cannot say.
---@field pending string? The order that has no answer yet.
---@field patience_ns integer? How long its exit may take.
local Worker = {}
Worker.__index = Worker

---@class luaperf.WorkerOptions
---@field timeout_ns integer
---@field locate fun(order: string): string
---@field contender luaperf.Contender?
---@field directory string?
---@field model luaperf.Worker? One that has loaded nothing yet. Where the system allows, the new one is its twin.

---@param options luaperf.WorkerOptions
---@return luaperf.Channel
---@return luaperf.Process
local function spawn(options)
  local ours, theirs = core.channel_pair()
  local process, message = nil, theirs --[[@as string?]]
  if ours then
    process, message = core.spawn(
      interpreter.command("luaperf.worker.preload"),
      { stdin = false, stdout = 2, channel = theirs, own_group = true, directory = options.directory }
    )
    theirs:close()
  end
  if not process then
    local _ <close> = ours
    M.fail(
      ("cannot start a worker: %s; LUAPERF_LUA may name a Lua 5.4 interpreter"):format(message),
      options.contender
    )
  end
  ---@cast ours -nil
  ---@cast process -nil
  ours:send(preload.compiled())
  return ours, process
end

--- The worker reads an empty input, and what it prints goes to standard error. It has its own
--- process group, so Ctrl-C reaches only the coordinator, and its children end with it.
---@param options luaperf.WorkerOptions
---@return luaperf.Worker
function M.start(options)
  local worker, model = setmetatable({}, Worker), options.model
  worker.timeout_ns, worker.locate, worker.contender = options.timeout_ns, options.locate, options.contender
  if model then
    model:post("split", options.directory)
    worker.channel, worker.process = core.adopt(model.channel, core.now() + SPLIT_NS)
    worker.pending = worker.process and "split"
  end
  if not worker.process then
    worker.channel, worker.process = spawn(options)
  end
  return worker
end

---@param deadline_ns integer
---@return "exit"|"signal"|nil how
---@return integer code
function Worker:wait(deadline_ns)
  local how, code
  repeat
    how, code = self.process:wait(deadline_ns)
  until how or core.now() >= deadline_ns
  return how, code
end

--- Interrupts the code to learn where it is stuck.
function Worker:time_out()
  local number = require "luaperf.util.number"
  local where = self.locate(self.pending)
  self.process:signal(signals.SIGINT)
  local answered, message = self.channel:receive(core.now() + GRACE_NS)
  if answered == false then
    where = message:match("^(.-:%d+): ") or where
  end
  self.pending, self.patience_ns = nil, answered == nil and 0 or GRACE_NS
  local limit = number.quantity(self.timeout_ns, "ns")
  M.fail(("%s: timed out after %s; if it needs longer, raise --timeout"):format(where, limit), self.contender)
end

function Worker:died()
  local how, code = self:wait(core.now() + GRACE_NS)
  local ending = how and subprocess.ending(how, code) or "closed luaperf's channel"
  local where = self.locate(self.pending)
  self.pending, self.patience_ns = nil, 0
  M.fail(("%s: the process %s"):format(where, ending), self.contender)
end

---@param deadline_ns integer
---@param succeeded boolean?
---@param ... any
---@return any ...
function Worker:answer(deadline_ns, succeeded, ...)
  if succeeded ~= nil then
    self.pending = nil
    if not succeeded then
      M.fail(..., self.contender)
    end
    return ...
  end
  signals.check_interrupt()
  if ... == "closed" or self.process:wait(0) then
    self:died()
  elseif core.now() >= deadline_ns then
    self:time_out()
  end
  return self:answer(deadline_ns, self.channel:receive(math.min(deadline_ns, core.now() + POLL_NS)))
end

--- Waits for the answer to the last order, and raises a Failure if there is no good one.
---@return any ...
function Worker:await()
  local now_ns = core.now()
  return self:answer(
    now_ns + self.timeout_ns,
    self.channel:receive(now_ns + math.min(self.timeout_ns, POLL_NS))
  )
end

--- Gives an order without waiting. The next order waits for it, and drops its results.
---@param order string
---@param ... any
function Worker:post(order, ...)
  if self.pending then
    self:await()
  end
  signals.check_interrupt()
  self.pending = order
  self.channel:send(order, ...)
end

---@param order string
---@param ... any
---@return any ...
function Worker:call(order, ...)
  self:post(order, ...)
  return self:await()
end

--- Lets the worker start on its teardown and exit.
function Worker:dismiss()
  if self.pending then
    self.process:signal(signals.SIGINT)
    self.pending, self.patience_ns = nil, GRACE_NS
  end
  self.channel:close()
end

--- Returns once the worker, and all that it started, is gone.
function Worker:close()
  self:dismiss()
  local started_ns = core.now()
  repeat
    local patience_ns = self.patience_ns or core.caught_signal() and GRACE_NS or self.timeout_ns
    local deadline_ns = started_ns + patience_ns
  until self.process:wait(math.min(deadline_ns, core.now() + POLL_NS)) or core.now() >= deadline_ns
  self.process:close()
end
Worker.__close = Worker.close

return M
