--- Measures several cases at once. A lane is a fork of the tool that keeps to one core, with all the workers that it times.
---
--- A case that could disturb another, or be disturbed, is handed back to be measured alone.
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local programs = require "luaperf.agent.programs"
local signals = require "luaperf.util.signals"
local tables = require "luaperf.util.tables"
local temporary = require "luaperf.util.temporary"

local M = {}

--- How often the tool looks for an interrupt while it waits for its lanes.
local POLL_NS = 100000000

--- How long a lane gets to end its workers and to remove its files, if the tool itself fails.
local GRACE_NS = 3000000000

--- This error is raised in a lane to hand its case back.
local NEEDS_MACHINE = {}

--- Hands the case back if it is being measured in a lane. Only its first step may do so.
---@param job luaperf.Job
function M.need_machine(job)
  if job.host.is_lane then
    error(NEEDS_MACHINE)
  end
end

--- What a lane does. All of it runs in the lane, and each result must be plain data.
---@class luaperf.LaneWork
---@field start fun(index: integer): boolean Begins a case. It returns false after an interrupt.
---@field finish fun(): table<integer, any> Does all that is left of those cases, and returns their results.

--- Runs in a lane. It asks for cases until the tool has none left.
---@param channel luaperf.Channel
---@param work luaperf.LaneWork
local function serve(channel, work)
  local is_whole = true
  while is_whole do
    errors.must(channel:send("next"))
    local index, reason
    repeat
      index, reason = channel:receive()
    until index ~= nil or reason == "closed"
    if not index then
      break
    end
    local has_kept, result = pcall(work.start, index)
    if has_kept then
      is_whole = result
    elseif result ~= NEEDS_MACHINE then
      error(result, 0)
    end
  end
  for index, result in pairs(work.finish()) do
    errors.must(channel:send("result", index, result))
  end
  errors.must(channel:send("end", is_whole))
end

---@class luaperf.ToolLane
---@field channel luaperf.Channel
---@field process luaperf.Process

--- Forks a lane. Raises if that fails.
---@param cpu integer
---@param new_work fun(cpu: integer, say: fun(words: string)): luaperf.LaneWork
---@return luaperf.ToolLane
local function fork_lane(cpu, new_work)
  local ours, theirs = errors.must(core.channel_pair())
  ---@cast theirs luaperf.Channel
  local process, message = core.fork()
  if process == false then
    -- No error may unwind the stack of a fork, which holds the tool's `<close>` variables.
    local succeeded, problem = pcall(function()
      core.end_group_with_parent()
      core.catch_signal(signals.SIGINT)
      local function say(words)
        theirs:send("say", words)
      end
      serve(theirs, new_work(cpu, say))
    end)
    if not succeeded then
      theirs:send("error", tostring(problem))
    end
    temporary.remove_all()
    core.end_fork(0)
  end
  theirs:close()
  if not process then
    ours:close()
    errors.fail("cannot measure several cases at once: %s; try --jobs 1", message)
  end
  return { channel = ours, process = process }
end

--- Is the __close of the list of lanes. It interrupts those that still work, and returns once all have gone.
---@param lanes luaperf.ToolLane[]
local function close_lanes(lanes)
  for _, lane in ipairs(lanes) do
    lane.process:signal(signals.SIGINT)
    lane.channel:close()
  end
  local deadline_ns = core.now() + GRACE_NS
  for _, lane in ipairs(lanes) do
    lane.process:wait(deadline_ns)
    lane.process:close()
  end
end

--- What came of some lanes.
---@class luaperf.LaneOutcome
---@field results table<integer, any> By the index of the case. One that was handed back has none.
---@field is_whole boolean Nothing was interrupted.

--- What the tool is told as its lanes work.
---@class luaperf.LaneListener
---@field begins fun(index: integer)
---@field say fun(words: string)

--- Has lanes work through some cases. After an interrupt, they give what they have. Raises the error of any lane.
---@param indices integer[] Those of the cases.
---@param cpus integer[] One for each lane.
---@param new_work fun(cpu: integer, say: fun(words: string)): luaperf.LaneWork It is called in each lane.
---@param listener luaperf.LaneListener
---@return luaperf.LaneOutcome
function M.run(indices, cpus, new_work, listener)
  local lanes <close> = setmetatable({}, { __close = close_lanes })
  for i, cpu in ipairs(cpus) do
    lanes[i] = fork_lane(cpu, new_work)
  end
  local outcome = { results = {}, is_whole = true }
  local left = tables.join(indices)
  local has_ended = {}

  --- Acts on what a lane has sent. Returns false if nothing has come.
  local function hear(lane, kind, first, second)
    if kind == "next" then
      local index = outcome.is_whole and table.remove(left, 1)
      lane.channel:send(index or false)
      if index then
        listener.begins(index)
      end
    elseif kind == "say" then
      listener.say(first)
    elseif kind == "result" then
      outcome.results[first] = second
    elseif kind == "end" then
      has_ended[lane] = true
      outcome.is_whole = outcome.is_whole and first
    elseif kind == "error" then
      error(first, 0)
    elseif first == "closed" then
      local how, code = lane.process:wait(core.now() + GRACE_NS)
      errors.fail(
        "one of luaperf's own processes %s; try --jobs 1",
        how and programs.ending(how, code) or "hangs"
      )
    end
    return kind ~= nil
  end

  local has_passed_on = false
  local working = tables.join(lanes)
  while #working > 0 do
    core.wait_for_channels(tables.column(working, "channel"), core.now() + POLL_NS)
    local is_interrupted = not has_passed_on and not pcall(signals.check_interrupt)
    has_passed_on = has_passed_on or is_interrupted
    for _, lane in ipairs(working) do
      if is_interrupted then
        lane.process:signal(signals.SIGINT)
      end
      repeat
        local has_heard = hear(lane, lane.channel:receive(0))
      until has_ended[lane] or not has_heard
    end
    working = tables.filter(working, function(lane)
      return not has_ended[lane]
    end)
  end
  return outcome
end

return M
