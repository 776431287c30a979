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

return M
