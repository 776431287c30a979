--- Pairs the lines that have a cost in two profiles, within each pair of functions. Pure. It runs in the tool.
---
--- A line is paired with itself wherever it has moved in its function, and an edited line with what it was before.
local alignment = require "luaperf.profile.alignment"
local profiles = require "luaperf.profile"
local tables = require "luaperf.util.tables"

local M = {}

--- Two lines of a function that are this alike are one line, edited.
local EDITED_SIMILARITY = 0.5

--- A line that has a cost on at least one side.
---@class luaperf.LineMatch
---@field match luaperf.FunctionMatch That of its function.
---@field base luaperf.ProfileLine?
---@field head luaperf.ProfileLine?
---@field base_line integer? Its number in base, which may have the line although no sample fell on it there.
---@field head_line integer?
---@field is_edited boolean? Head's line has a cost, and base is known not to have that line as it is.
---@field is_unknown boolean? A profile lacks the text, so nothing tells what the line cost on the other side.

--- Two versions of a source.
---@class luaperf.AlignedSource
---@field base string[]
---@field head string[]
---@field to_head table<integer, integer>
---@field to_base table<integer, integer>

--- Returns a function that aligns two sources once, and that returns nil if a profile lacks the text.
---@param base luaperf.ProfileData
---@param head luaperf.ProfileData
---@return fun(base_source: string, head_source: string): luaperf.AlignedSource?
local function aligner(base, head)
  local known = {}
  return function(base_source, head_source)
    local key = base_source .. "\0" .. head_source
    if not known[key] and base.sources[base_source] and head.sources[head_source] then
      local base_lines = alignment.lines(base.sources[base_source])
      local head_lines = alignment.lines(head.sources[head_source])
      local to_head, to_base = alignment.align(base_lines, head_lines)
      known[key] = { base = base_lines, head = head_lines, to_head = to_head, to_base = to_base }
    end
    return known[key]
  end
end

--- Returns the number in head of each edited line of base. The most alike are paired first.
---@param base_rows luaperf.ProfileLine[] Those that the other version of the function lacks, as in `head_rows`.
---@param head_rows luaperf.ProfileLine[]
---@param source luaperf.AlignedSource
---@return table<integer, integer>
local function edited_lines(base_rows, head_rows, source)
  local fingerprints = {}
  local function fingerprint_of(row, lines)
    fingerprints[row] = fingerprints[row] or alignment.fingerprint(lines[row.line] or "")
    return fingerprints[row]
  end
  local partners = alignment.best_pairs(base_rows, head_rows, function(a, b)
    local similarity = alignment.similarity(fingerprint_of(a, source.base), fingerprint_of(b, source.head))
    return similarity >= EDITED_SIMILARITY and similarity or nil
  end)
  local to_head = {}
  for base_row, head_row in pairs(partners) do
    to_head[base_row.line] = head_row.line
  end
  return to_head
end

--- One side's version of a function.
---@alias luaperf.FunctionLines { fn: luaperf.ProfileFunction?, rows: luaperf.ProfileLine[] }

--- Returns the number in head of each of base's lines that the function still has.
---@param before luaperf.FunctionLines
---@param after luaperf.FunctionLines
---@param source luaperf.AlignedSource
---@return table<integer, integer>
local function numbers_in_head(before, after, source)
  local only_base = tables.filter(before.rows, function(row)
    return not profiles.holds_line(after.fn, source.to_head[row.line])
  end)
  local only_head = tables.filter(after.rows, function(row)
    return not profiles.holds_line(before.fn, source.to_base[row.line])
  end)
  local numbers = edited_lines(only_base, only_head, source)
  for _, row in ipairs(before.rows) do
    if profiles.holds_line(after.fn, source.to_head[row.line]) then
      numbers[row.line] = source.to_head[row.line]
    end
  end
  return numbers
end

---@param match luaperf.FunctionMatch
---@param before luaperf.FunctionLines
---@param after luaperf.FunctionLines
---@param source luaperf.AlignedSource?
---@return luaperf.LineMatch[]
local function lines_of_function(match, before, after, source)
  local is_unknown = not source and #before.rows > 0 and #after.rows > 0 or nil
  local lines = {}
  local by_number = {}
  for i, row in ipairs(after.rows) do
    lines[i] = { match = match, head = row, head_line = row.line, is_unknown = is_unknown }
    if source and profiles.holds_line(before.fn, source.to_base[row.line]) then
      lines[i].base_line = source.to_base[row.line]
    end
    by_number[row.line] = lines[i]
  end
  local numbers = source and numbers_in_head(before, after, source) or {}
  for _, row in ipairs(before.rows) do
    local number = numbers[row.line]
    local line = by_number[number]
    if not line then
      line = { match = match, head_line = number, is_unknown = is_unknown }
      table.insert(lines, line)
    end
    line.base = row
    line.base_line = row.line
  end
  return lines
end

--- Returns a function that gives the function at a place of a profile, with its lines.
---@param profile luaperf.ProfileData
---@return fun(place: integer?): luaperf.FunctionLines
local function finder(profile)
  local _, rows = tables.group(profile.lines, function(row)
    return row["function"]
  end)
  return function(place)
    return { fn = place and profile.functions[place + 1], rows = rows[place] or {} }
  end
end

--- Returns a match for each line of two profiles, in the order of the functions' matches.
---@param base luaperf.ProfileData
---@param head luaperf.ProfileData
---@param matches luaperf.FunctionMatch[]
---@return luaperf.LineMatch[]
function M.lines(base, head, matches)
  local in_base = finder(base)
  local in_head = finder(head)
  local aligned = aligner(base, head)
  local all = {}
  for _, match in ipairs(matches) do
    local before = in_base(match.base)
    local after = in_head(match.head)
    local source = before.fn and after.fn and aligned(before.fn.source, after.fn.source)
    local lines = lines_of_function(match, before, after, source)
    -- Base may have a function in which it has no cost.
    local file = after.fn and not before.fn and aligned(after.fn.source, after.fn.source)
    for _, line in ipairs(lines) do
      if line.head and source then
        line.is_edited = not profiles.holds_line(before.fn, source.to_base[line.head.line])
      elseif line.head then
        line.is_edited = match.status == "new" or file and not file.to_base[line.head.line]
      end
    end
    tables.append(all, lines)
  end
  return all
end

return M
