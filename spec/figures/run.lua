-- `make bench`: measures luaperf itself against its targets. Run it with nothing else running.
-- With arguments, only the figures whose name contains one of them.
local core = require "luaperf.core"
local machine = require "luaperf.bench.machine"
local text = require "luaperf.util.text"

local meta, missed = machine.describe(), 0
print(("%s, Linux %s"):format(meta.cpu, meta.kernel))
for _, file in ipairs(text.sort(core.list_directory("spec/bench"))) do
  local stem = file:match("^(.*_figures)%.lua$")
  for _, figure in ipairs(stem and require("spec.figures." .. stem) or {}) do
    if not arg[1] or figure.name:find(table.concat(arg, " "), 1, true) then
      local met, measured = figure.measure()
      missed = missed + (met == false and 1 or 0)
      local outcome = met and "met" or met == nil and "skipped" or "MISSED"
      print(("%-7s %s: %s (target: %s)"):format(outcome, figure.name, measured, figure.target))
    end
  end
end
os.exit(missed == 0, true)
