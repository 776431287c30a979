--- The kind of runtime that is Neovim, with no interface and no plugins. See luaperf.RuntimeKind.
local M = { programs = { "nvim" }, is_host = true }

--- A timer counts from the loop's clock, which stands still while a worker waits for its next order.
M.before_order = "(vim.uv or vim.loop).update_time()"

function M.recognize(answer)
  local release, series = answer:match("^NVIM v((%d+%.%d+)%S*)")
  return release and { name = "Neovim " .. series, release = release, version = "5.1" }
end

--- The project is on the runtime path, as a plugin would be. The directories are changed only now, because a script that
--- starts Neovim may need the user's own.
local PREPARATION = [[
  vim.opt.runtimepath:prepend(".")
  for _, purpose in ipairs({ "CONFIG", "DATA", "STATE" }) do
    vim.env["XDG_" .. purpose .. "_HOME"] = vim.env.TMPDIR
  end
]]

function M.launch(program, code, scratch)
  local run_script = ("lua return loadfile(%q)()"):format(scratch .. "/worker.lua")
  return {
    argv = { program, "--clean", "--noplugin", "--headless", "-n", "-c", run_script, "-c", "cquit" },
    files = { ["worker.lua"] = PREPARATION .. code },
    variables = {
      TMPDIR = scratch,
      XDG_CACHE_HOME = scratch,
      NVIM_LOG_FILE = scratch .. "/log",
      NVIM_LISTEN_ADDRESS = scratch .. "/socket",
    },
  }
end

function M.launch_own(program, code, scratch, arguments)
  local run_first = ("lua return loadfile(%q)()"):format(scratch .. "/first.lua")
  return { argv = { program, "--cmd", run_first, table.unpack(arguments) }, files = { ["first.lua"] = code } }
end

return M
