--- Samples a running process, or a command that it starts, from outside. csrc/tool/attach/session.h says how. This
--- file looks the names up while the processes live, and accounts for all their time. It runs in the tool.
local attached_names = require "luaperf.runtime.attached_names"
local core = require "luaperf.core"
local diagnosis = require "luaperf.runtime.attach_diagnosis"
local fs = require "luaperf.util.fs"
local recordings = require "luaperf.profile.recording"
local signals = require "luaperf.util.signals"
local tables = require "luaperf.util.tables"
local warnings = require "luaperf.util.warnings"

local M = {}

--- A process may be gone in a few milliseconds, and its names with it. So new ones are looked for this often.
local POLL_NS = 2000000

--- Where no new process can come, the pauses grow with the attachment's age, up to this.
local MAX_POLL_NS = 20000000
local AGE_PER_POLL = 20

--- A process's names are looked up again after this share of its age, but never later than MAX_NAMING_PAUSE_NS.
local NAMING_PAUSE_SHARE = 0.25
local MAX_NAMING_PAUSE_NS = 2000000000

--- Looking names up takes at most one part in this many of the time, once a process has been named.
local NAMING_COST_FACTOR = 30

--- At the end, the names are looked up in this many processes of each program. Its workers have the same ones.
local MAX_NAMED_PER_ORIGIN = 4

--- The kernel counts a process's time in it by sampling, so that figure may be too low by this factor and this much.
local SYSTEM_TIME_FACTOR = 1.5
local SYSTEM_TIME_SLACK_NS = 10000000

--- A smaller share of the cost needs no word on why it has no stack.
local NOTABLE_SHARE = 0.02

--- The fields of luaperf.AttachFacts that add up over time.
local GROWING_FACTS = { "cpu_ns", "system_ns", "delay_ns", "unproven_ns", "unregistered" }

---@class luaperf.AttachOptions
---@field pid integer?
---@field children boolean?
---@field spares_root boolean? Samples only the descendants of `pid`.
---@field only_commands boolean? Of those, samples only the commands that it runs for a benchmark.
---@field mode ("cpu"|"wall")? The default is "cpu".
---@field rate integer
---@field native boolean?
---@field is_brief boolean? Looks the names up only at `finish`.
---@field keeps_last boolean? Keeps each thread's last stack, for `threads`.

---@class luaperf.Attachment
---@field session luaperf.AttachSession
---@field pid integer That of the process or of the command.
---@field options luaperf.AttachOptions
---@field command luaperf.Process? The one that it started.
---@field how ("exit"|"signal")? How that ended, once it has.
---@field code integer?
---@field signal integer? The last that asked this process to end.
---@field is_from_keyboard boolean? Whether that one came from the terminal, and so has reached a command too.
---@field package opened_ns integer
---@field private is_finished boolean?
---@field private names table<integer, string> By the keys of functions.
---@field private namings table<string, { first_ns: integer, next_ns: number }> By process and program.
---@field private beginnings table<integer, table> By origin, the fields that tell when and where that program started.
local Attachment = {}
Attachment.__index = Attachment

function Attachment:__close()
  self.session:close()
  if self.command then
    self.command:close()
  end
end

--- Attaches to a running process. It takes no samples before `attachment.session:start()`.
---@param options luaperf.AttachOptions
---@return luaperf.Attachment?
---@return string? message It has the cause and the remedy.
function M.open(options)
  local pid = assert(options.pid)
  local problem = diagnosis.before_attaching(pid, options)
  if problem then
    return nil, problem
  end
  local session, message, errno = core.attach({
    pid = pid,
    rate = options.rate,
    children = options.children,
    spares_root = options.spares_root,
    only_commands = options.only_commands,
    waits = options.mode == "wall",
    native = options.native,
    keeps_last = options.keeps_last,
  })
  if not session then
    return nil, diagnosis.refusal(pid, tostring(message), errno)
  end
  local attachment =
    { session = session, pid = pid, options = options, names = {}, namings = {}, beginnings = {} }
  attachment.opened_ns = core.now()
  return (setmetatable(attachment, Attachment))
end

--- Starts a command, and samples it and all its descendants from its first instruction. It outlives this process.
--- Until the attachment is closed, this process must start no other.
---@param argv string[]
---@param options luaperf.AttachOptions
---@param streams { stdin: luaperf.Stream, stdout: luaperf.Stream, stderr: luaperf.Stream }
---@return luaperf.Attachment?
---@return string? message
---@return integer? errno Only if it is the command that failed.
function M.launch(argv, options, streams)
  local attachment, problem =
    M.open(tables.merge(options, { pid = core.pid(), children = true, spares_root = true }))
  if not attachment then
    return nil, problem
  end
  core.take_signal(0)
  attachment.session:start()
  local command, message, errno = core.spawn(argv, tables.merge(streams, { goes_on = true }))
  if not command then
    attachment.session:close()
    return nil, message, errno
  end
  attachment.session:allow_many_threads()
  attachment.command = command
  attachment.pid = command:pid()
  return attachment
end

--- Returns when a process's oldest ancestor of the same program started, in clock ticks since the boot. A server often
--- loads its code before it forks.
---@param pid integer
---@return integer?
local function first_ancestors_ticks(pid)
  local program = core.real_path(("/proc/%d/exe"):format(pid))
  local first_ticks
  while program and core.real_path(("/proc/%d/exe"):format(pid)) == program do
    local fields = (fs.read(("/proc/%d/stat"):format(pid)) or ""):match(".*%) %a (.*)") or ""
    local parent, ticks = fields:match("^(%d+)" .. (" %S+"):rep(17) .. " (%d+)")
    first_ticks = tonumber(ticks) or first_ticks
    pid = math.tointeger(tonumber(parent)) or 0
  end
  return first_ticks
end

--- Returns the directory that a process started in, if its environment tells.
---@param pid integer
---@return string?
local function first_directory_of(pid)
  local environment = fs.read(("/proc/%d/environ"):format(pid)) or ""
  return ("\0" .. environment):match("\0PWD=(/[^\0]*)")
end

---@private
---@param process luaperf.AttachedProcess
function Attachment:look_up_names(process)
  local inspector <close> = self.session:inspect(process.pid, process.origin)
  for _, state in ipairs(process.states) do
    attached_names.add(self.names, inspector, state)
  end
  if not self.beginnings[process.origin] then
    local origin = self.session:origins()[process.origin]
    local earlier_ticks = origin.start_ticks - (first_ancestors_ticks(process.pid) or origin.start_ticks)
    self.beginnings[process.origin] = {
      started_ns = origin.started_ns - earlier_ticks * 10000000,
      directory = core.read_link(("/proc/%d/cwd"):format(process.pid)),
      first_directory = first_directory_of(process.pid),
    }
  end
end

--- Looks the names up in the process for which that is most overdue. Call it often while the sampling goes on.
function Attachment:poll()
  local now_ns = core.now()
  local namings = {}
  local count = 0
  local chosen, chosen_naming
  for _, process in ipairs(self.session:processes()) do
    if process.states[1] then
      local key = ("%d %d"):format(process.pid, process.origin)
      local naming = self.namings[key] or { first_ns = now_ns, next_ns = 0 }
      namings[key] = naming
      count = count + 1
      if naming.next_ns <= (chosen_naming and chosen_naming.next_ns or now_ns) then
        chosen, chosen_naming = process, naming
      end
    end
  end
  self.namings = namings
  if chosen then
    self:look_up_names(chosen)
    local age_ns = now_ns - chosen_naming.first_ns
    local share_ns = (core.now() - now_ns) * NAMING_COST_FACTOR * count
    local pause_ns =
      math.max(math.min(age_ns * NAMING_PAUSE_SHARE, MAX_NAMING_PAUSE_NS), math.min(share_ns, age_ns))
    chosen_naming.next_ns = core.now() + pause_ns
  end
end

--- Looks the names up now.
function Attachment:refresh_names()
  local counts = {}
  for _, process in ipairs(self.session:processes()) do
    if process.states[1] and (counts[process.origin] or 0) < MAX_NAMED_PER_ORIGIN then
      counts[process.origin] = (counts[process.origin] or 0) + 1
      self:look_up_names(process)
    end
  end
end

--- Returns whether all that is sampled has ended. For a command it also sets `how` and `code`.
---@return boolean
function Attachment:has_ended()
  if not self.command then
    return #self.session:processes() == 0
  end
  self.how, self.code = self.command:wait(0)
  return not core.reap_orphans(self.how and 0 or self.pid)
end

--- Waits until `is_over` says so, the deadline comes, or this process is asked to end. It passes no signal on.
---@param deadline_ns integer?
---@param is_over? fun(): any The default is `has_ended`.
---@return "over"|"deadline"|"signal"
function Attachment:wait(deadline_ns, is_over)
  while true do
    if self:has_ended() or (is_over and is_over()) then
      return "over"
    elseif core.now() >= (deadline_ns or math.maxinteger) then
      return "deadline"
    end
    if not self.is_finished and not self.options.is_brief then
      self:poll()
    end
    local aged_ns = self.options.children and 0 or (core.now() - self.opened_ns) // AGE_PER_POLL
    local pause_ns = math.min(math.max(aged_ns, POLL_NS), MAX_POLL_NS)
    local signal, is_from_keyboard =
      core.take_signal(math.min(core.now() + pause_ns, deadline_ns or math.maxinteger))
    if signals.STOP_REQUESTS[signal or 0] then
      self.signal = signal
      self.is_from_keyboard = is_from_keyboard
      return "signal"
    end
  end
end

--- Ends the sampling for good.
function Attachment:finish()
  self.is_finished = true
  self.session:finish()
  self:refresh_names()
end

--- Gives the CPU time that no sample stands for a row: the kernel's, where that is not sampled, or the unknown one.
--- The rest is mostly of processes that ended before their first sample.
---@param samples luaperf.Samples
---@param facts luaperf.AttachFacts
---@return number kernel_ns
local function add_unsampled_time(samples, facts)
  local weights = { [false] = 0, [true] = 0 }
  for _, sum in ipairs(samples.sums) do
    weights[sum.waiting] = weights[sum.waiting] + sum.weight
  end
  samples.cpu_ns = facts.cpu_ns
  samples.wall_ns = facts.cpu_ns + weights[true] + facts.delay_ns
  local gap_ns = math.max(facts.cpu_ns - weights[false], 0)
  local kernel_ns = 0
  if not facts.sees_kernel then
    local is_all_kernel = gap_ns <= facts.system_ns * SYSTEM_TIME_FACTOR + SYSTEM_TIME_SLACK_NS
    kernel_ns = facts.system_ns > 0 and is_all_kernel and gap_ns or facts.system_ns
  end
  if kernel_ns > 0 then
    table.insert(samples.functions, { kind = "kernel", key = 0 })
    table.insert(
      samples.sums,
      { weight = kernel_ns, samples = 0, waiting = false, frames = { #samples.functions } }
    )
  end
  if gap_ns > kernel_ns then
    table.insert(
      samples.sums,
      { weight = gap_ns - kernel_ns, samples = 0, waiting = false, kind = "unknown" }
    )
  end
  return kernel_ns
end

--- Returns the warnings that say what the samples could not show, and why.
---@param samples luaperf.Samples
---@param facts luaperf.AttachFacts
---@param kernel_ns number
---@return luaperf.Warning[]
local function warnings_of(samples, facts, kernel_ns)
  local found = {}
  local function warn_if(condition, code, values)
    found[#found + 1] = condition and warnings.new(code, values) or nil
  end
  local notable_ns = facts.cpu_ns * NOTABLE_SHARE
  warn_if(kernel_ns > notable_ns, "kernel_not_sampled")
  warn_if(facts.unproven_ns > notable_ns, "unproven_samples")
  warn_if(facts.unregistered * 1e9 / samples.rate > notable_ns, "interpreter_needs_registers")
  warn_if(facts.refusal, "process_not_followed", { reason = facts.refusal })
  local has_traces, lacks_collector = false, false
  for _, origin in ipairs(samples.origins) do
    has_traces = has_traces or origin.has_run_traces
    lacks_collector = lacks_collector or origin.lacks_collector
  end
  warn_if(has_traces, "compiled_lines")
  warn_if(lacks_collector, "collector_not_found")
  return found
end

--- Returns the samples so far, with their names and origins. Their weights account for all the time.
---@param since luaperf.AttachFacts? What an earlier call returned. The samples until then are left out.
---@param times { cpu_ns: integer, system_ns: integer }? For a caller that knows them better than /proc tells them.
---@return luaperf.Samples
---@return luaperf.AttachFacts totals
function Attachment:samples(since, times)
  local samples, totals = self.session:samples(since and since.sums)
  local facts = tables.merge(totals, times or {})
  for _, key in ipairs(GROWING_FACTS) do
    facts[key] = facts[key] - (since and since[key] or 0)
  end
  samples.names = self.names
  samples.origins = self.session:origins()
  for place, origin in ipairs(samples.origins) do
    local beginning = self.beginnings[place] or origin
    origin.started_ns = math.min(origin.started_ns, beginning.started_ns)
    origin.directory = beginning.directory
    origin.first_directory = beginning.first_directory
  end
  samples.warnings = warnings_of(samples, facts, add_unsampled_time(samples, facts))
  return samples, totals
end

--- Returns the recording so far. Its sources must be found before the attachment is closed.
---@return luaperf.ProfileRecording
function Attachment:recording()
  return recordings.of({ (self:samples()) })
end

--- Returns why no sample has shown any Lua code, with the remedy, or nil if one has.
---@return string?
function Attachment:why_no_lua()
  for _, origin in ipairs(self.session:origins()) do
    if origin.lua then
      return nil
    end
  end
  return diagnosis.without_lua(self)
end

return M
