-- Finding specs, refusing faulty ones, and choosing cases by group and shard.
local lu = require "luaunit"
local support = require "spec.support"

local T = {}

local FEW = " --processes 2 --samples 3 --warmup 0 --time 1ms "

function T.a_spec_may_be_named_after_the_module_that_it_measures()
  for _, name in ipairs({ "cjson", "dkjson" }) do
    support.write(
      "bench/" .. name .. ".lua",
      ("return { { name = %q, run = require(%q).encode } }"):format(name, name)
    )
  end
  lu.assertEquals(#support.decoded(support.luaperf("run --format json" .. FEW)).entries.dkjson.results, 6)
end

function T.a_faulty_body_is_refused()
  for fields, words in pairs({
    ["command = 'ls -l'"] = "a line for a shell goes in 'shell'",
    ["command = { 'ls' }, shell = 'ls'"] = "either 'command' or 'shell', not both",
    ["run = print, result_file = 'x'"] = "'result_file' is for a command",
    ["phases = { { name = 'p' } }"] = "phase 1: 'run' must be a function",
    ["phases = { { name = 'p', run = print }, { name = 'p', run = print } }"] = "phase 2: duplicate name 'p'",
    ["phases = { { name = 'p', run = print } } }, { name = 'a/p', run = print"] = "duplicate name 'a/p'",
  }) do
    support.write("spec.lua", "return { { name = 'a', " .. fields .. " } }")
    support.assert_refused(support.luaperf("run spec.lua"), "spec.lua:1", words)
  end
end

function T.groups_and_shards_choose_the_cases()
  support.write(
    "spec.lua",
    [[return { { name = "b", params = { n = { 1, 2, 3, 4 } }, run = print },
    { name = "a", run = print }, { name = "slow", group = "slow", run = print }, { name = "own", group = "local", run = print } }]]
  )
  for flags, names in pairs({
    [""] = "b/n=1 b/n=2 b/n=3 b/n=4 a ",
    ["--group slow --group local"] = "slow own ",
    ["--group slow --group default --filter '^[as]'"] = "a slow ",
    ["--shard 1/2"] = "b/n=2 b/n=4 a ",
    ["--shard 2/2"] = "b/n=1 b/n=3 ",
    ["--shard 9/9"] = "",
  }) do
    lu.assertEquals(
      support.output(support.command .. " run spec.lua --list " .. flags):gsub("\n", " "),
      names
    )
  end
  lu.assertEquals(support.luaperf("run spec.lua --shard 9/9").status, 0)
  support.assert_refused(support.luaperf("run spec.lua --filter slow"), "add --group slow")
  support.assert_refused(support.luaperf("run spec.lua --group fast"), "default, local, slow")
  support.assert_refused(support.luaperf("run spec.lua --shard 3/2"), "K from 1 to N")
end

return T
