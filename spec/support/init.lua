-- What the tests share: a scratch directory, the real command, and checks for leaks.
local cjson = require "cjson"
local cleanup = require "luaperf.util.cleanup"
local core = require "luaperf.core"
local fs = require "luaperf.util.fs"
local lu = require "luaunit"
local perf = require "luaperf"
local subprocess = require "luaperf.util.subprocess"

local M = {}

M.root = assert(core.real_path("."))
M.lua = assert(core.real_path("/proc/self/exe"))

local scratch, cleanups

function M.quote(word)
  return "'" .. tostring(word):gsub("'", "'\\''") .. "'"
end

function M.after(action)
  table.insert(cleanups, 1, action)
end

-- The test's own directory, or a path in it.
function M.path(name)
  if not scratch then
    scratch = assert(subprocess.capture({ "mktemp", "-d" }))
    M.after(function()
      os.execute("rm -rf " .. M.quote(scratch))
      scratch = nil
    end)
  end
  return name and scratch .. "/" .. name or scratch
end

function M.write(name, contents)
  local path = M.path(name)
  if name:find("/") then
    assert(os.execute("mkdir -p " .. M.quote(fs.directory_of(path))))
  end
  local file <close> = assert(io.open(path, "wb"))
  assert(file:write(contents))
  return path
end

function M.read(name)
  return (fs.read(M.path(name)))
end

function M.open_descriptors()
  return #core.list_directory("/proc/self/fd")
end

-- Whether a process still runs. A zombie whose parent has gone does not.
function M.alive(pid)
  local stat = fs.read("/proc/" .. pid .. "/stat")
  return stat ~= nil and not stat:find("^.*%) Z ")
end

function M.children()
  local children = {}
  for _, pid in ipairs(core.list_directory("/proc")) do
    local stat = pid:find("^%d+$") and fs.read("/proc/" .. pid .. "/stat")
    children[#children + 1] = stat and tonumber(stat:match("^.*%) . (%d+)")) == core.pid() and stat or nil
  end
  return children
end

-- Fails a test that leaves a descriptor or a child behind.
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

-- Waits for a condition. The limit is far above what any machine needs.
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

local started = 0

-- Starts a shell line in the scratch directory; `finish` gives its status, stdout and stderr.
function M.start(line)
  started = started + 1
  local out, err = ".out" .. started, ".err" .. started
  local argv = { "sh", "-c", ("exec >%s 2>%s; %s"):format(out, err, line) }
  local process = assert(core.spawn(argv, { stdin = false, directory = M.path() }))
  M.after(function()
    process:close()
  end)
  local job = { process = process }
  function job.stdout()
    return M.read(out) or ""
  end
  function job.finish()
    local how, code = process:wait(core.now() + 120000000000)
    lu.assertNotNil(how, "did not end: " .. line)
    return { status = how == "exit" and code or -code, stdout = M.read(out), stderr = M.read(err) }
  end
  return job
end

function M.shell(line)
  return M.start(line).finish()
end

-- What a line prints; it must succeed.
function M.output(line)
  local result = M.shell(line)
  lu.assertEquals(result.status, 0, line .. "\n" .. result.stderr)
  return result.stdout
end

M.GIT = "git -c user.name=test -c user.email=test@example.invalid -c protocol.file.allow=always "

M.command = M.quote(M.lua) .. " " .. M.quote(M.root .. "/lua/bin/luaperf")

function M.luaperf(arguments)
  return M.shell("exec " .. M.command .. " " .. arguments)
end

function M.script(code)
  return M.shell("exec " .. M.quote(M.lua) .. " " .. M.quote(M.write("script.lua", code)))
end

M.QUICK = " --time 10ms --warmup 1ms "

-- Runs a spec through the command. The result also has the run, and its entries by name.
function M.run_spec(source, arguments)
  M.write("spec.lua", source)
  return M.decoded(M.luaperf("run spec.lua --format json " .. (arguments or M.QUICK)))
end

function M.decoded(result)
  local valid, run = pcall(cjson.decode, result.stdout)
  lu.assertTrue(valid, "not JSON: " .. result.stdout:sub(1, 200) .. result.stderr)
  result.run, result.entries = run, {}
  for _, entry in ipairs(run.benchmarks) do
    local name = entry.benchmark_name .. (entry.target ~= "default" and "/" .. entry.target or "")
    result.entries[name .. (entry.side and "@" .. entry.side or "")] = entry
  end
  return result
end

-- A user's error: one message, no traceback, status 2.
function M.assert_refused(result, ...)
  for _, words in ipairs({ ... }) do
    lu.assertStrContains(result.stderr, words)
  end
  lu.assertNotStrContains(result.stderr, "traceback")
  lu.assertNil(result.stderr:match("lua/luaperf/[%w/_]+%.lua:%d+:"))
  lu.assertEquals({ result.status, result.stdout }, { 2, "" }, result.stderr)
end

function M.assert_between(value, low, high, what)
  if not (value and value >= low and value <= high) then
    lu.fail(("%s: %s is not in %s..%s"):format(what or "value", value, low, high))
  end
end

-- Skips the test unless the kernel counts these.
function M.needs(events, options)
  local required = { required = true }
  for key, value in pairs(options or {}) do
    required[key] = value
  end
  local counters <close>, why = perf.counters(events, required)
  lu.skipIf(not counters, why)
end

-- A sanitizer's shadow memory faults too.
function M.assert_faults(count, pages, slack)
  local sanitized = require("probe").sanitized
  M.assert_between(count, pages, pages + (slack or 8) + (sanitized and pages / 5 + 400 or 0), "page faults")
end

-- Starts a Lua program that prints "ready" and then waits for a line; `cue` sends it one.
function M.start_on_cue(code)
  local name = "cue" .. started
  local cue = assert(core.fifo(M.path(name)))
  M.after(function()
    cue:close()
  end)
  local job =
    M.start(("exec %s -e %s <%s"):format(M.quote(M.lua), M.quote("probe = require 'probe'; " .. code), name))
  M.eventually("the program", function()
    return job.stdout():find("ready")
  end)
  job.pid = job.process:pid()
  function job.cue()
    cue:write("\n")
  end
  return job
end

function M.needs_program(name)
  lu.skipIf(not subprocess.find_program(name), name .. " is not installed")
end

-- The name of a locale with a decimal comma. It stays on until the test ends.
function M.comma_locale()
  local name = os.setlocale("de_DE.UTF-8")
  lu.skipIf(not name, "the locale de_DE.UTF-8 is not installed")
  M.after(function()
    os.setlocale("C")
  end)
  return name
end

return M
