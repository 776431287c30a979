--- A run as its file has it.
local core = require "luaperf.core"
local json = require "luaperf.util.json"
local tables = require "luaperf.util.tables"

local M = {}

---@param run luaperf.Run
---@return table document For core.json.
function M.document(run)
  local entries = {}
  for i, entry in ipairs(run.benchmarks) do
    entries[i] = tables.merge(entry)
    for _, key in ipairs({ "params", "summary", "missing", "notes" }) do
      entries[i][key] = entry[key] and json.object(tables.merge(entry[key]))
    end
  end
  return tables.merge(run, { benchmarks = entries, meta = json.object(tables.merge(run.meta)) })
end

---@param run luaperf.Run
---@return string
function M.run(run)
  return core.json(M.document(run), true) .. "\n"
end

return M
