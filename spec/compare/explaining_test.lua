-- Tests how long an explanation takes, on a clock that only the starts of its workers advance.
local comparing = require "luaperf.compare"
local explaining = require "luaperf.compare.explaining"
local lu = require "luaunit"
local report = require "luaperf.report.explanations"
local schedule = require "luaperf.measure.schedule"
local support = require "spec.support"
local tables = require "luaperf.util.tables"
local trees = require "luaperf.versions.trees"
local versions = require "luaperf.versions.sides"

local T = {}

local WORKER_NS = 0.3e9

-- Returns the explanation of an experiment whose case has some time, in seconds. Its workers make next to no calls.
local function explanation_with(experiment, time)
  local job = experiment.plan.job
  local now_ns = 0
  local host = tables.merge(job.host, {
    now = function()
      return now_ns
    end,
    start = function(...)
      now_ns = now_ns + WORKER_NS
      return job.host.start(...)
    end,
  })
  local settings = tables.merge(job.settings, { time_ns = time * 1e9 })
  local plan =
    tables.merge(experiment.plan, { job = tables.merge(job, { host = host, settings = settings }) })
  return explaining.metric(plan, experiment.pairs[1], "runtime").explanation
end

function T.more_time_gives_more_processes_and_one_that_ran_out_says_how_to_get_it()
  support.write("base/empty.lua", "")
  support.write("head/empty.lua", "")
  local spec = support.write("spec.lua", "return { { name = 'idle', run = function() end } }")
  local options =
    { base = support.path("base"), head = support.path("head"), time = 0.02, warmup = 0, processes = 2 }
  local base <close> = trees.named(options.base, "base")
  local head <close> = trees.named(options.head, "head")
  local sides = versions.new(base, head, options)
  local cases = assert(sides:list({ spec })).cases
  local _, results = schedule.each_case(cases, options, nil, function(job, case)
    return comparing.measure_case(sides, job, case, options, comparing.risk_of_each(cases, options))
  end)
  local experiment = results[1][1]
  experiment.pairs[1].base.call_facts.cost_ns = WORKER_NS

  local short = explanation_with(experiment, 0.1)
  lu.assertEquals({ short.processes, short.longer_time }, { 6, 8 })
  lu.assertEquals(explanation_with(experiment, 2).processes, 6)
  local long = explanation_with(experiment, 10)
  lu.assertEquals({ long.processes, long.longer_time }, { 32, 40 })
  lu.assertStrContains(report.describe_shortage(long), "--time 40s")
end

return T
