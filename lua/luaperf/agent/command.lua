--- The kind of subject that runs a command from the agent. Each call is one run of it, counted with its threads and
--- children.
local Subject = require("luaperf.agent.subject").Subject
local agent_counters = require "luaperf.agent.counters"
local check = require "luaperf.agent.check"
local core = require "luaperf.agent.core"
local programs = require "luaperf.agent.programs"

local M = {}

--- The error for a command that fails ends with this many lines of its output.
local LAST_LINES = 20

--- A result file is sent to the tool, so it must fit in a message of the channel.
local MAX_RESULT_FILE_MIB = 128
local EFBIG = 27

--- The events that a command's resource usage also tells; see getrusage(2). That needs no permission, so it
--- serves when there is no counter.
local IN_USAGE = { ["task-clock"] = true, ["page-faults"] = true, ["context-switches"] = true }

--- What a command wrote to its `result_file` in one run. The tool reads the metrics from it.
---@class luaperf.ResultFile
---@field path string
---@field bytes string

--- Says that a command left processes running, and what is known of the cause.
---@class luaperf.LeftRunning
---@field has_bash_redirect boolean The command is a line for sh with `&>`, which sh may read as `&` and then `>`.

---@class luaperf.Invocation
---@field argv string[]
---@field result_file string?

---@class luaperf.CommandSubject: luaperf.Subject
---@field invocation luaperf.Invocation? The first batch works it out, because it may depend on the state.
---@field command_counters luaperf.Counters? The counters of the latest run.
---@field countable luaperf.Event[] The selected events for which a counter could be opened.
---@field from_usage table<string, true> The events that are taken from the resource usage.
local CommandSubject = setmetatable({}, Subject)
CommandSubject.__index = CommandSubject

--- Returns a subject that runs a command.
---@param fields table The fields that every subject has. It becomes the subject.
---@return luaperf.CommandSubject
function M.new(fields)
  fields.countable = {}
  fields.from_usage = {}
  return setmetatable(fields, CommandSubject)
end

--- Returns whether a value can be a program and its arguments.
---@param value any
---@return boolean
function M.is_argv(value)
  if not check.is_list(value) or #value == 0 then
    return false
  end
  for _, word in ipairs(value) do
    local is_c_string = type(word) == "string" and not word:find("\0", 1, true)
    local is_finite_number = type(word) == "number" and math.abs(word) < math.huge
    if not is_c_string and not is_finite_number then
      return false
    end
  end
  return true
end

--- Returns the value of a field that may be given as a function of the params and the state.
---@param subject luaperf.Subject
---@param name string
---@param given any
---@param rule luaperf.Rule What such a function must return.
---@return any
local function evaluate(subject, name, given, rule)
  if type(given) ~= "function" then
    return given
  end
  local value = given(subject.params, subject.state)
  check.value(value, rule, ("what '%s' returns"):format(name))
  return value
end

--- Returns the command's arguments and result file, calling the spec's functions for them if it has any.
---@param subject luaperf.Subject
---@return luaperf.Invocation
local function invocation_of(subject)
  local body = subject.body
  local string_rule = check.of_type("string")
  local words = evaluate(subject, "command", body.command, { "a list of strings", M.is_argv })
  if not words then
    words = { "sh", "-c", evaluate(subject, "shell", body.shell, string_rule) }
  end
  local argv = {}
  for i, word in ipairs(words) do
    argv[i] = type(word) == "number" and core.number_text(word) or word
  end
  local result_file = body.result_file or subject.benchmark.result_file
  return { argv = argv, result_file = evaluate(subject, "result_file", result_file, string_rule) }
end

--- Gives the subject other counters. The old ones are closed only now, because the kernel is slow to let go of an
--- event altogether.
---@param subject luaperf.CommandSubject
---@param counters luaperf.Counters?
local function replace_counters(subject, counters)
  if subject.command_counters then
    subject.command_counters:close()
  end
  subject.command_counters = counters
end

--- Chooses what the next runs count. The CPU time always comes from the resource usage if no counter has it.
---@param events luaperf.Event[]
---@return luaperf.Opened[] outcomes
function CommandSubject:select_events(events)
  local counters, outcomes = agent_counters.open(events, agent_counters.COMMANDS)
  replace_counters(self, counters)
  self.countable = {}
  self.from_usage = { ["task-clock"] = true }
  for slot, event in ipairs(events) do
    if not outcomes[slot].obstacle then
      table.insert(self.countable, event)
      self.from_usage[event.name] = nil
    elseif IN_USAGE[event.name] then
      self.from_usage[event.name] = true
      outcomes[slot] = { source = "none" }
    end
  end
  -- The reference workload is timed in this process, and needs counters here even if they count nothing.
  Subject.select_events(self, {})
  return outcomes
end

--- Nothing is subtracted from a command's figures.
---@return luaperf.Calibration
function CommandSubject.calibrate()
  return { window_ns = 0, window = {}, call_ns = 0 }
end

---@return integer elapsed_ns
function CommandSubject:teardown()
  replace_counters(self, nil)
  return Subject.teardown(self)
end

--- Opens new counters, because a set serves for only one run. The kernel may hand a child the parent's own
--- copy of them, whose start-on-exec is then used up, so that every later child would count 0.
---@param subject luaperf.CommandSubject
local function reopen_counters(subject)
  local counters, outcomes = agent_counters.open(subject.countable, agent_counters.COMMANDS)
  replace_counters(subject, counters)
  for slot, opened in ipairs(outcomes) do
    if opened.obstacle then
      error(("cannot count %s any more: %s"):format(subject.countable[slot].name, opened.message), 0)
    end
  end
end

--- Returns the end of a failed command's output, as the end of a message.
---@param output string
---@return string
local function last_output(output)
  local lines = {}
  for line in output:gmatch("[^\r\n]+") do
    table.insert(lines, line)
  end
  if #lines == 0 then
    return ""
  end
  return "; its last output:\n" .. table.concat(lines, "\n", math.max(#lines - LAST_LINES + 1, 1))
end

--- Runs the command once. Raises unless it exits with status 0.
---@param program string? The path of the program, or nil if it was not found.
---@param argv string[]
---@return luaperf.CommandRun
local function run_once(program, argv)
  if not program then
    error(argv[1] .. " is not on PATH", 0)
  end
  local run, how, code = core.run_command(program, argv)
  if not run then
    error("cannot run " .. how, 0)
  elseif how ~= "exit" or code ~= 0 then
    error(("%s %s%s"):format(argv[1], programs.ending(how, code), last_output(run.output)), 0)
  end
  return run
end

--- Adds what one run counted to the totals of a batch.
---@param subject luaperf.CommandSubject
---@param run luaperf.CommandRun
---@param counts table<string, integer>
---@param coverage table<string, number> Keeps the lowest share of any run.
local function add_counts(subject, run, counts, coverage)
  local counted = assert(subject.command_counters:read())
  for name in pairs(counted) do
    coverage[name] = math.min(coverage[name] or 1, agent_counters.coverage(counted, name))
  end
  counted["peak-memory"] = run.peak_bytes
  for name in pairs(subject.from_usage) do
    counted[name] = run[name]
  end
  for name, count in pairs(counted) do
    counts[name] = (counts[name] or 0) + count
  end
end

---@param path string
---@return luaperf.ResultFile
local function read_result_file(path)
  if not core.file_kind(path) then
    error("the command did not write its result_file, " .. path, 0)
  end
  local bytes, message, errno = core.read_file(path, MAX_RESULT_FILE_MIB * 1024 * 1024)
  if errno == EFBIG then
    error(("%s: larger than the limit of %d MiB"):format(path, MAX_RESULT_FILE_MIB), 0)
  end
  return { path = path, bytes = bytes or error(message, 0) }
end

--- Returns what is known of why a command left processes running.
---@param argv string[]
---@return luaperf.LeftRunning
local function left_running(argv)
  local name = argv[1]:match("[^/]*$")
  local is_sh = name == "sh" or name == "dash"
  return { has_bash_redirect = is_sh and table.concat(argv, " "):find("&>", 1, true) ~= nil }
end

--- Runs the command `calls` times. Preemption and the Lua heap do not apply to it, and are given as 0.
---@param calls integer
function CommandSubject:batch(calls)
  local started_ns = core.now()
  self.step = "run"
  self.invocation = self.invocation or invocation_of(self)
  local argv = self.invocation.argv
  local result_file = self.invocation.result_file
  local program = argv[1]:find("/") and argv[1] or programs.find(argv[1])
  local wall_ns = 0
  local counts = {}
  local coverage = {}
  local details = { result_files = {}, system_ns = 0, peak_is_upper_bound = false }
  for _ = 1, calls do
    if self.benchmark.prepare then
      self.benchmark.prepare(self.state)
    end
    if result_file then
      os.remove(result_file)
    end
    reopen_counters(self)
    local run = run_once(program, argv)
    wall_ns = wall_ns + run.wall_ns
    details.system_ns = details.system_ns + run.system_ns
    if run.voluntary_switches > 1 then
      self.waited_ns = self.waited_ns + math.max(run.wall_ns - run["task-clock"], 0)
    end
    add_counts(self, run, counts, coverage)
    if result_file then
      table.insert(details.result_files, read_result_file(result_file))
    end
    -- A child's peak starts from the memory of the process that started it, so a lower one cannot be seen.
    if run.peak_bytes <= run.floor_bytes then
      details.peak_is_upper_bound = true
    end
    if run.left_running then
      details.left_running = left_running(argv)
    end
    self.result = { output = run.output }
  end
  return wall_ns, 0, core.now() - started_ns, 0, counts, coverage, 0, false, details
end

return M
