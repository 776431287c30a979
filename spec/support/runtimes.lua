-- The runtimes of `make test-runtimes`, which has put their programs on PATH.
local lu = require "luaunit"
local programs = require "luaperf.agent.programs"
local support = require "spec.support"

local M = {}

M.HOSTS = assert(os.getenv("WITH_HOSTS"))

-- `name` is a pattern for an entry's `lua`.
-- stylua: ignore
M.ALL = {
  { program = "lua5.1", name = "Lua 5%.1" },
  { program = "lua5.2", name = "Lua 5%.2" },
  { program = "lua5.3", name = "Lua 5%.3" },
  { program = "lua5.5", name = "Lua 5%.5", is_optional = true },
  { program = "luajit", name = "LuaJIT 2%.1", compiles = true },
  { program = "luajit-gc32", name = "LuaJIT 2%.1", compiles = true },
  { program = "luajit2", name = "OpenResty LuaJIT 2%.1", compiles = true },
  { program = "nvim", name = "Neovim %d+%.%d+", compiles = true, is_host = true },
  { program = "nginx", name = "nginx %d+%.%d+", compiles = true, is_host = true },
  { program = "love", name = "LÖVE %d+%.%d+", compiles = true, is_host = true },
  { program = "tarantool", name = "Tarantool %d+%.%d+", compiles = true, is_host = true },
}

-- Returns a suite that has each of some tests once for every runtime that `is_wanted` accepts.
function M.for_each(tests, is_wanted)
  local suite = {}
  for _, runtime in ipairs(M.ALL) do
    for name, test in pairs((not is_wanted or is_wanted(runtime)) and tests or {}) do
      suite[runtime.program .. " " .. name] = function()
        lu.skipIf(
          runtime.is_optional and not programs.find(runtime.program),
          "Debian's archive did not give this Lua"
        )
        test(runtime)
      end
    end
  end
  return suite
end

-- Runs a spec on a runtime. The result is like that of support.decoded.
function M.run(program, spec, flags)
  return support.run_spec(spec, ("--lua %s %s"):format(program, flags or support.QUICK .. "--processes 2"))
end

-- Runs code on an interpreter, with the locals `trace` and `tracer`, and returns what it prints. The tracer is installed
-- and enabled. `setup` is code that runs before luaperf is loaded.
function M.run_with_tracer(runtime, code, setup)
  local start =
    'local trace = require "luaperf.trace" local tracer = trace.new() tracer:install() tracer:enable() '
  support.write("script.lua", (setup or "") .. " " .. start .. code)
  local line = 'eval "$(%s path --lua %s)"; %s script.lua'
  local result = support.shell(line:format(support.command, runtime.program, runtime.program))
  lu.assertEquals(result.status, 0, result.stderr)
  return result.stdout
end

-- Returns the set of the codes of an entry's warnings.
function M.codes(entry)
  local codes = {}
  for _, warning in ipairs(entry.warning_codes or {}) do
    codes[warning.code] = true
  end
  return codes
end

return M
