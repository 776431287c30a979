--- Weighs a change against the errors that whole groups of points share.
---
--- Points that were brought to the series' scale by one factor are all off by that factor's error, their offset.
--- More points do not average it out, so the place where one group follows another looks like a step.
local M = {}

--- The points that share an offset share this table.
---@class luaperf.Offset
---@field deviation number The standard error of the offset.

--- Weighted totals of one group. `x` is how far a point is through the change, from 0 to 1, and `y` is its value.
---@class luaperf.OffsetTotals
---@field offset luaperf.Offset
---@field weight number
---@field x number
---@field y number
---@field xx number
---@field xy number

--- A change from the point `since` to the point `at`, between levels that start at `first` and end at `last`.
---@alias luaperf.ChangeExtent { first: integer, since: integer?, at: integer, last: integer }

---@param change luaperf.ChangeExtent|luaperf.LevelShift
---@param values number[]
---@param weights number[]
---@param offsets luaperf.Offset[]
---@return luaperf.OffsetTotals[]
local function totals_by_group(change, values, weights, offsets)
  local since = change.since or change.at - 1
  local groups = {}
  local by_offset = {}
  for i = change.first, change.last do
    local group = by_offset[offsets[i]]
    if not group then
      group = { offset = offsets[i], weight = 0, x = 0, y = 0, xx = 0, xy = 0 }
      by_offset[offsets[i]] = group
      table.insert(groups, group)
    end
    local x = math.min(math.max((i - since) / (change.at - since), 0), 1)
    local y = values[i] - values[since]
    group.weight = group.weight + weights[i]
    group.x = group.x + weights[i] * x
    group.y = group.y + weights[i] * y
    group.xx = group.xx + weights[i] * x * x
    group.xy = group.xy + weights[i] * x * y
  end
  return groups
end

--- Returns by how many standard errors a change stands out once the offsets are allowed for, by generalised least
--- squares. What a group shows within itself counts in full, and its mean only as far as its offset is known.
---@param change luaperf.ChangeExtent|luaperf.LevelShift
---@param values number[]
---@param noise luaperf.Noise
---@param offsets luaperf.Offset[] For each point, or for none.
---@return number? Nil unless the levels have several offsets. A single one cancels.
function M.significance(change, values, noise, offsets)
  local groups = offsets[1] and totals_by_group(change, values, noise.weights, offsets) or {}
  if #groups <= 1 then
    return nil
  end
  local all = { weight = 0, x = 0, y = 0, xx = 0, xy = 0 }
  for _, group in ipairs(groups) do
    local kept = 1 / (1 + group.weight * (group.offset.deviation / noise.usual) ^ 2)
    all.weight = all.weight + kept * group.weight
    all.x = all.x + kept * group.x
    all.y = all.y + kept * group.y
    all.xx = all.xx + group.xx - (1 - kept) * group.x * group.x / group.weight
    all.xy = all.xy + group.xy - (1 - kept) * group.x * group.y / group.weight
  end
  local covariance = all.xy - all.x * all.y / all.weight
  local spread = all.xx - all.x * all.x / all.weight
  return math.abs(covariance) / math.sqrt(spread) / noise.usual
end

return M
