--- Makes a subject run a command, in place of a function.
local check = require "luaperf.util.check"
local core = require "luaperf.core"
local counting = require "luaperf.counters"
local errors = require "luaperf.util.errors"
local open = require "luaperf.counters.open"
local scopes = require "luaperf.counters.scope"
local subprocess = require "luaperf.util.subprocess"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"

local M = {}

local PEAK, LAST_LINES = "peak-memory", 20

--- What a command's rusage tells with no permission, for when there is no counter.
local FROM_USAGE = { ["task-clock"] = true, ["page-faults"] = true, ["context-switches"] = true }

---@param value any
---@return boolean
function M.is_argv(value)
  for _, word in ipairs(tables.is_list(value) and value or { false }) do
    if type(word) ~= "number" and (type(word) ~= "string" or word:find("\0", 1, true)) then
      return false
    end
  end
  return value[1] ~= nil
end

--- The events in a command's entry.
---@param settings luaperf.Settings
---@param missing table<string, string> Gains those of the Lua VM, if the user asked for them.
---@return luaperf.Event[]
function M.reported(settings, missing)
  local events = { { name = PEAK, unit = "bytes" }, { name = "task-clock", unit = "ns" } }
  for _, event in ipairs(settings.events) do
    events[#events + 1] = not event.source and event or nil
    missing[event.name] = event.source and settings.events_named and "a command has no Lua VM of ours"
      or missing[event.name]
  end
  return events
end

---@param subject luaperf.Subject
---@param body luaperf.Body
---@return string[] argv
---@return string? result_file
local function settle(subject, body)
  ---@type table<string, any>
  local given = {
    command = body.command,
    shell = body.shell,
    result_file = body.result_file or subject.benchmark.result_file,
  }
  for key, value in pairs(given) do
    if type(value) == "function" then
      given[key] = value(subject.params, subject.state)
      local rule = key == "command" and { "a list of strings", M.is_argv } or check.of_type("string")
      check.value(given[key], rule, ("what '%s' returns"):format(key))
    end
  end
  local argv = {}
  for i, word in ipairs(given.command or { "sh", "-c", given.shell }) do
    argv[i] = type(word) == "number" and core.json(math.tointeger(word) or word) or word
  end
  return argv, given.result_file
end

---@param argv string[]
---@param ending string
---@param output string
local function fail(argv, ending, output)
  local lines = {}
  for line in output:gmatch("[^\r\n]+") do
    lines[#lines + 1] = line
  end
  local last = table.concat(lines, "\n", math.max(#lines - LAST_LINES + 1, 1))
  errors.fail("%s %s%s", argv[1], ending, lines[1] and "; its last output:\n" .. last or "")
end

--- Adds the mean of each metric in the file. The time in it is the command's own idea of it.
---@param own table<string, number>
---@param path string
---@param counts table<string, number> Names that are taken.
local function add_results(own, path, counts)
  if not core.file_kind(path) then
    errors.fail("the command did not write its result_file, %s", path)
  end
  local entries = require("luaperf.results.load").run(path).benchmarks
  if #entries ~= 1 or entries[1].error then
    errors.fail("%s must hold the results of one benchmark", path)
  end
  for metric, estimate in pairs(entries[1].summary) do
    local name = (metric == "runtime" or counts[metric] or summary.EVIDENCE[metric]) and "own-" .. metric
      or metric
    own[name] = (own[name] or 0) + estimate.value
  end
end

--- Counters serve for one run. The kernel may hand a child the parent's own copy of them, whose
--- start-on-exec is then used up: every later child would count 0.
---@param old luaperf.Counters Closed last, because the kernel is slow to let go of an event altogether.
---@param events luaperf.Event[] Those that could be opened before.
---@return luaperf.Counters
local function renew(old, events)
  local _ <close> = old
  return (errors.must(counting.vet(true, open.some(events, scopes.COMMANDS))))
end

---@param subject luaperf.Subject|table
---@param body luaperf.Body
function M.adapt(subject, body)
  local watch, teardown, from_usage, countable = subject.watch, subject.teardown, {}, {}
  local counters, argv, result_file

  function subject.watch(self, events)
    local _ <close> = counters
    local layout
    counters, layout = open.some(events, scopes.COMMANDS)
    from_usage, countable = { ["task-clock"] = true }, {}
    for _, event in ipairs(events) do
      countable[#countable + 1] = not layout.missing[event.name] and event or nil
      from_usage[event.name] = FROM_USAGE[event.name] and layout.missing[event.name] and true or nil
      layout.missing[event.name] = not from_usage[event.name] and layout.missing[event.name] or nil
    end
    watch(self, {})
    return layout.missing, layout.notes
  end

  function subject.calibrate()
    return { window_ns = 0, window = {}, call_ns = 0 }
  end

  function subject.teardown(self)
    local _ <close> = counters
    return teardown(self)
  end

  function subject.batch(self, calls)
    local started_ns, wall_ns, counts, coverage, more = core.now(), 0, {}, {}, { own = {} }
    self.step = "run"
    if not argv then
      argv, result_file = settle(self, body)
    end
    local program = argv[1]:find("/") and argv[1] or subprocess.find_program(argv[1])
    for _ = 1, calls do
      if self.benchmark.prepare then
        self.benchmark.prepare(self.state)
      end
      if result_file then
        os.remove(result_file)
      end
      counters = renew(counters, countable)
      local run, how, code = core.run_command(program or errors.fail("%s is not on PATH", argv[1]), argv)
      run = errors.must(run, "cannot run " .. how)
      if how ~= "exit" or code ~= 0 then
        fail(argv, subprocess.ending(how, code), run.output)
      end
      local reading = errors.must(counters:read())
      local counted = tables.merge(reading, { [PEAK] = run.peak_bytes })
      for name in pairs(reading) do
        coverage[name] = math.min(coverage[name] or 1, reading:coverage(name))
      end
      for name in pairs(from_usage) do
        counted[name] = run[name]
      end
      for name, count in pairs(counted) do
        counts[name] = (counts[name] or 0) + count
      end
      if result_file then
        add_results(more.own, result_file, counts)
      end
      wall_ns, more.floored = wall_ns + run.wall_ns, more.floored or run.peak_bytes <= run.floor_bytes
      self.result = { output = run.output }
    end
    return wall_ns, 0, core.now() - started_ns, 0, counts, coverage, more
  end
end

return M
