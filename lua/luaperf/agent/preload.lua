--- The first module of a worker process. Compiling a worker's own modules would be a seventh of its cost, so
--- the coordinator compiles them once and sends the bytecode to each worker.
---
--- The coordinator is the process that starts the workers and gives them orders.
local M = {}

--- The modules that every worker loads, apart from this one.
local MODULES =
  "serve subject fault spec reference counters reading source"

---@type table<string, string>?
local compiled

--- Returns the bytecode of each module, by name. The coordinator calls this.
---@return table<string, string>
function M.compiled()
  if not compiled then
    compiled = {}
    for short_name in MODULES:gmatch("[^ ]+") do
      local name = "luaperf.agent." .. short_name
      local path = package.searchpath(name, package.path)
      local chunk = path and loadfile(path)
      if chunk then
        compiled[name] = string.dump(chunk)
      end
    end
  end
  return compiled
end

--- Receives the bytecode, and serves the coordinator. The worker calls this. An interpreter that cannot load
--- the bytecode finds the sources instead.
function M.main()
  local channel = assert(require("luaperf.core").inherited_channel())
  for name, bytecode in pairs(channel:receive() or {}) do
    package.preload[name] = load(bytecode, name, "b")
  end
  require("luaperf.agent.serve").main(channel)
end

return M
