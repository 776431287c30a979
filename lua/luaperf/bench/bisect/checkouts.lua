--- Holds the checkouts of a bisection. Each commit is checked out and built once, however often it is measured.
local signals = require "luaperf.util.signals"
local trees = require "luaperf.bench.versions.trees"

local M = {}

--- Messages name a commit by this many digits of its hash.
local LABEL_DIGITS = 10

---@class luaperf.Checkouts
---@field build string? The shell line that builds a checkout.
---@field trees table<string, luaperf.Tree> By commit.
---@field failures table<string, string> By commit: why it could not be checked out or built.
local Checkouts = {}
Checkouts.__index = Checkouts

--- Removes every checkout.
function Checkouts:__close()
  for _, tree in pairs(self.trees) do
    tree:close()
  end
end

--- Returns an empty set of checkouts. Keep it in a `<close>` variable.
---@param build string?
---@return luaperf.Checkouts
function M.new(build)
  return setmetatable({ build = build, trees = {}, failures = {} }, Checkouts)
end

--- Returns the name by which messages call a commit.
---@param commit string
---@return string
function M.label(commit)
  return commit:sub(1, LABEL_DIGITS)
end

--- Raises if the tree cannot be checked out or built.
---@param tree luaperf.Tree
---@param build string?
local function prepare(tree, build)
  tree:check_out()
  if build then
    local built, message = tree:build(build)
    if not built then
      error(message, 0)
    end
  end
end

--- Returns a commit's tree, which is checked out and built.
---@param commit string
---@return luaperf.Tree?
---@return string? failure
function Checkouts:tree(commit)
  if self.trees[commit] or self.failures[commit] then
    return self.trees[commit], self.failures[commit]
  end
  local tree = trees.revision(commit, "bisect")
  tree.label = M.label(commit)
  self.trees[commit] = tree
  local prepared, failure = pcall(prepare, tree, self.build)
  signals.check_interrupt()
  if prepared then
    return tree
  end
  tree:close()
  self.trees[commit] = nil
  self.failures[commit] = tostring(failure)
  return nil, self.failures[commit]
end

return M
