--- The kind of runtime that is Tarantool. A spec that wants a database calls box.cfg itself. See luaperf.RuntimeKind.
local core = require "luaperf.core"

local M = { programs = { "tarantool" }, is_host = true }

--- A fiber's sleep counts from the loop's clock, which stands still while a worker waits for its next order.
M.before_order = "require('fiber').yield()"

function M.recognize(answer)
  local release, series = answer:match("^Tarantool ((%d+%.%d+)%S*)")
  return release and { name = "Tarantool " .. series, release = release, version = "5.1" }
end

function M.launch(program, code, scratch)
  -- Variables such as TT_LISTEN would configure it.
  local variables = { TMPDIR = scratch }
  for _, assignment in ipairs(core.environment()) do
    local name = assignment:match("^(TT_[^=]*)=")
    if name then
      variables[name] = false
    end
  end
  return {
    argv = { program, scratch .. "/worker.lua" },
    files = { ["worker.lua"] = code },
    variables = variables,
  }
end

--- It runs the user's script after the code, and leaves Tarantool's event loop to go on.
local FIRST_SCRIPT = [[
  arg[0] = table.remove(arg, 1)
  local script = assert(loadfile(arg[0]));
  (function() %s end)()
  return script(unpack(arg))]]

function M.launch_own(program, code, scratch, arguments)
  if core.file_kind(arguments[1] or "") ~= "file" then
    error("give Tarantool's script after --", 0)
  end
  return {
    argv = { program, scratch .. "/first.lua", table.unpack(arguments) },
    files = { ["first.lua"] = FIRST_SCRIPT:format(code) },
  }
end

return M
