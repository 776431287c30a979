--- Compiling a worker's own modules is a seventh of its cost, so the coordinator does that once and sends them.
local M = {}

local MODULES =
  "worker.serve worker.subject worker.fault worker.spec worker.reference counters.open counters.reading util.source"

local compiled

---@return table<string, string> bytecode By the module's name.
function M.compiled()
  if not compiled then
    compiled = {}
    for name in MODULES:gmatch("[^ ]+") do
      local chunk = loadfile(package.searchpath("luaperf." .. name, package.path) or "")
      compiled["luaperf." .. name] = chunk and string.dump(chunk)
    end
  end
  return compiled
end

--- In the worker. An interpreter that cannot load the bytecode finds the sources.
function M.main()
  local channel = assert(require("luaperf.core").inherited_channel())
  for name, bytecode in pairs(channel:receive() or {}) do
    package.preload[name] = load(bytecode, name, "b")
  end
  require("luaperf.worker.serve").main(channel)
end

return M
