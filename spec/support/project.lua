-- A git repository with a library and a spec, for the tests of stores.
local cjson = require "cjson"
local support = require "spec.support"

local M = {}

M.QUICK = " --processes 2 --samples 1 --warmup 0 --time 1ms -e page-faults "

local SPEC = [[return {
  { name = "a", run = os.clock, metrics = function() return { size = require "lib" } end, units = { size = "bytes" } },
  { name = "b", phases = { { name = "parse", run = os.clock }, { name = "emit", run = os.clock } } } }]]

-- Runs git in the repository, and returns its output without the last newline.
function M.git(arguments)
  return (support.output("cd repo && " .. support.GIT .. arguments):gsub("\n$", ""))
end

-- Commits a new version of the library, and returns the commit.
function M.commit(library, subject)
  support.write("repo/lib.lua", library)
  M.git("add -A")
  M.git("commit -q --allow-empty -m " .. support.quote(subject or library))
  return M.git("rev-parse HEAD")
end

-- Makes the repository, and returns its first commit.
function M.create(spec)
  support.write("repo/bench/spec.lua", spec or SPEC)
  M.git("init -qb main")
  return M.commit("return 1")
end

-- The start of a shell line that runs a program in the repository. CI's variables would name another branch.
M.PREFIX = "cd repo && unset GITHUB_HEAD_REF CI_COMMIT_REF_NAME && exec "

function M.luaperf(arguments)
  return support.shell(M.PREFIX .. support.command .. " " .. arguments)
end

function M.json(name)
  return cjson.decode(assert(support.read(name)))
end

-- Returns the directories of a store that have a result.json, one on each line.
function M.cells(store)
  local files = support.output(("cd %s && find . -name result.json | LC_ALL=C sort"):format(store))
  return (files:gsub("%./(%S+)/result.json", "%1"))
end

return M
