-- Repositories in which each version of a module has a size of its own, so that a test can tell
-- exactly whose code each side ran.
local support = require "spec.support"

local M = {}

-- With fewer processes a gate could not judge, and would fail whatever code was run.
local QUICK = " --processes 5 --samples 1 --warmup 0 --time 1ms -e page-faults --format json "

-- Returns a spec whose one case, "work", has the value of a Lua expression as its metric "size".
function M.spec(expression, more_fields)
  local source = [[local size = %s
    return { { name = "work", run = os.clock, metrics = function() return { size = size } end, %s } }]]
  return source:format(expression, more_fields or "")
end

function M.git(directory, arguments)
  return support.output(("cd %s && %s%s"):format(directory, support.GIT, arguments))
end

-- Writes files into a directory, which becomes a repository if it is none yet, and commits them.
function M.commit(directory, files)
  for name, contents in pairs(files) do
    support.write(directory .. "/" .. name, contents)
  end
  local line =
    "cd %s && (test -e .git || git init -qb main) && git add -A && %scommit -q --allow-empty -m change"
  support.output(line:format(directory, support.GIT))
end

-- Runs a subcommand that measures. `environment` is a list of assignments for the shell.
function M.luaperf(directory, arguments, environment)
  return support.shell(
    ("cd %s && %s %s %s%s"):format(directory, environment or "", support.command, arguments, QUICK)
  )
end

-- The same, and the result also has the run, and its warnings as codes and as words.
function M.measure(directory, arguments, environment)
  local result = support.decoded(M.luaperf(directory, arguments, environment))
  result.words = table.concat(result.run.meta.warnings or {}, "\n")
  result.codes = {}
  for i, warning in ipairs(result.run.meta.warning_codes or {}) do
    result.codes[i] = warning.code
  end
  return result
end

-- Returns the size that each entry had, or its error, followed by the codes of the run's warnings.
function M.outcome(directory, arguments, environment)
  local result = M.measure(directory, arguments, environment)
  local outcome = {}
  for _, entry in ipairs(result.run.benchmarks) do
    table.insert(outcome, entry.error or entry.summary.size.value)
  end
  return table.move(result.codes, 1, #result.codes, #outcome + 1, outcome)
end

-- Returns the assignment that puts a directory of the test first on LUA_PATH.
function M.on_lua_path(directory)
  return support.search_first(support.LUA_PATH, support.path(directory .. "/?.lua"))
end

-- Returns a shell line that compiles a C module.
function M.compile(source, library)
  local setup = support.quote(support.root .. "/rockspec/setup.sh")
  local headers = os.getenv("LUA_INCDIR") or ("$(sh %s --include-dir)"):format(setup)
  return ('cc -shared -fPIC -I"%s" %s -o %s'):format(headers, source, library)
end

-- Returns the source of the C module "m", whose value is a number.
function M.c_module(value)
  return ("#include <lua.h>\nint luaopen_m(lua_State *L) { lua_pushinteger(L, %d); return 1; }"):format(value)
end

-- Returns a listing that changes if any file in a directory does.
function M.snapshot(directory)
  return support.output(("find %s -type f -printf '%%p %%s %%T@\\n' | sort"):format(directory))
end

return M
