-- Programs and flags of the first release still work, unless docs/changelog.md has an upgrade step.
-- fixtures_test.lua does the same for its files.
local cjson = require "cjson"
local examples = require "spec.support.examples"
local fs = require "luaperf.util.fs"
local lu = require "luaunit"
local perf = require "luaperf"
local support = require "spec.support"

local T = {}

local RELEASED = support.root .. "/spec/fixtures/release-0.1/"

function T.LONG_every_example_program_still_runs()
  examples.check_page(RELEASED .. "programs.md")
end

function T.LONG_every_later_example_program_still_runs()
  examples.check_page(RELEASED .. "later-programs.md")
end

function T.every_command_still_has_each_of_its_flags()
  local listed = fs.read(RELEASED .. "flags.txt") .. fs.read(RELEASED .. "later-flags.txt")
  lu.assertStrMatches(listed, "%l+ %-.*")
  for command, flags in listed:gmatch("(%l+) ([^\n]+)") do
    local help = support.output(("%s %s --help"):format(support.command, command))
    for flag in flags:gmatch("%S+") do
      lu.assertNotNil(help:find("%s" .. flag:gsub("%-", "%%-") .. "[%s,%[]"), command .. " " .. flag)
    end
  end
end

-- Returns the keys that the stored object has and the new one lacks.
local function lost_keys(stored, new)
  local lost = {}
  for key in pairs(stored) do
    if new[key] == nil then
      table.insert(lost, key)
    end
  end
  return lost
end

function T.a_new_run_file_has_every_key_that_a_released_one_had()
  local stored = cjson.decode(fs.read(support.root .. "/spec/fixtures/format-1/run.json"))
  local spec = "return { { name = 'a', targets = { x = os.clock, y = os.clock } } }"
  local run = support.run_spec(spec, support.QUICK .. "--processes 5").run
  lu.assertEquals(lost_keys(stored, run), {})
  lu.assertEquals(lost_keys(stored.benchmarks[1], run.benchmarks[1]), {})
  lu.assertEquals(lost_keys(stored.benchmarks[1].results[1], run.benchmarks[1].results[1]), {})
  lu.assertEquals(lost_keys(stored.comparisons[1], run.comparisons[1]), {})
  lu.assertEquals(run.meta.lua, _VERSION)
end

function T.a_new_gate_lacks_only_those_keys_of_a_released_one_that_have_an_upgrade_step()
  local path = support.root .. "/spec/fixtures/format-1/gate.json"
  local stored = cjson.decode(fs.read(path))
  local gate = perf.diff(path, path, { fail_over = { size = 0.05 } }).gate
  local changelog = fs.read(support.root .. "/docs/changelog.md")
  lu.assertNotEquals(gate.findings, {})
  for _, key in ipairs(lost_keys(stored.gate, gate)) do
    lu.assertStrContains(changelog, "`gate." .. key .. "`")
  end
end

return T
