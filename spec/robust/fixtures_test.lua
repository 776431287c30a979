-- Files that were stored in each format still open, with nothing lost. The fixtures must never be rewritten.
-- The first tests are for every folder spec/fixtures/format-N, and the others for what one of them holds.
local cjson = require "cjson"
local core = require "luaperf.core"
local frames = require "luaperf.timeline.frames"
local fs = require "luaperf.util.fs"
local lu = require "luaunit"
local timelines = require "luaperf.timeline"
local perf = require "luaperf"
local project = require "spec.support.project"
local support = require "spec.support"

local T = {}

local FIXTURES = support.root .. "/spec/fixtures/format-1/"
local FORMAT_2 = support.root .. "/spec/fixtures/format-2/"

-- Returns the paths that a shell pattern matches in the folders of all the formats.
local function paths_of(pattern)
  local paths = {}
  local command = ("ls -d %s/spec/fixtures/format-*/%s"):format(support.quote(support.root), pattern)
  for path in support.output(command):gmatch("[^\n]+") do
    table.insert(paths, path)
  end
  lu.assertNotEquals(paths, {})
  return paths
end

-- Returns the decoded files that have a key, by their path.
local function documents_with(key)
  local documents = {}
  for _, path in ipairs(paths_of("*.json")) do
    local document = cjson.decode(fs.read(path))
    documents[path] = document[key] and document
  end
  lu.assertNotEquals(documents, {})
  return documents
end

-- Returns a file as luaperf writes it after opening it.
local function reopened(path)
  return cjson.decode(core.json(perf.merge(path)))
end

-- Asserts that all that was stored is still there. Objects may have gained keys.
local function assert_kept(opened, stored, where)
  if type(stored) == "number" and type(opened) == "number" then
    lu.assertAlmostEquals(opened, stored, math.abs(stored) * 1e-9, where)
  elseif type(stored) == "table" and type(opened) == "table" then
    lu.assertEquals(#opened, #stored, where)
    for key, value in pairs(stored) do
      assert_kept(opened[key], value, where .. "." .. key)
    end
  elseif type(stored) ~= "table" or next(stored) then
    lu.assertEquals(opened, stored, where)
  end
end

-- Changes what a file stored to what opening it is meant to give.
local function apply_intended_changes(stored, path)
  stored.format = core.FORMAT_VERSION
  -- Every reader fits the growth again from the entries.
  stored.complexity = nil
  for _, entry in ipairs(stored.benchmarks or {}) do
    -- Opening a run sorts its warnings by their words.
    table.sort(entry.warnings or {}, core.precedes)
    entry.warning_codes = nil
    if entry.profile then
      entry.profile.format = core.FORMAT_VERSION
    end
  end
  if path == FIXTURES .. "imported-go.json" then
    stored.benchmarks[1].benchmark_name = "shop/Total-8"
    stored.benchmarks[1].params.procs = nil
  elseif path == FIXTURES .. "gate.json" then
    stored.gate = { passed = false, regressions = { "grows" }, unjudged = { "other" }, judged = 1 }
  end
end

function T.every_run_file_and_profile_opens_whole()
  for path, stored in pairs(documents_with("format")) do
    apply_intended_changes(stored, path)
    assert_kept(reopened(path), stored, path)
  end
end

function T.every_run_file_can_be_shown_and_compared()
  for path in pairs(documents_with("benchmarks")) do
    lu.assertEquals(perf.report(path).kind, "run", path)
    local compared = perf.diff(path, path)
    lu.assertEquals({ compared.added, compared.removed }, { {}, {} }, path)
    lu.assertNotEquals(compared.comparisons, {}, path)
  end
end

function T.every_profile_can_be_written_in_every_format()
  local formats = require("luaperf.api.profile_output").FORMATS
  for path in pairs(documents_with("stacks")) do
    for _, format in ipairs(formats) do
      assert(perf.report(path, { format = format, output = support.path("written") }))
      lu.assertNotEquals(support.read("written"), "", path .. " as " .. format)
    end
  end
end

function T.every_store_gives_the_same_history_from_its_meta_and_from_its_runs()
  for _, path in ipairs(paths_of("*store")) do
    support.output("rm -rf store && cp -R " .. support.quote(path) .. " store && chmod -R u+w store")
    local data = perf.report(nil, { store = support.path("store") })
    lu.assertEquals(data.notes, {}, path)
    support.output("find store -name meta -delete")
    lu.assertEquals(perf.report(nil, { store = support.path("store") }), data, path)
  end
end

function T.every_trace_and_stream_opens_with_its_frames()
  for _, path in ipairs(paths_of("trace.*")) do
    local summary = frames.summarize(timelines.of_bytes(fs.read(path), path, {}), {})
    lu.assertEquals(
      { summary.frames, summary.worst[1].number, summary.worst[1].zone, summary.zones[1].calls },
      { 4, 3, "work", 4 },
      path
    )
  end
end

function T.a_store_has_its_history_and_its_runs_can_be_stored_again()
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
  for path in support.output("find store -path '*/runs/*'"):gmatch("[^\n]+") do
    assert(perf.merge(support.path(path), { store = support.path("again") }))
  end
  lu.assertEquals(project.cells("again"), cells)
end

function T.a_profile_shows_its_source()
  local shown = tostring(perf.merge(FIXTURES .. "profile.json", { sources = "all" }))
  lu.assertStrContains(shown, "counts[word] = (counts[word] or 0) + 1")
end

function T.an_anchored_store_has_its_history()
  support.output("cp -R " .. FIXTURES .. "anchored-store store && chmod -R u+w store")
  local data = perf.report(nil, { store = support.path("store") })
  lu.assertEquals(data.series[1].commits.basis, { "anchor", "anchor", "anchor" })
  lu.assertEquals(
    { data.commits[3].subject, data.remote, data.shifts[1].at },
    { "Loop four times as long", "https://example.invalid/loop", 2 }
  )
end

function T.a_store_of_two_runtimes_has_a_history_for_each()
  support.output("cp -R " .. support.quote(FORMAT_2 .. "runtimes-store") .. " store && chmod -R u+w store")
  local data = perf.report(nil, { store = support.path("store") })
  local runtimes = {}
  for _, series in ipairs(data.series) do
    runtimes[series.lua] = true
  end
  lu.assertEquals(runtimes, { ["Lua 5.1"] = true, ["LuaJIT 2.1"] = true })
  lu.assertEquals(data.commits[2].subject, "Number the words")
end

function T.a_profile_of_luajit_shows_what_was_not_compiled()
  lu.assertStrContains(tostring(perf.merge(FORMAT_2 .. "luajit-profile.json")), "makes a closure")
end

function T.a_focused_profile_is_not_merged_with_its_whole_one()
  local files = support.quote(FORMAT_2 .. "focused-profile.json")
    .. " "
    .. support.quote(FORMAT_2 .. "profile.json")
  support.assert_refused(support.luaperf("merge " .. files), "differ in their --focus")
end

function T.a_dump_is_refused_as_what_it_is()
  support.assert_refused(
    support.luaperf("report " .. support.quote(FORMAT_2 .. "dump.json")),
    "`luaperf dump`"
  )
end

return T
