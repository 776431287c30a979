--- The tool's handle on one worker process: starts it, gives it orders, and ends it.
--- agent/serve.lua is the other end, and lists the orders.
---
--- To split a worker is to fork it before it loads a spec; the copy is its sibling.
local core = require "luaperf.core"
local greetings = require "luaperf.agent.greeting"
local errors = require "luaperf.util.errors"
local interpreter = require "luaperf.runtime.interpreter"
local kinds = require "luaperf.runtime.kinds"
local programs = require "luaperf.agent.programs"
local signals = require "luaperf.util.signals"
local temporary = require "luaperf.util.temporary"

local M = {}

--- How long a worker gets to answer an interrupt, or to tear down after one.
local GRACE_NS = 1000000000

--- A worker that has not answered an interrupt after this long is taken to have caught it, and gets another.
local SECOND_INTERRUPT_NS = 250000000

--- How often a wait for a worker looks for Ctrl-C, and for the worker's death.
local POLL_NS = 100000000

--- How often it does so if it has other work to do meanwhile.
local BUSY_POLL_NS = 1000000

--- How long an interpreter gets to start and split. Ctrl-C waits for that, or else the sibling would be lost.
local SPLIT_NS = 10000000000

--- The error that is raised when the measured code, or its process, fails.
---@class luaperf.Failure
---@field message string
---@field contender luaperf.Contender?
local Failure = {
  __tostring = function(failure)
    return failure.message
  end,
}

--- Raises a luaperf.Failure.
---@param message string
---@param contender luaperf.Contender?
function M.fail(message, contender)
  error(setmetatable({ message = message, contender = contender }, Failure))
end

--- Raises the failure of a worker that did not start.
---@param options luaperf.WorkerOptions|luaperf.Worker
---@param cause string
---@param errno integer?
local function fail_to_start(options, cause, errno)
  local may_be_the_interpreter = options.runtime.is_default and not errors.is_out_of_descriptors(errno)
  local remedy = may_be_the_interpreter and "; LUAPERF_LUA may name an interpreter of " .. _VERSION or ""
  M.fail("cannot start a worker: " .. cause .. remedy, options.contender)
end

--- This message handler adds a traceback to a string, and leaves any other error value as it is.
---@param problem any
---@return any
local function add_traceback(problem)
  if type(problem) == "string" then
    return debug.traceback(problem, 2)
  end
  return problem
end

--- Calls a function, and catches a luaperf.Failure. Any other error is raised again, with its traceback.
---@param fn function
---@param ... any
---@return luaperf.Failure? failure
---@return any result The function's first result, if it did not fail.
function M.try(fn, ...)
  local succeeded, result = xpcall(fn, add_traceback, ...)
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
---@field runtime luaperf.Runtime
---@field scratch luaperf.TemporaryDirectory? That of a host.
---@field greeting luaperf.Greeting
---@field timeout_ns integer How long one order may take.
---@field contender luaperf.Contender?
---@field locate fun(order: luaperf.Order): string Returns the "file:line" to blame when the worker cannot say.
---@field pending luaperf.Order|"greeting"|nil The order that has no answer yet.
---@field meanwhile fun()? It is called about every millisecond of a wait for an answer.
---@field exit_limit_ns integer? How long its exit may take, once something has gone wrong.
local Worker = {}
Worker.__index = Worker

---@class luaperf.WorkerOptions
---@field runtime luaperf.Runtime
---@field timeout_ns integer
---@field locate fun(order: luaperf.Order): string
---@field contender luaperf.Contender?
---@field directory string? The worker's working directory. The default is this process's.
---@field output luaperf.Channel? Gets what the worker prints. The default is standard error.
---@field sibling_of luaperf.Worker? A worker of the runtime that has loaded no spec. If it can be, it is split.

--- Every worker loads these modules. Compiling them would be a seventh of its cost, so it gets their bytecode.
local COMMON_MODULES = { "serve", "subject", "fault", "spec", "counters", "source" }

local OWN_GREETING = greetings.of_this_lua()

---@type table<string, string>?
local compiled

--- Returns the bytecode of the common modules by name, or none if the worker's Lua cannot load this one's.
---@param greeting luaperf.Greeting
---@return table<string, string>
local function modules_for(greeting)
  if greeting.bytecode ~= OWN_GREETING.bytecode then
    return {}
  elseif not compiled then
    compiled = {}
    for _, short_name in ipairs(COMMON_MODULES) do
      local name = "luaperf.agent." .. short_name
      local path = package.searchpath(name, package.path)
      compiled[name] = path and string.dump(assert(loadfile(path)))
    end
  end
  return compiled
end

--- Starts a fresh process of the runtime.
---@param options luaperf.WorkerOptions
---@param scratch string?
---@return luaperf.Channel? channel
---@return luaperf.Process|string process The message, if there is no channel.
---@return integer? errno
local function spawn(options, scratch)
  local launch = interpreter.worker_launch(options.runtime, scratch)
  local is_written, reason = kinds.write_files(launch, scratch)
  if not is_written then
    return nil, reason --[[@as string]]
  end
  local ours, theirs, pair_errno = core.channel_pair()
  if not ours then
    return nil, tostring(theirs), pair_errno
  end
  local process, message, errno = core.spawn(launch.argv, {
    stdin = false,
    stdout = options.output or 2,
    stderr = options.output,
    channel = theirs,
    own_group = true,
    directory = options.directory,
    environment = interpreter.environment(options.runtime, launch.variables),
  })
  theirs:close()
  if not process then
    ours:close()
    return nil, tostring(message), errno
  end
  return ours, process
end

---@param options luaperf.WorkerOptions
---@param channel luaperf.Channel
---@param process luaperf.Process
---@param pending luaperf.Order|"greeting"
---@return luaperf.Worker
local function new_worker(options, channel, process, pending)
  return setmetatable({
    channel = channel,
    process = process,
    runtime = options.runtime,
    timeout_ns = options.timeout_ns,
    contender = options.contender,
    locate = options.locate,
    pending = pending,
  }, Worker)
end

--- Waits for the greeting of a process that has just started, and returns it as a worker.
---@param options luaperf.WorkerOptions
---@param channel luaperf.Channel
---@param process luaperf.Process
---@param scratch luaperf.TemporaryDirectory? The worker owns it from now on.
---@return luaperf.Worker
function M.greet(options, channel, process, scratch)
  local started = new_worker(options, channel, process, "greeting")
  started.scratch = scratch
  local greeted, greeting = pcall(started.await, started)
  if not greeted then
    started:close()
    error(greeting, 0)
  end
  started.greeting = greeting
  return started
end

--- Returns whether a worker can be split. Two copies of a host would share its event loop.
---@param original luaperf.Worker
---@return boolean
local function can_split(original)
  return original.greeting.may_fork
    and not kinds.get(original.runtime.kind).is_host
    and not interpreter.depends_on_directory(original.runtime)
end

--- Starts a worker, or raises a luaperf.Failure. It reads an empty input, and what it prints goes to standard
--- error. It has its own process group, so Ctrl-C reaches only the tool, and its children end with it.
---@param options luaperf.WorkerOptions
---@return luaperf.Worker
function M.start(options)
  local original = options.sibling_of
  -- The original may be in another version's directory, so the sibling is always told its own.
  local directory = original and (options.directory or core.real_path("."))
  if original and directory and can_split(original) then
    original:post("fork_sibling", directory)
    local channel, process = core.adopt_sibling(original.channel, core.now() + SPLIT_NS)
    if channel and process then
      -- The sibling is a copy that was made during the order, so it answers that order too.
      local sibling = new_worker(options, channel, process, "fork_sibling")
      sibling.greeting = original.greeting
      return sibling
    end
  end
  local scratch = kinds.get(options.runtime.kind).is_host and temporary.directory() or nil
  local channel, process, errno = spawn(options, scratch and scratch.path)
  if not channel then
    local _ <close> = scratch
    fail_to_start(options, process --[[@as string]], errno)
  end
  ---@cast channel -nil
  ---@cast process luaperf.Process
  local started = M.greet(options, channel, process, scratch)
  channel:send(modules_for(started.greeting))
  return started
end

--- Waits for the process to end, even if signals arrive meanwhile.
---@param deadline_ns integer
---@return "exit"|"signal"|nil how Nil if it still runs at the deadline.
---@return integer code
function Worker:wait(deadline_ns)
  local how, code
  repeat
    how, code = self.process:wait(deadline_ns)
  until how or core.now() >= deadline_ns
  return how, code
end

--- Receives an answer, even if signals arrive meanwhile.
---@param channel luaperf.Channel
---@param deadline_ns integer
---@return boolean? succeeded Nil if nothing came.
---@return any first_result The reason, if nothing came.
local function receive_until(channel, deadline_ns)
  while true do
    local succeeded, first_result = channel:receive(deadline_ns)
    if succeeded ~= nil or first_result == "closed" or core.now() >= deadline_ns then
      return succeeded, first_result
    end
  end
end

--- Stops the pending order. The measured code can catch a first interrupt with pcall, but not a second.
---@return string? message The error that ended the order, with its place in the spec.
function Worker:interrupt()
  local started_ns = core.now()
  self.process:signal(signals.SIGINT)
  local succeeded, message = receive_until(self.channel, started_ns + SECOND_INTERRUPT_NS)
  if succeeded == nil and message ~= "closed" then
    self.process:signal(signals.SIGINT)
    succeeded, message = receive_until(self.channel, started_ns + GRACE_NS)
  end
  self.pending = nil
  -- A worker that does not even answer an interrupt will not tear down either.
  self.exit_limit_ns = succeeded == nil and 0 or GRACE_NS
  return succeeded == false and message or nil
end

--- Raises the failure for an order that took too long. It first interrupts the code, to learn where it is stuck.
function Worker:fail_with_timeout()
  local number = require "luaperf.util.number"
  local where = self.locate(self.pending --[[@as luaperf.Order]])
  local message = self:interrupt()
  if message then
    where = message:match("^(.-:%d+): ") or where
  end
  local limit = number.quantity(self.timeout_ns, "ns")
  M.fail(("%s: timed out after %s; if it needs longer, raise --timeout"):format(where, limit), self.contender)
end

--- Raises the failure for a worker that ended, or closed its channel, during an order.
function Worker:fail_with_death()
  local how, code = self:wait(core.now() + GRACE_NS)
  local ending = how and programs.ending(how, code) or "closed luaperf's channel"
  local order = self.pending
  self.pending = nil
  self.exit_limit_ns = 0
  if order == "greeting" then
    fail_to_start(self, "the interpreter " .. ending)
  end
  local where = self.locate(order --[[@as luaperf.Order]])
  M.fail(("%s: the process %s"):format(where, ending), self.contender)
end

--- Receives what comes within a short time.
---@param deadline_ns integer
---@return boolean? succeeded Nil if nothing came.
---@return any ... The results, or the reason why nothing came.
function Worker:receive_briefly(deadline_ns)
  if self.meanwhile then
    self.meanwhile()
  end
  local pause_ns = self.meanwhile and BUSY_POLL_NS or POLL_NS
  return self.channel:receive(math.min(deadline_ns, core.now() + pause_ns))
end

--- Returns the results in what the channel received, or receives again if nothing came. It calls itself
--- instead of looping, so that any number of results can pass through without a table.
---@param deadline_ns integer
---@param succeeded boolean? Nil if nothing came; the next argument is then the reason.
---@param ... any
---@return any ...
function Worker:handle_answer(deadline_ns, succeeded, ...)
  if succeeded ~= nil then
    self.pending = nil
    if not succeeded then
      M.fail(..., self.contender)
    end
    return ...
  end
  signals.check_interrupt()
  local reason = ...
  if reason == "closed" or self.process:wait(0) then
    self:fail_with_death()
  elseif core.now() >= deadline_ns then
    self:fail_with_timeout()
  end
  return self:handle_answer(deadline_ns, self:receive_briefly(deadline_ns))
end

--- Waits for the answer to the last order, and raises a luaperf.Failure if there is no good one.
---@return any ...
function Worker:await()
  local deadline_ns = core.now() + self.timeout_ns
  return self:handle_answer(deadline_ns, self:receive_briefly(deadline_ns))
end

--- Gives an order without waiting. The next order waits for it, and drops its results.
---@param order luaperf.Order
---@param ... any
function Worker:post(order, ...)
  if self.pending then
    self:await()
  end
  signals.check_interrupt()
  self.pending = order
  self.channel:send(order, ...)
end

--- Gives an order, and returns its results.
---@param order luaperf.Order
---@param ... any
---@return any ...
function Worker:call(order, ...)
  self:post(order, ...)
  return self:await()
end

--- Lets the worker begin its teardown and exit. An order that it is still working on is interrupted.
function Worker:dismiss()
  if self.pending then
    self:interrupt()
  end
  self.channel:close()
end

--- Returns how long a worker may take to exit. Ctrl-C shortens that, even during the wait.
---@param worker luaperf.Worker
---@return integer ns
local function exit_limit(worker)
  if worker.exit_limit_ns then
    return worker.exit_limit_ns
  end
  return core.caught_signal() and GRACE_NS or worker.timeout_ns
end

--- Returns once the worker, and all that it started, is gone. One that takes too long to exit is killed.
function Worker:close()
  self:dismiss()
  local started_ns = core.now()
  repeat
    local deadline_ns = started_ns + exit_limit(self)
    local has_ended = self.process:wait(math.min(deadline_ns, core.now() + POLL_NS))
  until has_ended or core.now() >= deadline_ns
  self.process:close()
  if self.scratch then
    self.scratch:close()
  end
end
Worker.__close = Worker.close

return M
