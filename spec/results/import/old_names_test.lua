local core = require "luaperf.core"
local imported = require "spec.support.imported"
local lu = require "luaunit"

local T = {}

-- Returns the name under which `diff` sees a saved entry.
local function name_of(name, params, id, processes)
  local rows = {}
  for process = 1, processes do
    rows[process] = { run = id, process = process, iterations = 1, runtime = 5 }
  end
  local entry = { benchmark_name = name, params = params, results = rows }
  return imported.run(core.json({ format = 1, benchmarks = { entry } })).benchmarks[1].benchmark_name
end

function T.a_case_that_an_earlier_version_imported_gets_todays_name()
  lu.assertEquals(name_of("A", { pkg = "m/a", procs = "8" }, "file-1", 1), "m/a/A-8")
  lu.assertEquals(name_of("m/a/A", { pkg = "m/a", procs = "8" }, "file-1", 1), "m/a/A-8")
  lu.assertEquals(name_of("A-2", { pkg = "m/a" }, "file-1", 1), "m/a/A-2")
  lu.assertEquals(name_of("A", { procs = "1" }, "file-1", 1), "A")
  lu.assertEquals(name_of("sort", { n = "10" }, "file-1", 2), "sort/n=10")
  lu.assertEquals(
    name_of("make -j4/cache=on/procs=4", { cache = "on", procs = "4" }, "file-1", 2),
    "make -j4/cache=on"
  )
end

function T.todays_names_and_luaperfs_own_stay()
  lu.assertEquals(name_of("m/a/A-8", { pkg = "m/a" }, "file-1", 1), "m/a/A-8")
  lu.assertEquals(name_of("sort/n=10#2", { n = "10" }, "file-1", 2), "sort/n=10#2")
  lu.assertEquals(name_of("load/pkg=x", { pkg = "x" }, "9f2c41d07a11", 1), "load/pkg=x")
end

return T
