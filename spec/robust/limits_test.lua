-- Past these limits of the manual, luaperf says what is missing. input_test.lua has the limits on input.
local attaching = require "spec.support.attaching"
local cjson = require "cjson"
local lu = require "luaunit"
local support = require "spec.support"

local T = {}

-- Returns the profile of the heap that some code leaves.
local function retained_by(code)
  support.write("heap.lua", code)
  local line = support.command .. " profile --mode retained --format json --sources all heap.lua"
  return cjson.decode(support.output(line))
end

-- Returns the rows of a profile whose names have some words, and the sum of their own costs.
local function rows_with(profile, words)
  local rows = {}
  local size = 0
  for _, row in ipairs(profile.functions) do
    if row.name:find(words, 1, true) then
      table.insert(rows, row)
      size = size + row.self
    end
  end
  return rows, size
end

-- A key is a step of a path only if some code has it as a name. This code makes such names, from 1 up to COUNT.
local NAMES = [[
local names = {}
for i = 1, COUNT do names[i] = "name" .. i end
namer = load("local t = {} t." .. table.concat(names, " = 1 t.") .. " = 1")
]]

function T.the_objects_beyond_the_longest_path_count_for_that_path()
  local profile = retained_by(NAMES:gsub("COUNT", 150) .. [=[
    root = {}
    local last = root
    for depth = 1, 150 do
      last[names[depth]] = { ("x"):rep(10000) .. depth }
      last = last[names[depth]]
    end]=])
  local _, size = rows_with(profile, "with deeper paths")
  support.assert_between(size, 50 * 10000, 54 * 10000)
end

function T.LONG_a_heap_with_too_many_paths_keeps_its_size_and_few_enough_rows()
  local profile = retained_by(NAMES:gsub("COUNT", 300000) .. [[
    local count = 0
    local function tree(depth)
      local node = {}
      for _ = 1, depth > 0 and 23 or 0 do
        count = count + 1
        local name = names[count]
        node[name] = tree(depth - 1)
      end
      return node
    end
    root = tree(4)]])
  support.assert_between(#profile.functions, 23, 4100)
  support.assert_between(profile.total, 23 ^ 4 * 56, 23 ^ 4 * 400)
  lu.assertNotEquals(rows_with(profile, "(smaller paths)"), {})
end

function T.only_the_innermost_calls_of_a_coroutine_have_named_locals()
  local profile = retained_by([[
    local function descend(depth)
      local mine = ("x"):rep(1000) .. depth
      if depth == 0 then coroutine.yield() else descend(depth - 1) end
      return mine
    end
    deep = coroutine.create(descend)
    coroutine.resume(deep, 2999)]])
  -- The innermost of the 1,000 calls is that of coroutine.yield.
  lu.assertEquals(rows_with(profile, "local mine")[1].objects, 999)
  support.assert_between(rows_with(profile, "(stack of deep)")[1].objects, 2001, 2010)
end

function T.a_process_with_more_threads_than_descriptors_is_refused_and_has_not_ended()
  attaching.needs_siblings()
  local job = support.start_on_cue("probe.idle_threads(100) print('ready') io.stdout:flush() io.read()")
  local line = ("ulimit -n 128 && exec %s dump --pid %d"):format(support.command, job.pid)
  support.assert_refused(support.shell(line), "too many open files; raise `ulimit -n`")
end

function T.LONG_forks_beyond_the_limit_are_named_as_missing()
  lu.skipIf(require("probe").sanitized, "a sanitizer forks too slowly")
  lu.skipIf(support.output("ulimit -v; ulimit -f") ~= "unlimited\nunlimited\n", "a limit would be met first")
  support.write("forks.lua", "for _ = 1, 10000 do require('probe').in_fork(os.clock) end")
  local result = support.start(support.command .. " profile --format json forks.lua").finish(600)
  lu.assertStrContains(
    table.concat(cjson.decode(result.stdout).warnings),
    "processes, so later ones are missing"
  )
end

function T.LONG_ancestry_stops_at_its_limit_with_the_newest_commits()
  support.needs_program("git")
  local commit = "commit refs/heads/main\ncommitter test <test@example.invalid> 1 +0000\ndata 0\n\n"
  support.write("commits", commit:rep(100010))
  support.output("git init -q -b main && git fast-import --quiet <commits")
  local result = support.script(
    [[
    local git = require "luaperf.versions.git"
    local graph = git.graph({ "main" }, {})
    print(#require("luaperf.util.text").keys(graph), graph[git.resolve("main")][1] == git.resolve("main~"))]]
  )
  lu.assertEquals(result.stdout, "100000\ttrue\n", result.stderr)
end

return T
