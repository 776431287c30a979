-- Writes trace.json for devtools.mjs, and expected.json with the events that must be found in it.
-- The trace is awkward on purpose: its ring has wrapped, and it has errors, zones that are never left,
-- a name that is not UTF-8, and zones that yield.
local core = require "luaperf.core"
local trace = require "luaperf.trace"

local directory = arg[1]

local tracer = trace.new({ capacity = 500, counters = "task-clock" })
tracer:install()
tracer:enable()
local helper = coroutine.wrap(function()
  while true do
    trace.call("helper", coroutine.yield)
  end
end)
for frame = 1, 200 do
  local _ <close> = trace.zone("frame", { number = frame })
  pcall(trace.call, 'fails "\xff\n', error)
  trace.enter("forgotten")
  trace.instant("hit")
  trace.counter("number", frame)
  trace.async_begin("request", frame)
  trace.async_end("request", frame - 1)
  helper()
end
tracer:disable()

local expected = {}
for _, event in ipairs(tracer:events()) do
  if event.phase == "X" or event.phase == "I" then
    table.insert(expected, { name = event.name, tid = event.thread, dur = (event.duration or 0) / 1000 })
  end
end
assert(tracer:write(directory .. "/trace.json"))
assert(core.replace_file(directory .. "/expected.json", core.json(expected)))
