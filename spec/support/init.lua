-- The helpers that all tests share: a scratch directory, the real command, and checks for leaks.
local cjson = require "cjson"
local cleanup = require "luaperf.util.cleanup"
local core = require "luaperf.core"
local fs = require "luaperf.util.fs"
local lu = require "luaunit"
local lua_version = require "luaperf.util.lua_version"
local perf = require "luaperf"
local programs = require "luaperf.agent.programs"
local subprocess = require "luaperf.util.subprocess"
local tables = require "luaperf.util.tables"

local M = {}

M.root = assert(core.real_path("."))
M.lua = assert(core.real_path("/proc/self/exe"))

-- These are the names of the search paths' variables that this version of Lua reads first.
local VERSION_SUFFIX = "_" .. lua_version.NUMBER:gsub("%.", "_")
M.LUA_PATH = "LUA_PATH" .. VERSION_SUFFIX
M.LUA_CPATH = "LUA_CPATH" .. VERSION_SUFFIX

-- Returns a shell's assignment that puts some templates at the front of one of those search paths.
function M.search_first(variable, templates)
  return ('%s="%s;$%s"'):format(variable, templates, variable)
end

-- These belong to the test that is running: its scratch directory, and the actions to run after it.
local scratch
local cleanups

-- Quotes a word for a shell.
function M.quote(word)
  return "'" .. tostring(word):gsub("'", "'\\''") .. "'"
end

-- Runs an action when the test ends. The last action to be added runs first.
function M.after(action)
  table.insert(cleanups, 1, action)
end

-- Keeps the garbage collector from running by itself until the test ends.
function M.stop_collector()
  collectgarbage("stop")
  M.after(function()
    collectgarbage("restart")
  end)
end

-- Returns the test's scratch directory, or the path of `name` in it. The directory is made on first use.
function M.path(name)
  if not scratch then
    scratch = assert(subprocess.capture({ "mktemp", "-d" }))
    M.after(function()
      os.execute("rm -rf " .. M.quote(scratch))
      scratch = nil
    end)
  end
  if name then
    return scratch .. "/" .. name
  end
  return scratch
end

-- Writes a file in the scratch directory, with the directories that it needs, and returns its path.
function M.write(name, contents)
  local path = M.path(name)
  if name:find("/") then
    assert(os.execute("mkdir -p " .. M.quote(fs.directory_of(path))))
  end
  local file <close> = assert(io.open(path, "wb"))
  assert(file:write(contents))
  return path
end

-- Returns the contents of a file in the scratch directory, or nil if it cannot be read.
function M.read(name)
  return (fs.read(M.path(name)))
end

-- Returns how many file descriptors this process has open.
function M.open_descriptors()
  return #core.list_directory("/proc/self/fd")
end

-- Returns whether a process still runs. A zombie does not count as running.
function M.alive(pid)
  local stat = fs.read("/proc/" .. pid .. "/stat")
  return stat ~= nil and not stat:find("^.*%) Z ")
end

-- Returns the contents of /proc/PID/stat for each child of this process.
function M.children()
  local children = {}
  for _, name in ipairs(core.list_directory("/proc")) do
    local stat = name:find("^%d+$") and fs.read("/proc/" .. name .. "/stat")
    local parent_pid = stat and tonumber(stat:match("^.*%) . (%d+)"))
    if parent_pid == core.pid() then
      table.insert(children, stat)
    end
  end
  return children
end

-- Wraps a test, so that its cleanups run, and so that it fails if it leaves a descriptor or a child behind.
function M.isolated(test)
  return function()
    cleanups = {}
    local descriptors = M.open_descriptors()
    do
      local _ <close> = cleanup.on_close(function()
        for _, action in ipairs(cleanups) do
          action()
        end
      end)
      test()
    end
    lu.assertEquals(M.open_descriptors(), descriptors, "descriptors leaked")
    lu.assertEquals(M.children(), {}, "children leaked")
  end
end

-- Waits until `condition` returns a true value, and returns that value. The test fails after 20 s, which
-- is far more than any machine needs.
function M.eventually(what, condition)
  local deadline = core.now() + 20e9
  while core.now() < deadline do
    local value = condition()
    if value then
      return value
    end
    core.sleep_until(core.now() + 2000000)
  end
  lu.fail("gave up waiting for " .. what)
end

-- A job that has not ended after this many seconds is taken to hang.
M.JOB_LIMIT_S = 120

local jobs_started = 0

-- Starts a shell line in the scratch directory, and returns a job. `job.stdout()` returns the output so far.
-- `job.finish()` waits, and returns the `status`, `stdout` and `stderr`. After a signal, the status is the
-- negative of the signal's number. A long job can pass its own limit in seconds to `job.finish`.
function M.start(line)
  jobs_started = jobs_started + 1
  local out = ".out" .. jobs_started
  local err = ".err" .. jobs_started
  local argv = { "sh", "-c", ("exec >%s 2>%s; %s"):format(out, err, line) }
  local process = assert(core.spawn(argv, { stdin = false, directory = M.path() }))
  M.after(function()
    process:close()
  end)
  local job = { process = process }
  function job.stdout()
    return M.read(out) or ""
  end
  function job.finish(limit_s)
    limit_s = limit_s or M.JOB_LIMIT_S
    local how, code = process:wait(core.now() + limit_s * 1000000000)
    lu.assertNotNil(how, ("did not end within %d s: %s"):format(limit_s, line))
    return { status = how == "exit" and code or -code, stdout = M.read(out), stderr = M.read(err) }
  end
  return job
end

-- Runs a shell line in the scratch directory, and returns its `status`, `stdout` and `stderr`.
function M.shell(line)
  return M.start(line).finish()
end

-- Returns what a shell line prints. The test fails unless the line succeeds.
function M.output(line)
  local result = M.shell(line)
  lu.assertEquals(result.status, 0, line .. "\n" .. result.stderr)
  return result.stdout
end

-- This starts a git command that can commit and use local submodules, whatever the user's settings are.
M.GIT = "git -c user.name=test -c user.email=test@example.invalid -c protocol.file.allow=always "

-- These shell words run this checkout's luaperf.
M.command = M.quote(M.lua) .. " " .. M.quote(M.root .. "/lua/bin/luaperf")

-- Runs luaperf with arguments that are written as for a shell. The result is like that of M.shell.
function M.luaperf(arguments)
  return M.shell("exec " .. M.command .. " " .. arguments)
end

-- Runs Lua code in a new process. The result is like that of M.shell.
function M.script(code)
  return M.shell("exec " .. M.quote(M.lua) .. " " .. M.quote(M.write("script.lua", code)))
end

-- These flags make a run short.
M.QUICK = " --time 10ms --warmup 1ms "

-- Runs a spec through the command. The result is like that of M.decoded.
function M.run_spec(source, arguments)
  M.write("spec.lua", source)
  return M.decoded(M.luaperf("run spec.lua --format json " .. (arguments or M.QUICK)))
end

-- Returns "NAME/TARGET@SIDE", without the default target or an absent side.
local function entry_key(entry)
  local key = entry.benchmark_name
  if entry.target ~= "default" then
    key = key .. "/" .. entry.target
  end
  if entry.side then
    key = key .. "@" .. entry.side
  end
  return key
end

-- Takes the result of a command that printed a run as JSON. Returns a copy that also has that `run`, and
-- its `entries` by their keys.
function M.decoded(result)
  local valid, run = pcall(cjson.decode, result.stdout)
  lu.assertTrue(valid, "not JSON: " .. result.stdout:sub(1, 200) .. result.stderr)
  local entries = {}
  for _, entry in ipairs(run.benchmarks) do
    entries[entry_key(entry)] = entry
  end
  return tables.merge(result, { run = run, entries = entries })
end

-- Asserts that a command ended as it should after a user's mistake: with status 2, no output, and a message
-- that has each of the given texts and no traceback.
function M.assert_refused(result, ...)
  for _, words in ipairs({ ... }) do
    lu.assertStrContains(result.stderr, words)
  end
  lu.assertNotStrContains(result.stderr, "traceback")
  lu.assertNil(result.stderr:match("lua/luaperf/[%w/_]+%.lua:%d+:"))
  lu.assertEquals({ result.status, result.stdout }, { 2, "" }, result.stderr)
end

function M.assert_between(value, low, high, what)
  local is_between = value and value >= low and value <= high
  if not is_between then
    lu.fail(("%s: %s is not in %s..%s"):format(what or "value", value, low, high))
  end
end

-- Skips the test unless the kernel can count these events.
function M.needs(events, options)
  local counters <close>, why = perf.counters(events, tables.merge({ required = true }, options or {}))
  lu.skipIf(not counters, why)
end

-- Asserts that a count of page faults is at least `pages`, and at most `slack` (by default 8) more.
function M.assert_faults(count, pages, slack)
  local most = pages + (slack or 8)
  if require("probe").sanitized then
    -- A sanitizer's shadow memory causes page faults too.
    most = most + pages / 5 + 400
  end
  M.assert_between(count, pages, most, "page faults")
end

-- Starts Lua code that prints "ready" and then reads a line, and waits until it is ready. Returns a job like
-- that of M.start, which also has a `pid`. `job.cue()` sends the line.
function M.start_on_cue(code)
  local name = "cue" .. jobs_started
  local cue = assert(core.fifo(M.path(name)))
  M.after(function()
    cue:close()
  end)
  local program = "probe = require 'probe'; " .. code
  local job = M.start(("exec %s -e %s <%s"):format(M.quote(M.lua), M.quote(program), name))
  M.eventually("the program", function()
    return job.stdout():find("ready")
  end)
  job.pid = job.process:pid()
  function job.cue()
    cue:write("\n")
  end
  return job
end

-- Skips the test unless the program is on PATH.
function M.needs_program(name)
  lu.skipIf(not programs.find(name), name .. " is not installed")
end

-- Switches to a locale with a decimal comma until the test ends, and returns its name. Skips the test if
-- that locale is not installed.
function M.comma_locale()
  local name = os.setlocale("de_DE.UTF-8")
  lu.skipIf(not name, "the locale de_DE.UTF-8 is not installed")
  M.after(function()
    os.setlocale("C")
    -- All instances of cjson share the decimal point of the locale in which the last one was made.
    cjson.new()
  end)
  return name
end

return M
