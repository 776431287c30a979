-- Tests `luaperf dump` on real processes.
local cjson = require "cjson"
local fs = require "luaperf.util.fs"
local lu = require "luaunit"
local support = require "spec.support"

local T = {}

local SIGSTOP = 19

local BLOCKED = [[
local function ask()
  print("ready") io.stdout:flush()
  local answer = io.read("l") -- hunter2
  return answer
end
local session = coroutine.wrap(function()
  local name = ask()
  return name
end)
session()
print("done")
]]

local BUSY = [[
local function spin()
  print("ready") io.stdout:flush()
  local x = 0
  while true do x = x + 1 end
end
spin()
]]

local function await_state(pid, state)
  support.eventually("the state " .. state, function()
    return fs.read(("/proc/%d/stat"):format(pid)):find("%) " .. state .. " ")
  end)
end

-- Starts code as the file app.lua. It must print "ready", and then waits or runs as `state` says.
local function start(code, state)
  support.output("chmod 644 " .. support.write("app.lua", code))
  local job = support.start_on_cue("dofile('app.lua')")
  await_state(job.pid, state)
  return job
end

-- Returns the result of a dump as JSON, with its `dump` and the `threads` of its first process. A busy machine may
-- keep luaperf from reading a running thread, and that alone is tried again.
local function dump(pid, flags, prefix)
  local line = ("%s %s dump --format json --pid %d %s"):format(
    prefix or "",
    support.command,
    pid,
    flags or ""
  )
  local result = support.eventually("a dump", function()
    local attempt = support.shell(line)
    return not attempt.stdout:find("did not get the thread's CPU") and attempt
  end)
  lu.skipIf(result.status == 77, "this kernel has no seccomp filters")
  lu.assertEquals(result.status, 0, result.stdout .. result.stderr)
  result.dump = cjson.decode(result.stdout)
  result.threads = result.dump.processes[1].threads
  return result
end

-- Returns "NAME:LINE" for each of the innermost frames of a thread.
local function places(thread, count)
  local found = {}
  for i = 1, count do
    local frame = thread.frames[i]
    found[i] = frame.line and ("%s:%d"):format(frame.name, frame.line) or frame.name
  end
  return found
end

local BLOCKED_PLACES =
  { "io.read", "ask:3", "(passed to coroutine.wrap):7", "coroutine.wrap", "(main chunk):10" }

function T.a_read_in_a_coroutine_is_shown_innermost_first_and_goes_on()
  local job = start(BLOCKED, "S")
  local result = dump(job.pid, "--sources all")
  local thread = result.threads[1]
  lu.assertEquals(places(thread, 5), BLOCKED_PLACES)
  lu.assertEquals({ thread.tid, thread.state, thread.in_lua }, { job.pid, "waiting", true })
  lu.assertEquals(thread.frames[2], {
    name = "ask",
    kind = "lua",
    source = "app.lua",
    defined_at = 1,
    line = 3,
    text = 'local answer = io.read("l") -- hunter2',
  })
  lu.assertEquals(result.dump.processes[1].lua, _VERSION)
  lu.assertEquals(result.dump.warnings, {})
  job.cue()
  lu.assertEquals(job.finish().stdout, "ready\ndone\n")
end

function T.a_pipe_gets_text_under_the_rule_for_source_text()
  local job = start(BLOCKED, "S")
  local shown = support.luaperf("dump --pid " .. job.pid).stdout
  lu.assertStrContains(shown, '    ask  app.lua:3\n        local answer = io.read("…")\n')
  lu.assertStrContains(shown, "    (main chunk)  app.lua:10\n        session()\n")
  lu.assertStrContains(shown, "--sources all")
  lu.assertNotStrContains(shown .. dump(job.pid).stdout, "hunter2")
  lu.assertNotStrContains(support.luaperf("dump --sources none --pid " .. job.pid).stdout, "answer")
end

function T.a_busy_loop_is_shown_also_when_it_is_stopped()
  local job = start(BUSY, "R")
  local thread = support.eventually("the loop", function()
    local found = dump(job.pid).threads[1]
    return found.frames[1].name == "spin" and found
  end)
  lu.assertEquals(thread.state, "running")
  lu.assertEquals(thread.frames[1].line or 4, 4)
  job.process:signal(SIGSTOP)
  await_state(job.pid, "T")
  thread = dump(job.pid).threads[1]
  lu.assertEquals({ thread.state, thread.frames[1].name, thread.frames[2].line }, { "stopped", "spin", 6 })
  -- Without the registers, the line is absent rather than that of the last call.
  lu.assertEquals(thread.frames[1].line or 4, 4)
  await_state(job.pid, "T")
end

function T.it_works_without_perf_events()
  local refuse = support.quote("if not require('embedding').refuse_perf() then os.exit(77) end")
  local launcher = support.write("without_perf", ('lua=$1; shift; exec "$lua" -e %s "$@"'):format(refuse))
  local prefix = "sh " .. launcher
  lu.assertEquals(places(dump(start(BLOCKED, "S").pid, "", prefix).threads[1], 5), BLOCKED_PLACES)
  local busy = start(BUSY, "R")
  support.eventually("the loop", function()
    return dump(busy.pid, "", prefix).threads[1].frames[1].name == "spin"
  end)
end

function T.threads_that_are_alike_are_folded()
  local job = start(
    [[
local worker = "local function idle() io.open('never'):read() end idle()"
os.execute("mkfifo never")
print("ready") io.stdout:flush()
require("threads").run(worker, worker, worker, worker, worker, worker, worker, "io.read()")
]],
    "S"
  )
  local shown = support.eventually("all the threads", function()
    local stdout = support.luaperf("dump --sources all --pid " .. job.pid).stdout
    return stdout:find("and 4 more %b(): waiting\n    io.open ") and stdout:find("io.read  ") and stdout
  end)
  lu.assertEquals(select(2, shown:gsub("\n  threads? ", "")), 3, shown)
  lu.assertEquals(#dump(job.pid).threads, 9)
end

function T.children_are_shown_only_when_asked_for()
  support.write("app.lua", BLOCKED)
  local job = support.start_on_cue(("os.execute(%q)"):format(support.lua .. " app.lua; true"))
  support.after(function()
    job.cue()
    job.finish()
  end)
  lu.assertEquals(#dump(job.pid).dump.processes, 1)
  local shown = support.eventually("the child's read", function()
    local stdout = support.luaperf("dump --children --pid " .. job.pid).stdout
    return stdout:find("ask  app.lua:3") and stdout
  end)
  lu.assertStrContains(shown, "os.execute")
  lu.assertStrContains(shown, "(sh): waiting outside Lua\n")
end

function T.native_frames_leave_the_lines_with_their_functions()
  local frames = dump(start(BLOCKED, "S").pid, "--native").threads[1].frames
  lu.assertEquals(frames[1].kind, "native")
  local others = require("luaperf.util.tables").filter(frames, function(frame)
    return frame.kind ~= "native"
  end)
  lu.assertEquals(places({ frames = others }, 5), BLOCKED_PLACES)
end

function T.names_stay_text()
  local job = start([[load("print('ready') io.stdout:flush() io.read() -- \27[2J", "=\27[31mred")()]], "S")
  local shown = support.luaperf("dump --sources all --pid " .. job.pid).stdout
  lu.assertStrContains(shown, "\\x1b[31mred:1")
  lu.assertNotStrContains(shown, "\27")
end

function T.a_process_without_lua_and_a_missing_one_are_refused()
  local job = support.start("exec sleep 60")
  local pid = job.process:pid()
  support.eventually("sleep", function()
    return fs.read(("/proc/%d/stat"):format(pid)):find("(sleep) S", 1, true)
  end)
  support.assert_refused(support.luaperf("dump --pid " .. pid), "(sleep) has no Lua in it")
  support.assert_refused(support.luaperf("dump --pid 2147483647"), "there is no process")
  support.assert_refused(support.luaperf("dump"), "--pid N")
end

function T.a_process_whose_lua_is_not_running_says_so()
  lu.skipIf(require("probe").sanitized, "the sanitized interpreter has no prompt")
  -- The interpreter's prompt waits outside any call.
  local keys = assert(require("luaperf.core").fifo(support.path("keys")))
  support.after(function()
    keys:close()
  end)
  local job = support.start(("exec %s -i <keys"):format(support.lua))
  support.eventually("the prompt", function()
    return job.stdout():find("> ")
  end)
  await_state(job.process:pid(), "S")
  local result = dump(job.process:pid())
  lu.assertEquals({ result.threads[1].in_lua, result.threads[1].frames }, { false, {} })
  lu.assertStrContains(result.stderr, "but no thread is in Lua now")
end

return T
