--- perf.merge: pools files of results, and then stores or writes them. It also pools profiles.
local check = require "luaperf.agent.check"
local directions = require "luaperf.results.directions"
local errors = require "luaperf.util.errors"
local filing = require "luaperf.results.filing"
local file_set = require "luaperf.results.file_set"
local formats = require "luaperf.report.formats"
local merge = require "luaperf.results.merge"
local output = require "luaperf.report.output"
local pool = require "luaperf.profile.pool"
local profile_output = require "luaperf.api.profile_output"
local tables = require "luaperf.util.tables"
local warnings = require "luaperf.util.warnings"

local M = {}

---@class luaperf.MergeOptions: luaperf.ProfileOutputOptions, luaperf.FilingOptions, luaperf.DirectionOptions
---@field force boolean? Pool the files even if their commits, code, machines or units differ.

M.FORMATS = profile_output.either(formats.NAMES, profile_output.FORMATS)

M.RULES = tables.merge(output.RULES, filing.RULES, {
  better = directions.RULE,
  force = check.of_type("boolean"),
  format = check.one_of(M.FORMATS),
  top = profile_output.RULES.top,
})

--- Pools profiles, and writes the pool if the options name a format or a file.
---@param read luaperf.FileSet
---@param options luaperf.MergeOptions|luaperf.ReportOptions
---@return luaperf.Profile? profile
---@return string? message
---@return integer? errno
function M.deliver_profiles(read, options)
  local pooled = profile_output.queried(pool.pool(read.profiles, read.names), options)
  if options.format or options.output then
    profile_output.refuse_without_table(options)
    local title = read.names[1]:match("[^/]*$")
    if #read.names > 1 then
      title = ("%s and %d more"):format(title, #read.names - 1)
    end
    local written, message, errno = profile_output.write(pooled, title, options)
    if not written then
      return nil, message, errno
    end
  end
  return (require("luaperf.agent.profiling").object(pooled, options.sources))
end

--- Raises if the files, each stored alone, would go to different places in the store.
---@param files luaperf.Loaded[]
---@param options luaperf.MergeOptions
local function check_one_place(files, options)
  local previous_place, previous_source
  for _, loaded in ipairs(files) do
    local meta = tables.merge(loaded.run.meta)
    if meta.commit or meta.label then
      filing.apply(meta, options)
      local place = filing.place(meta)
      if previous_place and previous_place ~= place then
        local message = "%s belongs under %s, and %s under %s; send them one by one"
        errors.fail(message, previous_source, previous_place, loaded.source, place)
      end
      previous_place = place
      previous_source = loaded.source
    end
  end
end

--- Raises if the output would replace an input with less than it had. A run file may be replaced by the
--- pooled run file, which has all its rows: that is how runs are added up in one file.
---@param paths string[]
---@param files luaperf.Loaded[] One for each path.
---@param options luaperf.MergeOptions
local function check_nothing_is_lost(paths, files, options)
  for _, target in ipairs(output.targets(options)) do
    local keeps_rows = output.format_of(target) == "json"
    for i, path in ipairs(paths) do
      if files[i].imported or not keeps_rows then
        output.refuse_to_overwrite(target.output, { path })
      end
    end
  end
end

--- Adds a run to the store, and returns it with the store's warnings.
---@param run luaperf.Run
---@param options luaperf.MergeOptions
---@return luaperf.Run? run
---@return string? message
local function add_to_store(run, options)
  filing.apply(run.meta, options)
  local store <close> = require("luaperf.history.store").open(options.store)
  local stored, result = pcall(function()
    store:add_sightings(run.meta)
    return store:add(output.for_file(run, options.sources))
  end)
  if not stored then
    return nil, ("cannot store the results in %s: %s"):format(options.store, result)
  elseif #result == 0 then
    return run
  end
  local all_warnings = warnings.fields(tables.join(warnings.of(run.meta), result))
  return tables.merge(run, { meta = tables.merge(run.meta, all_warnings) })
end

---@param paths string[]
---@param read luaperf.FileSet
---@param options luaperf.MergeOptions
---@return luaperf.Profile? pooled
---@return string? message
---@return integer? errno
local function merge_profiles(paths, read, options)
  file_set.refuse_for_profiles(
    options,
    { "store", "emitter", "better" },
    "write the pooled profile to a file with -o"
  )
  for _, target in ipairs(output.targets(options)) do
    if profile_output.format_of(target) ~= "json" then
      output.refuse_to_overwrite(target.output, paths)
    end
  end
  return M.deliver_profiles(read, options)
end

---@param paths string|string[]
---@param options? luaperf.MergeOptions
---@return luaperf.Run|luaperf.Profile|nil pooled
---@return string? message
---@return integer? errno
---@return luaperf.Run? unwritten The run, if only writing it failed.
function M.merge(paths, options)
  options = check.fields(options, M.RULES, "merge: options")
  filing.check(options)
  local read = file_set.read(paths, "merge", options)
  if #read.profiles > 0 then
    return merge_profiles(tables.as_list(paths), read, options)
  end
  profile_output.refuse_for_others(options, formats.NAMES)
  local files = read.runs
  return output.deliver(options, function()
    local run = merge.runs(files, options.force)
    check_nothing_is_lost(tables.as_list(paths), files, options)
    if not options.store then
      return run
    end
    check_one_place(files, options)
    return add_to_store(run, options)
  end)
end

return M
