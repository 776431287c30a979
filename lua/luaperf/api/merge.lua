--- perf.merge: pooling files, and then reporting or filing them.
local check = require "luaperf.util.check"
local errors = require "luaperf.util.errors"
local filing = require "luaperf.results.store.filing"
local load = require "luaperf.results.load"
local merge = require "luaperf.results.merge"
local output = require "luaperf.api.output"
local runs = require "luaperf.api.run"
local tables = require "luaperf.util.tables"

local M = {}

---@class luaperf.MergeOptions: luaperf.OutputOptions, luaperf.FilingOptions
---@field force boolean? Pool them even across commits, machines or units.

M.RULES = tables.merge(output.RULES, filing.RULES, { force = check.of_type("boolean") })

--- Raises if a file is not sound, or they do not belong together.
---@param paths string|string[]|nil
---@param force boolean?
---@param where string
---@return luaperf.Run
---@return luaperf.Loaded[]
function M.pooled(paths, force, where)
  check.value(paths, check.strings, where .. ": paths")
  local all = {}
  for i, path in ipairs(tables.as_list(paths)) do
    all[i] = load.file(path)
  end
  return merge.runs(all[1] and all or errors.fail("%s: name a file", where), force), all
end

--- Raises unless all that could be stored alone would go to one place.
---@param all luaperf.Loaded[]
---@param options luaperf.MergeOptions
local function check_one_place(all, options)
  local place, source
  for _, loaded in ipairs(all) do
    local meta = tables.merge(loaded.run.meta)
    if meta.commit or meta.label then
      filing.apply(meta, options)
      local own = filing.cell(meta, "BENCHMARK", "TARGET")
      if place and place ~= own then
        errors.fail(
          "%s belongs under %s, and %s under %s; send them one by one",
          source,
          place,
          loaded.source,
          own
        )
      end
      place, source = own, loaded.source
    end
  end
end

---@param paths string|string[]
---@param options? luaperf.MergeOptions
---@return luaperf.Run? run
---@return string? message
---@return integer? errno
---@return luaperf.Run? unwritten
function M.merge(paths, options)
  options = check.fields(options, M.RULES, "merge: options")
  filing.check(options)
  return runs.reported(options, function()
    local run, all = M.pooled(paths, options.force, "merge")
    if options.store then
      check_one_place(all, options)
      filing.apply(run.meta, options)
      local store <close> = require("luaperf.results.store").open(options.store)
      local stored, result = pcall(store.add, store, run)
      if not stored then
        return nil, ("cannot store the results in %s: %s"):format(options.store, result)
      end
      run.meta.warnings = result[1] and tables.join(run.meta.warnings or {}, result) or run.meta.warnings
    end
    return run
  end)
end

return M
