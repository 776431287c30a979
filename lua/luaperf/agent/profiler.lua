--- Samples the stacks of this Lua state, and gives them as a recording. docs/profiler-method.md says how.
local check = require "luaperf.agent.check"
local core = require "luaperf.agent.core"
local stored_names = require "luaperf.agent.stored_names"
local tables = require "luaperf.util.tables"

-- The profiled program may replace or remove these globals before its profile is finished.
local insert, ipairs, max = table.insert, ipairs, math.max

local M = {}

---@class luaperf.RecorderOptions
---@field mode? "cpu"|"wall"|"alloc"|"heap" The default is "cpu".
---@field rate? integer Samples for each second, or in the modes alloc and heap the least for each MiB.
---@field gap_bytes? integer In those two modes, the widest mean gap between samples. It overrides `rate`.
---@field max_stacks? integer Lowers the limit on distinct stacks.
---@field force_hook? boolean Reads stacks as if Lua's layout were not known.
---@field force_timer? boolean Samples as if perf_event_open were refused.

---@class luaperf.RecordedFunction
---@field kind "lua"|"c"|"collector"|"unknown"|"truncated"
---@field chunk? string The name of a Lua function's chunk, as debug.getinfo gives it in `source`.
---@field line? integer Where a Lua function is defined. It is 0 for a main chunk.
---@field last_line? integer
---@field stored_name? string Where the function is stored, such as "string.gsub".

---@class luaperf.RecordedStack
---@field frames integer[] Places in `functions`, outermost first.
---@field line? integer Where the innermost Lua function was.
---@field value number Nanoseconds or bytes.
---@field samples integer

---@class luaperf.ProfileRecording
---@field mode "cpu"|"wall"|"alloc"|"heap"
---@field rate integer
---@field method "signal"|"hook" Whether stacks were read where the samples fell, or later in a hook.
---@field clock? "perf"|"timer" What timed the samples, in the modes cpu and wall.
---@field lost { samples: integer, value: number } What there was no room for.
---@field functions luaperf.RecordedFunction[]
---@field stacks luaperf.RecordedStack[] Two may have the same frames and line.

---@class luaperf.Recorder: luaperf.StackSampler
--- Stops and closes the recorder, and returns what it has sampled. Only a forked child is refused.
---@field finish fun(self: luaperf.Recorder): luaperf.ProfileRecording?, string?, integer?

M.MODES = { "cpu", "wall", "alloc", "heap" }

local DEFAULT_RATES = { cpu = 500, wall = 500, alloc = 32, heap = 32 }

--- The rules of the options that users give.
---@type table<string, luaperf.Rule>
M.RULES = { mode = check.one_of(M.MODES), rate = check.integer(1, 10000) }

local ALL_RULES = tables.merge(M.RULES, {
  gap_bytes = check.integer(1, 1 << 20),
  max_stacks = check.integer(1, 131072),
  force_hook = check.of_type("boolean"),
  force_timer = check.of_type("boolean"),
})

--- By chance, samples can stand for less CPU time than the clock shows. Beyond this factor and this many
--- periods they were kept from arriving, as when the host takes the signal over.
local MAX_SHORTFALL_FACTOR = 1.5
local MAX_SHORTFALL_PERIODS = 10

--- What turns the weight of a sample into its value.
---@class luaperf.SampleScales
---@field running number For samples on the CPU, and those of memory.
---@field waiting number
---@field unsampled_ns number Time that no sample stands for.

--- Returns the scales with which the values of all samples add up to the time on the clock. The time that the
--- thread was ready to run but had no CPU is shared among the samples on the CPU.
---@param samples luaperf.Samples
---@param settings luaperf.RecorderOptions
---@return luaperf.SampleScales
local function scales_of(samples, settings)
  local scales = { running = 1, waiting = 1, unsampled_ns = 0 }
  if not samples.clock then
    return scales
  end
  local running_ns = 0
  local waiting_ns = 0
  for _, sum in ipairs(samples.sums) do
    if sum.waiting then
      waiting_ns = waiting_ns + sum.weight
    else
      running_ns = running_ns + sum.weight
    end
  end
  local to_share_ns = samples.cpu_ns
  if settings.mode == "wall" then
    local off_cpu_ns = max(samples.wall_ns - samples.cpu_ns, 0)
    if waiting_ns > 0 and (waiting_ns > off_cpu_ns or running_ns == 0) then
      scales.waiting = off_cpu_ns / waiting_ns
    end
    to_share_ns = samples.wall_ns - waiting_ns * scales.waiting
  end
  local period_ns = max(1e9 / settings.rate, samples.tick_ns)
  if samples.cpu_ns > running_ns * MAX_SHORTFALL_FACTOR + period_ns * MAX_SHORTFALL_PERIODS then
    scales.unsampled_ns = to_share_ns * (1 - running_ns / samples.cpu_ns)
  end
  if running_ns > 0 then
    scales.running = (to_share_ns - scales.unsampled_ns) / running_ns
  end
  return scales
end

---@param samples luaperf.Samples
---@param names table<integer, string>
---@return luaperf.RecordedFunction[]
local function named_functions(samples, names)
  local functions = {}
  for place, fn in ipairs(samples.functions) do
    if fn.kind == "host" then
      functions[place] = { kind = "c", stored_name = "(host)" }
    else
      functions[place] = {
        kind = fn.kind,
        chunk = fn.chunk,
        line = fn.line,
        last_line = fn.last_line,
        stored_name = names[place],
      }
    end
  end
  return functions
end

--- Adds the stacks to a recording, and what was lost.
---@param recording luaperf.ProfileRecording
---@param sums luaperf.SampleSum[]
---@param scales luaperf.SampleScales
local function add_stacks(recording, sums, scales)
  local unknown = { samples = 0, value = scales.unsampled_ns }
  local totals = { lost = recording.lost, unknown = unknown }
  for _, sum in ipairs(sums) do
    local value = sum.weight * (sum.waiting and scales.waiting or scales.running)
    local total = totals[sum.kind]
    if sum.frames then
      local stack = { frames = sum.frames, line = sum.line, value = value, samples = sum.samples }
      insert(recording.stacks, stack)
    elseif total then
      total.value = total.value + value
      total.samples = total.samples + sum.samples
    end
  end
  if unknown.value > 0 then
    insert(recording.functions, { kind = "unknown" })
    unknown.frames = { #recording.functions }
    insert(recording.stacks, unknown)
  end
end

---@param self luaperf.Recorder
---@return luaperf.ProfileRecording?
---@return string? message
---@return integer? errno
local function finish(self)
  local settings = self:settings()
  local _ <close> = self
  local samples, registry_or_message, errno = self:collect()
  if not samples then
    return nil, registry_or_message, errno
  end
  local recording = {
    mode = settings.mode,
    rate = settings.rate,
    method = samples.method,
    clock = samples.clock,
    lost = { samples = 0, value = 0 },
    functions = named_functions(samples, stored_names.find(self, registry_or_message)),
    stacks = {},
  }
  add_stacks(recording, samples.sums, scales_of(samples, settings))
  return recording
end

--- Returns a stopped recorder. Its `start`, `stop` and `call` are C functions, so they add no frames.
---@param options? luaperf.RecorderOptions
---@return luaperf.Recorder?
---@return string? message
---@return integer? errno
function M.new(options)
  local settings = tables.merge({ mode = "cpu" }, check.fields(options, ALL_RULES, "the profiler's options"))
  settings.rate = math.tointeger(settings.rate) or DEFAULT_RATES[settings.mode]
  local recorder, message, errno = core.sampler(settings)
  if not recorder then
    return nil, message, errno
  end
  getmetatable(recorder).__index.finish = finish
  return recorder
end

return M
