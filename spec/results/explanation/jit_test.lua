-- Tests which places an explanation says that LuaJIT no longer compiles, on made-up processes.
local documents = require "luaperf.report.document"
local jit_explanations = require "luaperf.results.explanation.jit"
local lu = require "luaunit"
local made_up = require "spec.support.jit_samples"
local match = require "luaperf.profile.match"
local processes = require "luaperf.profile.processes"
local recordings = require "luaperf.profile.recording"
local report = require "luaperf.report.explanations"
local support = require "spec.support"

local T = {}

local COUNT = 10

-- Returns a side in which the processes that `fails` accepts do not compile. Its lines are moved by `shift`.
local function side(name, fails, shift, factor)
  local path = support.write(name .. "/lib.lua", ("--\n"):rep(shift or 0) .. made_up.SOURCE)
  local recorded = {}
  for process = 1, COUNT do
    local costs = { { 7, 1000, "compiled" }, { 3, 10, "compiled" } }
    costs[3] = fails(process) and { 2, 500 * (factor or 1), "interpreted" } or nil
    local samples = made_up.samples(path, costs, fails(process) and made_up.CLOSURE_STARTS or {}, nil, shift)
    recorded[process] = { recording = recordings.of({ samples }), calls = 1000 }
  end
  return processes.combine(recorded, support.path(name), { name = "spec.lua", path = path .. ".spec" })
end

local function first(count)
  return function(process)
    return process <= count
  end
end

local function places(base, head)
  return jit_explanations.places(base, head, match.functions(base.profile, head.profile), 2.5e6, 0.01)
end

local function shown(jit)
  local explanation = { benchmark_name = "sum", target = "default", metric = "runtime", unit = "ns" }
  explanation.functions, explanation.jit, explanation.processes = {}, jit, COUNT
  local document = documents.new("table")
  report.add(document, { benchmarks = {}, explanations = { explanation } })
  return document:text()
end

function T.a_place_that_only_head_has_is_named_with_its_share_of_the_processes()
  local words = shown(places(side("base", first(0)), side("head", first(7), 3)))
  lu.assertStrContains(words, "No longer compiled: lib.lua:5 makes a closure")
  lu.assertStrContains(words, "in 7 of 10 processes on head, 0 of 10 on base")
  lu.assertNotStrContains(words, "none is blamed")
  lu.assertStrContains(words, "with its inlined calls")
end

function T.a_place_that_only_base_has_is_named_with_its_line_there()
  local words = shown(places(side("base", first(COUNT)), side("head", first(0), 3)))
  lu.assertStrContains(words, "Now compiled: lib.lua:2 of base makes a closure")
end

function T.luck_that_both_sides_have_is_not_blamed_although_the_lines_moved()
  local function later(process)
    return process > 4
  end
  lu.assertEquals(places(side("base", first(4)), side("head", later, 3)), {})
  lu.assertEquals(places(side("base", first(0)), side("head", first(2), 3)), {})
end

function T.a_place_that_only_runs_more_often_is_not_said_to_have_stopped_compiling()
  lu.assertEquals(places(side("base", first(COUNT)), side("head", first(COUNT), 3, 2)), {})
end

function T.a_place_that_both_sides_have_only_costs_more_or_less()
  local cheap = side("cheap", first(COUNT), 0, 0.1)
  local costly = side("costly", first(COUNT), 3, 2)
  lu.assertStrContains(shown(places(cheap, costly)), "Costs more than on base: lib.lua:5 makes a closure")
  lu.assertStrContains(shown(places(costly, cheap)), "Costs less than on base: lib.lua:2 makes a closure")
  local words = shown(places(side("rare", first(1)), costly))
  lu.assertStrContains(words, "Costs more than on base: ")
  lu.assertStrContains(words, "in 10 of 10 processes on head, 1 of 10 on base")
end

return T
