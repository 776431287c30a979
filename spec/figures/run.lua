-- `make bench`: measures luaperf itself against its targets. Run it with nothing else running.
-- The arguments, joined by spaces, select the figures whose name contains that text.
--
-- Each file *_figures.lua returns a list of figures. A figure has a `name`, a `target` in words, and a
-- function `measure`. That returns whether the target was met, and the measurement in words. If the figure
-- cannot be measured on this machine, it returns nil and the reason.
local core = require "luaperf.core"
local measure_cases = require "luaperf.measure.cases"
local selection = require "spec.figures.selection"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"

local function all_figures()
  local figures = {}
  for _, file in ipairs(text.sort(assert(core.list_directory("spec/figures")))) do
    local module = file:match("^(.*_figures)%.lua$")
    if module then
      tables.append(figures, (require("spec.figures." .. module)))
    end
  end
  return figures
end

local function outcome(met)
  if met == nil then
    return "skipped"
  end
  return met and "met" or "MISSED"
end

local selected = selection.by_name(all_figures(), arg, "figure")
local meta = measure_cases.new_run({}).meta
print(("%s, Linux %s"):format(meta.cpu, meta.kernel))
local missed = 0
for _, figure in ipairs(selected) do
  local met, measured = figure.measure()
  if met == false then
    missed = missed + 1
  end
  print(("%-7s %s: %s (target: %s)"):format(outcome(met), figure.name, measured, figure.target))
end
os.exit(missed == 0, true)
