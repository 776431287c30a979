--- Reads the files that `report`, `merge` and `diff` are given. They are either all results or all profiles. It runs in
--- the tool.
local check = require "luaperf.agent.check"
local directions = require "luaperf.results.directions"
local errors = require "luaperf.util.errors"
local load = require "luaperf.results.load"
local signals = require "luaperf.util.signals"
local spelling = require "luaperf.agent.spelling"
local tables = require "luaperf.util.tables"

local M = {}

--- The names of files in the formats that are written for other programs, and never read.
local EXPORT_ENDINGS = { "%.pb$", "%.pprof$", "%.folded$", "%.speedscope%.json$" }

--- Exactly one of `runs` and `profiles` has items.
---@class luaperf.FileSet
---@field runs luaperf.Loaded[]
---@field profiles luaperf.ProfileData[]
---@field names string[] What messages call each file.

---@param path string
---@return luaperf.Loaded
local function read_file(path)
  for _, ending in ipairs(EXPORT_ENDINGS) do
    if spelling.lower(path):find(ending) then
      local is_read, result = pcall(load.file, path, true)
      if is_read then
        return result
      elseif result == signals.INTERRUPTED then
        error(result, 0)
      end
      errors.fail("%s\nluaperf reads a profile only in its own format: write it with -o FILE.json", result)
    end
  end
  return load.file(path, true)
end

--- Reads files, and gives their entries the directions that the user has stated. Raises if one is damaged, or if
--- only some are profiles.
---@param paths string|string[]|nil
---@param caller string The name of the public call, for messages.
---@param options luaperf.DirectionOptions?
---@return luaperf.FileSet
function M.read(paths, caller, options)
  check.value(paths, check.strings, caller .. ": paths")
  local set = { runs = {}, profiles = {}, names = {} }
  local profile_name, run_name
  for i, path in ipairs(tables.as_list(paths)) do
    local loaded = read_file(path)
    set.names[i] = loaded.source
    if loaded.profile then
      table.insert(set.profiles, loaded.profile)
      profile_name = loaded.source
    else
      for _, entry in ipairs(loaded.run.benchmarks) do
        entry.better = directions.resolve(entry.better, loaded.units[entry], options or {})
      end
      table.insert(set.runs, loaded)
      run_name = loaded.source
    end
    if profile_name and run_name then
      local message = "%s is a profile, and %s has benchmark results; %s takes files of one kind"
      errors.fail(message, profile_name, run_name, caller)
    end
  end
  if #set.names == 0 then
    errors.fail("%s: name a file", caller)
  end
  return set
end

--- Raises if one of some options is given, since they mean nothing for profiles.
---@param options table
---@param keys string[]
---@param advice string
function M.refuse_for_profiles(options, keys, advice)
  for _, key in ipairs(keys) do
    if options[key] then
      errors.fail("--%s is not for profiles; %s", key:gsub("_", "-"), advice)
    end
  end
end

return M
