-- Tests `luaperf top` on real processes, through a pipe and in a pseudo-terminal, which script(1) provides.
local core = require "luaperf.core"
local lu = require "luaunit"
local support = require "spec.support"

local T = {}

local SIGTERM = 15

local ENTER = "\27[?1049h"
local LEAVE = "\27[?1049l"

local TOP = support.command .. " top --interval 100ms --rate 500 "

-- It is busy in `early` until the file "next" is there, and then in `late` until "stop" is, or its directory is gone.
local APP = [[
local function is_there(name)
  local file = io.open(name)
  return file and file:close()
end
local function early()
  for _ = 1, 1e6 do end -- hunter2
end
local function late()
  for _ = 1, 1e6 do end
end
print("ready") io.stdout:flush()
while is_there("app.lua") and not is_there("next") do early() end
while is_there("app.lua") and not is_there("stop") do late() end
io.stderr:write("last words\n")
os.exit(7)
]]

local function write_app()
  support.output("chmod 644 " .. support.write("app.lua", APP))
end

local function start_app()
  write_app()
  return support.start_on_cue("dofile('app.lua')")
end

-- Runs a shell line in a terminal of 80 by 24. The job's `await(pattern)` waits for that in what it has not yet seen,
-- and returns its capture. Its `type(keys)` sends keys.
local function terminal(line)
  support.needs_program("script")
  local keyboard = assert(core.fifo(support.path("keys")))
  support.after(function()
    keyboard:close()
  end)
  local script = support.quote("tty >tty; stty cols 80 rows 24; stty -g >before; " .. line)
  local settings = "TERM=xterm NO_COLOR=1 SHELL=/bin/sh TMPDIR=$PWD"
  local job = support.start(("%s exec script -qfec %s /dev/null <keys"):format(settings, script))
  local seen = 0
  function job.type(keys)
    keyboard:write(keys)
  end
  function job.await(pattern)
    local is_shown, found = pcall(support.eventually, pattern, function()
      local found = { job.stdout():find(pattern, seen + 1) }
      return found[1] and found
    end)
    lu.assertTrue(is_shown, ("waited for %q after %q"):format(pattern, job.stdout():sub(-3000)))
    seen = found[2]
    return found[3]
  end
  -- Waits for a whole screen of which `is_wanted` says so, given its text, and returns its lines.
  function job.screen(is_wanted)
    return support.eventually("a screen", function()
      local lines = {}
      local drawn = job.await("(\27%[1;1H\27%[K.-q: quit)"):match(".*(\27%[1;1H.*)")
      for row in (drawn .. "\27"):gmatch("H\27%[K([^\27]*)") do
        table.insert(lines, row)
      end
      return is_wanted(table.concat(lines, "\n"), lines) and lines
    end)
  end
  return job
end

local function has(pattern)
  return function(screen)
    return screen:find(pattern)
  end
end

local function modes_now()
  return support.output("stty -g <$(cat tty)")
end

function T.the_view_follows_the_program_and_the_keys_and_the_size()
  local app = start_app()
  local top = terminal(TOP .. "--pid " .. app.pid .. "; stty -g >after")
  local lines = top.screen(has("early +app.lua:5.*app.lua:6 +for _ = 1, 1e6 do end %-%- hunter2"))
  lu.assertEquals(#lines, 24)
  lu.assertStrMatches(lines[1], ("process %d %%b(), %s, %%d+%%%% CPU"):format(app.pid, _VERSION))
  lu.assertStrMatches(lines[2], "last .* CPU time, %d+ samples?, [%d.]+%% unknown")
  support.write("next", "")
  top.screen(function(screen)
    return screen:find(" late ") and not screen:find(" early ")
  end)
  top.type("a")
  top.screen(has("\nall .* early "))
  top.type("s")
  top.screen(has("%(main chunk%).* early "))
  support.output("stty cols 60 rows 12 <$(cat tty)")
  for _, line in
    ipairs(top.screen(function(_, rows)
      return #rows == 12
    end))
  do
    lu.assertTrue(core.width(line) <= 60, line)
  end
  top.type("q")
  local result = top.finish()
  lu.assertEquals(result.status, 0)
  lu.assertStrContains(result.stdout:match(".*\27%[%?1049l(.*)"), " early ")
  lu.assertEquals(support.read("after"), support.read("before"))
  lu.assertTrue(support.alive(app.pid))
end

function T.a_live_view_fits_the_terminal_and_cuts_no_path()
  local data = require("luaperf").merge(support.root .. "/spec/fixtures/format-2/outside-profile.json")
  local view = { subject = "process 1", luas = {}, data = data, span_ns = 1000, cpu_ns = 1000 }
  local function lines_at(columns)
    local layout = { columns = columns, rows = 24, order = "self", footer = "q: quit" }
    return require("luaperf.report.top").lines(view, layout)
  end
  local widest = table.concat(lines_at(200), "\n")
  local hottest_function = widest:match("defined at.-(%S+:%d+)")
  local hottest_line = widest:match("hottest lines.-(%S+:%d+)")
  for columns = 10, 80, 5 do
    local lines = lines_at(columns)
    lu.assertEquals(#lines, 24)
    for _, line in ipairs(lines) do
      lu.assertTrue(core.width(line) <= columns, line)
    end
    if columns >= 40 then
      lu.assertStrContains(table.concat(lines, "\n"), hottest_function)
      lu.assertStrContains(table.concat(lines, "\n"):match("hottest.*"), hottest_line)
    end
  end
end

function T.the_terminal_is_put_back_at_ctrl_z_and_at_a_signal()
  local app = start_app()
  local job = ("sh -c %s"):format(support.quote("echo $$ >pid; exec " .. TOP .. "--pid " .. app.pid))
  local top = terminal("set -m; " .. job .. "; echo suspended; read line; fg; echo ended; read line")
  top.screen(has("early"))
  lu.assertNotEquals(modes_now(), support.read("before"))
  top.type("\26")
  top.await("\27%[%?1049l.*suspended")
  lu.assertEquals(modes_now(), support.read("before"))
  top.type("\n")
  top.await("\27%[%?1049h")
  top.screen(has("early"))
  lu.assertNotEquals(modes_now(), support.read("before"))
  support.output(("kill -%d $(cat pid)"):format(SIGTERM))
  top.await("\27%[%?1049l.*ended")
  lu.assertEquals(modes_now(), support.read("before"))
  top.type("\n")
  top.finish()
end

function T.a_commands_output_is_held_and_the_command_outlasts_the_view()
  write_app()
  local top = terminal("exec " .. TOP .. "-- " .. support.lua .. " app.lua")
  top.screen(has("early"))
  top.type("\3")
  top.await("the command goes on")
  support.write("next", "")
  support.write("stop", "")
  local result = top.finish()
  lu.assertEquals(result.status, 7)
  local _, entered = result.stdout:find(ENTER, 1, true)
  local left = result.stdout:find(LEAVE, 1, true)
  -- A sample can fall on the line that prints the word, and the view then shows it in quotes.
  lu.assertNotStrContains(result.stdout:sub(entered, left), 'ready[^"]', true)
  lu.assertStrMatches(result.stdout:sub(left), ".*ready\r\nprocess .* early .*last words\r\n")
  lu.assertEquals(support.output("ls | grep -c luaperf- || true"), "0\n")
end

function T.a_command_that_outlives_luaperf_keeps_its_file()
  write_app()
  local job = ("sh -c %s"):format(
    support.quote("echo $$ >pid; exec " .. TOP .. "-- " .. support.lua .. " app.lua")
  )
  local top = terminal(job .. "; read line")
  top.screen(has("early"))
  support.output(("kill -%d $(cat pid)"):format(SIGTERM))
  local path = top.await("goes on, and prints to %S*/(luaperf%-%w+/output)")
  support.write("next", "")
  support.write("stop", "")
  support.eventually("the command's end", function()
    return support.read(path) == "ready\nlast words\n"
  end)
  top.type("\n")
  top.finish()
end

function T.names_stay_text()
  local code = [[load("print('ready') io.stdout:flush() while true do end", "=\27]0;title\7")()]]
  local top = terminal("exec " .. TOP .. "--pid " .. support.start_on_cue(code).pid)
  top.screen(has("\\x1b%]0;title\\x07"))
  top.type("q")
  lu.assertNotStrContains(top.finish().stdout, "\27]")
end

-- Returns the result of `top` on the app as a command, which ends once two tables have shown a line of it.
local function piped_app(prefix)
  local job = support.start(("%s exec %s -- %s app.lua"):format(prefix or "", TOP, support.lua))
  support.eventually("two tables", function()
    return job.stdout():find("app.lua:6.*\nprocess .*app.lua:6")
  end)
  support.write("next", "")
  support.write("stop", "")
  return job.finish()
end

function T.a_pipe_gets_plain_tables_under_the_rule_for_source_text()
  write_app()
  local result = piped_app()
  lu.assertEquals({ result.status, result.stderr }, { 7, "ready\nlast words\n" })
  lu.assertStrContains(result.stdout, "for _ = 1, 1e6 do end")
  lu.assertNotStrContains(result.stdout, "hunter2")
  lu.assertNotStrContains(result.stdout, "\27")
end

function T.a_pipe_is_warned_of_few_samples_once()
  write_app()
  local printed = piped_app().stdout
  local _, count = printed:gsub("the shares are rough", "")
  -- On a machine that stalls, every interval can be long enough to have 100 samples.
  local has_few = printed:find("CPU time, [1-9]%d? samples?,")
  lu.assertEquals(count, has_few and 1 or 0, printed)
end

function T.git_is_asked_only_before_the_command_starts()
  support.needs_program("git")
  write_app()
  support.output("git init -q . && git add app.lua")
  local git = support.output("command -v git"):gsub("\n", "")
  support.output(
    "chmod +x " .. support.write("bin/git", ('#!/bin/sh\necho >>asked\nexec %s "$@"'):format(git))
  )
  lu.assertStrContains(piped_app('PATH="$PWD/bin:$PATH"').stdout, "hunter2")
  lu.assertEquals(support.read("asked"), "\n")
end

function T.an_idle_process_is_said_to_be_idle()
  local app = support.start_on_cue("print('ready') io.stdout:flush() io.read()")
  local result = support.shell(TOP .. "--duration 250ms --pid " .. app.pid)
  lu.assertEquals(result.status, 1)
  lu.assertStrContains(result.stdout, "but was idle")
  lu.assertStrContains(result.stderr, "--mode wall")
  result = support.shell(TOP .. "--mode wall --duration 250ms --pid " .. app.pid)
  lu.assertStrContains(result.stdout, "io.read")
  lu.assertEquals(result.status, 0)
end

function T.a_process_that_falls_idle_and_then_ends_is_followed()
  local code = "print('ready') io.stdout:flush() repeat for _ = 1, 1e6 do end until io.open('next') io.read()"
  local app = support.start_on_cue(code)
  local top = support.start("exec " .. TOP .. "--pid " .. app.pid)
  support.eventually("a table", function()
    return top.stdout():find("(main chunk)", 1, true)
  end)
  support.write("next", "")
  support.eventually("idleness", function()
    return top.stdout():find("\nidle: ")
  end)
  app.cue()
  local result = top.finish()
  lu.assertEquals(
    { result.status, result.stderr },
    { 0, ("luaperf: process %d has ended\n"):format(app.pid) }
  )
end

function T.it_ends_when_nobody_reads_it()
  local result = support.shell(TOP .. "--mode wall --pid " .. start_app().pid .. " | head -1")
  lu.assertStrMatches(result.stdout, "process [^\n]* CPU\n")
  lu.assertNotStrContains(result.stderr, "cannot write")
end

function T.mistakes_are_refused()
  support.assert_refused(support.luaperf("top"), "--pid N, or -- and a command")
  support.assert_refused(support.luaperf("top --pid 2147483647"), "there is no process")
  support.assert_refused(support.luaperf("top --mode heap -- true"), "--mode")
  support.assert_refused(support.luaperf("top --interval 0 -- true"), "--interval")
  lu.assertEquals(support.luaperf("top -- no-such-program").status, 127)
end

return T
