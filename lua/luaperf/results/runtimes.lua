--- Tells which runtimes some results are of, and keeps those of different runs apart when they are brought together. It
--- is pure, and runs in the tool.
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"

local M = {}

--- Returns the runtimes of some results, in the order in which they first appear.
---@param items { lua: string? }[]
---@return string[]
function M.of(items)
  return tables.distinct(tables.column(items, "lua"))
end

--- Returns the runtime that every one of some results has, if there is one.
---@param items { lua: string? }[]
---@return string?
function M.shared(items)
  for _, item in ipairs(items) do
    if item.lua ~= items[1].lua then
      return nil
    end
  end
  return items[1] and items[1].lua
end

--- Returns whether the user chose the runtime of any of some results.
---@param items { lua_from: string? }[]
---@return boolean
function M.any_chosen(items)
  return #tables.column(items, "lua_from") > 0
end

--- Returns whether some results that have the same key and side differ in their runtime. The two sides of a `diff`
--- may differ in it and still be one case.
---@param items (luaperf.Identity|{ side: string? })[]
---@param key_of fun(item: luaperf.Identity): string? A result without a key is passed over.
---@return boolean
local function differ_within(items, key_of)
  local groups = tables.group(items, function(item)
    local key = key_of(item)
    return key and ("ss"):pack(key, item.side or "")
  end)
  for _, group in ipairs(groups) do
    if #M.of(group) > 1 then
      return true
    end
  end
  return false
end

--- Returns the `lua_from` that all the results of one benchmark get.
---@param items luaperf.Identity[]
---@param defaults_differ boolean The runs that chose no runtime did not all have the same one.
---@return "setting"|"target"|nil
local function choice_of_benchmark(items, defaults_differ)
  ---@type table<string, true>
  local choices = tables.set(tables.column(items, "lua_from"))
  local has_target_twice = differ_within(items, function(item)
    return item.target
  end)
  if choices.setting or has_target_twice then
    return "setting"
  elseif choices.target then
    return "target"
  end
  return defaults_differ and "setting" or nil
end

--- Returns the identity that each result of several runs has among the others. Two of those have the same label only
--- if they are of the same runtime.
---
--- Another tool's result names no runtime. It gets that of the results with its label, if they have just one.
---@generic T: luaperf.Identity
---@param items T[]
---@return table<T, luaperf.Identity>
function M.identities(items)
  local defaults_differ = differ_within(items, function(item)
    return not item.lua_from and "default" or nil
  end)
  local benchmarks = tables.group(items, function(item)
    return item.benchmark_name
  end)
  local identities = {}
  for _, of_benchmark in ipairs(benchmarks) do
    local choice = choice_of_benchmark(of_benchmark, defaults_differ)
    local namesakes = tables.group(of_benchmark, function(item)
      return summary.pair_key(item) .. (item.side or "")
    end)
    for _, alike in ipairs(namesakes) do
      local known = M.of(alike)
      for _, item in ipairs(alike) do
        local identity = summary.identity(item)
        identity.lua = item.lua or (#known == 1 and known[1] or nil)
        identity.lua_from = identity.lua and choice
        identities[item] = identity
      end
    end
  end
  return identities
end

return M
