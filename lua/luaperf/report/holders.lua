--- The table of who holds a heap's memory, and that of the holders that grew.
local grid = require "luaperf.util.grid"
local holders = require "luaperf.profile.holders"
local number = require "luaperf.util.number"
local retained = require "luaperf.profile.retained"
local text = require "luaperf.util.text"
local wording = require "luaperf.report.wording"

local M = {}

--- A holder with a smaller share of the whole has no lines on what it holds, or on how it is reached.
local DETAILED_SHARE = 0.05

local UNREACHED_NOTE = "%s is Lua's own memory, compiled code, garbage, and buffers that Lua counts but does not describe"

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

--- Adds a table whose outer rows add up to a sum.
---@param document luaperf.Document
---@param shown luaperf.HolderTable
---@param parts { change: number, holders: luaperf.Holder[], apart: luaperf.Holder[] } `change` is the sum.
---@param top integer
local function add_table(document, shown, parts, top)
  local rest = parts.change
  for i = 1, math.min(top, #parts.holders) do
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
  document:table({ shown.is_change and "grew by" or "retained", "", "objects", "held by" }, shown.rows, "rrrl")
end

--- Adds the table of the holders that grew. Their shares are of all the growth, without what shrank.
---@param document luaperf.Document
---@param growth luaperf.HeapGrowth
---@param top integer
function M.add_growth(document, growth, top)
  local grown = 0
  for _, holder in ipairs(growth.holders) do
    grown = grown + holder.bytes
  end
  if grown == 0 then
    document:prose({ { "Nothing that the program holds has grown." } })
    return
  end
  add_table(document, { rows = {}, whole = grown, is_change = true }, growth, top)
end

--- Returns the words that introduce a profile's growth.
---@param growth luaperf.HeapGrowth
---@return string
function M.growth_heading(growth)
  local time = number.quantity((growth.seconds or 0) * 1e9, "ns")
  return ("In the last %s, the heap changed by %s"):format(time, wording.signed(growth.change, "bytes"))
end

--- Adds the tables of a profile of the mode `retained`.
---@param document luaperf.Document
---@param data luaperf.ProfileData
---@param top integer
function M.add(document, data, top)
  local sums = holders.sums({ { 1, data } })
  local parts = { change = data.total, holders = holders.leading(data), apart = holders.apart(sums) }
  add_table(document, { rows = {}, whole = data.total, is_change = false }, parts, top)
  local unreached = sums[retained.UNREACHED]
  if unreached and unreached.bytes >= DETAILED_SHARE * data.total then
    document:prose({}, { { label = "note:", words = UNREACHED_NOTE:format(retained.UNREACHED) } })
  end
  if data.growth then
    document:verbatim({ grid.paint(M.growth_heading(data.growth), "bold", document.colour) })
    M.add_growth(document, data.growth, top)
  end
end

return M
