--- Where measuring happens: in fresh processes, or in this one. The policy sees only a Host, so
--- that it can be tested against a simulated one.
local application = require "luaperf.util.application"
local core = require "luaperf.core"
local fault = require "luaperf.worker.fault"
local fs = require "luaperf.util.fs"
local random = require "luaperf.util.random"
local spec = require "luaperf.worker.spec"
local worker = require "luaperf.bench.worker_process"

local M = {}

--- One of the things that are measured side by side.
---@class luaperf.Contender
---@field case luaperf.Case
---@field target string
---@field side "base"|"head"?
---@field directory string? The working directory of its processes.
---@field modules string[]? Where its `require` looks first; by default, beside the spec and in the project.

---@class luaperf.Host
---@field now fun(): integer
---@field random luaperf.Random
---@field cpu fun(): integer The CPU for the next processes.
---@field start fun(contender: luaperf.Contender, timeout_ns: integer, model: luaperf.Worker?): luaperf.Worker
---@field load (fun(worker: luaperf.Worker))? Has it load its spec, after which it is no model.
---@field follow (fun(cpu: integer): any)? Keeps the coordinator on a CPU until the result is closed.
---@field single boolean? There is only one process, and it is not ours to adjust.

local STEPS = { setup = "setup", check = "check", conclude = "check", teardown = "teardown" }

---@param contender luaperf.Contender
---@param step string?
---@return integer
local function line_of(contender, step)
  local case = contender.case
  return step == "run" and case.target_lines[contender.target] or case.lines[step] or case.line
end

---@return luaperf.Host
function M.processes()
  -- Waking another CPU for each turn takes three times as long; but a host's affinity is its own.
  local host = {
    now = core.now,
    random = random.new(),
    cpu = core.current_cpu,
    follow = application.own_process and core.pin,
  }
  function host.start(contender, timeout_ns, model)
    local case = contender.case
    return worker.start({
      model = model,
      timeout_ns = timeout_ns,
      contender = contender,
      directory = contender.directory,
      locate = function(order)
        return ("%s:%d"):format(case.file, line_of(contender, order == "batch" and "run" or STEPS[order]))
      end,
    })
  end
  function host.load(started)
    local contender = assert(started.contender)
    local case = contender.case
    started:post(
      "load",
      case,
      contender.target,
      contender.modules or { fs.directory_of(case.path), table.unpack(spec.PROJECT_DIRECTORIES) }
    )
  end
  return host
end

--- Stands in for a worker, with a subject in this process.
---@param contender luaperf.Contender
---@param subject luaperf.Subject
---@return table worker
local function stand_in(contender, subject)
  local function locate(problem)
    return fault.locate(problem, contender.case.file, line_of(contender, subject.step))
  end
  local function answer(succeeded, ...)
    if not succeeded then
      worker.fail(..., contender)
    end
    return ...
  end
  local function nothing() end
  local function call(_, order, ...)
    -- One process has one setup and one teardown, however many workers it plays.
    if not subject[order] or order == "teardown" or order == "setup" and subject.state ~= nil then
      return 0
    end
    return answer(xpcall(subject[order], locate, subject, ...))
  end
  return { call = call, post = call, dismiss = nothing, close = nothing }
end

--- Close it to run the teardowns; `failures` then has those that raised.
---@param benchmark luaperf.Benchmark
---@param failures table<string, string> By target.
---@return luaperf.Host
function M.this_process(benchmark, failures)
  local subjects = {}
  local host = { now = core.now, random = random.new(), cpu = core.current_cpu, single = true }
  function host.start(contender)
    subjects[contender] = subjects[contender]
      or require("luaperf.worker.subject").new(benchmark, contender.case.params, contender.target)
    return stand_in(contender, subjects[contender])
  end
  return setmetatable(host, {
    __close = function()
      for contender, subject in pairs(subjects) do
        local succeeded, problem = xpcall(subject.teardown, function(raised)
          return fault.locate(raised, contender.case.file, line_of(contender, "teardown"))
        end, subject)
        failures[contender.target] = not succeeded and problem or nil
      end
    end,
  })
end

return M
