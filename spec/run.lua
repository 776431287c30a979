-- Runs every spec/*/*_test.lua. With arguments, only the tests whose name contains one of them.
-- Those in spec/pmu and spec/remote are for `make test-pmu` and `make test-remote`.
local core = require "luaperf.core"
local lu = require "luaunit"
local support = require "spec.support"
local text = require "luaperf.util.text"

local NEEDS = { pmu = "EMULATED_PMU", remote = "WITH_SERVERS" }

local function wanted(name)
  for _, part in ipairs(arg) do
    if name:find(part, 1, true) then
      return true
    end
  end
  return not arg[1]
end

local tests = {}
for _, directory in ipairs(text.sort(core.list_directory("spec"))) do
  for _, file in ipairs(text.sort(core.list_directory("spec/" .. directory) or {})) do
    local stem = file:match("^(.*)_test%.lua$")
    local here = stem and (not NEEDS[directory] or os.getenv(NEEDS[directory]))
    local suite = here and require(("spec.%s.%s_test"):format(directory, stem)) or {}
    for _, name in ipairs(text.keys(suite)) do
      local full_name = ("%s/%s: %s"):format(directory, stem, name)
      tests[#tests + 1] = wanted(full_name) and { full_name, support.isolated(suite[name]) } or nil
    end
  end
end

local runner = lu.LuaUnit.new()
runner:setOutputType("text")
runner:runSuiteByInstances(tests, os.getenv("VERBOSE") and "--verbose" or nil)
local result = runner.result
for _, test in ipairs(result.skippedTests) do
  print(("skipped %s: %s"):format(test.testName, test.msg:gsub("^.-:%d+: ", "")))
end
local skipped = result.skippedCount > 0 and (", %d skipped"):format(result.skippedCount) or ""
print(("%d passed, %d failed%s"):format(result.successCount, result.notSuccessCount, skipped))
os.exit(result.notSuccessCount == 0 and result.successCount > 0, true)
