--- The kind of runtime that is Neovim, with no interface and no plugins. See luaperf.RuntimeKind.
local M = { programs = { "nvim" }, is_host = true }

--- A timer counts from the loop's clock, which stands still while a worker waits for its next order.
M.before_order = "(vim.uv or vim.loop).update_time()"

function M.recognize(answer)
  local release, series = answer:match("^NVIM v((%d+%.%d+)%S*)")
  return release and { name = "Neovim " .. series, release = release, version = "5.1" }
end

function M.launch(program, code, scratch)
  -- The project is on the runtime path, as a plugin would be.
  local script = "vim.opt.runtimepath:prepend('.'); " .. code
  local run_script = ("lua loadfile(%q)()"):format(scratch .. "/worker.lua")
  local variables =
    { TMPDIR = scratch, NVIM_LOG_FILE = scratch .. "/log", NVIM_LISTEN_ADDRESS = scratch .. "/socket" }
  for _, purpose in ipairs({ "CONFIG", "DATA", "STATE", "CACHE" }) do
    variables["XDG_" .. purpose .. "_HOME"] = scratch
  end
  return {
    argv = { program, "--clean", "--noplugin", "--headless", "-n", "-c", run_script, "-c", "cquit" },
    files = { ["worker.lua"] = script },
    variables = variables,
  }
end

return M
