--- Notes what this clone knows of the main branch in a store's ancestry/, and reads those sightings back. A history is
--- ordered by them, without a repository. It runs in the tool.
---
--- Each sighting is a file that never changes, so a clone that knows less cannot take anything away. It lists only
--- the commits that earlier files lack, and the names of those files are enough to tell which they are.
local branches = require "luaperf.versions.branches"
local check = require "luaperf.agent.check"
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local format_version = require "luaperf.util.format_version"
local fs = require "luaperf.util.fs"
local git = require "luaperf.versions.git"
local json = require "luaperf.util.json"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"

local M = {}

--- A cell is three levels deep, so the files here never clash with a benchmark of this name.
local DIRECTORY = "ancestry"

local MAX_BYTES = 1 << 28

--- So many commits fit on git's command line. Leaving the others out only repeats some commits in the next file.
local MAX_COVERED = 2000

--- Only this many of a branch's earlier tips are looked at.
local MAX_EARLIER_TIPS = 1000

local LOCAL_PREFIX = "refs/heads/"
local REMOTE_PREFIX = "refs/remotes/origin/"

---@class luaperf.Sighting
---@field tip string The newest commit of the main branch.
---@field committed number? When the tip was committed, in seconds since 1970.
---@field parents table<string, string[]> By commit: for the tip, its ancestors and the dropped commits.
---@field dropped string[] Commits that the clone once had on the branch, and that the tip lacks.
---@field restored boolean? The clone saw the branch leave this tip and come back to it.
---@field unpushed boolean? The remote's main branch lacks the tip.
---@field shallow boolean? The clone lacks some of the tip's ancestors.
---@field date string? When it was stored.
---@field sequence number? How many sightings were stored before it. It orders those of one second.

local COMMITS = check.list_of(check.STRING)

local SIGHTING = check.object({
  tip = check.STRING,
  committed = check.NUMBER,
  parents = check.map_of(COMMITS),
  dropped = COMMITS,
  date = check.STRING,
  sequence = check.NUMBER,
}, "tip", "parents", "dropped", "date", "sequence")

---@param backend luaperf.StoreBackend
---@return string[]
local function file_names(backend)
  local names = {}
  for _, name in ipairs(backend.names(DIRECTORY)) do
    if name:find("^%x+%-.*%.json$") then
      table.insert(names, name)
    end
  end
  return text.sort(names)
end

--- Returns the name of a sighting's file. Clones that know the same get the same name. The ancestors of a tip
--- are covered if its file's name has "whole".
---@param sighting luaperf.Sighting
---@return string
local function name_of(sighting)
  local facts = { sighting.dropped, sighting.restored == true, sighting.unpushed == true }
  if sighting.shallow or sighting.unpushed then
    table.insert(facts, text.keys(sighting.parents))
    return ("%s-part-%s.json"):format(sighting.tip, core.digest(core.json(facts)))
  end
  return ("%s-whole-%s.json"):format(sighting.tip, core.digest(core.json(facts)))
end

--- Returns what this clone knows of one tip of the main branch. The reflog has the earlier tips.
---@param tip string
---@param ref string? The ref that points to it.
---@param covered string[] Commits whose ancestors need not be listed.
---@return luaperf.Sighting
local function sighting_of(tip, ref, covered)
  local reflog = ref and git.commits("--walk-reflogs", "--max-count=" .. MAX_EARLIER_TIPS, ref, "--") or {}
  local earlier_tips = {}
  for _, commit in ipairs(reflog) do
    if commit ~= tip or earlier_tips[1] then
      table.insert(earlier_tips, commit)
    end
  end
  -- A shallow clone cannot tell an earlier tip that was dropped from one that lies beyond its edge.
  local is_shallow = git.is_shallow()
  local dropped = earlier_tips[1] and not is_shallow and git.graph(earlier_tips, { tip }) or {}
  return {
    tip = tip,
    committed = tonumber(git.run("log", "-1", "--no-show-signature", "--format=%ct", tip, "--") or ""),
    parents = tables.merge(git.graph({ tip }, covered), dropped),
    dropped = text.keys(dropped),
    restored = tables.set(earlier_tips)[tip],
    shallow = is_shallow or nil,
  }
end

--- Returns what this clone knows of the main branch: on the remote, and here if that has other commits.
---@param commit string It stands for the tip in a clone that has no main branch.
---@param covered string[]
---@return luaperf.Sighting[]
local function sightings_of_main(commit, covered)
  local name = branches.main().name
  local pushed = name and git.resolve(REMOTE_PREFIX .. name)
  local own = name and git.resolve(LOCAL_PREFIX .. name)
  if not pushed then
    return { sighting_of(own or commit, own and LOCAL_PREFIX .. name, covered) }
  end
  local sightings = { sighting_of(pushed, REMOTE_PREFIX .. name, covered) }
  if own and not git.run("merge-base", "--is-ancestor", own, pushed) then
    local sighting = sighting_of(own, LOCAL_PREFIX .. name, tables.join(covered, { pushed }))
    table.insert(sightings, tables.merge(sighting, { unpushed = true }))
  end
  return sightings
end

--- Stores the sightings that say something new, if a run of the main branch was made from the repository here.
---@param backend luaperf.StoreBackend
---@param meta luaperf.Meta The run's.
function M.add(backend, meta)
  local commit = meta.commit
  if not commit or meta.branch or meta.try or git.resolve(commit) ~= commit then
    return
  end
  local names = file_names(backend)
  local covered = {}
  for _, name in ipairs(names) do
    if #covered < MAX_COVERED then
      covered[#covered + 1] = name:match("^(%x+)%-whole%-")
    end
  end
  local exists = tables.set(names)
  local files = {}
  for i, sighting in ipairs(sightings_of_main(commit, covered)) do
    local name = name_of(sighting)
    if not exists[name] then
      local record = tables.merge(sighting, {
        format = format_version.CURRENT,
        parents = json.object(sighting.parents),
        date = os.date("!%Y-%m-%dT%H:%M:%SZ"),
        sequence = #names + i - 1,
      })
      table.insert(files, { DIRECTORY .. "/" .. name, core.json(record) .. "\n" })
    end
  end
  backend.put(files)
end

--- Raises if the file is not a sighting.
---@param path string
---@return luaperf.Sighting
local function read_file(path)
  local sighting = json.decode(errors.must(fs.read(path, MAX_BYTES)))
  check.value(sighting, check.object({ format = check.NUMBER }, "format"), "sighting")
  format_version.check(sighting.format)
  check.value(sighting, SIGHTING, "sighting")
  return sighting
end

--- Returns the sightings that can be read, and a warning for each of the others.
---@param backend luaperf.StoreBackend
---@return luaperf.Sighting[]
---@return string[] warnings
function M.read(backend)
  local paths = {}
  for i, name in ipairs(file_names(backend)) do
    paths[i] = DIRECTORY .. "/" .. name
  end
  local root = backend.fetch(paths)
  local sightings = {}
  local problems = {}
  for _, path in ipairs(paths) do
    local is_readable, result = pcall(read_file, root .. "/" .. path)
    if is_readable then
      table.insert(sightings, result)
    else
      local words = "%s cannot be read, so some commits may be out of order: %s. "
        .. "Delete %s/, and the next run from a full clone writes it again"
      table.insert(problems, words:format(path, result, DIRECTORY))
    end
  end
  return sightings, problems
end

return M
