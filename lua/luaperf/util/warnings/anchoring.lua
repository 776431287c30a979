--- The words of the warnings about anchors, which are the fixed commits that a history's ratios refer to.

---@type luaperf.Wordings
local M = {}

local DRIFTS = "so a history can only estimate the machine's drift there"

---@param commit string
---@return string
local function short(commit)
  return commit:sub(1, 10)
end

function M.substitute_anchor(values)
  local words = "the anchor of %s is %s, because %s cannot serve: %s"
  return words:format(values.cases, short(values.substitute), short(values.anchor), values.reason)
end

function M.no_anchor(values)
  local words = "there is no anchor for %s, %s. %s cannot serve: %s"
  return words:format(values.cases, DRIFTS, short(values.anchor), values.reason)
end

function M.no_anchored_ratio(values)
  local words = "too few processes measured %s for a ratio to the anchor, %s; raise --time or --processes"
  return words:format(values.cases, DRIFTS)
end

function M.fails_beside_anchor(values)
  local words = "there is no anchor for %s, %s. It ran alone, but failed beside its anchor: %s"
  return words:format(values.cases, DRIFTS, values.error)
end

function M.anchors_not_joined(values)
  local words = "the new results of %s are not joined to those whose anchor is %s, which cannot serve: %s"
  return words:format(values.cases, short(values.anchor), values.reason)
end

return M
