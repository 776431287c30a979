--- The agent in the process of `luaperf stat`, `profile` or `trace`. It runs before the script, sets up what the
--- tool's task asks for, and leaves the script to the interpreter. In a host it calls the script itself. All that it tells
--- the tool goes into the arena.
local core = require "luaperf.agent.core"
local dialect = require "luaperf.agent.dialect"
local greeting = require "luaperf.agent.greeting"
local stored_names = require "luaperf.agent.stored_names"

-- The script may replace or remove these globals before it is finished.
local getmetatable, setmetatable = getmetatable, setmetatable
local exit = os.exit
local unpack = rawget(table, "unpack") or rawget(_G, "unpack")
local registry = debug.getregistry()

local M = {}

--- It has one of the first four fields.
---@class luaperf.ScriptTask
---@field events luaperf.Event[]?
---@field sampler luaperf.SamplerOptions?
---@field tracer luaperf.TracerSettings?
---@field snapshots integer? How many snapshots of the heap to take. The first of two is taken when the tool first asks.
---@field takes_heap boolean? It finishes while the script still has its variables.
---@field calls boolean? Whether the tracer records each call.
---@field script string? The path of the script, if the agent is to compile it.
---@field marked_code string? In the mode heap before Lua 5.4, the script's code as runtime/script_end.lua changes it.
---@field host_argv string[]? In a host, the script and its arguments. It is empty if the host runs as its user would start it.

--- The fields of all the messages of one process. Only the first process has the first four.
---@class luaperf.ScriptReport
---@field greeting luaperf.Greeting?
---@field failure string? Why the agent could not set up.
---@field early_names table<integer, string>? Those of the C functions that were there before the script.
---@field started boolean?
---@field interrupted boolean? Ctrl-C was pressed, and an error ended the script.
---@field finishing boolean?
---@field finished boolean?
---@field names table<integer, string>?
---@field jit_events luaperf.JitEvents?
---@field directory string? Its working directory when it finished.
---@field snapshot luaperf.HeapSnapshot?
---@field early_snapshot luaperf.HeapSnapshot?
---@field snapshot_ns integer? This and the next are their times.
---@field early_snapshot_ns integer?
---@field snapshot_failure string?
---@field outcomes luaperf.Opened[]?
---@field counts table<string, integer>?
---@field coverage table<string, number>?

---@param events luaperf.Event[]
---@return luaperf.ScriptWatch
local function count(events)
  local agent_counters = require "luaperf.agent.counters"
  -- A pid of 0 is this thread, and a cpu of -1 is any CPU. `inherit` adds the threads and children that it starts.
  local counters, outcomes =
    agent_counters.open(events, { places = { { pid = 0, cpu = -1 } }, inherit = true })
  core.post({ outcomes = outcomes })
  local function finish()
    local counts = counters:stop() and counters:finish()
    if counts then
      core.post({ counts = counts, coverage = getmetatable(counts)[agent_counters.COVERAGE] })
    end
  end
  return { subject = counters, start = counters.start, stop = counters.stop, finish = finish }
end

--- Tells the tool the names of the functions so far, and returns a function that does so at the end.
---@param key_of luaperf.FunctionKeyer
---@return fun()
local function naming(key_of)
  core.post({ early_names = stored_names.find(key_of, registry) })
  return function()
    core.post({ names = stored_names.find(key_of, registry), directory = core.real_path(".") })
  end
end

---@param options luaperf.SamplerOptions
---@return luaperf.ScriptWatch
local function profile(options)
  local profiler = require "luaperf.agent.profiler"
  local sampler, message = profiler.new(options)
  if not sampler then
    error("cannot profile: " .. tostring(message), 0)
  end
  profiler.begin_with_program()
  local post_names = naming(profiler.keyer(sampler))
  local function finish(_, may_collect)
    if sampler:finish(may_collect) then
      post_names()
      core.post({ jit_events = profiler.jit_events(sampler) })
    end
  end
  return {
    subject = sampler,
    start = sampler.start,
    stop = sampler.stop,
    finish = finish,
  }
end

local function nothing() end

---@param how_many integer
---@return luaperf.ScriptWatch
local function take_snapshots(how_many)
  local heap = require "luaperf.agent.heap"
  -- A Lua whose heap cannot be read is refused before the script runs.
  local _, refusal = heap.snapshot(false)
  if refusal then
    error(refusal, 0)
  end
  local function poster(field)
    return function(_, may_collect)
      local time_ns = core.now()
      local snapshot, message = heap.snapshot(may_collect)
      core.post({ [field] = snapshot, [field .. "_ns"] = time_ns, snapshot_failure = message })
    end
  end
  local mark = how_many > 1 and poster("early_snapshot") or nil
  return { subject = true, start = nothing, stop = nothing, mark = mark, finish = poster("snapshot") }
end

---@param settings luaperf.TracerSettings
---@param calls boolean?
---@return luaperf.ScriptWatch
local function trace(settings, calls)
  local tracing = require "luaperf.agent.tracing"
  local tracer = tracing.new(settings)
  tracer:install()
  local watch = { subject = tracer, start = tracer.enable, stop = tracer.disable }
  if calls then
    watch.call_hook = tracing.prepare_calls()
    watch.finish = naming(tracing.key_of)
  end
  return watch
end

--- Leaves the interpreter just before the script's name in `arg`, and none of the options that started the agent. Some
--- interpreters make that table only as they start the script.
---@param script string? It takes the place of the name that the interpreter was given.
local function hide_options(script)
  arg[0] = script or arg[0]
  local first = -1
  while arg[first - 1] do
    first = first - 1
  end
  arg[-1] = arg[first]
  for i = first, -2 do
    arg[i] = nil
  end
end

--- Adds the messages that are the same for every task.
---@param watch luaperf.ScriptWatch
---@param script string? The path of a script that the agent has compiled.
local function add_progress(watch, script)
  local finish = watch.finish
  function watch.starting()
    if not watch.is_in_host then
      hide_options(script)
    end
    core.post({ started = true })
  end
  function watch.interrupted()
    core.post({ interrupted = true })
  end
  function watch.finish(subject, may_collect)
    core.post({ finishing = true })
    if finish then
      finish(subject, may_collect)
    end
    core.post({ finished = true })
  end
end

--- Has the interpreter run a chunk in place of the empty script that it was given. Between loading and calling
--- that, the interpreter asks for the length of `arg`, and the script is then the only Lua function in its frame.
---@param chunk function
---@param watch luaperf.ScriptWatch
local function substitute(chunk, watch)
  local function swap(arguments)
    setmetatable(arguments, nil)
    for i = 1, math.huge do
      local name, value = debug.getlocal(2, i)
      if not name then
        break
      elseif type(value) == "function" and debug.getinfo(value, "S").what == "main" then
        debug.setlocal(2, i, chunk)
      end
    end
    core.watch_script(watch)
    return #arguments
  end
  setmetatable(arg, { __len = swap })
end

--- Compiles a script, or raises.
---@param path string
---@param task luaperf.ScriptTask If that takes the heap, the chunk tells its end, if it has room for another local variable.
---@return function
local function compile(path, task)
  local sources = require "luaperf.agent.source"
  local chunk, source = sources.load(path)
  if not chunk then
    error(source, 0)
  end
  if not task.takes_heap then
    return chunk
  end
  local marked = task.marked_code or sources.CLOSE_AT_END .. sources.without_shebang(source)
  return dialect.load(marked, "@" .. path, "t") or chunk
end

--- Returns the function that starts the task in a host. With a script, it runs that and ends the process.
---@param task luaperf.ScriptTask
---@param watch luaperf.ScriptWatch
---@return fun()
local function in_host(task, watch)
  local argv = assert(task.host_argv)
  watch.is_in_host = true
  watch.leaves_signals = #argv == 0
  if #argv == 0 then
    return function()
      core.watch_script(watch)
      -- The watch starts at the next call.
      nothing()
    end
  end
  local chunk = compile(argv[1], task)
  local arguments = { [0] = argv[1], unpack(argv, 2) }
  rawset(_G, "arg", arguments)
  local function run(...)
    core.watch_script(watch)
    chunk(...)
    exit(0)
  end
  return function()
    return run(unpack(arguments))
  end
end

--- Returns the function that starts watching for the script.
---@param task luaperf.ScriptTask
---@return fun()
local function set_up(task)
  local chunk = task.script and compile(task.script, task)
  local watch = task.events and count(task.events)
    or task.sampler and profile(task.sampler)
    or task.snapshots and take_snapshots(task.snapshots)
    or trace(task.tracer, task.calls)
  watch.takes_heap = task.takes_heap
  add_progress(watch, task.script)
  if task.host_argv then
    return in_host(task, watch)
  end
  return function()
    if chunk and _VERSION >= "Lua 5.3" then
      substitute(chunk, watch)
    else
      -- agent/stand_in.lua calls it.
      registry["luaperf.script"] = chunk
      core.watch_script(watch)
    end
  end
end

--- Sets the task up, and returns a function that must be the last to be called before the script.
---@param descriptor integer That of the arena.
---@param tool_pid integer
---@return fun()
function M.prepare(descriptor, tool_pid)
  local task = core.join_arena(descriptor, tool_pid)
  core.post({ greeting = greeting.of_this_lua() })
  local succeeded, result = pcall(set_up, task)
  if not succeeded then
    core.post({ failure = tostring(result) })
    os.exit(2)
  end
  return result
end

return M
