-- Made-up recordings of two versions, for the tests of explanations.
local explanations = require "luaperf.results.explanation"
local match = require "luaperf.profile.match"
local processes = require "luaperf.profile.processes"
local support = require "spec.support"
local tables = require "luaperf.util.tables"

local M = {}

M.CALLS = 100

-- Returns the source of a module with a function of four lines for each name.
function M.source(names)
  local parts = {}
  for i, name in ipairs(names) do
    local code = "local function %s(x)\n  x = x + %s_first(x, 1, 2)\n  return x * %s_second(x, 3, 4)\nend\n"
    parts[i] = code:format(name, name, name)
  end
  return table.concat(parts)
end

-- Returns the profile of some processes that ran `source`. `costs_of(process)` gives a list of stacks. Each has
-- the `line` that was running, its `value` and `samples`, and perhaps a `leaf` that was called from there. Its `calls`
-- are the lines that led there, the outermost first.
function M.side(name, source, count, costs_of, mode)
  local path = support.write(name .. "/lib.lua", source)
  local recorded = {}
  for process = 1, count do
    local recording = { mode = mode or "cpu", lost = { samples = 0, value = 0 }, functions = {}, stacks = {} }
    for _, cost in ipairs(costs_of(process)) do
      local frames = {}
      for depth, line in ipairs(tables.join(cost.calls or {}, { cost.line })) do
        local first_line = line - (line - 1) % 4
        local fn = {
          kind = "lua",
          chunk = "@" .. support.path(name .. "/lib.lua"),
          line = first_line,
          last_line = first_line + 3,
        }
        table.insert(recording.functions, fn)
        frames[depth] = #recording.functions
      end
      if cost.leaf then
        table.insert(recording.functions, cost.leaf)
        table.insert(frames, #recording.functions)
      end
      local stack =
        { frames = frames, line = cost.line, value = cost.value, samples = cost.samples or 1000000 }
      stack.call_lines = cost.calls
      table.insert(recording.stacks, stack)
    end
    recorded[process] = { recording = recording, calls = M.CALLS }
  end
  return processes.combine(recorded, support.path(name), { name = "spec.lua", path = path .. ".spec" })
end

-- Returns the functions that changed. `sum` is the time of a call of each side together.
function M.explain(base, head, sum)
  return explanations.functions(base, head, match.functions(base.profile, head.profile), sum, 0.01)
end

return M
