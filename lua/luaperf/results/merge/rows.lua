--- Joins the rows that several files have for one entry. There may be millions of rows, so a row is
--- copied only if it has to change.
---
--- A row has the figures of one batch of calls. Its `run` is the id of the run that measured it, which is how
--- rows that are in two files are recognised.
local core = require "luaperf.core"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"

local M = {}

---@param rows luaperf.Row[]
---@return table<string, luaperf.Row[]>
local function group_by_run(rows)
  local groups = {}
  for _, row in ipairs(rows) do
    local group = groups[row.run]
    if not group then
      group = {}
      groups[row.run] = group
    end
    group[#group + 1] = row
  end
  return groups
end

--- Returns whether `rows` wins over `other`, another copy of the same run's rows. The longer wins, and the
--- content breaks a tie, so that the order of the files does not matter.
---@param rows luaperf.Row[]
---@param other luaperf.Row[]
---@return boolean
local function is_preferred(rows, other)
  if #rows ~= #other then
    return #rows > #other
  end
  return core.precedes(core.json(rows), core.json(other))
end

--- Returns a string that is equal for two rows if they have the same keys.
---@param row luaperf.Row
---@return string
local function shape_of(row)
  return table.concat(text.keys(row), "\0")
end

--- Returns the rows with a null for each key that only other rows have. See summary.mark_gaps.
---@param rows luaperf.Row[]
---@return luaperf.Row[]
local function with_gaps_marked(rows)
  local nulls = {}
  for key in pairs(summary.row_keys(rows)) do
    nulls[key] = core.null
  end
  local marked = {}
  for i, row in ipairs(rows) do
    marked[i] = row
    for key in pairs(nulls) do
      if not row[key] then
        marked[i] = tables.merge(nulls, row)
        break
      end
    end
  end
  return marked
end

--- Returns the rows of each run once, in the order of the runs' ids.
---@param lists luaperf.Row[][] The rows of each file.
---@return luaperf.Row[]
function M.join(lists)
  local by_run = {}
  for _, rows in ipairs(lists) do
    for id, group in pairs(group_by_run(rows)) do
      if not by_run[id] or is_preferred(group, by_run[id]) then
        by_run[id] = group
      end
    end
  end

  -- The first and last rows of a run stand for all of its rows, which saves a look at each one.
  local joined = {}
  local shapes = {}
  for _, id in ipairs(text.keys(by_run)) do
    local group = by_run[id]
    tables.append(joined, group)
    shapes[shape_of(group[1])] = true
    shapes[shape_of(group[#group])] = true
  end
  if #text.keys(shapes) > 1 then
    return with_gaps_marked(joined)
  end
  return joined
end

return M
