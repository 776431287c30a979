--- Divides the cases into parts, called shards, so that several machines can each measure one.
local text = require "luaperf.util.text"

local M = {}

--- Reads a shard such as "2/4", the second of four parts. Returns nil for anything else.
---@param word any
---@return integer? part
---@return integer? parts
function M.parse(word)
  local first, second = tostring(word):match("^(%d%d?%d?%d?%d?)/(%d%d?%d?%d?%d?)$")
  if not first then
    return nil
  end
  local part = tonumber(first, 10)
  local parts = tonumber(second, 10)
  if part < 1 or part > parts then
    return nil
  end
  return part, parts
end

--- Returns the cases of one shard. They are dealt out in the order of their names, so that every
--- machine finds the same parts.
---@param cases luaperf.Case[]
---@param shard string? Without one, all the cases are returned.
---@return luaperf.Case[]
function M.take(cases, shard)
  local part, parts = M.parse(shard or "1/1")
  local names = {}
  for i, case in ipairs(cases) do
    names[i] = case.name
  end
  local part_of = {}
  for i, name in ipairs(text.sort(names)) do
    part_of[name] = (i - 1) % parts + 1
  end
  local kept = {}
  for _, case in ipairs(cases) do
    if part_of[case.name] == part then
      table.insert(kept, case)
    end
  end
  return kept
end

return M
