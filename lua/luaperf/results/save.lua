--- A run as its file has it.
local check = require "luaperf.util.check"
local core = require "luaperf.core"
local json = require "luaperf.util.json"

local M = {}

---@param run luaperf.Run
---@return table document For core.json.
function M.document(run)
  local entries = {}
  for i, entry in ipairs(run.benchmarks) do
    entries[i] = check.merge(entry)
    for _, key in ipairs({ "params", "summary", "missing", "notes" }) do
      entries[i][key] = entry[key] and json.object(check.merge(entry[key]))
    end
  end
  return check.merge(run, { benchmarks = entries, meta = json.object(check.merge(run.meta)) })
end

---@param run luaperf.Run
---@return string
function M.run(run)
  return core.json(M.document(run), true) .. "\n"
end

return M
