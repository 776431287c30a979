-- Tests that no output holds private source text. Each text that must not get out has the word SECRET in it.
local cjson = require "cjson"
local core = require "luaperf.core"
local lu = require "luaunit"
local profiling = require "spec.support.profiling"
local project = require "spec.support.project"
local support = require "spec.support"

local T = {}

-- Its function `work` allocates, so that a profile in the mode alloc surely has it.
local MODULE = [==[
#!/usr/bin/env SECRET
local M = { password = "SECRET", note = [[
SECRET ]] } function M.work(count) --[[ SECRET
  SECRET ]] local kept
  for _ = 1, count do kept = ('SECRET'):rep(2000) end -- SECRET
  local function never() return SECRET_NAME end
  return kept, never end local after = [=[ ]] SECRET
SECRET ]=]
function M.unused()
  return SECRET_NAME
end
return M
]==]

local BLANKED_LINE = 'for _ = 1, count do kept = ("…"):rep(2000) end'

local PRIVATE_MODULE = MODULE:gsub("kept", "SECRET_kept")
  :gsub("M.work", "M.SECRET_work")
  :gsub("return M", function()
    return "return { work = M.SECRET_work }"
  end)

local PUBLIC_MODULE = MODULE:gsub("SECRET", "OPEN")

-- It makes its own secrets while it runs, so that its text has none.
local LIBRARY = [[
local word = ("secret"):upper()
local parts = { dofile "bench/ignored.lua", dofile "%s/outside.lua", dofile "%s/settings.lua" }
local code = "local key = '" .. word .. "' return function(n) for _ = 1, n do key:rep(2000) end end"
for _, name in ipairs({ code, "=" .. word, "@" .. word, word }) do
  table.insert(parts, { work = load(code, name)() })
end
sessions = {}
rawset(sessions, word, function(n) for _ = 1, n do word:rep(2000) end end)
return function()
  for _, part in ipairs(parts) do part.work(%d) end
  pcall(sessions[word], 10)
  return "OPEN"
end
]]

local GATE = "compare --base HEAD~1 --processes 4 --time 20ms --metric lua.bytes --fail-over 5% "

local function library(count)
  return LIBRARY:format(support.path(), support.path(), count)
end

local function create_project()
  support.write("repo/.gitignore", "ignored.lua\n")
  support.write("repo/bench/ignored.lua", MODULE)
  support.write("outside.lua", MODULE)
  support.write("settings.lua", PRIVATE_MODULE)
  support.write("repo/main.lua", "local work = require 'lib'\nfor _ = 1, 20 do work() end\n")
  project.create("return { { name = 'work', run = require 'lib' } }")
  support.output("mkdir out && chmod -R a+rX repo outside.lua && chmod 600 settings.lua")
  project.commit(library(10), "quick")
end

-- Runs luaperf in the repository, and keeps what it prints among the outputs, unless it is told to print all.
local function luaperf(arguments, status)
  local result = project.luaperf(arguments)
  lu.assertEquals(result.status, status or 0, arguments .. "\n" .. result.stderr)
  if not arguments:find("--sources all", 1, true) then
    support.write("out/" .. core.digest(arguments), arguments .. "\n" .. result.stdout .. result.stderr)
  end
  return result
end

local function assert_no_secret()
  lu.assertEquals(support.output("grep -rao '.\\{0,40\\}SECRET.\\{0,40\\}' out || true"), "")
end

local function in_terminal(arguments)
  support.needs_program("script")
  local line = support.quote("stty cols 160; " .. support.command .. " " .. arguments)
  return support.output("cd repo && SHELL=/bin/sh script -qec " .. line .. " /dev/null")
end

function T.LONG_a_profile_has_no_secret_in_any_format_or_mode()
  create_project()
  local outputs = ("-o p.json -o p.html -o p.txt -o p.pb.gz -o p.folded -o p.speedscope.json"):gsub(
    "%-o ",
    "%0../out/"
  )
  luaperf("profile main.lua --mode alloc " .. outputs)
  support.output("gzip -d out/p.pb.gz")
  luaperf("profile main.lua --mode alloc --source work --callers string.rep")
  luaperf("profile main.lua --mode alloc --source T_work")
  luaperf("profile main.lua --mode alloc --focus M.SECRAT_work", 1)
  for _, mode in ipairs({ "cpu", "wall", "alloc", "heap" }) do
    luaperf("profile main.lua --rate 10000 --mode " .. mode)
    luaperf("profile main.lua --rate 10000 --format json --mode " .. mode)
  end
  assert_no_secret()

  local profile = project.json("out/p.json")
  lu.assertEquals(profile.sources["lib.lua"], library(10))
  lu.assertStrContains(profile.sources["bench/ignored.lua"], BLANKED_LINE)
  lu.assertStrContains(profile.sources[support.path("outside.lua")], BLANKED_LINE)
  lu.assertEquals(profile.source_faults[support.path("settings.lua")], "withheld")
  lu.assertEquals(#profiling.all_named(profile, "M.work"), 2)
  lu.assertEquals(profiling.named(profile, "(passed to rawset)").source, "lib.lua")
  lu.assertEquals(profiling.named(profile, "string.rep").kind, "c")
  lu.assertStrContains(support.read("out/p.txt"), "--sources all")
end

function T.a_terminal_and_the_flag_override_the_rule()
  create_project()
  lu.assertStrContains(in_terminal("profile main.lua --mode alloc"), "do SECRET_")
  lu.assertNotStrContains(in_terminal("profile main.lua --mode alloc --sources none"), "count do")
  lu.assertStrContains(in_terminal("profile main.lua --mode alloc -o ../out/p.json"), "do SECRET_")
  luaperf("profile main.lua --mode alloc --sources none -o ../out/none.json")
  assert_no_secret()
  lu.assertStrContains(support.read("out/none.json"), '"sources": {}')
  luaperf("profile main.lua --mode alloc --sources all -o ../all.json")
  lu.assertEquals(project.json("all.json").sources[support.path("settings.lua")], PRIVATE_MODULE)
  support.assert_refused(project.luaperf("profile main.lua --sources some"), "one of all, none")
end

function T.a_file_with_all_text_passes_none_on_by_default()
  create_project()
  luaperf("profile main.lua --mode alloc --sources all -o ../a.json")
  luaperf("profile main.lua --mode alloc -o ../b.json")
  support.write("repo/bench/ignored.lua", MODULE .. "\n")
  luaperf("profile main.lua --mode alloc --sources all -o ../c.json")
  for _, format in ipairs({ "table", "json", "html" }) do
    luaperf("report ../a.json --format " .. format)
    luaperf("merge ../a.json ../b.json ../c.json --format " .. format)
    luaperf("diff ../a.json ../c.json --format " .. format)
  end
  assert_no_secret()
end

function T.the_library_follows_the_rule()
  create_project()
  support.write(
    "repo/host.lua",
    [[
    local perf = require "luaperf"
    local profile = perf.profile(dofile, { mode = "alloc" }, "main.lua")
    print(profile)
    assert(profile:write("../all.json", { sources = "all" }))
    assert(profile:write("../out/p.json"))
    print(perf.diff("../all.json", "../all.json"), perf.merge("../all.json"))]]
  )
  support.output(
    ("cd repo && LUA_INIT= %s -e 'package.path = \"?.lua;\" .. package.path' host.lua >../out/printed"):format(
      support.lua
    )
  )
  assert_no_secret()
  lu.assertStrContains(support.read("all.json"), "SECRET_kept")
end

function T.LONG_a_failing_gate_has_no_secret_and_shows_what_git_tracks_on_both_sides()
  create_project()
  project.commit(library(40), "slow")
  luaperf(GATE .. "-o ../out/gate.json", 3)
  luaperf(GATE .. "--sources all -o ../all.json", 3)
  for _, file in ipairs({ "../out/gate.json", "../all.json" }) do
    for _, format in ipairs({ "html", "json", "table", "markdown" }) do
      luaperf(("report %s --format %s"):format(file, format))
    end
    luaperf(("merge %s --format json"):format(file), 3)
  end
  assert_no_secret()
  lu.assertStrContains(support.read("all.json"), "SECRET_kept")
  local run = project.json("out/gate.json")
  lu.assertEquals(run.benchmarks[1].profile.sources["lib.lua"], library(10))
  lu.assertEquals(run.benchmarks[2].profile.sources["lib.lua"], library(40))
  lu.assertStrContains(support.read("out/gate.json"), '"hottest_text": ' .. cjson.encode(BLANKED_LINE))
end

function T.LONG_a_bisection_has_no_secret()
  create_project()
  for _, count in ipairs({ 10, 40 }) do
    -- A revision has no ignored file.
    project.commit((library(count):gsub('dofile "bench/ignored.lua",', "")), "edit")
  end
  local bisect = GATE:gsub("^compare", "bisect")
  luaperf(bisect .. "-o ../out/bisection.json")
  lu.assertStrContains(luaperf(bisect .. "--format markdown").stdout, "Why the lua.bytes")
  assert_no_secret()
end

function T.LONG_a_helper_that_only_base_tracks_keeps_heads_secrets()
  support.write("repo/bench/helper.lua", PUBLIC_MODULE)
  project.create("return { { name = 'work', run = function() require('helper').work(require 'lib') end } }")
  project.git("rm -q --cached bench/helper.lua")
  support.write("repo/.gitignore", "helper.lua\n")
  support.write("repo/bench/helper.lua", MODULE)
  project.commit("return 10")
  support.output("mkdir out")
  luaperf(GATE .. "-o ../out/gate.json", 3)
  luaperf("run --rev HEAD~1 --profile=alloc $PWD/bench/spec.lua -o ../out/run.json" .. project.QUICK)
  assert_no_secret()
  local base = project.json("out/gate.json").benchmarks[1]
  lu.assertStrContains(base.profile.sources["bench/helper.lua"], BLANKED_LINE)
end

function T.LONG_a_store_has_no_secret()
  create_project()
  local run = "run --profile=alloc --label v1" .. project.QUICK
  luaperf(run .. "--store ../out/store")
  luaperf(run .. "--sources all --store ../whole -o ../all.json")
  luaperf("merge ../all.json --label v1 --store ../out/merged")
  assert_no_secret()
  support.output("grep -rq OPEN out/store && grep -rq OPEN out/merged && grep -rq SECRET_kept whole")
end

function T.a_trace_of_calls_has_no_secret()
  create_project()
  luaperf("trace main.lua --calls -o ../out/t.json")
  luaperf("trace main.lua --calls -o ../out/t.despiker")
  assert_no_secret()
  for _, label in ipairs({
    "bench/ignored.lua:3)",
    '"M.work (',
    "string.rep [C]",
    "([string #",
    "([chunk]:1)",
  }) do
    lu.assertStrContains(support.read("out/t.json"), label)
  end
  luaperf("trace main.lua --calls --sources all -o ../all.json")
  lu.assertStrContains(support.read("all.json"), "local key = 'SECRET'")
end

function T.the_text_of_a_chunk_is_not_passed_on_from_a_trace()
  support.write("repo/main.lua", [[for i = 1, 2 do load("_G[\"k\"] = 'SECRET' return nil, " .. i)() end]])
  for _, file in ipairs({ "all.json", "all.despiker" }) do
    luaperf("trace main.lua --calls --sources all -o " .. file)
    lu.assertStrContains(luaperf("frames --format json " .. file).stdout, "main chunk ([string")
    luaperf(("view %s -o ../out/%s.html"):format(file, file))
    lu.assertStrContains(project.luaperf("frames --format json --sources all " .. file).stdout, "SECRET")
  end
  assert_no_secret()
end

function T.the_messages_of_errors_have_no_source_text()
  support.write("repo/unfinished.lua", "return 'SECRET\n")
  project.create(
    [[
    local code = "t = {} t[\"k\"] = '" .. ("secret"):upper() .. "' error('boom')"
    return { { name = "a", run = load(code) }, { name = "b", run = function() dofile "unfinished.lua" end } }]]
  )
  for _, format in ipairs({ "json", "table", "markdown", "csv", "github" }) do
    lu.assertStrContains(luaperf("run --format " .. format .. project.QUICK, 1).stdout, "boom")
  end
  support.write("repo/failing.lua", "dofile 'unfinished.lua'")
  luaperf("run failing.lua", 2)
  assert_no_secret()
end

function T.the_repl_follows_the_rule_in_a_pipe()
  create_project()
  support.write("typed", "work = dofile 'lib.lua'\n:profile --mode alloc --time 10ms work()\n")
  lu.assertStrContains(luaperf("repl <../typed").stdout, "M.work")
  assert_no_secret()
end

-- Removes from a file what format 1 did not have.
local function as_format_1(name)
  local function strip(value)
    value.source_classes = nil
    value.redaction = nil
    for _, inner in pairs(value) do
      if type(inner) == "table" then
        strip(inner)
      end
    end
    return value
  end
  local document = strip(project.json(name))
  document.format = 1
  support.write(name, core.json(document))
end

function T.an_old_file_opens_whole_and_passes_on_only_what_is_known_to_be_public()
  create_project()
  luaperf("profile main.lua --mode alloc --sources all -o ../old.json")
  as_format_1("old.json")
  local known = cjson.decode(luaperf("report ../old.json --format json").stdout)
  lu.assertEquals(known.sources["lib.lua"], library(10))
  lu.assertStrContains(known.sources["bench/ignored.lua"], BLANKED_LINE)

  support.output("rm repo/bench/ignored.lua && echo >>repo/lib.lua")
  local unknown = cjson.decode(luaperf("report ../old.json --format json").stdout)
  lu.assertEquals({ unknown.source_faults["bench/ignored.lua"], unknown.sources["lib.lua"] }, { "withheld" })
  lu.assertEquals(#profiling.all_named(unknown, "M.work"), 2)
  luaperf("report ../old.json --format html")
  assert_no_secret()

  lu.assertStrContains(in_terminal("report ../old.json"), "do SECRET_")
  local whole = cjson.decode(project.luaperf("report ../old.json --format json --sources all").stdout)
  lu.assertEquals(whole.sources, project.json("old.json").sources)
end

function T.an_old_explanation_passes_no_line_on_that_is_not_known_to_be_public()
  support.write("repo/old.json", "")
  support.output(("cp %s/spec/fixtures/format-1/explained.json repo/old.json"):format(support.root))
  lu.assertNotStrContains(luaperf("report old.json --format markdown").stdout, "entities")
  lu.assertStrContains(luaperf("report old.json --format markdown").stdout, "escape")
  lu.assertStrContains(luaperf("report old.json --format markdown --sources all").stdout, "entities")
  support.output(("cp %s/examples/regression/after/page.lua repo"):format(support.root))
  project.create()
  lu.assertStrContains(luaperf("report old.json --format markdown").stdout, "&amp;")
end

function T.excerpts_with_different_samples_are_pooled_and_compared_as_one_file()
  local script = [[
    local function first() return ("x"):rep(1e6) .. 1 end
    local function second() return ("y"):rep(1e6) .. 2 end
    %s
    (({ first = first, second = second, third = third })[...])()]]
  support.write("repo/main.lua", script:format(";"))
  support.output("chmod a+r repo/main.lua")
  luaperf("profile main.lua --mode alloc -o a.json first")
  luaperf("profile main.lua --mode alloc -o b.json second")
  local pooled = cjson.decode(luaperf("merge a.json b.json --format json").stdout)
  lu.assertEquals(profiling.named(pooled, "first").source, profiling.named(pooled, "second").source)
  lu.assertStrMatches(pooled.sources["main.lua"], ".* 1 end.* 2 end.*")

  support.write("repo/main.lua", script:format("local function third() return ('z'):rep(2e6) .. 3 end;"))
  luaperf("profile main.lua --mode alloc -o c.json third")
  local statuses = {}
  for _, row in ipairs(cjson.decode(luaperf("diff a.json c.json --format json").stdout).functions) do
    statuses[row.name] = row.status
  end
  lu.assertEquals({ statuses.first, statuses.third }, { "same", "new" })
end

function T.what_is_tracked_stays_whole_in_a_project_that_others_may_not_read()
  support.write("repo/module.lua", PUBLIC_MODULE)
  support.write("repo/main.lua", "dofile('module.lua').work(100)")
  project.create()
  support.output("chmod -R go= repo")
  luaperf("profile main.lua --mode alloc -o p.json")
  lu.assertEquals(project.json("repo/p.json").sources["module.lua"], PUBLIC_MODULE)
end

return T
