-- Stores in a local directory. spec/remote tests those behind rclone.
local filing = require "luaperf.results.filing"
local history = require "spec.support.history"
local lu = require "luaunit"
local perf = require "luaperf"
local project = require "spec.support.project"
local random = require "luaperf.util.random"
local stores = require "luaperf.history.store"
local support = require "spec.support"
local text = require "luaperf.util.text"

local T = {}

local function constant_level()
  return 100
end

-- Measures the project into the store, and checks the exit status, which is 0 unless it is given.
local function run(flags, status)
  local result = project.luaperf("run --store ../store" .. project.QUICK .. (flags or ""))
  lu.assertEquals(result.status, status or 0, result.stderr)
  return result
end

-- Returns the number of rows in a cell's result.json.
local function rows(cell)
  return #project.json("store/" .. cell .. "/result.json").results
end

function T.a_run_is_filed_by_benchmark_target_and_commit_and_a_second_adds_to_it()
  local commit = project.create()
  run()
  lu.assertEquals(
    project.cells("store"),
    (("a/default/@\nb%2Femit/default/@\nb%2Fparse/default/@\n"):gsub("@", commit))
  )
  local cell = "a/default/" .. commit
  local result = project.json("store/" .. cell .. "/result.json")
  local meta = project.json("store/" .. cell .. "/meta")
  lu.assertEquals(
    { text.keys(result), result.benchmark_name, #result.results },
    { { "benchmark_name", "results" }, "a", 2 }
  )
  lu.assertEquals(
    { meta.commit, meta.units.size, meta.producer, meta.run.subject },
    { commit, "bytes", perf._VERSION, "return 1" }
  )
  lu.assertIsString(meta.machine)
  run()
  lu.assertEquals({ rows(cell), #project.json("store/" .. cell .. "/meta").runs }, { 4, 2 })
  lu.assertEquals(perf.merge(support.path("store/" .. cell .. "/result.json")).meta.commit, commit)
end

function T.skip_existing_measures_only_what_is_not_there()
  local commit = project.create()
  run()
  lu.assertStrContains(
    run("--skip-existing --build 'exit 1'").stdout,
    "the store has 2 of the results already"
  )
  support.output("rm -r store/b%2Femit")
  lu.assertNotStrContains(run("--skip-existing").stderr, "left: a")
  lu.assertEquals({
    rows("a/default/" .. commit),
    rows("b%2Fparse/default/" .. commit),
    rows("b%2Femit/default/" .. commit),
  }, { 2, 4, 2 })
  support.assert_refused(project.luaperf("run --skip-existing"), "name one with --store")
end

function T.LONG_branches_try_runs_labels_and_dirty_trees_are_filed_apart()
  local first = project.create()
  project.git("checkout -qb fix/it")
  local second = project.commit("return 2")
  for _, flags in ipairs({ "", "--try", "--rev main", "--rev HEAD --branch main --label v1.0" }) do
    run("--filter ^a " .. flags)
  end
  project.git("checkout -q --detach main")
  support.write("repo/lib.lua", "return 3")
  run("--filter ^a")
  support.assert_refused(run("--label " .. first, 2), "cannot be filed as its commit")
  local cells = project.cells("store"):gsub(first, "FIRST"):gsub(second, "SECOND"):gsub("dirty%-%x+", "dirty")
  lu.assertItemsEquals(text.wrap(cells, 100), {
    "a/default/FIRST",
    "a/default/FIRST-dirty",
    "a/default/v1.0",
    "branches/fix%2Fit/a/default/SECOND",
    "try/a/default/SECOND",
  })
  lu.assertEquals(project.json("store/a/default/" .. first .. "/result.json").results[1].size, 1)
  local data = perf.report(nil, { store = support.path("store") })
  lu.assertEquals(
    { #data.commits, #data.others, data.others[1].after, data.commits[2].version },
    { 2, 3, 0, "v1.0" }
  )
end

function T.LONG_only_first_parents_of_the_main_branch_are_filed_on_it()
  local names = { [project.create()] = "FIRST" }
  project.git("checkout -qb side")
  names[project.commit("return 2")] = "MERGED"
  project.git("checkout -qb fork")
  names[project.commit("return 3")] = "FORKED"
  for _, line in ipairs({
    "checkout -q main",
    "merge -q --no-ff -m merge side",
    "update-ref refs/remotes/origin/x fork",
    "tag main",
  }) do
    project.git(line)
  end
  names[project.git("rev-parse HEAD")] = "TIP"
  for _, flags in ipairs({ "", "--rev heads/main~1", "--rev side~0", "--rev origin/x", "--branch master" }) do
    run("--filter ^a " .. flags)
  end
  support.output(
    "cd repo; GITHUB_HEAD_REF=main "
      .. support.command
      .. " run --filter ^a --store ../store --rev fork~0"
      .. project.QUICK
  )
  lu.assertItemsEquals(text.wrap(project.cells("store"):gsub(("%x"):rep(40), names), 100), {
    "a/default/TIP",
    "a/default/FIRST",
    "branches/detached/a/default/MERGED",
    "branches/x/a/default/FORKED",
    "branches/master/a/default/TIP",
    "branches/main%20%28unmerged%29/a/default/FORKED",
  })
end

function T.merged_files_are_stored_only_where_each_belongs()
  local commit = project.create()
  run("--filter ^a -o ../plain.json")
  run("--filter ^a -o ../try.json --try")
  support.write("repo/lib.lua", "return 5")
  run("--filter ^a -o ../dirty.json")
  support.assert_refused(support.luaperf("merge plain.json try.json --store other"), "send them one by one")
  support.assert_refused(
    support.luaperf("merge plain.json dirty.json --force --store other --label " .. commit),
    "cannot be filed"
  )
  support.write("other/a/default/" .. commit .. "/result.json", "{ cut")
  support.output(support.command .. " merge plain.json --store other")
  lu.assertEquals(support.output("cat other/a/default/*/unreadable-*"), "{ cut")
end

function T.a_revision_is_built_apart_and_a_failure_is_never_filed()
  local first = project.create(
    [[return { { name = "a", run = os.clock, metrics = function() return { size = require "made" } end },
    { name = "broken", run = error } }]]
  )
  project.commit("return 2")
  run("--rev HEAD~ --build 'cp lib.lua made.lua'", 1)
  lu.assertEquals(
    { project.cells("store"), project.git("status --short") },
    { "a/default/" .. first .. "\n", "" }
  )
  lu.assertEquals(project.json("store/a/default/" .. first .. "/result.json").results[1].size, 1)
  lu.assertStrContains(run("--build 'exit 4'", 1).stderr, "the build of working tree exited with status 4")
  support.assert_refused(run("--rev nowhere", 2), "'nowhere' is not a revision")
  support.assert_refused(
    project.luaperf("run --store /proc/absent"),
    "cannot write to the store /proc/absent"
  )
  support.assert_refused(project.luaperf("run --store ftp://x"), "ftp:// is not known")
  support.assert_refused(support.luaperf("run repo/bench --store store"), "name a version with --label")
end

function T.any_name_is_safe_as_a_path()
  local names = {
    "..",
    ".",
    "try",
    "branches",
    "%74ry",
    "a/b",
    "a%2Fb",
    "a b",
    "-x",
    "é\0\n",
    "A",
    "a",
    "a.",
    ("x"):rep(999) .. "1",
    ("x"):rep(999) .. "2",
  }
  local store <close> = stores.open(support.path("deep/store"))
  store:add(history.run(1, names, constant_level, { label = "../../up", branch = ("/.."):rep(200) }))
  store:add(history.run(1, names, constant_level))
  local found = {}
  for _, series in ipairs(perf.report(nil, { store = support.path("deep/store") }).series) do
    local has_both_runs = #series.commits.at + #series.others.at == 2
    if series.metric == "runtime" and has_both_runs then
      table.insert(found, series.benchmark_name)
    end
  end
  lu.assertItemsEquals(found, names)
  lu.assertEquals(support.output("ls -A deep"), "store\n")
end

function T.random_names_give_distinct_and_short_segments()
  local draw = random.new(1)
  local function one_of(choices)
    return choices[1 + math.floor(draw() * #choices)]
  end
  local seen = {}
  for _ = 1, 3000 do
    local characters = {}
    for i = 1, one_of({ 0, 1, 16, 81 }) do
      characters[i] = one_of({ ".", "%", "2", "E", "/", "~", "-" })
    end
    local name = table.concat(characters)
    local segment = filing.segment(name)
    lu.assertEquals(seen[segment] or name, name)
    lu.assertTrue(#segment <= 150, name)
    lu.assertNotNil(segment:find("^[%w%%~][%w%%~.-]*$"), name)
    seen[segment] = name
  end
end

function T.LONG_shards_under_gnu_parallel_fill_one_store()
  support.needs_program("parallel")
  project.create('return { { name = "a", params = { n = { 1, 2, 3, 4, 5 } }, run = os.clock } }')
  local line =
    "env HOME=%s parallel --will-cite %s run --store ../store %s --shard {1}/3 --label {2} ::: 1 2 3 ::: v v"
  support.output(project.PREFIX .. line:format(support.path(), support.command, project.QUICK))
  for n = 1, 5 do
    lu.assertEquals(rows("a%2Fn=" .. n .. "/default/v"), 4)
  end
end

-- This program adds the runs with the numbers from arg[1] to arg[2] to one cell, and prints a dot after each.
local WRITER = [[
  local history = require "spec.support.history"
  local store = require("luaperf.history.store").open("store")
  for number = tonumber(arg[1]), tonumber(arg[2]) do
    store:add(history.run(number, { "a" }, function() return 100 end, { label = "v", commit = "same" }))
    io.write("."):flush()
  end]]

function T.writers_at_once_lose_nothing()
  support.write("writer.lua", WRITER)
  local jobs = {}
  for i = 1, 6 do
    jobs[i] = support.start(("exec %s writer.lua %d %d"):format(support.lua, i * 10, i * 10 + 3))
  end
  for _, job in ipairs(jobs) do
    lu.assertEquals(job.finish(), { status = 0, stdout = "....", stderr = "" })
  end
  lu.assertEquals({ rows("a/default/v"), #project.json("store/a/default/v/meta").runs }, { 120, 24 })
end

function T.a_killed_writer_leaves_only_whole_files()
  support.write("writer.lua", WRITER)
  local finished = 0
  for round = 1, 8 do
    local job =
      support.start(("exec %s writer.lua %d %d"):format(support.lua, round * 1000, round * 1000 + 999))
    support.eventually("a run", function()
      return #job.stdout() > 0
    end)
    -- Each round kills the writer at another point of its work.
    require("probe").spin(round * 370000)
    job.process:signal(9)
    finished = finished + #job.finish().stdout
    for path in support.output("find store -type f"):gmatch("[^\n]+") do
      lu.assertIsTable(project.json(path))
    end
    lu.assertTrue(rows("a/default/v") >= 5 * finished)
  end
  support.output(
    "rm store/a/default/v/result.json; echo '{' >store/a/default/v/meta; echo x >store/a/default/v/runs/bad.json"
  )
  local data = perf.report(nil, { store = support.path("store") })
  lu.assertEquals(
    { #data.commits, #data.notes, data.notes[1]:match("runs/bad.json: not valid") },
    { 1, 1, "runs/bad.json: not valid" }
  )
end

function T.results_that_cannot_be_stored_are_kept_with_the_way_to_send_them()
  local commit = project.create()
  support.write("store/try/b%2Femit", "in the way")
  local advice = run("--try", 1).stderr:match("They are kept in .-:\n  luaperf ([^\n]+)")
  os.remove(support.path("store/try/b%2Femit"))
  lu.assertNotNil(advice)
  lu.assertEquals({ project.luaperf(advice).status, project.luaperf(advice).status }, { 0, 0 })
  lu.assertEquals({ rows("try/b%2Femit/default/" .. commit), rows("try/a/default/" .. commit) }, { 2, 2 })
end

function T.another_programs_rows_are_kept_and_another_machines_are_not_pooled()
  local commit = project.create()
  local cell = "a/default/" .. commit
  support.write(
    "store/" .. cell .. "/result.json",
    '{"benchmark_name":"a","results":[{"runtime":5,"size":1},{"runtime":6}]}'
  )
  support.write("store/" .. cell .. "/meta", '{"machine":"theirs"}')
  lu.assertEquals(project.json("store/" .. cell .. "/meta").machine, "theirs")
  lu.assertStrContains(
    project.luaperf("report --store ../store --format json").stdout,
    '"subject":"return 1"'
  )
  support.write("store/" .. cell .. "/result.json", '{"benchmark_name":"a","results":[{"runtime":5},{}]}')
  run("--filter ^a -o ../run.json")
  lu.assertEquals(rows(cell), 4)
  -- This is a later run with another id, on another CPU.
  local other = support.read("run.json"):gsub('"date": "2', '"date": "3')
  other = other:gsub('"run": "', "%0x")
  other = other:gsub('"cpu": "', "%0Other ")
  support.write("other.json", other)
  lu.assertStrContains(
    support.luaperf("merge other.json --store store").stderr,
    "is kept, but not pooled: it differs in machine"
  )
  lu.assertEquals({ rows(cell), #project.json("store/" .. cell .. "/meta").runs }, { 4, 3 })
end

function T.another_host_with_the_same_cpu_is_pooled_with_a_warning()
  local store <close> = stores.open(support.path("store"))
  lu.assertEquals(store:add(history.run(1, { "a" }, constant_level, { commit = "c", host = "ci-1" })), {})
  local warnings = store:add(history.run(2, { "a" }, constant_level, { commit = "c", host = "ci-2" }))
  lu.assertEquals(rows("a/default/c"), 10)
  lu.assertStrContains(require("luaperf.util.warnings").text(warnings[1]), "different hosts (ci-1, ci-2)")
  lu.assertEquals({ #warnings, warnings[1].code }, { 1, "pooled_hosts" })
end

function T.a_shift_is_worse_or_better_by_its_metrics_direction()
  local store <close> = stores.open(support.path("store"))
  for number = 1, 3 do
    local measured = history.run(number, { "cost", "rate", "score" }, function()
      return 100, number == 1 and 500 or 400
    end)
    local _, rate, score = table.unpack(measured.benchmarks)
    rate.summary["lua.instructions"].unit = "MB/s"
    -- The earlier commits are like those of an old store, which has no directions.
    if number == 3 then
      score.better = { ["lua.instructions"] = "higher" }
      score.fail_over = false
    end
    store:add(measured)
  end
  local meta = project.json("store/score/default/" .. history.commit(3) .. "/meta")
  lu.assertEquals({ meta.better, meta.fail_over }, { { ["lua.instructions"] = "higher" }, false })

  local data = perf.report(nil, { store = support.path("store") })
  local found = {}
  for _, shift in ipairs(data.shifts) do
    found[shift.benchmark_name] = { data.series[shift.series + 1].better, shift.worse }
  end
  lu.assertEquals(found, { cost = { "lower", false }, rate = { "higher", true }, score = { "higher", true } })
  support.output("find store -name meta -delete")
  lu.assertEquals(perf.report(nil, { store = support.path("store") }), data)
end

return T
