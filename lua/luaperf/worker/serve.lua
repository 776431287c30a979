--- The main loop of a worker process. An order is a name and arguments; the answer is true and the
--- results, or false and a message, after which the worker tears down and exits.
local core = require "luaperf.core"
local fault = require "luaperf.worker.fault"
local spec = require "luaperf.worker.spec"
local subject = require "luaperf.worker.subject"

local M = {}

local SIGINT = 2

-- Kept from before the spec runs, which may replace any global.
local exit, pcall, xpcall, sethook = os.exit, pcall, xpcall, debug.sethook

---@type luaperf.Channel
local channel
---@type luaperf.Subject?
local current
---@type { file: string, line: integer?, lines: table?, target_lines: table? }
local place = { file = "?" }
local current_target, ballast

--- The orders that concern the process. All others are the subject's.
local orders = {}

---@param file string
---@param path string
---@param directories string[]
---@return any returned
---@return string source
local function load_spec(file, path, directories)
  place.file = file
  spec.search_first(directories)
  return spec.load(path, file)
end

--- Specs may name their files with math.random, so the two must not draw the same numbers.
---@param directory string?
function orders.split(directory)
  core.split(channel, directory)
  math.randomseed(core.now(), core.pid())
end

--- Lists a spec's cases, and the modules that it loads.
---@param file string
---@param path string
---@param directories string[]
---@param may_be_module boolean
---@return luaperf.Case[] cases
---@return table<string, string> required
function orders.describe(file, path, directories, may_be_module)
  local cases = require "luaperf.worker.cases"
  local returned, source = load_spec(file, path, directories)
  if may_be_module and cases.is_module(returned) then
    return {}, {}
  end
  return cases.of_spec(returned, file, source), spec.required()
end

orders.required = spec.required

---@param case luaperf.Case
---@param target string
---@param directories string[]
function orders.load(case, target, directories)
  place, current_target = case, target
  local benchmarks = load_spec(case.file, case.path, directories)
  for _, benchmark in ipairs(type(benchmarks) == "table" and benchmarks or {}) do
    if benchmark.name == case.benchmark and spec.body(benchmark, target) then
      current = subject.new(benchmark, case.params, target)
      return
    end
  end
  error(
    "the benchmark is not in the spec this time; a spec must return the same list whenever it is loaded",
    0
  )
end

--- Gives the heap a known start: `strings` more live objects, and no garbage from the setup.
---@param strings integer
function orders.ballast(strings)
  ballast = ballast or {}
  for i = 1, strings do
    ballast[i] = "ballast " .. i
  end
  if collectgarbage("isrunning") then
    collectgarbage()
    -- Before Lua 5.4.5, a full generational collection leaves the next one due at a stale time.
    collectgarbage("step")
    -- And after a heap has grown, collections are put off until one finds no more growth.
    collectgarbage("step")
  end
end

--- Where pinning is refused, the measurement is only noisier.
---@param cpu integer
function orders.pin(cpu)
  core.pin(cpu)
end

--- Lua tells the mode only by changing it, so this is for when the measuring is over.
---@return string
function orders.collector()
  if not collectgarbage("isrunning") then
    return "stopped"
  end
  local mode = collectgarbage("incremental") --[[@as "incremental"|"generational"]]
  collectgarbage(mode)
  return mode
end

---@param name string?
---@param ... any
---@return boolean more
local function obey(name, ...)
  if not name then
    return ... == "again"
  elseif orders[name] then
    channel:send(true, orders[name](...))
  else
    channel:send(true, assert(current)[name](current, ...))
  end
  return true
end

---@param problem any
---@return string
local function locate(problem)
  sethook()
  local step = current and current.step
  local line = step == "run" and place.target_lines[current_target] or step and place.lines[step]
  return fault.locate(problem, place.file, line or place.line or 1)
end

---@param message string? Nil if all went well.
local function leave(message)
  core.catch_signal(SIGINT, false)
  sethook()
  os.exit = exit
  if message then
    channel:send(false, message)
  end
  if current then
    pcall(current.teardown, current)
  end
end

--- Never returns.
---@param inherited luaperf.Channel
function M.main(inherited)
  core.end_group_with_parent()
  channel = inherited
  ---@diagnostic disable-next-line: duplicate-set-field
  os.exit = function(status)
    leave(locate(("called os.exit(%s)"):format(status == nil and "" or tostring(status))))
    exit(1)
  end
  local _, message = xpcall(function()
    core.catch_signal(SIGINT, true)
    repeat
    until not obey(channel:receive())
  end, locate)
  leave(message)
  exit(0, true)
end

return M
