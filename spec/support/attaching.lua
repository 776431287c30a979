-- Programs to sample from outside, and ways to run luaperf on them.
local cjson = require "cjson"
local lu = require "luaunit"
local profiling = require "spec.support.profiling"
local support = require "spec.support"

local M = {}

-- This runs on every Lua. It has 60% in `sixty`, 30% in `thirty` in a coroutine, and 10% in `ten` under pcall. It
-- says when it is ready, and ends after the seconds of CPU time in its first argument. A round's length is drawn anew
-- each time, so that it keeps step with nothing. It is about a millisecond, times the second argument.
M.SHARES = [[
local function sixty(n) local x = 0 for i = 1, 6 * n do x = (x + i) % 7 end return x end
local function thirty(n) local x = 0 for i = 1, 3 * n do x = (x + i) % 7 end return x end
local function ten(n) local x = 0 for i = 1, n do x = (x + i) % 7 end return x end
local resume = coroutine.wrap(function(n) while true do thirty(n) n = coroutine.yield() end end)
io.write("ready\n") io.flush()
local deadline = os.clock() + tonumber(arg[1])
while os.clock() < deadline do
  local n = math.random(5000, 15000) * tonumber(arg[2] or 1)
  sixty(n) resume(n) pcall(ten, n)
end
]]

-- Yama may let a user read only descendants. Skips the test if that is so.
function M.needs_siblings()
  local file <close> = io.open("/proc/sys/kernel/yama/ptrace_scope")
  local scope = file and file:read("n") or 0
  lu.skipIf(scope > (require("probe").uid() == 0 and 2 or 0), "Yama forbids reading this process")
end

-- Starts a script that prints a line when it is ready, and waits for that. Returns a job that also has a `pid`.
function M.start(code, arguments)
  M.needs_siblings()
  support.write("target.lua", code)
  local job = support.start(("exec %s target.lua %s"):format(support.quote(support.lua), arguments or ""))
  support.eventually("the target", function()
    return job.stdout():find("\n")
  end)
  job.pid = job.process:pid()
  return job
end

-- These shell words run luaperf under a seccomp filter that refuses perf_event_open, as a container's does.
M.WITHOUT_PERF = ("%s -e %s %s"):format(
  support.quote(support.lua),
  support.quote("assert(require('embedding').refuse_perf())"),
  support.quote(support.root .. "/lua/bin/luaperf")
)

-- Runs `luaperf profile`, and returns the profile and the command's result. The test fails without a profile.
function M.profile(arguments, command)
  local line = "exec %s profile --format json --sources all %s"
  local result = support.shell(line:format(command or support.command, arguments))
  local is_json, profile = pcall(cjson.decode, result.stdout)
  lu.assertTrue(is_json, result.stderr)
  return profile, result
end

-- Returns a function's share of the cost that has a known stack. A busy machine makes more of it unknown.
function M.known_share(profile, name)
  local known = profile.total
  for _, other in ipairs({ "(unknown)", "(kernel)" }) do
    known = known - (profiling.all_named(profile, other)[1] or { total = 0 }).total
  end
  return profiling.named(profile, name).total / known
end

return M
