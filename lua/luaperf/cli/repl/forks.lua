--- A host (measure/hosts.lua) whose workers are forks of the prompt, and so have its variables as they are.
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local greetings = require "luaperf.agent.greeting"
local hosts = require "luaperf.measure.hosts"
local serve = require "luaperf.agent.serve"
local tables = require "luaperf.util.tables"
local worker = require "luaperf.runtime.worker"

local M = {}

local HAS_THREADS = "this prompt has other threads, which the forks that measure would lack; "
  .. "use :stat, perf.bench(function() ... end), or a spec that starts them in its setup"

--- Requests for this many bytes are too large for the C library's lists of small blocks.
local LARGE_BLOCK_BYTES = 16 << 10

--- Frees the garbage that measuring has left in the prompt. The C library merges freed blocks only at the next
--- large request, which takes up to 100 µs, and would make an expression's first call seem slow.
local function settle_heap()
  collectgarbage()
  local _ = ("x"):rep(LARGE_BLOCK_BYTES)
end

--- Runs in the fork, and serves the prompt until it closes the channel.
---@param channel luaperf.Channel
---@param prompt_ends table<luaperf.Channel, true>
---@param contender luaperf.Contender
---@param new_benchmark fun(): luaperf.Benchmark
local function act_as_worker(channel, prompt_ends, contender, new_benchmark)
  -- A worker sees its channel close only once no process has the prompt's end of it.
  for prompt_end in pairs(prompt_ends) do
    prompt_end:close()
  end
  -- Otherwise every fork would draw the same numbers.
  math.randomseed(core.now(), core.pid())
  settle_heap()
  local benchmark = new_benchmark()
  channel:send(true, greetings.of_this_lua())
  serve.main_in_fork(channel, contender.case, contender.target, benchmark, core.end_fork)
end

--- Returns a host that forks this process for each worker. Raises if a fork would not be whole.
---@param new_benchmark fun(): luaperf.Benchmark Each fork calls it once.
---@return luaperf.Host
function M.host(new_benchmark)
  if core.has_threads() then
    error(HAS_THREADS, 0)
  end
  -- Otherwise each fork would run the finalizers of the prompt's garbage.
  collectgarbage()
  local kind = hosts.core_kind()
  local prompt_ends = {}

  local function start(contender, timeout_ns)
    local ours, theirs = errors.must(core.channel_pair())
    ---@cast theirs luaperf.Channel
    prompt_ends[ours] = true
    local process, message = core.fork()
    if process == false then
      -- No error may unwind the stack of a fork, which holds the prompt's `<close>` variables.
      pcall(act_as_worker, theirs, prompt_ends, contender, new_benchmark)
      core.end_fork(1)
    end
    theirs:close()
    if not process then
      ours:close()
      worker.fail("cannot fork the prompt: " .. message, contender)
    end
    local function locate()
      return contender.case.file .. ":1"
    end
    local options =
      { runtime = contender.runtime, timeout_ns = timeout_ns, contender = contender, locate = locate }
    local started = worker.greet(options, ours, process --[[@as luaperf.Process]])
    if kind then
      started:post("pin", table.unpack(kind.cpus))
    end
    return started
  end

  local host = tables.merge(hosts.processes(), { start = start, renews_by_restart = true })
  host.load = nil
  return host
end

return M
