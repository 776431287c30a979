-- Helpers for the figures. Their timing shares only the clock with the engine that they measure.
local cleanup = require "luaperf.util.cleanup"
local core = require "luaperf.core"
local fs = require "luaperf.util.fs"
local programs = require "luaperf.agent.programs"
local quantile = require "luaperf.util.quantile"
local trace = require "luaperf.trace"

local M = {}

-- Times the functions `a` and `b` once in each turn, and alternates which goes first. Returns the median of
-- the turns' ratios a / b, and then the median time of `a` and of `b` in nanoseconds.
function M.interleave(a, b, turns)
  local ratios = {}
  local times = { {}, {} }
  for turn = 1, turns do
    for i = turn, turn + 1 do
      local side = i % 2 + 1
      local started_ns = core.now()
      local run = side == 1 and a or b
      run()
      times[side][turn] = core.now() - started_ns
    end
    ratios[turn] = times[1][turn] / times[2][turn]
  end
  return quantile.median(ratios), quantile.median(times[1]), quantile.median(times[2])
end

-- Calls `use` with the path of a temporary file that has these contents, and then removes the file.
function M.with_file(contents, use)
  local path = os.tmpname()
  local _ <close> = cleanup.on_close(function()
    os.remove(path)
  end)
  assert(io.open(path, "w")):write(contents):close()
  return use(path)
end

-- Returns a size from /proc/PID/status, such as "VmRSS". The pid may be "self".
function M.status_kb(pid, key)
  local status = fs.read("/proc/" .. pid .. "/status")
  return tonumber(status:match(key .. ":%s*(%d+)"))
end

-- Returns whether Chromium and the tools that drive it are installed.
function M.has_browser_tools()
  return programs.find("chromium") and core.file_kind(os.getenv("WEB_TOOLS") .. "/installed")
end

-- Returns a new tracer that is installed and enabled.
function M.enabled_tracer(options)
  local tracer = trace.new(options)
  tracer:install()
  tracer:enable()
  return tracer
end

return M
