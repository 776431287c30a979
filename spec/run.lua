-- Runs every *_test.lua below spec/. With arguments, only the tests whose name contains one of them.
local core = require "luaperf.core"
local lu = require "luaunit"
local support = require "spec.support"
local text = require "luaperf.util.text"

-- These directories run only when a variable is set, by `make test-pmu` and `make test-remote`.
local NEEDED_VARIABLES = { ["pmu/"] = "EMULATED_PMU", ["remote/"] = "WITH_SERVERS" }

local function is_wanted(name)
  for _, part in ipairs(arg) do
    if name:find(part, 1, true) then
      return true
    end
  end
  return #arg == 0
end

local tests = {}

-- The stem is a path below spec/ without "_test.lua", such as "results/merge".
local function add_file(stem)
  local suite = require("spec." .. stem:gsub("/", ".") .. "_test")
  for _, name in ipairs(text.keys(suite)) do
    local full_name = stem .. ": " .. name
    if is_wanted(full_name) then
      table.insert(tests, { full_name, support.isolated(suite[name]) })
    end
  end
end

local function add_directory(directory)
  local variable = NEEDED_VARIABLES[directory]
  if variable and not os.getenv(variable) then
    return
  end
  for _, name in ipairs(text.sort(core.list_directory("spec/" .. directory))) do
    local path = directory .. name
    local stem = path:match("^(.*)_test%.lua$")
    if stem then
      add_file(stem)
    elseif core.file_kind("spec/" .. path) == "directory" then
      add_directory(path .. "/")
    end
  end
end

add_directory("")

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
