--- Selects some of the cases, and takes one shard of those. It runs in the tool.
---
--- A shard is the part of the cases that one of several machines measures.
local cases_of = require "luaperf.suite.cases"
local errors = require "luaperf.util.errors"
local spelling = require "luaperf.agent.spelling"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"

local M = {}

---@class luaperf.Selection
---@field filter (string|string[])? Keeps the cases whose name contains one of these texts or Lua patterns.
---@field target (string|string[])? Keeps these targets.
---@field group (string|string[])? Keeps these groups; by default "default", which has the benchmarks that name none.

--- Returns the name of a case, followed by the names of its phases.
---@param case luaperf.Case
---@return string[]
function M.names_of(case)
  local names = { case.name }
  for target in pairs(case.phases) do
    tables.append(names, cases_of.names(case, target))
  end
  return names
end

--- Returns whether some filter matches the name of a case, or of one of its phases.
---@param case luaperf.Case
---@param filters string[] With none, every case passes.
---@return boolean
local function passes_filters(case, filters)
  for _, filter in ipairs(filters) do
    for _, name in ipairs(M.names_of(case)) do
      if text.matches(name, filter) then
        return true
      end
    end
  end
  return #filters == 0
end

--- Returns the cases that a selection keeps, each with only the targets that it keeps.
---@param cases luaperf.Case[]
---@param selection luaperf.Selection|luaperf.RunOptions
---@return luaperf.Case[]
function M.matching(cases, selection)
  local filters = tables.as_list(selection.filter)
  local wanted_targets = tables.as_list(selection.target)
  local wanted_groups = tables.set(tables.as_list(selection.group or "default"))
  local kept = {}
  for _, case in ipairs(cases) do
    local targets = tables.common(case.targets, #wanted_targets > 0 and wanted_targets or case.targets)
    if #targets > 0 and wanted_groups[case.group] and passes_filters(case, filters) then
      table.insert(kept, tables.merge(case, { targets = targets }))
    end
  end
  return kept
end

--- Returns the end of the message about a filter that matches nothing: what the user may have meant.
---@param filter string
---@param cases luaperf.Case[]
---@param groups string[] Those of all the cases.
---@param targets string[] Those of all the cases.
---@return string
local function filter_hint(filter, cases, groups, targets)
  local in_other_group = M.matching(cases, { filter = filter, group = groups })[1]
  if in_other_group then
    return " here; add --group " .. in_other_group.group
  elseif tables.set(targets)[filter:match("[^/]*$")] then
    return "; choose a target with --target"
  end
  return spelling.suggest(filter, tables.column(cases, "name"))
end

--- Works like M.matching, but raises if a group, a filter or a target keeps nothing.
---@param cases luaperf.Case[]
---@param selection luaperf.Selection|luaperf.RunOptions
---@return luaperf.Case[]
function M.select(cases, selection)
  if #cases == 0 then
    errors.fail("found only modules, and no spec: a spec returns a list of benchmarks")
  end
  local groups = text.sort(tables.distinct(tables.column(cases, "group")))
  local targets = {}
  for _, case in ipairs(cases) do
    tables.append(targets, case.targets)
  end
  for _, group in ipairs(tables.as_list(selection.group or "default")) do
    if not tables.set(groups)[group] then
      local known = table.concat(groups, ", ")
      errors.fail("no benchmark is in the group '%s'; name one with --group: %s", group, known)
    end
  end
  for _, filter in ipairs(tables.as_list(selection.filter)) do
    if #M.matching(cases, { filter = filter, group = selection.group }) == 0 then
      errors.fail(
        "the filter '%s' matches no benchmark%s",
        filter,
        filter_hint(filter, cases, groups, targets)
      )
    end
  end
  for _, target in ipairs(tables.as_list(selection.target)) do
    if #M.matching(cases, { filter = selection.filter, group = selection.group, target = target }) == 0 then
      errors.fail("no benchmark has the target '%s'%s", target, spelling.suggest(target, targets))
    end
  end
  return M.matching(cases, selection)
end

--- Reads a shard such as "2/4", the second of four parts. Returns nil for anything else.
---@param word any
---@return integer? part
---@return integer? parts
function M.parse_shard(word)
  local first, second = tostring(word):match("^(%d%d?%d?%d?%d?)/(%d%d?%d?%d?%d?)$")
  if not first then
    return nil
  end
  local part = tonumber(first, 10)
  local parts = tonumber(second, 10)
  if part < 1 or part > parts then
    return nil
  end
  return part, parts
end

--- Returns the cases of one shard. They are dealt out in the order of their names, so that every
--- machine finds the same parts.
---@param cases luaperf.Case[]
---@param shard string? Without one, all the cases are returned.
---@return luaperf.Case[]
function M.shard(cases, shard)
  local part, parts = M.parse_shard(shard or "1/1")
  local part_of = {}
  for i, name in ipairs(text.sort(tables.distinct(tables.column(cases, "name")))) do
    part_of[name] = (i - 1) % parts + 1
  end
  return tables.filter(cases, function(case)
    return part_of[case.name] == part
  end)
end

return M
