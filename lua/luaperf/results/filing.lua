--- Decides where in a store a result belongs. Its directory, called a cell, is BENCHMARK/TARGET/VERSION. That is below
--- branches/BRANCH/ for a branch other than the main one, and below try/ for an experiment that is kept apart from
--- every branch. It runs in the tool.
---
--- TARGET also names the runtime if the setting `lua` chose one other than the tool's own.
local check = require "luaperf.agent.check"
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local summary = require "luaperf.results.summary"

local M = {}

---@class luaperf.FilingOptions
---@field store string? A directory, s3://..., gs://... or an rclone remote.
---@field label string? The version to file the results under, instead of the commit.
---@field branch string? The branch to file them under, instead of the one that git reports.
---@field try boolean? File them apart from every branch.

---@type luaperf.Rule
local NAME = {
  "a string of 1 to 1000 bytes, with no NUL",
  function(value)
    return type(value) == "string" and #value > 0 and #value <= 1000 and not value:find("\0", 1, true)
  end,
}

--- The rules by which agent/check.lua checks luaperf.FilingOptions.
M.RULES = { store = NAME, label = NAME, branch = NAME, try = check.BOOLEAN }

local OPTIONS_THAT_NEED_A_STORE = { "skip_existing", "label", "branch", "try" }

--- Five names of this length and the rest of a path fit in an object store's key of 1,024 bytes.
local MAX_SEGMENT = 150

--- Joins a target and its runtime. No name's segment has it, because there only a hash follows a tilde.
local RUNTIME_MARK = "~lua="

--- A label with fewer characters is not taken for an abbreviated commit.
local MIN_COMMIT_DIGITS = 7

---@param character string
---@return string
local function percent_encoded(character)
  return ("%%%02X"):format(character:byte())
end

--- Encodes any name as one segment of a path. No two names give the same segment.
---@param name string
---@return string
function M.segment(name)
  local encoded = name:gsub("[^A-Za-z0-9._=+,@-]", percent_encoded)
  encoded = encoded:gsub("^[.-]", percent_encoded)
  encoded = encoded:gsub("%.$", percent_encoded)
  if encoded ~= "" and #encoded <= MAX_SEGMENT then
    return encoded
  end
  -- An empty or long name ends in a hash of the whole name, which keeps it apart from others.
  local hash = "~" .. core.digest(name) .. core.digest(name:reverse())
  return encoded:sub(1, MAX_SEGMENT - #hash) .. hash
end

--- Decodes a segment of a path. A name that M.segment had to shorten stays shortened.
---@param segment string
---@return string
local function name_of(segment)
  local decoded = segment:gsub("%%(%x%x)", function(hex)
    return string.char(tonumber(hex, 16))
  end)
  return decoded
end

--- Raises if an option about a store is given without a store.
---@param options luaperf.FilingOptions|luaperf.RunOptions
function M.check(options)
  if options.store then
    return
  end
  for _, key in ipairs(OPTIONS_THAT_NEED_A_STORE) do
    if options[key] then
      local flag = key:gsub("_", "-")
      errors.fail("--%s is about a store; name one with --store", flag)
    end
  end
end

---@param branch string
---@param main string?
---@return boolean
local function is_main_branch(branch, main)
  if main then
    return branch == main
  end
  return branch == "main" or branch == "master"
end

---@param meta luaperf.Meta
---@return boolean
local function label_names_commit(meta)
  if not meta.label or not meta.commit or #meta.label < MIN_COMMIT_DIGITS then
    return false
  end
  return meta.commit:sub(1, #meta.label) == meta.label
end

--- Writes the label, branch and try of the options into a run's meta. Raises if the run then has no
--- version, or would be filed as a commit that it did not measure.
---@param meta luaperf.Meta Changed in place.
---@param options luaperf.FilingOptions
---@param main? string The main branch's name; by default, main or master.
function M.apply(meta, options, main)
  meta.label = options.label or meta.label
  meta.try = options.try or meta.try or nil
  if options.branch and is_main_branch(options.branch, main) then
    meta.branch = nil
  elseif options.branch then
    meta.branch = options.branch
  end

  if meta.base then
    errors.fail("a comparison of versions cannot be stored; store a run of each")
  elseif not meta.label and not meta.commit then
    errors.fail("there is no commit to file the results under; name a version with --label")
  elseif meta.dirty and label_names_commit(meta) then
    errors.fail(
      "the tree has changes, so it cannot be filed as its commit %s; choose another --label",
      meta.label
    )
  end
end

--- Returns the version that a run is filed under: its label, or its commit and any uncommitted changes.
---@param meta luaperf.Meta
---@return string
local function version_of(meta)
  if meta.label then
    return meta.label
  elseif not meta.dirty then
    return meta.commit
  elseif meta.changes then
    return meta.commit .. "-dirty-" .. meta.changes
  end
  return meta.commit .. "-dirty"
end

--- Returns BENCHMARK/TARGET, which the cells of all versions of a case have in their paths.
---@param identity luaperf.Identity
---@return string
function M.series(identity)
  local benchmark = M.segment(identity.benchmark_name)
  -- A benchmark's directory must not be mistaken for one of the two prefixes.
  if benchmark == "try" or benchmark == "branches" then
    benchmark = benchmark:gsub("^.", percent_encoded)
  end
  local target = M.segment(identity.target)
  local runtime = summary.named_runtime(identity)
  if runtime and runtime ~= _VERSION then
    target = target .. RUNTIME_MARK .. M.segment(runtime)
  end
  return benchmark .. "/" .. target
end

--- Returns the path of the directory that has an entry's results.
---@param meta luaperf.Meta
---@param identity luaperf.Identity
---@return string
function M.cell(meta, identity)
  local prefix = ""
  if meta.try then
    prefix = "try/"
  elseif meta.branch then
    prefix = "branches/" .. M.segment(meta.branch) .. "/"
  end
  return ("%s%s/%s"):format(prefix, M.series(identity), M.segment(version_of(meta)))
end

--- Returns where a run's results go, such as "try/BENCHMARK/TARGET/v1", for a message.
---@param meta luaperf.Meta
---@return string
function M.place(meta)
  return M.cell(meta, { benchmark_name = "BENCHMARK", target = "TARGET" })
end

--- Returns how many segments the path of a cell has.
---@param first_segment string
---@return integer
function M.depth(first_segment)
  if first_segment == "branches" then
    return 5 -- branches/BRANCH/BENCHMARK/TARGET/VERSION
  elseif first_segment == "try" then
    return 4 -- try/BENCHMARK/TARGET/VERSION
  end
  return 3
end

--- What the path of a cell says about its results.
---@class luaperf.Address
---@field try boolean?
---@field branch string?
---@field benchmark_name string
---@field target string
---@field lua string? The runtime, if the path names it.
---@field version string

--- Returns what a cell's path says. It is the reverse of M.cell.
---@param cell string
---@return luaperf.Address
function M.address(cell)
  local prefix, benchmark, target, version = ("/" .. cell):match("^(.*)/([^/]*)/([^/]*)/([^/]*)$")
  local branch = prefix:match("^/branches/(.*)")
  local bare_target, runtime = target:match("^(.-)" .. RUNTIME_MARK .. "(.*)$")
  return {
    try = prefix == "/try" or nil,
    branch = branch and name_of(branch),
    benchmark_name = name_of(benchmark),
    target = name_of(bare_target or target),
    lua = runtime and name_of(runtime),
    version = name_of(version),
  }
end

return M
