--- Where in a store a result belongs: [try/ | branches/BRANCH/] BENCHMARK/TARGET/VERSION. Pure.
local check = require "luaperf.util.check"
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local tables = require "luaperf.util.tables"

local M = {}

---@class luaperf.FilingOptions
---@field store string? A directory, s3://..., gs://... or an rclone remote.
---@field label string? The version, instead of the commit.
---@field branch string? Instead of what git says.
---@field try boolean? File it apart from every branch.

---@type luaperf.Rule
local WORDS = {
  "a string of 1 to 1000 bytes, with no NUL",
  function(value)
    return type(value) == "string" and #value > 0 and #value <= 1000 and not value:find("\0", 1, true)
  end,
}

M.RULES = { store = WORDS, label = WORDS, branch = WORDS, try = check.of_type("boolean") }

--- Four of these, and what is around them, fit in an object store's key of 1,024 bytes.
local MAX_SEGMENT = 150

---@param character string
---@return string
local function percent(character)
  return ("%%%02X"):format(character:byte())
end

--- Any name as one part of a path. No two names give the same.
---@param name string
---@return string
function M.segment(name)
  local safe = name:gsub("[^A-Za-z0-9._=+,@-]", percent):gsub("^[.-]", percent):gsub("%.$", percent)
  if safe == "" or #safe > MAX_SEGMENT then
    return safe:sub(1, MAX_SEGMENT - 33) .. "~" .. core.digest(name) .. core.digest(name:reverse())
  end
  return safe
end

--- The reverse, but for a name that was cut.
---@param segment string
---@return string
function M.name(segment)
  return (segment:gsub("%%(%x%x)", function(hex)
    return string.char(tonumber(hex, 16))
  end))
end

--- Raises if an option lacks the store that it is about.
---@param options luaperf.FilingOptions|luaperf.RunOptions
function M.check(options)
  for _, key in ipairs(options.store and {} or { "skip_existing", "label", "branch", "try" }) do
    if options[key] then
      errors.fail("--%s is about a store; name one with --store", (key:gsub("_", "-")))
    end
  end
end

--- Adds what the options say to a run's meta. Raises if it then has no version, or a false one.
---@param meta luaperf.Meta
---@param options luaperf.FilingOptions
---@param main? string The main branch's name; by default, main or master.
function M.apply(meta, options, main)
  meta.label, meta.try = options.label or meta.label, options.try or meta.try or nil
  if options.branch then
    meta.branch = not tables.set(main and { main } or { "main", "master" })[options.branch] and options.branch
      or nil
  end
  if meta.base then
    errors.fail("a comparison of versions cannot be stored; store a run of each")
  elseif not (meta.label or meta.commit) then
    errors.fail("there is no commit to file the results under; name a version with --label")
  elseif
    meta.dirty
    and meta.label
    and #meta.label >= 7
    and (meta.commit or ""):find(meta.label, 1, true) == 1
  then
    errors.fail(
      "the tree has changes, so it cannot be filed as its commit %s; choose another --label",
      meta.label
    )
  end
end

---@param meta luaperf.Meta
---@return string
function M.version(meta)
  return meta.label
    or meta.commit .. (meta.dirty and "-dirty" .. (meta.changes and "-" .. meta.changes or "") or "")
end

--- The directory of an entry's results.
---@param meta luaperf.Meta
---@param name string
---@param target string
---@return string
function M.cell(meta, name, target)
  local prefix = meta.try and "try/" or meta.branch and "branches/" .. M.segment(meta.branch) .. "/" or ""
  local benchmark = (name == "try" or name == "branches") and name:gsub("^.", percent) or M.segment(name)
  return ("%s%s/%s/%s"):format(prefix, benchmark, M.segment(target), M.segment(M.version(meta)))
end

--- How many parts the path of a cell has.
---@param first string The first of them.
---@return integer
function M.depth(first)
  return first == "try" and 4 or first == "branches" and 5 or 3
end

---@class luaperf.Address
---@field try boolean?
---@field branch string?
---@field benchmark_name string
---@field target string
---@field version string

---@param cell string
---@return luaperf.Address
function M.address(cell)
  local prefix, name, target, version = ("/" .. cell):match("^(.*)/([^/]*)/([^/]*)/([^/]*)$")
  local branch = prefix:match("^/branches/(.*)")
  return {
    try = prefix == "/try" or nil,
    branch = branch and M.name(branch),
    benchmark_name = M.name(name),
    target = M.name(target),
    version = M.name(version),
  }
end

return M
