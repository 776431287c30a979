--- The kind of runtime that is a stand-alone interpreter: PUC Lua's or LuaJIT's. See luaperf.RuntimeKind.
local M = {}

M.programs = { "lua5.1", "lua5.2", "lua5.3", "lua5.4", "lua5.5", "lua", "luajit", "luajit2" }

function M.recognize(answer)
  local jit_release = answer:match("%f[%w]LuaJIT (2%.1%.%S+)")
  if jit_release then
    return { name = "LuaJIT 2.1", release = jit_release, version = "5.1" }
  end
  local release, version = answer:match("%f[%w]Lua ((5%.[1-5])[%d.]*) .*PUC%-Rio")
  return release and { name = "Lua " .. version, release = release, version = version }
end

function M.launch(program, code)
  return { argv = { program, "-e", code } }
end

return M
