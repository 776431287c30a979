--- A run as a run file, with every raw sample.
local check = require "luaperf.util.check"
local core = require "luaperf.core"

local M = {}

--- Makes an empty table `{}` rather than `[]`.
local OBJECT = { __jsonobject = true }

---@param run luaperf.Run
---@return string
function M.render(run)
  local entries = {}
  for i, entry in ipairs(run.benchmarks) do
    entries[i] = check.merge(entry)
    for _, key in ipairs({ "params", "summary", "missing", "notes" }) do
      entries[i][key] = entry[key] and setmetatable(check.merge(entry[key]), OBJECT)
    end
  end
  return core.json(check.merge(run, { benchmarks = entries }), true) .. "\n"
end

return M
