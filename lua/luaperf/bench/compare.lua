--- Measures two versions side by side, on head's specs.
local bench = require "luaperf.bench"
local fs = require "luaperf.util.fs"
local gates = require "luaperf.results.gate"
local measure = require "luaperf.bench.measure"
local origins = require "luaperf.bench.versions.origins"
local signals = require "luaperf.util.signals"
local spec = require "luaperf.worker.spec"
local suite = require "luaperf.bench.suite"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"
local trees = require "luaperf.bench.versions.trees"
local verdict = require "luaperf.results.verdict"

local M = {}

---@class luaperf.CompareOptions: luaperf.RunOptions, luaperf.GateOptions
---@field base string A git revision, or a directory.
---@field head string? The same; by default, the current directory as it is.

local NOTHING_LOADED = "NEITHER SIDE LOADED A MODULE FROM ITS OWN TREE, so both may have run the same code. "
  .. "`require` looks in ., lua and src; name other directories with --path"

---@class luaperf.Sides
---@field base luaperf.Tree
---@field head luaperf.Tree
---@field modules string[] Relative, so that both sides have the very same names in their heaps.
---@field options luaperf.CompareOptions
---@field loaded_own boolean?
---@field strays table<string, true> Modules that a side took from elsewhere, in words.

--- The names of what base would measure by itself; nil if that cannot be known.
---@param sides luaperf.Sides
---@param paths string[]
---@param head_specs luaperf.SpecFile[]
---@return table<string, true>?
local function listed_by_base(sides, paths, head_specs)
  local options = sides.options
  local listed, cases = pcall(function()
    local own = suite.files_of(paths, sides.base, false)
    local selection = { timeout = options.timeout, directory = sides.base.directory, modules = sides.modules }
    return suite.load(own[1] and own or head_specs, selection)
  end)
  signals.check_interrupt()
  local names = {}
  for _, case in ipairs(listed and suite.matching(cases, options) or {}) do
    for _, target in ipairs(case.targets) do
      for _, name in ipairs(spec.names(case, target)) do
        names[summary.label({ benchmark_name = name, target = target })] = true
      end
    end
  end
  return listed and names or nil
end

---@param sides luaperf.Sides
---@param case luaperf.Case
---@param target string
---@return luaperf.Contender[]
local function contenders_of(sides, case, target)
  local contenders, beside = {}, fs.directory_of(case.path)
  -- Base may use the helpers beside head's spec, but not where head's own modules are.
  local shared = not sides.head:shares(case, sides.modules)
  for i, side in ipairs({ "base", "head" }) do
    local modules = tables.join(sides.modules, shared and { beside } or {})
    contenders[i] =
      { case = case, target = target, side = side, directory = sides[side].directory, modules = modules }
  end
  return contenders
end

--- Notes where the modules of a contender came from.
---@param sides luaperf.Sides
---@param contender luaperf.Contender
local function trace_modules(sides, contender)
  local other = contender.side == "base" and sides.head or sides.base
  local stray, own = origins.inspect(contender, sides[contender.side], other)
  sides.loaded_own = sides.loaded_own or own or contender.case.commands[contender.target]
  sides.strays[stray or ""] = stray and true
end

--- One target of one case or phase, and how to measure it again.
---@class luaperf.Match: luaperf.Pair
---@field again fun()

---@param sides luaperf.Sides
---@param job luaperf.Job
---@param case luaperf.Case
---@param index integer Of the target. The targets share the case's time.
---@return luaperf.Match[]
local function play(sides, job, case, index)
  local matches, own_job = {}, tables.merge(job)
  own_job.settings = tables.merge(job.settings, { time_ns = job.settings.time_ns / #case.targets })
  own_job.progress = job.progress
    and function(share)
      job.progress((index - 1 + share) / #case.targets)
    end
  local function measured()
    local contenders = contenders_of(sides, case, case.targets[index])
    local groups = measure.case(own_job, contenders)
    for _, contender in ipairs(contenders) do
      trace_modules(sides, contender)
    end
    return groups
  end
  for phase, entries in ipairs(measured()) do
    local match = { base = entries[1], head = entries[2] }
    function match.again()
      match.base, match.head = table.unpack(measured()[phase])
    end
    function match.judge(metric, risk)
      return verdict.judge(match.base, match.head, metric, risk)
    end
    matches[phase] = match
  end
  return matches
end

---@param run luaperf.Run
---@param matches luaperf.Match[]
---@param in_base table<string, true>?
local function record(run, matches, in_base)
  run.added = {}
  for _, match in ipairs(matches) do
    local name = summary.label(match.head)
    local added = in_base and not in_base[name]
    run.added[#run.added + 1] = added and name or nil
    -- That base cannot run what it never had is no failure.
    bench.add(run, added and match.base.error and { match.head } or { match.base, match.head })
    if in_base then
      in_base[name] = nil
    end
  end
  run.removed = text.keys(not run.meta.interrupted and in_base or {})
end

---@param run luaperf.Run
---@param sides luaperf.Sides
local function describe(run, sides)
  local meta = run.meta
  for _, side in ipairs({ "base", "head" }) do
    meta[side] = { label = sides[side].label, commit = sides[side].commit, dirty = sides[side].dirty }
  end
  meta.commit, meta.dirty, meta.warnings = sides.head.commit, sides.head.dirty, text.keys(sides.strays)
  if not sides.loaded_own and run.comparisons[1] then
    table.insert(meta.warnings, NOTHING_LOADED)
  end
end

---@param sides luaperf.Sides
---@param paths string[]
---@param observer luaperf.Observer?
---@return luaperf.Run
local function measure_sides(sides, paths, observer)
  local options, specs, matches = sides.options, suite.files_of(paths, sides.head, true), {}
  local selection = tables.merge(options, { directory = sides.head.directory, modules = sides.modules })
  local cases = suite.select(suite.load(specs, selection), selection)
  local in_base = listed_by_base(sides, paths, specs)
  local run = bench.each_case(cases, options, observer, function(_, job, case)
    for index in ipairs(case.targets) do
      local played = play(sides, job, case, index)
      table.move(played, 1, #played, #matches + 1, matches)
    end
  end)
  local finished, gate = pcall(gates.apply, not run.meta.interrupted and matches or {}, options)
  if not finished and gate ~= signals.INTERRUPTED then
    error(gate, 0)
  end
  run.meta.interrupted = not finished or run.meta.interrupted
  record(run, matches, in_base)
  describe(run, sides)
  run.gate = not run.meta.interrupted and gate and gates.conclude(gate, run, text.keys(sides.strays)) or nil
  return run
end

---@param paths string[]
---@param options luaperf.CompareOptions
---@param observer luaperf.Observer?
---@return luaperf.Run?
---@return string? message Why a build failed.
function M.run(paths, options, observer)
  bench.settle({}, options)
  local base <close> = trees.new(options.base, "base")
  local head <close> = trees.new(options.head, "head")
  base:fill()
  head:fill()
  for _, tree in ipairs(options.build and { base, head.directory ~= base.directory and head or nil } or {}) do
    local built, message = tree:build(options.build)
    if not built then
      return nil, message
    end
  end
  local modules = trees.modules(options.path)
  return measure_sides(
    { base = base, head = head, modules = modules, options = options, strays = {} },
    paths,
    observer
  )
end

return M
