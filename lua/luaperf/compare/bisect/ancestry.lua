--- Lists the commits that lead from one revision to another, and the files that they changed.
---
--- A line is a list of commits in which each is a parent of the next. Its first commit has the place 0.
local errors = require "luaperf.util.errors"
local git = require "luaperf.versions.git"

local M = {}

---@class luaperf.LineCommit
---@field commit string
---@field subject string
---@field parents string[]
---@field reverts string? The commit that its message names in the words of `git revert`.

---@alias luaperf.Line table<integer, luaperf.LineCommit>

--- Returns the commits that `git log` lists with some arguments, by their hashes.
---@param ... string
---@return table<string, luaperf.LineCommit>
local function logged(...)
  local log = errors.must(git.run("log", "--no-show-signature", "--format=%H %P%x09%s%n%b%x00", ...))
  local commits = {}
  for commit, parent_list, subject, body in log:gmatch("(%x+) ([^\t\n]*)\t([^\n]*)\n([^\0]*)\0") do
    local parents = {}
    for parent in parent_list:gmatch("%x+") do
      table.insert(parents, parent)
    end
    local reverts = body:match("This reverts commit (%x+)")
    commits[commit] = { commit = commit, subject = subject, parents = parents, reverts = reverts }
  end
  return commits
end

--- Returns the line from `oldest` to `newest`, or nil if the one is not an ancestor of the other. At a merge,
--- it follows the first parent that leads to `oldest`.
---@param oldest string A commit's hash.
---@param newest string Another commit's hash.
---@return luaperf.Line?
function M.line(oldest, newest)
  local on_the_way = logged("--ancestry-path", oldest .. ".." .. newest, "--")
  if not on_the_way[newest] then
    return nil
  end
  on_the_way[oldest] = logged("-1", oldest, "--")[oldest]
  local backwards = { on_the_way[newest] }
  while backwards[#backwards].commit ~= oldest do
    for _, parent in ipairs(backwards[#backwards].parents) do
      if on_the_way[parent] then
        table.insert(backwards, on_the_way[parent])
        break
      end
    end
  end
  local line = {}
  for i, commit in ipairs(backwards) do
    line[#backwards - i] = commit
  end
  return line
end

--- Returns a line for each branch that a commit merges into one of its parents. Each starts at the last commit
--- that the branch shares with that parent. A branch that shares none has no line.
---@param merge luaperf.LineCommit
---@param into string The parent's hash.
---@return luaperf.Line[]
function M.merged_lines(merge, into)
  local lines = {}
  for _, parent in ipairs(merge.parents) do
    local fork = parent ~= into and git.run("merge-base", into, parent)
    local line = fork and M.line(fork, parent)
    if line then
      table.insert(lines, line)
    end
  end
  return lines
end

--- Returns the set of the files that differ between two commits.
---@param earlier string A commit's hash.
---@param later string Another commit's hash.
---@return table<string, true>
function M.changed_files(earlier, later)
  local files = {}
  for file in errors.must(git.run("diff-tree", "-r", "-z", "--name-only", earlier, later)):gmatch("[^\0]+") do
    files[file] = true
  end
  return files
end

return M
