-- What watching costs the program, and how much the viewer can take.
local core = require "luaperf.core"
local fs = require "luaperf.util.fs"
local harness = require "spec.figures.harness"
local quantile = require "luaperf.util.quantile"
local subprocess = require "luaperf.util.subprocess"
local trace = require "luaperf.trace"

local FRAME_NS, SIGCONT, SIGSTOP = 16666667, 18, 19
local NAMES =
  { "physics", "collide", "integrate", "find path", "animate", "draw mesh", "audio", "script", "particles" }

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

local function recording()
  local tracer = trace.new()
  tracer:install()
  tracer:enable()
  return tracer
end

-- A sender with the real viewer on a FIFO, both ended on close.
local function watched(tracer)
  local path = os.tmpname()
  os.remove(path)
  assert(subprocess.capture({ "mkfifo", path }))
  local argv = { core.real_path("/proc/self/exe"), "lua/bin/luaperf", "view", path, "--no-browser" }
  local viewer, sender = assert(core.spawn(argv, { stdout = false })), trace.sender(tracer, { output = path })
  core.sleep_until(core.now() + 300000000)
  assert(sender:start() and sender:update())
  return setmetatable({ viewer = viewer, sender = sender, times = {} }, {
    __close = function()
      viewer:close()
      sender:close()
      os.remove(path)
    end,
  })
end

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
  local tracer <close> = recording()
  local running <close> = watched(tracer)
  local stopped <close> = watched(tracer)
  stopped.viewer:signal(SIGSTOP)
  -- Whichever is second finds the code and the events in the cache.
  at_60_hz(1200, function(i)
    local first, second = table.unpack(i % 2 == 0 and { running, stopped } or { stopped, running })
    local started_ns = core.now()
    first.sender:update()
    table.insert(first.times, core.now() - started_ns)
    second.sender:update()
  end)
  stopped.viewer:signal(SIGCONT)
  local shares = { quantile.median(running.times) / FRAME_NS, quantile.median(stopped.times) / FRAME_NS }
  local words = "%.2f%% (%.0f µs); %.2f%% with the viewer stopped"
  return shares[1] < 0.005 and shares[2] <= shares[1],
    words:format(shares[1] * 100, shares[1] * FRAME_NS / 1000, shares[2] * 100)
end

local function keep_up_figure()
  local tracer <close> = recording()
  local watch <close> = watched(tracer)
  local proc, peaks = "/proc/" .. watch.viewer:pid(), { 0, 0, 0 }
  at_60_hz(7200, function(i)
    watch.sender:update()
    local third = (i - 1) // 2400 + 1
    peaks[third] = math.max(peaks[third], tonumber(fs.read(proc .. "/status"):match("VmRSS:%s*(%d+)")) / 1000)
  end)
  local busy = tonumber(fs.read(proc .. "/schedstat"):match("%d+")) / (7200 * FRAME_NS)
  local words = "%d frames dropped in 2 min; %.0f%% of a CPU; at most %.0f, %.0f and %.0f MB in its thirds"
  return watch.sender:dropped() == 0 and peaks[3] < 1.1 * peaks[2],
    words:format(watch.sender:dropped(), busy * 100, table.unpack(peaks))
end

local function opening_figure(extension)
  return function()
    if
      not (subprocess.find_program("chromium") and core.file_kind(os.getenv("WEB_TOOLS") .. "/installed"))
    then
      return nil, "it needs chromium, and `make test-browser` to have run"
    end
    local tracer <close> = recording()
    for _ = 1, 1000 do
      frame()
    end
    return harness.with_file("", function(stem)
      assert(tracer:write(stem .. extension))
      local output = assert(subprocess.capture({ "node", "spec/figures/opening.mjs", stem .. extension }))
      os.remove(stem .. extension)
      local command_s, page_s = output:match("(%S+) (%S+)")
      return command_s + page_s < 5,
        ("%.1f s: %.1f s until the URL, %.1f s in the page"):format(command_s + page_s, command_s, page_s)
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
    target = "under 5 s",
    measure = opening_figure(".json"),
  },
  {
    name = "viewer: opening a million zones of a stream",
    target = "under 5 s",
    measure = opening_figure(".despiker"),
  },
}
