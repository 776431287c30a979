-- What a history says where the workload of a real repository changed.
local lu = require "luaunit"
local perf = require "luaperf"
local project = require "spec.support.project"
local support = require "spec.support"

local T = {}

local QUICK = " --store ../store --processes 5 --samples 1 --warmup 0 --time 1ms -e page-faults "

-- The case reports a time with next to no noise: the library's number times the one in its data file.
local SPEC = [[local size = assert(io.open("bench/size.txt")):read("n")
return { { name = "a", run = os.clock, units = { wait = "ns" },
  metrics = function() return { wait = size * require "lib" * (1 + math.random() / 1e6) } end } }]]

local function succeed(arguments)
  local result = project.luaperf(arguments .. QUICK)
  lu.assertEquals(result.status, 0, result.stderr)
  return result
end

-- Backfills four commits with a size and a library of 1, and four with those that are given. Returns the
-- shifts of `wait`, and its workload shifts.
local function backfill(size, library, flags)
  support.output("rm -rf repo store")
  support.write("repo/bench/size.txt", "1")
  local first = project.create(SPEC)
  for number = 2, 8 do
    support.write("repo/bench/size.txt", tostring(number > 4 and size or 1))
    project.commit("return " .. (number > 4 and library or 1))
  end
  succeed("backfill --from " .. first .. flags)
  local data = perf.report(nil, { store = support.path("store") })
  local found = { shifts = {}, workload_shifts = {} }
  for kind, list in pairs(found) do
    for _, shift in ipairs(data[kind]) do
      if shift.metric == "wait" then
        lu.assertEquals(shift.at, 4)
        table.insert(list, shift)
      end
    end
  end
  return found.shifts, found.workload_shifts
end

function T.LONG_a_larger_data_file_is_no_regression_with_or_without_an_anchor()
  for _, flags in ipairs({ "", " --no-anchor" }) do
    local shifts, of_workload = backfill(20, 1, flags)
    lu.assertEquals({ shifts, #of_workload }, { {}, 1 }, "backfill" .. flags)
    lu.assertTrue(of_workload[1].same_code)
    support.assert_between(of_workload[1].ratio, 7, 60)
  end
end

function T.LONG_an_anchor_finds_slower_code_behind_a_smaller_workload()
  local shifts, of_workload = backfill(0.05, 3, "")
  lu.assertEquals({ #shifts, shifts[1].worse, #of_workload }, { 1, true, 1 })
  lu.assertAlmostEquals(shifts[1].ratio, 3, 1e-3)
end

function T.a_commit_that_fails_beside_a_working_anchor_is_a_failed_case()
  support.write("repo/bench/size.txt", "1")
  project.create(SPEC)
  project.commit("error('broken')")
  local result = project.luaperf("run --anchor HEAD~1" .. QUICK)
  lu.assertEquals(result.status, 1, result.stderr)
  lu.assertStrContains(result.stdout .. result.stderr, "broken")
end

function T.a_commit_that_is_measured_with_two_workloads_keeps_both_apart()
  project.create(SPEC)
  for size = 1, 2 do
    support.write("repo/bench/size.txt", tostring(size))
    succeed("run --label v1")
  end
  local meta = project.json("store/a/default/v1/meta")
  lu.assertEquals({ #meta.runs, #project.json("store/a/default/v1/result.json").results }, { 2, 5 })
end

return T
