-- Tests the REPL in a real pseudo-terminal, which script(1) provides.
local core = require "luaperf.core"
local lu = require "luaunit"
local support = require "spec.support"

local T = {}

-- Leaks are not reported, because lua-readline does not free the lines that it is handed.
-- Freed memory is overwritten, so that any use of it shows.
local MEMORY_CHECKS =
  "ASAN_OPTIONS=detect_leaks=0 GLIBC_TUNABLES=glibc.malloc.tcache_count=0:glibc.malloc.perturb=1"

-- Runs a command in a terminal. The job's `type(keys, expected)` sends keys, and waits for a pattern in what follows.
local function terminal(line)
  support.needs_program("script")
  local keyboard = assert(core.fifo(support.path("keys")))
  local seen = 0
  support.after(function()
    keyboard:close()
  end)
  local job = support.start(
    "HOME=$PWD TERM=xterm SHELL=/bin/sh "
      .. MEMORY_CHECKS
      .. " exec script -qfec "
      .. support.quote("exec " .. line)
      .. " /dev/null <keys"
  )
  function job.type(keys, expected)
    keyboard:write(keys)
    local shown, last = pcall(support.eventually, expected, function()
      return select(2, job.stdout():find(expected, seen + 1))
    end)
    lu.assertTrue(
      shown,
      ("waited for %q, but the screen has %q"):format(expected, job.stdout():sub(seen + 1))
    )
    seen = last
  end
  job.type("", "> ")
  return job
end

local function needs_readline()
  local is_installed = support.shell(MEMORY_CHECKS .. " " .. support.lua .. " -e 'require \"readline\"'").status
    == 0
  lu.skipIf(not is_installed, "lua-readline is not installed for this Lua")
end

function T.commands_and_entries_of_several_lines_work()
  local repl = terminal(support.command .. " repl")
  repl.type("function twice(x)\r", ">> ")
  repl.type("return 2 * x end\r", "\n.-> ")
  repl.type("twice(21), { 1, 'a' }\r", '42\t{ 1, "a" }.-> ')
  repl.type(":events lua.instructions lua.bytes\r", "lua.instructions,lua.bytes.-> ")
  repl.type(":stat twice(\r", ">> ")
  repl.type("1)\r", "lua.instructions +%d+.-lua.bytes +%d+ B.-> ")
  repl.type(":list lua.coll\r", "yes +Collector cycles.-> ")
  repl.type(":stta 1\r", "did you mean 'stat'.-> ")
  repl.type("error('bo' .. 'om')\r", "boom.-> ")
  repl.type(":help\r", ":compare A vs B.-> ")
  repl.type("\4", "")
  lu.assertEquals(repl.finish().status, 0)
end

function T.ctrl_c_stops_the_expression_and_not_the_repl()
  local repl = terminal(support.command .. " repl")
  local endless =
    "(function() if not shown then shown = print('run' .. 'ning') or true end while true do end end)()\r"
  for _, command in ipairs({ "", ":stat ", ":bench " }) do
    repl.type(command .. endless, "running")
    repl.type("\3", "interrupted.-> ")
    repl.type("shown = nil\r", "\n.-> ")
  end
  repl.type("half a line", "line")
  repl.type("\3", "> ")
  repl.type("6 * 7\r", "42.-> ")
  repl.type(":quit\r", "")
  lu.assertEquals(repl.finish().status, 0)
end

function T.ctrl_c_stops_a_coroutine_and_a_second_stops_code_that_catches_the_first()
  local repl = terminal(support.command .. " repl")
  repl.type("function spin() print('run' .. 'ning') while true do end end\r", "\n.-> ")
  for _, entry in ipairs({ "coroutine.wrap(spin)()", ":stat coroutine.resume(coroutine.create(spin))" }) do
    repl.type(entry .. "\r", "running")
    repl.type("\3", "interrupted.-> ")
  end
  repl.type("while true do pcall(spin) end\r", "running")
  repl.type("\3", "running")
  repl.type("\3", "interrupted.-> ")
  repl.type("6 * 7\r", "42.-> ")
  repl.type(":quit\r", "")
  lu.assertEquals(repl.finish().status, 0)
end

function T.ctrl_c_ends_a_search_and_gives_the_terminal_back()
  needs_readline()
  local repl = terminal(support.command .. " repl")
  repl.type("\18", "search")
  repl.type("\3", "%^C.-> ")
  repl.type("os.execute('stty -a')\r", " icanon .- echo ")
end

function T.tab_completes_and_history_is_kept()
  needs_readline()
  local repl = terminal(support.command .. " repl")
  repl.type(":ev\t", ":events")
  repl.type(" task-clock,lua.al\t", "locations")
  repl.type("\rr = :sta\t", ":stat")
  repl.type(" --ev\t", "ents")
  repl.type(" lua.ins\t", "tructions")
  repl.type(" 1\r", "lua.instructions +%d.-> ")
  repl.type("perf.st\t", "perf.stat")
  repl.type("(os.clock, 'lua.by\t", "lua.bytes")
  repl.type(")\r", "0 B.-> ")
  repl.type("\4", "")
  repl.finish()
  os.remove(support.path("keys"))
  repl = terminal(support.command .. " repl")
  repl.type("\27[A\r", "lua.bytes +0 B")
end

function T.without_a_terminal_it_reads_plain_lines()
  local result =
    support.shell("printf '1 + 1\\n:events lua.bytes\\n:bench 1\\n' | " .. support.command .. " repl")
  lu.assertStrMatches(result.stdout, "2\nlua.bytes\nbenchmark .*lua.bytes.*")
  lu.assertEquals(result.status, 0)
end

function T.results_print_as_tables_in_the_plain_interpreter()
  lu.skipIf(require("probe").sanitized, "the plain interpreter cannot load a sanitized module")
  local repl = terminal(support.quote(support.lua) .. " -i -l perf=luaperf")
  repl.type("perf.stat(function() end, 'lua.bytes')\r", "lua.bytes  0 B.-> ")
  repl.type("perf.list('lua.b')\r", "event +works.-> ")
  repl.type("perf.bench(os.clock, { time = 0.01, warmup = 0 })\r", "benchmark +time")
end

return T
