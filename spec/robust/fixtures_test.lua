-- Files that were stored in format 1 still open, with nothing lost. The fixtures must never be rewritten.
local cjson = require "cjson"
local core = require "luaperf.core"
local frames = require "luaperf.trace.frames"
local fs = require "luaperf.util.fs"
local lu = require "luaunit"
local nested = require "luaperf.trace.nested"
local perf = require "luaperf"
local project = require "spec.support.project"
local support = require "spec.support"

local T = {}

local FIXTURES = support.root .. "/spec/fixtures/format-1/"

function T.a_run_file_and_a_comparison_open_with_every_row_and_figure()
  for _, name in ipairs({ "run.json", "compare.json", "explained.json" }) do
    local stored = cjson.decode(fs.read(FIXTURES .. name))
    local run = perf.merge(FIXTURES .. name)
    lu.assertEquals(
      { #run.benchmarks, #run.comparisons, run.meta.commit },
      { #stored.benchmarks, #stored.comparisons, stored.meta.commit }
    )
    for i, entry in ipairs(stored.benchmarks) do
      local opened = run.benchmarks[i]
      lu.assertEquals(
        { opened.results, opened.counts, opened.error, opened.params },
        { entry.results, entry.counts, entry.error, entry.params }
      )
      for metric, estimate in pairs(entry.summary or {}) do
        lu.assertAlmostEquals(opened.summary[metric].value, estimate.value, estimate.value * 1e-9)
        lu.assertEquals(opened.summary[metric].unit, estimate.unit)
      end
    end
  end
end

function T.a_store_opens_from_its_meta_and_from_its_runs_and_takes_more()
  support.output("cp -R " .. FIXTURES .. "store . && chmod -R u+w store")
  local data = perf.report(nil, { store = support.path("store") })
  local cells = project.cells("store")
  lu.assertEquals(
    { #data.commits, #data.others, data.commits[2].subject, data.notes },
    { 2, 2, "Make the output larger", {} }
  )
  lu.assertEquals(
    { data.shifts[1].benchmark_name, data.shifts[1].metric, data.shifts[1].ratio },
    { "compile/emit", "code_size", 2 }
  )
  support.output("find store -name meta -delete")
  lu.assertEquals(perf.report(nil, { store = support.path("store") }), data)
  for path in support.output("find store -path '*/runs/*'"):gmatch("[^\n]+") do
    assert(perf.merge(support.path(path), { store = support.path("again") }))
  end
  lu.assertEquals(project.cells("again"), cells)
end

function T.a_profile_opens_whole()
  local stored = cjson.decode(fs.read(FIXTURES .. "profile.json"))
  local opened = perf.merge(FIXTURES .. "profile.json")
  lu.assertEquals(cjson.decode(core.json(opened)), stored)
  lu.assertStrContains(tostring(opened), "counts[word] = (counts[word] or 0) + 1")
end

function T.a_comparison_opens_with_its_explanations_and_profiles()
  local stored = cjson.decode(fs.read(FIXTURES .. "explained.json"))
  local opened = cjson.decode(core.json(perf.merge(FIXTURES .. "explained.json")))
  lu.assertEquals(opened.explanations, stored.explanations)
  lu.assertEquals(opened.explanations[1].functions[1].name, "escape")
  lu.assertEquals(opened.benchmarks[2].profile.stacks, stored.benchmarks[2].profile.stacks)
end

function T.an_anchored_store_opens_from_its_meta_and_from_its_runs()
  support.output("cp -R " .. FIXTURES .. "anchored-store store && chmod -R u+w store")
  local data = perf.report(nil, { store = support.path("store") })
  lu.assertEquals(data.series[1].commits.basis, { "anchor", "anchor", "anchor" })
  lu.assertEquals(
    { data.commits[3].subject, data.remote, data.shifts[1].at },
    { "Loop four times as long", "https://example.invalid/loop", 2 }
  )
  support.output("find store -name meta -delete")
  lu.assertEquals(perf.report(nil, { store = support.path("store") }), data)
end

function T.a_trace_and_a_stream_open()
  for _, name in ipairs({ "trace.json", "trace.despiker" }) do
    local summary = frames.summarize(nested.of_bytes(fs.read(FIXTURES .. name), name, {}), {})
    lu.assertEquals(
      { summary.frames, summary.worst[1].number, summary.worst[1].zone, summary.zones[1].calls },
      { 4, 3, "work", 4 }
    )
  end
end

return T
