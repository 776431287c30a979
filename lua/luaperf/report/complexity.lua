--- A run's `complexity` (results/complexity.lua) in words. The formats share these. Nothing here is escaped.
local complexities = require "luaperf.results.complexity"
local number = require "luaperf.util.number"
local summary = require "luaperf.results.summary"

local M = {}

local CHANGES = { slower = "the growth got worse", faster = "the growth got better" }

--- Returns text such as "O(n)", "O(n) or O(n log n)", or "unsure" if no class is known to fit.
---@param complexity luaperf.Complexity
---@return string
local function classes_of(complexity)
  if #complexity.candidates == 0 then
    return "unsure"
  end
  return table.concat(complexity.candidates, " or ")
end

--- Returns text such as "O(n), exponent 1.02".
---@param complexity luaperf.Complexity
---@return string
local function growth_of(complexity)
  if not complexity.exponent then
    return classes_of(complexity)
  end
  local exponent = number.fixed(complexity.exponent, 2):gsub("^%-(0%.00)$", "%1")
  return ("%s, exponent %s"):format(classes_of(complexity), exponent)
end

--- Returns text such as "O(n), exponent 1.02". An unsure one says so, and why.
---@param complexity luaperf.Complexity
---@return string
function M.describe(complexity)
  if not complexity.reason then
    return growth_of(complexity)
  end
  local doubt = #complexity.candidates > 0 and "unsure, " or ""
  return ("%s%s (%s)"):format(doubt, growth_of(complexity), complexity.reason)
end

--- Works like M.describe, but for head of a comparison it says whether the growth changed.
---@param complexity luaperf.Complexity
---@param find_base fun(head: luaperf.Complexity): luaperf.Complexity?
---@return string
function M.describe_change(complexity, find_base)
  local change = CHANGES[complexity.verdict]
  if change then
    local base = assert(find_base(complexity))
    return ("%s, from %s, to %s"):format(change, growth_of(base), growth_of(complexity))
  elseif complexity.verdict == "same" then
    return "the growth is the same as on base: " .. M.describe(complexity)
  end
  return M.describe(complexity)
end

--- Returns a sentence for each target, such as "sort over n: O(n log n), exponent 1.13". In a comparison it is
--- about head, and says if the growth changed.
---@param run luaperf.Run
---@return string[]
function M.lines(run)
  local list = run.complexity or {}
  local find_base = complexities.base_finder(list)
  local lines = {}
  for _, complexity in ipairs(list) do
    if complexity.side ~= "base" then
      local words = M.describe_change(complexity, find_base)
      table.insert(lines, ("%s over %s: %s"):format(summary.label(complexity), complexity.param, words))
    end
  end
  return lines
end

return M
