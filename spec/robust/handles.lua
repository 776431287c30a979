-- Has a function for each kind of handle, and for each call that takes resources, which opens, uses and
-- closes it. Each returns a true value if its results were right, and raises if it could not get them.
local core = require "luaperf.core"
local perf = require "luaperf"
local recorder = require "luaperf.agent.profiler"
local trace = require "luaperf.trace"

local M = {}

function M.counters()
  local counters <close> = assert(perf.counters("page-faults,context-switches,lua.bytes,lua.collections"))
  assert(counters:start())
  return assert(counters:finish())["lua.bytes"] == 0
end

function M.stat()
  local reading, result = perf.stat(coroutine.wrap(os.clock), "lua.instructions,lua.allocations")
  return result and reading["lua.allocations"] ~= nil
end

-- It leaves out the search for names, which is plain Lua. Failing each of its allocations would take minutes.
function M.profiler()
  local samples = 0
  for _, mode in ipairs({ "wall", "heap" }) do
    local opened <close> = assert(recorder.new({ mode = mode }))
    local _ = opened:call(string.rep, "x", 1000)
    assert(opened:finish(true))
    assert(select(2, opened:key_of(string.rep)))
    samples = samples + #opened:samples().sums
  end
  return samples > 0
end

function M.heap()
  return #assert(require("luaperf.agent.heap").snapshot(false)).holders > 0
end

function M.periodic()
  local readings = 0
  for _ in assert(perf.periodic("lua.bytes", { pid = core.pid(), interval = 1e-6, count = 1 })) do
    readings = readings + 1
  end
  return readings == 1
end

local function record(tracer)
  tracer:enable()
  local _ <close> = tracer:zone("frame", { n = { 1 } })
  tracer:async_begin("job", 1)
  coroutine.wrap(tracer.call)(tracer, "inside", coroutine.yield)
  tracer:counter("n", 1)
end

function M.tracer(path)
  local tracer <close> = trace.new({ capacity = 100, counters = "task-clock,lua.bytes" })
  tracer:install()
  record(tracer)
  assert(tracer:write(path and path .. ".despiker" or "/dev/null"))
  return #tracer:events() + tracer:dropped() <= 5 and tracer:json():find("}}}\n$") ~= nil
end

function M.sender(path)
  local tracer <close> = trace.new({ capacity = 100 })
  local sender <close> = trace.sender(tracer, { output = path or "/dev/null" })
  assert(sender:start())
  record(tracer)
  return assert(sender:update())
end

function M.viewer()
  local tracer <close> = trace.new({ capacity = 100 })
  local connection <close> = assert(require("luaperf.agent.tracing").connect({ tracer }, { "true" }, {}))
  return connection:dropped() == 0
end

function M.process()
  local process <close> = assert(core.spawn({ "true" }, {}))
  return process:pid() ~= core.pid() and select(2, process:wait()) == 0
end

function M.command()
  local _, how, code = assert(core.run_command("/bin/true", { "true" }))
  return how == "exit" and code == 0
end

function M.channel()
  local ours <close>, other = assert(core.channel_pair())
  local theirs <close> = other
  assert(ours:send({ "text" }))
  return assert(theirs:receive(core.now() + 1000000000))[1] == "text"
end

function M.files(path)
  local input <close> = assert(core.input("/dev/null"))
  local base = path or os.getenv("SCRATCH") .. "/file"
  local fifo <close> = assert(core.fifo(base .. ".fifo"))
  assert(core.write_json(path or "/dev/null", { a = { 1.5 } }))
  local unpacked <close> = core.gunzip("")
  assert(select(2, unpacked:read()))
  local at_end = not input:read(0)
  local written = fifo:write("x")
  local names = assert(core.list_directory("/proc/self"))
  local contents = assert(core.read_file("/proc/self/stat", 9999))
  return at_end and written == 1 and #names > 0 and contents ~= ""
end

function M.text()
  local rows = { { n = 2 }, { n = 1 } }
  core.sort_by(rows, "n")
  local json = core.json(rows)
  local csv = core.csv("a,", 1)
  return json == '[{"n":1},{"n":2}]' and csv == '"a,",1\r\n'
end

return M
