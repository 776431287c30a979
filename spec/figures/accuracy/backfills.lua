-- Backfills real repositories with known steps, and scores the histories. Each CPU takes one backfill at a time.
--
-- The stores are kept in build/accuracy. With RESCORE=1, the backfills that are there are not measured again.
local cjson = require "cjson"
local core = require "luaperf.core"
local fs = require "luaperf.util.fs"
local perf = require "luaperf"
local quantile = require "luaperf.util.quantile"
local random = require "luaperf.util.random"
local subprocess = require "luaperf.util.subprocess"
local support = require "spec.support"
local sysfs = require "luaperf.counters.sysfs"
local tables = require "luaperf.util.tables"
local workloads = require "spec.figures.accuracy.workloads"

local M = {}

local COMMITS = 24
local KEPT = support.root .. "/build/accuracy"
local POLL_NS = 50000000

local function shell(line, directory)
  return assert(subprocess.capture({ "sh", "-c", line }, directory))
end

-- Makes a repository in a new directory. `files_of(number)` returns the files that a commit changes, by name,
-- and its subject.
function M.make_repository(directory, commits, files_of)
  assert(fs.make_directories(directory .. "/bench"))
  shell("git init -qb main", directory)
  for number = 1, commits do
    local files, subject = files_of(number)
    for name, contents in pairs(files) do
      assert(core.replace_file(directory .. "/" .. name, contents))
    end
    shell(
      "git add -A && " .. support.GIT .. "commit -q --allow-empty -m " .. support.quote(subject),
      directory
    )
  end
end

-- Returns the files of a commit whose benchmark does some units of a workload.
function M.files(number, workload, units)
  local source = "-- Version %d.\nreturn require('spec.figures.accuracy.workloads').make(%q, %d)\n"
  return {
    ["workload.lua"] = source:format(number, workload, units),
    ["bench/spec.lua"] = "return { { name = 'workload', run = require('workload') } }\n",
  }
end

-- Returns the commits at which the work grows by 2% and by 10%. They are at least three commits apart.
local function planted_steps(seed)
  local draw = random.new(seed)
  while true do
    local small = 2 + math.floor(draw() * (COMMITS - 1))
    local large = 2 + math.floor(draw() * (COMMITS - 1))
    if math.abs(small - large) >= 3 then
      return { small, large }
    end
  end
end

-- Returns the units of work at a commit. They go 100, 102, 112, or else 91, 100, 102.
local function units_at(number, steps)
  local small, large = table.unpack(steps)
  if not small then
    return 100
  end
  local units = number >= small and 102 or 100
  if small < large and number >= large then
    return 112
  elseif large < small and number < large then
    return 91
  end
  return units
end

-- Starts a trial's backfill on one CPU, and for a loaded trial an endless loop there too.
local function start(trial, cpu)
  shell("rm -rf " .. support.quote(trial.directory))
  local repository = trial.directory .. "/repository"
  M.make_repository(repository, COMMITS, function(number)
    return M.files(number, trial.workload, units_at(number, trial.steps)), "Change " .. number
  end)
  local pinned = { "taskset", "-c", tostring(cpu) }
  local line = ("exec %s backfill --from HEAD~%d --store ../store >../log 2>&1"):format(
    support.command,
    COMMITS - 1
  )
  local busy_loop = trial.is_loaded and tables.join(pinned, { support.lua, "-e", "while true do end" })
  return {
    trial = trial,
    busy_loop = busy_loop and assert(core.spawn(busy_loop, {})),
    started_ns = core.now(),
    process = assert(core.spawn(tables.join(pinned, { "sh", "-c", line }), { directory = repository })),
  }
end

-- Returns whether a backfill has ended. If so, it leaves a file with its duration, which marks it as complete.
local function has_ended(running)
  local how, status = running.process:wait(core.now() + POLL_NS)
  if not how then
    return false
  end
  local seconds = (core.now() - running.started_ns) / 1e9
  running.process:close()
  if running.busy_loop then
    running.busy_loop:close()
  end
  local directory = running.trial.directory
  assert(how == "exit" and status == 0, fs.read(directory .. "/log"))
  assert(core.replace_file(directory .. "/complete.json", core.json({ seconds = seconds })))
  return true
end

local function measure(trials)
  local waiting = {}
  for _, trial in ipairs(trials) do
    if not (os.getenv("RESCORE") and core.file_kind(trial.directory .. "/complete.json")) then
      table.insert(waiting, trial)
    end
  end
  local cpus = sysfs.cpu_list(fs.read("/proc/self/status"):match("Cpus_allowed_list:%s*(%S+)"))
  local running = {}
  while #waiting > 0 or next(running) do
    for _, cpu in ipairs(cpus) do
      if running[cpu] and has_ended(running[cpu]) then
        running[cpu] = nil
      end
      if not running[cpu] and #waiting > 0 then
        running[cpu] = start(table.remove(waiting, 1), cpu)
      end
    end
  end
end

-- Returns how many planted steps the time's history marks at their commit, how many marks are wrong, and all
-- the marks in words. In a flat history a mark in any metric is wrong.
local function score(trial)
  local data = perf.report(nil, { store = trial.directory .. "/store" })
  local is_planted = tables.set(trial.steps)
  local is_creep = tables.set(data.creeps)
  local right = 0
  local wrong = 0
  local words = {}
  for _, mark in ipairs(tables.join(data.shifts, data.creeps)) do
    if mark.metric == "runtime" or #trial.steps == 0 then
      if is_planted[mark.at + 1] and mark.worse and not is_creep[mark] then
        right = right + 1
      else
        wrong = wrong + 1
      end
      table.insert(words, ("%s %+.1f%% at %d"):format(mark.metric, 100 * (mark.ratio - 1), mark.at + 1))
    end
  end
  return right, wrong, table.concat(words, ", ")
end

local function report(label, trials)
  local with_all_steps = 0
  local with_wrong_mark = 0
  local seconds = {}
  for i, trial in ipairs(trials) do
    local right, wrong, marks = score(trial)
    with_all_steps = with_all_steps + (right == #trial.steps and 1 or 0)
    with_wrong_mark = with_wrong_mark + (wrong > 0 and 1 or 0)
    seconds[i] = cjson.decode(fs.read(trial.directory .. "/complete.json")).seconds / COMMITS
    if right < #trial.steps or wrong > 0 then
      local line = "    %s (%s): steps at {%s}; marked {%s}"
      print(line:format(trial.name, trial.workload, table.concat(trial.steps, ", "), marks))
    end
  end
  local found = #trials[1].steps > 0 and ("%d with both steps at the right commit, "):format(with_all_steps)
    or ""
  local line =
    "  %-6s %2d backfills: %s%d with a wrong mark; %.2f s for a commit (the slowest backfill: %.2f s)"
  local slowest = math.max(table.unpack(seconds))
  print(line:format(label, #trials, found, with_wrong_mark, quantile.median(seconds), slowest))
  io.stdout:flush()
end

-- Runs `count` backfills on an idle CPU and as many beside a busy loop, and prints how they score.
-- `kind` is "steps" or "flat".
function M.run(kind, count)
  local by_state = { idle = {}, loaded = {} }
  local all = {}
  for number = 1, count do
    for _, state in ipairs({ "idle", "loaded" }) do
      local name = ("%s-%s-%d"):format(kind, state, number)
      by_state[state][number] = {
        name = name,
        directory = KEPT .. "/" .. name,
        is_loaded = state == "loaded",
        workload = workloads.names[(number + 1) % #workloads.names + 1],
        steps = kind == "steps" and planted_steps(#all + 1) or {},
      }
      table.insert(all, by_state[state][number])
    end
  end
  measure(all)
  report("idle", by_state.idle)
  report("loaded", by_state.loaded)
end

return M
