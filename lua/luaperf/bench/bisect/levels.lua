--- Decides whether a commit is slower than base, from their comparison. Pure.
---
--- A commit's level is the share by which it is worse than base. A commit is slower if its level is surely
--- above 0 and its estimate is over the limit. It is not slower if its level is surely nearer to the limit than
--- to the level of the commits that are known to be slower.
local M = {}

--- Unless the user sets a threshold, a slowdown below this is not searched for. Code that only moved can
--- change by that much.
M.SMALLEST_SLOWDOWN = 0.005

--- The limit is this share of the whole slowdown, so that a small change does not lead away from a large one.
local SHARE_OF_WHOLE = 0.25

--- However large the whole slowdown is, a step of this size counts.
local LARGEST_LIMIT = 0.02

---@class luaperf.Levels
---@field limit number
---@field slower number The lowest level of a commit that was found to be slower.

--- Returns the levels after a commit was found to be slower. The limit is kept clear of that commit's level.
--- Otherwise chance would decide on which side of the limit the other commits with that level fall.
---@param levels luaperf.Levels
---@param finding luaperf.GateFinding A regression.
---@return luaperf.Levels
function M.lowered(levels, finding)
  local level = finding.worse_by --[[@as number]]
  if level == math.huge then
    return levels
  end
  local margin = finding.worse_by_at_most - level
  local clear_of_level = math.max(level - 2 * margin, level / 2)
  return { limit = math.min(levels.limit, clear_of_level), slower = math.min(levels.slower, level) }
end

--- Returns the levels with which a search starts.
---@param whole luaperf.GateFinding The regression from base to head.
---@param is_users_threshold boolean The user chose the finding's threshold.
---@return luaperf.Levels
function M.initial(whole, is_users_threshold)
  local limit = whole.fail_over --[[@as number]]
  if not is_users_threshold then
    limit = math.max(limit, math.min(SHARE_OF_WHOLE * whole.worse_by, LARGEST_LIMIT))
  end
  return M.lowered({ limit = limit, slower = math.huge }, whole)
end

---@param levels luaperf.Levels
---@param finding luaperf.GateFinding A commit against base, with the limit as its threshold.
---@return luaperf.StepOutcome
function M.classify(levels, finding)
  if finding.outcome == "regression" then
    return "slower"
  elseif finding.lacks_interval then
    return "unsure"
  elseif not finding.worse_by_at_most then
    return "skipped"
  elseif finding.worse_by_at_most < (levels.limit + levels.slower) / 2 and not finding.unconfirmed then
    return "not slower"
  end
  return finding.outcome == "cleared" and "not slower" or "unsure"
end

return M
