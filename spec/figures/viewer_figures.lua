-- Measures what live viewing costs the traced program, and how much data the viewer can take.
local core = require "luaperf.core"
local fs = require "luaperf.util.fs"
local harness = require "spec.figures.harness"
local quantile = require "luaperf.util.quantile"
local subprocess = require "luaperf.util.subprocess"
local trace = require "luaperf.trace"

local FRAME_NS = 16666667
local SIGCONT = 18
local SIGSTOP = 19
local NAMES =
  { "physics", "collide", "integrate", "find path", "animate", "draw mesh", "audio", "script", "particles" }

-- Records one frame of 1,000 zones.
local function frame()
  trace.enter("frame")
  for _ = 1, 111 do
    trace.enter(NAMES[1])
    for i = 2, 9 do
      trace.enter(NAMES[i])
      trace.leave()
    end
    trace.leave()
  end
  trace.leave()
end

-- Starts the real viewer on a FIFO, and a sender that writes to it. Closing the result ends both.
local function start_viewing(tracer)
  local path = os.tmpname()
  os.remove(path)
  assert(subprocess.capture({ "mkfifo", path }))
  local argv = { core.real_path("/proc/self/exe"), "lua/bin/luaperf", "view", path, "--no-browser" }
  local viewer = assert(core.spawn(argv, { stdout = false }))
  local sender = trace.sender(tracer, { output = path })
  core.sleep_until(core.now() + 300000000)
  assert(sender:start())
  assert(sender:update())
  return setmetatable({ viewer = viewer, sender = sender, times = {} }, {
    __close = function()
      viewer:close()
      sender:close()
      os.remove(path)
    end,
  })
end

-- Records `count` frames at 60 a second, and calls `action` with the number of each after it.
local function at_60_hz(count, action)
  local due_ns = core.now()
  for i = 1, count do
    frame()
    action(i)
    due_ns = due_ns + FRAME_NS
    core.sleep_until(due_ns)
  end
end

local function update_figure()
  local tracer <close> = harness.enabled_tracer()
  local running <close> = start_viewing(tracer)
  local stopped <close> = start_viewing(tracer)
  stopped.viewer:signal(SIGSTOP)
  -- The second sender finds the code and the events in the cache. So only the first is timed, and the two
  -- take turns at being first.
  at_60_hz(1200, function(i)
    local first, second = table.unpack(i % 2 == 0 and { running, stopped } or { stopped, running })
    local started_ns = core.now()
    first.sender:update()
    table.insert(first.times, core.now() - started_ns)
    second.sender:update()
  end)
  stopped.viewer:signal(SIGCONT)
  local running_share = quantile.median(running.times) / FRAME_NS
  local stopped_share = quantile.median(stopped.times) / FRAME_NS
  local met = running_share < 0.005 and stopped_share <= running_share
  local words = "%.2f%% (%.0f µs); %.2f%% with the viewer stopped"
  return met, words:format(running_share * 100, running_share * FRAME_NS / 1000, stopped_share * 100)
end

local function keep_up_figure()
  local tracer <close> = harness.enabled_tracer()
  local viewing <close> = start_viewing(tracer)
  local pid = viewing.viewer:pid()
  local peaks_mb = { 0, 0, 0 }
  at_60_hz(7200, function(i)
    viewing.sender:update()
    local third = (i - 1) // 2400 + 1
    peaks_mb[third] = math.max(peaks_mb[third], harness.status_kb(pid, "VmRSS") / 1000)
  end)
  local cpu_ns = tonumber(fs.read("/proc/" .. pid .. "/schedstat"):match("%d+"))
  local cpu_share = cpu_ns / (7200 * FRAME_NS)
  local dropped = viewing.sender:dropped()
  local met = dropped == 0 and peaks_mb[3] < 1.1 * peaks_mb[2]
  local words = "%d frames dropped in 2 min; %.0f%% of a CPU; at most %.0f, %.0f and %.0f MB in its thirds"
  return met, words:format(dropped, cpu_share * 100, table.unpack(peaks_mb))
end

-- Returns a `measure` function, which times the opening of a trace file with this extension.
local function opening_figure(extension)
  return function()
    if not harness.has_browser_tools() then
      return nil, "it needs chromium, and `make test-browser` to have run"
    end
    local tracer <close> = harness.enabled_tracer()
    for _ = 1, 1000 do
      frame()
    end
    return harness.with_file("", function(stem)
      local path = stem .. extension
      assert(tracer:write(path))
      local output = assert(subprocess.capture({ "node", "spec/figures/opening.mjs", path }))
      os.remove(path)
      local command_s, page_s = output:match("(%S+) (%S+)")
      local total_s = command_s + page_s
      local words = "%.1f s: %.1f s until the URL, %.1f s in the page"
      return total_s < 2, words:format(total_s, command_s, page_s)
    end)
  end
end

return {
  {
    name = "viewer: update, for 1,000 zones",
    target = "under 0.5% of a 60 Hz frame; no more when stopped",
    measure = update_figure,
  },
  {
    name = "viewer: 1,000 zones a frame at 60 Hz",
    target = "none dropped; flat memory",
    measure = keep_up_figure,
  },
  {
    name = "viewer: opening a million zones of JSON",
    target = "under 2 s",
    measure = opening_figure(".json"),
  },
  {
    name = "viewer: opening a million zones of a stream",
    target = "under 2 s",
    measure = opening_figure(".despiker"),
  },
}
