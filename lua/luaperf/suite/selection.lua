--- Chooses cases and targets by --filter, --target and --group.
---
--- A case is a benchmark with one combination of its parameters, and a target is one implementation of it. A
--- group is a name that a spec gives to some benchmarks. A phase is a part of a call that has its own result.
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

--- Returns those targets of a case that are wanted.
---@param case luaperf.Case
---@param wanted table<string, true> If it is empty, every target is kept.
---@return string[]
local function kept_targets(case, wanted)
  local keeps_all = next(wanted) == nil
  local targets = {}
  for _, target in ipairs(case.targets) do
    if keeps_all or wanted[target] then
      table.insert(targets, target)
    end
  end
  return targets
end

--- Returns the cases that a selection keeps, each with only the targets that it keeps.
---@param cases luaperf.Case[]
---@param selection luaperf.Selection|luaperf.RunOptions
---@return luaperf.Case[]
function M.matching(cases, selection)
  local filters = tables.as_list(selection.filter)
  local wanted_targets = tables.set(tables.as_list(selection.target))
  local wanted_groups = tables.set(tables.as_list(selection.group or "default"))
  local kept = {}
  for _, case in ipairs(cases) do
    local targets = kept_targets(case, wanted_targets)
    if #targets > 0 and wanted_groups[case.group] and passes_filters(case, filters) then
      table.insert(kept, tables.merge(case, { targets = targets }))
    end
  end
  return kept
end

--- All that a selection could name.
---@class luaperf.Choices
---@field names string[]
---@field targets string[]
---@field groups string[]

---@param cases luaperf.Case[]
---@return luaperf.Choices
local function choices_in(cases)
  local names = {}
  local targets = {}
  local groups = {}
  for _, case in ipairs(cases) do
    table.insert(names, case.name)
    tables.append(targets, case.targets)
    groups[case.group] = true
  end
  return { names = names, targets = targets, groups = text.keys(groups) }
end

--- Returns the end of the message about a filter that matches nothing: what the user may have meant.
---@param filter string
---@param cases luaperf.Case[]
---@param choices luaperf.Choices
---@return string
local function filter_hint(filter, cases, choices)
  local in_other_group = M.matching(cases, { filter = filter, group = choices.groups })[1]
  if in_other_group then
    return " here; add --group " .. in_other_group.group
  elseif tables.set(choices.targets)[filter:match("[^/]*$")] then
    return "; choose a target with --target"
  end
  return spelling.suggest(filter, choices.names)
end

--- Works like M.matching, but raises if a group, a filter or a target keeps nothing.
---@param cases luaperf.Case[]
---@param selection luaperf.Selection|luaperf.RunOptions
---@return luaperf.Case[]
function M.select(cases, selection)
  if #cases == 0 then
    errors.fail("found only modules, and no spec: a spec returns a list of benchmarks")
  end
  local choices = choices_in(cases)
  for _, group in ipairs(tables.as_list(selection.group or "default")) do
    if not tables.set(choices.groups)[group] then
      local known = table.concat(choices.groups, ", ")
      errors.fail("no benchmark is in the group '%s'; name one with --group: %s", group, known)
    end
  end
  for _, filter in ipairs(tables.as_list(selection.filter)) do
    if #M.matching(cases, { filter = filter, group = selection.group }) == 0 then
      errors.fail("the filter '%s' matches no benchmark%s", filter, filter_hint(filter, cases, choices))
    end
  end
  for _, target in ipairs(tables.as_list(selection.target)) do
    if #M.matching(cases, { filter = selection.filter, group = selection.group, target = target }) == 0 then
      errors.fail("no benchmark has the target '%s'%s", target, spelling.suggest(target, choices.targets))
    end
  end
  return M.matching(cases, selection)
end

return M
