--- Samples the commands of a profiling pass from outside, while its workers run them just as they do for the timing.
--- It runs in the tool.
local attach = require "luaperf.runtime.attach"
local recordings = require "luaperf.profile.recording"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"
local worker = require "luaperf.runtime.worker"

local M = {}

--- Each run's samples fall at the same CPU times after its start. So they are close together even for a short command,
--- and each team draws its own rate from this range.
local LEAST_RATE = 2000
local MOST_RATE = 3000

--- Reading names costs some samples. It begins at a random time up to this after a command's start, so that they are
--- not those of the same function in every run.
local MAX_NAMING_DELAY_NS = 8e6

--- A command waits if it is off the CPU for more than this share of its time.
local WAITING_SHARE = 0.05

--- After this many samples without any Lua, no more teams are started.
local SAMPLES_TO_GIVE_UP = 200

local MAX_NAMED_PROGRAMS = 3

--- The key of the row for elapsed time in which no sampled thread ran, or waited in Lua. No real function has it.
local OTHER_WAITS = -1

--- What all the teams of a pass have found.
---@class luaperf.ProfiledCommands
---@field recordings luaperf.ProfileRecording[]
---@field programs table<string, boolean> By the path of each program that ran, whether it was seen to run Lua.
---@field read_samples integer How many samples had a stack.
---@field refusal string? Why some process could not be read.
local Commands = {}
Commands.__index = Commands

--- The times of one worker's runs, as the kernel reported them at the end of each.
---@class luaperf.CommandTimes
---@field wall_ns integer
---@field cpu_ns integer
---@field system_ns integer

---@class luaperf.CommandRecorder: luaperf.TeamRecorder
---@field commands luaperf.ProfiledCommands
---@field team luaperf.Team
---@field attachments luaperf.Attachment[] By contender.
---@field times luaperf.CommandTimes[]
local Recorder = {}
Recorder.__index = Recorder

--- Returns whether a command leaves the CPU of its own accord, and was notably off it in every run. A wrapper that only
--- waits for its child does the first, and on a busy machine any command does the second.
---@param entry luaperf.Entry
---@return boolean
function M.waits(entry)
  for _, row in ipairs(entry.results) do
    if (row["task-clock"] or 0) >= (1 - WAITING_SHARE) * row.runtime then
      return false
    end
  end
  return assert(entry.call_facts).waits
end

---@return luaperf.ProfiledCommands
function M.new()
  return setmetatable({ recordings = {}, programs = {}, read_samples = 0 }, Commands)
end

--- Raises unless some sample has shown Lua.
function Commands:require_lua()
  local names = {}
  for path, has_lua in pairs(self.programs) do
    if has_lua then
      return
    end
    names[text.printable(path:match("[^/]*$"))] = true
  end
  if self.refusal then
    worker.fail(("a process of the command could not be read: %s"):format(self.refusal))
  elseif not next(names) then
    worker.fail("the command ended before any sample showed Lua in it")
  end
  local programs = text.some_of(text.keys(names), MAX_NAMED_PROGRAMS)
  worker.fail(("no sample showed any Lua in the command, which ran %s"):format(programs))
end

--- Returns what a function is known by in the recordings of all teams, or nil if it has no stored name.
---@param fn luaperf.RecordedFunction
---@return string|integer|nil
local function identity_of(fn)
  if fn.kind == "lua" then
    return ("%d %d %d %s"):format(fn.digest, fn.line, fn.last_line, fn.chunk)
  end
  return fn.kind == "c" and fn.key or nil
end

--- Gives each function one name in all the recordings so far, in place. A short process may end before its names are
--- read, and a function with two names would be two rows. Raises if there was no Lua at all.
function Commands:conclude()
  self:require_lua()
  local named = {}
  local names = {}
  for _, recording in ipairs(self.recordings) do
    for _, fn in ipairs(recording.functions) do
      local identity = identity_of(fn)
      if identity then
        named[fn] = identity
        names[identity] = names[identity] or fn.stored_name
      end
    end
  end
  for fn, identity in pairs(named) do
    fn.stored_name = names[identity]
  end
end

--- Attaches to the workers of a team. Raises if the mode or the system does not allow that.
---@param team luaperf.Team
---@param sampling luaperf.SamplerOptions Its `rate` is not used.
---@return luaperf.TeamRecorder
function Commands:record(team, sampling)
  local mode = sampling.mode or "cpu"
  if mode ~= "cpu" and mode ~= "wall" then
    worker.fail(
      ("a command is sampled from outside, where the mode %s cannot see its allocations; "):format(mode)
        .. ("use `luaperf profile --mode %s` on its script"):format(mode)
    )
  end
  local recorder = setmetatable({ commands = self, team = team, attachments = {}, times = {} }, Recorder)
  local rate = LEAST_RATE + math.floor(team.host.random() * (MOST_RATE - LEAST_RATE))
  for i, member in ipairs(team.workers) do
    local attachment, problem = attach.open({
      pid = member.process:pid(),
      children = true,
      spares_root = true,
      only_commands = true,
      mode = mode --[[@as "cpu"|"wall"]],
      rate = rate,
      native = sampling.native,
    })
    if not attachment then
      recorder:close()
      worker.fail(tostring(problem))
    end
    recorder.attachments[i] = attachment
    recorder.times[i] = { wall_ns = 0, cpu_ns = 0, system_ns = 0 }
  end
  return recorder
end

--- Returns a function that reads names during one turn. They can be read only while a process lives.
---@param attachment luaperf.Attachment
---@param host luaperf.Host
---@return fun()
local function name_reader(attachment, host)
  local first_ns
  return function()
    if not first_ns and attachment.session:processes()[1] then
      first_ns = host.now() + host.random() * MAX_NAMING_DELAY_NS
    end
    if first_ns and host.now() >= first_ns then
      attachment:poll()
    end
  end
end

function Recorder:run(i, calls)
  local attachment = self.attachments[i]
  local member = self.team.workers[i]
  member.meanwhile = name_reader(attachment, self.team.host)
  attachment.session:start()
  local batch = self.team:batch(i, calls)
  attachment.session:stop()
  member.meanwhile = nil
  local times = self.times[i]
  times.wall_ns = times.wall_ns + batch.wall_ns
  times.cpu_ns = times.cpu_ns + batch.counts["task-clock"]
  times.system_ns = times.system_ns + batch.system_ns
end

--- Gives the elapsed time that the samples do not account for a row, such as that of a wrapper's `sleep`. Otherwise it
--- would be shared out over the functions.
---@param samples luaperf.Samples
---@param wall_ns integer
local function add_other_waits(samples, wall_ns)
  local rest_ns = wall_ns - samples.wall_ns
  if rest_ns > 0 then
    table.insert(samples.functions, { kind = "c", key = OTHER_WAITS })
    table.insert(
      samples.sums,
      { weight = rest_ns, samples = 0, waiting = true, frames = { #samples.functions } }
    )
    samples.names[OTHER_WAITS] = "(other waits)"
    samples.wall_ns = wall_ns
  end
end

--- Notes what one worker's samples have shown, and returns their recording.
---@param samples luaperf.Samples
---@return luaperf.ProfileRecording
function Commands:add(samples)
  for _, origin in ipairs(samples.origins) do
    self.programs[origin.program] = self.programs[origin.program] or origin.lua ~= nil
    -- The descriptor is closed with its attachment, long before the sources are read.
    origin.root = nil
  end
  for _, sum in ipairs(samples.sums) do
    self.read_samples = self.read_samples + (sum.frames and sum.samples or 0)
  end
  -- The remedy of this warning is a rate, which the user cannot choose here. Another gives the unknown share.
  samples.warnings = tables.filter(samples.warnings, function(warning)
    return warning.code ~= "unproven_samples"
  end)
  local recording = recordings.of({ samples })
  table.insert(self.recordings, recording)
  return recording
end

function Recorder:finish()
  local commands = self.commands
  local all = {}
  for i, attachment in ipairs(self.attachments) do
    attachment:finish()
    local _, facts = attachment.session:samples()
    commands.refusal = commands.refusal or facts.refusal
    local samples = attachment:samples(nil, self.times[i])
    if samples.mode == "wall" then
      add_other_waits(samples, self.times[i].wall_ns)
    end
    all[i] = commands:add(samples)
  end
  if commands.read_samples >= SAMPLES_TO_GIVE_UP then
    commands:require_lua()
  end
  return all
end

--- The last attachment is closed first, because each puts the limit on descriptors back to what it found.
function Recorder:close()
  for i = #self.attachments, 1, -1 do
    self.team.workers[i].meanwhile = nil
    self.attachments[i].session:close()
  end
end
Recorder.__close = Recorder.close

return M
