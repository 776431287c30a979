-- Tests profile files in `report`, `merge` and `diff`, sound ones and broken ones.
local cjson = require "cjson"
local core = require "luaperf.core"
local lu = require "luaunit"
local perf = require "luaperf"
local profiling = require "spec.support.profiling"
local samples = require "spec.support.sample_profiles"
local support = require "spec.support"

local T = {}

local MS = 1000000

-- Writes the parser's profile of one side as SIDE.json, and returns the profile.
local function write_side(side)
  local data = samples.parser(support.path(), side)
  support.write(side .. ".json", core.json(data))
  return data
end

local function printed_json(arguments)
  local result = support.luaperf(arguments .. " --format json")
  lu.assertEquals(result.status, 0, result.stderr)
  return cjson.decode(result.stdout)
end

function T.report_gives_a_file_back_whole_and_shows_its_source_after_that_is_gone()
  write_side("base")
  os.remove(support.path("parser.lua"))
  lu.assertEquals(printed_json("report base.json --sources all"), cjson.decode(support.read("base.json")))
  local shown = support.luaperf("report base.json --format table").stdout
  lu.assertStrMatches(shown, ".*400 ms +40.0%% .* parse_string +parser.lua:7\n.*")
  lu.assertStrContains(shown, "local raw = text:sub(at + 1, stop - 1)")
end

function T.merge_adds_the_costs_and_keeps_two_texts_of_one_file_apart()
  local base = write_side("base")
  base.recordings = { "another" }
  support.write("again.json", core.json(base))
  local doubled = printed_json("merge base.json again.json")
  lu.assertEquals({ doubled.total, profiling.named(doubled, "parse_string").self }, { 2000 * MS, 800 * MS })

  write_side("head")
  local both = printed_json("merge base.json head.json")
  local twins = profiling.all_named(both, "parse_string")
  lu.assertEquals({ twins[1].self, twins[2].self }, { 900 * MS, 400 * MS })
  lu.assertNotEquals(both.sources[twins[1].source], both.sources[twins[2].source])
end

function T.diff_matches_functions_whose_lines_moved_and_names_the_new_and_the_gone()
  write_side("base")
  write_side("head")
  local rows = {}
  for _, row in ipairs(printed_json("diff base.json head.json").functions) do
    rows[row.name] = { row.status, row.change / MS, row.within_noise }
  end
  lu.assertEquals(rows.parse_string, { "same", 500, false })
  lu.assertEquals(rows.skip_space, { "same", 5, true })
  lu.assertEquals({ rows.check_depth[1], rows.count_lines[1] }, { "new", "gone" })
end

function T.files_that_do_not_go_together_are_refused()
  write_side("base")
  support.write("bytes.json", core.json(samples.fractional()))
  local run = support.root .. "/spec/fixtures/format-1/run.json"
  for _, command in ipairs({ "merge", "diff" }) do
    support.assert_refused(support.luaperf(command .. " base.json bytes.json"), "cpu", "alloc")
    support.assert_refused(support.luaperf(command .. " base.json " .. run), "profile")
  end
  support.assert_refused(support.luaperf("diff base.json base.json --fail-over 5%"), "profile")
end

function T.a_broken_profile_gets_an_error_that_names_the_place()
  write_side("base")
  local sound = support.read("base.json")
  for words, damage in pairs({
    ["stacks[1].frames"] = function(data)
      data.stacks[1].frames[1] = 99
    end,
    ["stacks[2].value"] = function(data)
      data.stacks[2].value = -1
    end,
    ["profile.functions must be a list, but is missing"] = function(data)
      data.functions = nil
    end,
    ["lines[1].function must be"] = function(data)
      data.lines[1]["function"] = nil
    end,
    ["but its stacks have"] = function(data)
      data.samples = data.samples + 1
    end,
    ["total"] = function(data)
      data.total = data.total / 2
    end,
    ["mode"] = function(data)
      data.mode = "time"
    end,
    ["upgrade"] = function(data)
      data.format = 99
    end,
  }) do
    local data = cjson.decode(sound)
    damage(data)
    support.write("broken.json", core.json(data))
    support.assert_refused(support.luaperf("report broken.json --format table"), "broken.json", words)
  end
  support.write("broken.json", sound:sub(1, #sound // 2))
  support.assert_refused(support.luaperf("report broken.json --format table"), "broken.json", "JSON")
end

function T.a_stack_that_is_deeper_than_the_limit_is_refused()
  local data = write_side("base")
  for depth = 1, 10001 do
    data.stacks[1].frames[depth] = 0
  end
  local path = support.write("deep.json", core.json(data))
  lu.assertErrorMsgContains("the limit is 10000", perf.merge, path)
end

return T
