-- The order of a history, on real repositories that are reset, merged and cloned in part.
local lu = require "luaunit"
local perf = require "luaperf"
local project = require "spec.support.project"
local support = require "spec.support"

local T = {}

-- The library's number is an exact size, so each change of it is a shift.
local SPEC = [[return { { name = "a", run = os.clock, units = { size = "bytes" },
  metrics = function() return { size = require "lib" } end } }]]

-- Runs the command in a clone, with the store and the quick settings.
local function luaperf_in(directory, arguments)
  local line = "cd %s && unset GITHUB_HEAD_REF CI_COMMIT_REF_NAME && %s %s --store ../store %s"
  return support.output(line:format(directory, support.command, arguments, project.QUICK))
end

local function commit(size, subject)
  return project.commit(("return %d -- %s"):format(size, subject), subject)
end

-- Stores the repository's tip from the repository itself.
local function store_here()
  luaperf_in("repo", "run")
end

-- Returns a function that stores the repository's tip from a fresh clone, as a CI job does.
local function from_clone(flags)
  return function()
    support.output(("rm -rf ci && git clone -q %s file://%s ci"):format(flags, support.path("repo")))
    luaperf_in("ci", "run")
  end
end

local WAYS_TO_STORE = { store_here, from_clone(""), from_clone("--depth 1") }

local function create()
  support.output("rm -rf repo store")
  support.write("repo/bench/spec.lua", SPEC)
  project.git("init -qb main")
  return commit(1, "A")
end

-- Returns the main line, the other versions and the shifts of the size, each as the subjects of its commits.
local function outline()
  local data = perf.report(nil, { store = support.path("store") })
  local lists = { {}, {}, {} }
  for i, version in ipairs(data.commits) do
    lists[1][i] = version.subject
  end
  for i, version in ipairs(data.others) do
    lists[2][i] = version.kind .. ":" .. version.subject
  end
  for _, shift in ipairs(data.shifts) do
    if shift.metric == "size" then
      table.insert(lists[3], data.commits[shift.at + 1].subject)
    end
  end
  return { table.concat(lists[1], " "), table.concat(lists[2], " "), table.concat(lists[3], " ") }, data
end

-- Stores A and three slow commits, and resets main to A.
local function store_a_line_and_drop_it(store)
  local first = create()
  store()
  for _, subject in ipairs({ "X1", "X2", "X3" }) do
    commit(9, subject)
    store()
  end
  support.output("rm -rf stale && git clone -q repo stale")
  project.git("reset -q --hard " .. first)
end

local DROPPED = "abandoned:X1 abandoned:X2 abandoned:X3"

function T.LONG_commits_that_a_force_push_dropped_stand_apart()
  for _, store in ipairs(WAYS_TO_STORE) do
    store_a_line_and_drop_it(store)
    for _, subject in ipairs({ "Y1", "Y2" }) do
      commit(1, subject)
      store()
    end
    support.output("rm -rf repo ci")
    local found, data = outline()
    lu.assertEquals({ found, data.others[3].after }, { { "A Y1 Y2", DROPPED, "" }, 0 })
  end
  local printed = support.output(support.command .. " report --format markdown --store store")
  lu.assertStrContains(printed, "3 commits that the main branch has abandoned")
end

function T.LONG_a_reset_alone_drops_commits_and_undoing_it_brings_them_back()
  store_a_line_and_drop_it(store_here)
  store_here()
  lu.assertEquals(outline(), { "A", DROPPED, "" })
  luaperf_in("stale", "run")
  lu.assertEquals(outline(), { "A", DROPPED, "" })
  project.git("reset -q --hard 'main@{1}'")
  store_here()
  lu.assertEquals(outline(), { "A X1 X2 X3", "", "X1" })
end

function T.LONG_clones_that_know_less_disturb_nothing()
  store_a_line_and_drop_it(from_clone(""))
  commit(1, "Y1")
  support.output("git clone -q repo behind && git clone -q --depth 1 file://$PWD/repo shallow")
  commit(2, "Y2")
  from_clone("")()
  for _, clone in ipairs({ "stale", "shallow", "behind" }) do
    luaperf_in(clone, "run")
  end
  lu.assertEquals(outline(), { "A Y1 Y2", DROPPED, "Y2" })

  support.output("cd behind && " .. support.GIT .. "commit -q --allow-empty -m unpushed")
  luaperf_in("behind", "run")
  lu.assertEquals(outline()[1], "A Y1 Y2")
end

function T.a_job_that_ends_after_a_force_push_does_not_bring_the_old_line_back()
  local first = create()
  commit(9, "X1")
  from_clone("")()
  commit(9, "X2")
  support.output("git clone -q repo late")
  project.git("reset -q --hard " .. first)
  support.output(
    "cd repo && GIT_COMMITTER_DATE='2090-01-01 00:00' " .. support.GIT .. "commit -q --allow-empty -m Y1"
  )
  from_clone("")()
  luaperf_in("late", "run")
  lu.assertEquals(outline(), { "Y1", "abandoned:X1 abandoned:X2", "" })
end

function T.LONG_a_merge_that_main_is_fast_forwarded_to_follows_what_it_merged()
  for _, store in ipairs(WAYS_TO_STORE) do
    local first = create()
    store()
    project.git("checkout -qb topic")
    project.git("commit -q --allow-empty -m T1")
    project.git("checkout -q main")
    for number, size in ipairs({ 1, 1, 5 }) do
      commit(size, "B" .. number)
      store()
    end
    for _, line in ipairs({
      "checkout -q topic",
      "merge -q -m M main",
      "checkout -q main",
      "merge -q --ff-only topic",
    }) do
      project.git(line)
    end
    store()
    lu.assertEquals(outline(), { "A B1 B2 B3 M", "", "B3" })
    luaperf_in("repo", "backfill --no-anchor --from " .. first)
    lu.assertEquals(outline(), { "A B1 B2 B3 M", "merged:T1", "B3" })
  end
end

function T.gaps_and_clocks_that_run_backwards_leave_the_order_alone()
  create()
  local function commit_after_gap(subject, year)
    local line =
      "cd repo && export GIT_COMMITTER_DATE='%d-01-01 00:00' && for i in 1 2 3 4; do %s commit -q --allow-empty -m %s; done"
    support.output(line:format(year, support.GIT, subject))
    from_clone("")()
  end
  store_here()
  commit_after_gap("B", 2010)
  commit_after_gap("X", 2020)
  project.git("reset -q --hard HEAD~2")
  commit_after_gap("C", 2001)
  local found, data = outline()
  lu.assertEquals(
    { found, data.commits[3].distance, data.others[1].after },
    { { "A B C", "abandoned:X", "" }, 6, 1 }
  )
end

function T.LONG_shallow_clones_with_gaps_keep_every_commit_and_admit_the_gaps()
  create()
  for number = 1, 3 do
    commit(number, "skipped")
    commit(number, "B" .. number)
    from_clone("--depth 1")()
  end
  lu.assertEquals(outline(), { "B1 B2 B3", "", "B2 B3" })
  local printed = support.output(support.command .. " report --format markdown --store store")
  lu.assertStrContains(printed, "any of the commits after")
  store_here()
  printed = support.output(support.command .. " report --format markdown --store store")
  lu.assertStrContains(printed, "any of the 2 commits after")
end

function T.LONG_a_store_without_ancestry_learns_its_order_from_the_next_run()
  store_a_line_and_drop_it(store_here)
  commit(1, "Y1")
  store_here()
  support.output([[rm -r store/ancestry && find store -type f | xargs sed -i 's/"parents"/"unknown"/']])
  lu.assertEquals(outline()[2], "")
  luaperf_in("repo", "run --skip-existing")
  lu.assertEquals(outline(), { "A Y1", DROPPED, "" })
end

function T.a_fresh_full_clone_rules_out_a_dropped_commit_that_a_shallow_one_stored()
  local first = create()
  from_clone("--depth 1")()
  commit(9, "skipped")
  commit(9, "X")
  from_clone("--depth 1")()
  project.git("reset -q --hard " .. first)
  support.output(
    "cd repo && GIT_COMMITTER_DATE='2090-01-01 00:00' " .. support.GIT .. "commit -q --allow-empty -m Y"
  )
  from_clone("")()
  lu.assertEquals(outline(), { "A Y", "abandoned:X", "" })
end

function T.LONG_files_that_are_sent_without_a_repository_are_ordered_too()
  local sent = 0
  store_a_line_and_drop_it(function()
    sent = sent + 1
    support.output(project.PREFIX .. support.command .. " run -o ../run" .. sent .. ".json" .. project.QUICK)
  end)
  commit(1, "Y1")
  support.output(project.PREFIX .. support.command .. " run -o ../run5.json" .. project.QUICK)
  for number = 5, 1, -1 do
    local dated = support.read("run" .. number .. ".json"):gsub('"date": "%d+', '"date": "200' .. number)
    support.write("dated.json", dated)
    support.output(support.command .. " merge dated.json --store store")
  end
  lu.assertEquals(outline(), { "A Y1", DROPPED, "" })
end

function T.a_label_of_a_release_branch_stays_where_the_user_put_it()
  create()
  project.git("checkout -qb release")
  commit(2, "R")
  luaperf_in("repo", "run --branch main --label v1")
  project.git("checkout -q main")
  commit(2, "B")
  luaperf_in("repo", "run --label v2")
  lu.assertEquals(outline(), { "R B", "", "" })
end

function T.the_stores_of_earlier_releases_take_the_commits_of_another_repository()
  for name, commits in pairs({ store = 2, ["anchored-store"] = 3 }) do
    create()
    support.output(
      ("cp -R %s/spec/fixtures/format-1/%s store && chmod -R u+w store"):format(support.root, name)
    )
    store_here()
    local found, data = outline()
    lu.assertEquals(#data.commits, commits + 1)
    lu.assertNotStrContains(found[2], "abandoned")
  end
end

function T.a_damaged_file_of_the_ancestry_is_named()
  create()
  store_here()
  support.write("store/ancestry/abc-whole-1.json", '{"format":2,"tip":"abc","parents":5}')
  local found, data = outline()
  lu.assertEquals({ found[1], #data.notes }, { "A", 1 })
  lu.assertStrContains(data.notes[1], "ancestry/abc-whole-1.json cannot be read")
end

return T
