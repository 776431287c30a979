--- The table of who holds a heap's memory, and that of the holders that grew.
local grid = require "luaperf.util.grid"
local holders = require "luaperf.profile.holders"
local number = require "luaperf.util.number"
local retained = require "luaperf.profile.retained"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"
local wording = require "luaperf.report.wording"

local M = {}

--- A holder with a smaller share of the whole has no lines on what it holds, or on how it is reached.
local DETAILED_SHARE = 0.05

--- The shares of a growth get a note if their whole differs from the heap's change by more than this share.
local NOTABLE_SHARE = 0.01

--- One with a smaller share than this has no row.
local LEAST_SHARE = 0.001

local UNREACHED_NOTE =
  "%s is Lua's own memory, compiled code, garbage, and buffers that Lua counts but does not describe"

local SHARES_NOTE =
  "the shares are of what the program's paths gained, without what shrank and the rows in parentheses"

--- Returns the lines that say how a holder is reached, and who shares it.
---@param holder luaperf.Holder
---@param is_inner boolean? The row above it is the way to it.
---@return string[]
function M.remarks(holder, is_inner)
  local lines = {}
  for _, way in ipairs(not is_inner and holder.via or {}) do
    lines[#lines + 1] = way ~= "(main coroutine)" and "via " .. way or nil
  end
  for _, other in ipairs(holder.shared_with or {}) do
    table.insert(lines, "also held by " .. other)
  end
  return lines
end

---@class luaperf.HolderTable
---@field rows luaperf.Cell[][]
---@field whole number The bytes that are 100%.
---@field is_change boolean

---@param shown luaperf.HolderTable
---@param figures { bytes: number, objects: number? }
---@param name luaperf.Cell
local function add_row(shown, figures, name)
  local bytes = (shown.is_change and wording.signed or number.quantity)(figures.bytes, "bytes")
  local has_share = shown.whole > 0 and figures.bytes > 0
  local share = has_share and number.fixed(figures.bytes / shown.whole * 100, 1) .. "%" or ""
  local objects = figures.objects or 0
  local sign = shown.is_change and objects > 0 and "+" or ""
  local count = objects ~= 0 and sign .. number.whole(objects) or ""
  table.insert(shown.rows, { bytes, { share, style = "bold" }, count, name })
end

---@param shown luaperf.HolderTable
---@param holder luaperf.Holder
---@param indent string
local function add_holder(shown, holder, indent)
  add_row(shown, holder, indent .. text.printable(holder.name))
  if holder.bytes < DETAILED_SHARE * shown.whole then
    return
  end
  for _, remark in ipairs(M.remarks(holder, indent ~= "")) do
    table.insert(shown.rows, { "", "", "", { indent .. "  " .. text.printable(remark), style = "dim" } })
  end
  for _, inner in ipairs(holder.inside or {}) do
    add_holder(shown, inner, indent .. "  ")
  end
end

--- A table of holders, which a page shows too.
---@class luaperf.ShownHolders
---@field heading string?
---@field titles string[]
---@field rows luaperf.Cell[][]
---@field note string?

--- Returns rows whose outer ones add up to a sum.
---@param shown luaperf.HolderTable
---@param parts luaperf.HeapGrowth Its `change` is the sum.
---@param top integer
---@return luaperf.Cell[][]
local function rows_of(shown, parts, top)
  local rest = parts.change
  for i = 1, math.min(top, #parts.holders) do
    if parts.holders[i].bytes < LEAST_SHARE * shown.whole then
      break
    end
    add_holder(shown, parts.holders[i], "")
    rest = rest - parts.holders[i].bytes
  end
  for _, row in ipairs(parts.apart) do
    rest = rest - row.bytes
  end
  -- What is left of a change is no part of the growth.
  shown.whole = shown.is_change and 0 or shown.whole
  if rest ~= 0 then
    add_row(shown, { bytes = rest }, { "all other paths", style = "dim" })
  end
  for _, row in ipairs(parts.apart) do
    add_row(shown, row, { text.printable(row.name), style = "dim" })
  end
  return shown.rows
end

--- Returns the table of the holders that grew. Their shares are of all the growth, without what shrank.
---@param growth luaperf.HeapGrowth
---@param top integer
---@return luaperf.ShownHolders
function M.of_growth(growth, top)
  local grown = 0
  for _, holder in ipairs(growth.holders) do
    grown = grown + holder.bytes
  end
  local differs_from_change = math.abs(growth.change - grown) > NOTABLE_SHARE * grown
  local time = growth.seconds and number.quantity(growth.seconds * 1e9, "ns")
  return {
    heading = time
      and ("In the last %s, the heap changed by %s"):format(time, wording.signed(growth.change, "bytes")),
    titles = { "grew by", "", "objects", "held by" },
    rows = rows_of({ rows = {}, whole = grown, is_change = true }, growth, top),
    note = grown == 0 and "nothing that the program holds has grown"
      or differs_from_change and SHARES_NOTE
      or nil,
  }
end

--- Returns the tables of a profile of the mode `retained`.
---@param data luaperf.ProfileData
---@param top integer
---@return luaperf.ShownHolders[]
function M.of_profile(data, top)
  local leading, apart = holders.leading(data)
  local parts = { change = data.total, holders = leading, apart = apart }
  local last = apart[#apart]
  local is_notable = last and last.name == retained.UNREACHED and last.bytes >= DETAILED_SHARE * data.total
  local whole = {
    titles = { "retained", "", "objects", "held by" },
    rows = rows_of({ rows = {}, whole = data.total, is_change = false }, parts, top),
    note = is_notable and UNREACHED_NOTE:format(retained.UNREACHED) or nil,
  }
  return { whole, data.growth and M.of_growth(data.growth, top) }
end

--- Returns the table of the paths whose own objects are the largest, without what those hold.
---@param data luaperf.ProfileData
---@param top integer
---@return luaperf.ShownHolders[]
function M.by_self(data, top)
  local own_objects = {}
  for _, stack in ipairs(data.stacks) do
    local fn = data.functions[stack.frames[#stack.frames] + 1]
    own_objects[fn] = (own_objects[fn] or 0) + stack.samples
  end
  local largest = tables.ranked(data.functions, function(fn)
    return fn.self
  end)
  local shown = { rows = {}, whole = data.total, is_change = false }
  local rest = data.total
  for _, fn in ipairs(table.move(largest, 1, math.min(top, #largest), 1, {})) do
    add_row(shown, { bytes = fn.self, objects = own_objects[fn] }, text.printable(fn.name))
    rest = rest - fn.self
  end
  if rest > 0 then
    add_row(shown, { bytes = rest }, { "all other paths", style = "dim" })
  end
  return { { titles = { "own size", "", "objects", "path" }, rows = shown.rows } }
end

---@param document luaperf.Document
---@param all luaperf.ShownHolders[]
function M.add(document, all)
  for _, shown in ipairs(all) do
    document:verbatim({ shown.heading and grid.paint(shown.heading, "bold", document.colour) })
    document:table(shown.titles, shown.rows, "rrrl")
    document:prose({}, { shown.note and { label = "note:", words = shown.note } })
  end
end

--- Returns what to say of each holder of an explanation.
---@param explanation luaperf.Explanation
---@return { what: string, remarks: string[], change: number }[]
function M.of_explanation(explanation)
  local described = {}
  for i, holder in ipairs(explanation.holders or {}) do
    local remarks = M.remarks(holder)
    for _, inner in ipairs(holder.inside or {}) do
      table.insert(remarks, ("%s in %s"):format(wording.signed(inner.bytes, "bytes"), inner.name))
    end
    local what = ("%s is held by %s"):format(wording.signed(holder.bytes, "bytes"), holder.name)
    described[i] = { what = what, remarks = remarks, change = holder.bytes }
  end
  return described
end

return M
