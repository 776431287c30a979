--- The difference of two profiles for a terminal: the functions whose own cost changed the most.
local cells = require "luaperf.report.profile.cells"
local export = require "luaperf.profile.export"
local grid = require "luaperf.util.grid"
local number = require "luaperf.util.number"
local tables = require "luaperf.util.tables"

local M = {}

local NOISE_MARK = "~"

local NO_VERDICT = "one profile of each side gives no interval, so none of these changes is certain. "
  .. "`luaperf compare --profile` measures both sides in many processes, and judges them."

---@param change number
---@param unit string
---@return string
local function signed(change, unit)
  return (change > 0 and "+" or "") .. number.quantity(change, unit)
end

---@param difference luaperf.ProfileDifference
---@return luaperf.Cell[][]
local function side_rows(difference)
  local function row(label, side)
    local summary = export.summary(tables.merge(side, { mode = difference.mode, unit = difference.unit }))
    return { { label, style = "bold" }, summary, { cells.cut_start(side.name, 40), style = "dim" } }
  end
  local change = signed(difference.change, difference.unit)
  if difference.base.total > 0 and difference.change ~= 0 then
    local sign = difference.change > 0 and "+" or ""
    change = ("%s (%s%s)"):format(change, sign, number.percent(difference.change / difference.base.total))
  end
  return {
    row("base", difference.base),
    row("head", difference.head),
    { { "change", style = "bold" }, change },
  }
end

---@param fn luaperf.FunctionChange
---@return string
local function described(fn)
  if fn.status == "renamed" then
    return ("%s (was %s)"):format(cells.cut_start(fn.name, 20), cells.cut_start(fn.base_name or "", 16))
  end
  -- A C function or the collector that one side lacks has only gone without a sample there.
  local has_definition = fn.source ~= "" and fn.source ~= "[C]"
  if fn.status ~= "same" and has_definition then
    return ("%s (%s)"):format(cells.name(fn.name), fn.status)
  end
  return cells.name(fn.name)
end

---@param difference luaperf.ProfileDifference
---@param top integer
---@return luaperf.Cell[][] rows
---@return boolean has_noise Whether a row has the mark of noise.
local function function_rows(difference, top)
  local unit = difference.unit
  local rows = { grid.heading({ "base self", "head self", "change", "", "function", "defined at" }) }
  local has_noise = false
  local rest = { base = 0, head = 0 }
  for i, fn in ipairs(difference.functions) do
    if i > top then
      rest.base = rest.base + fn.base
      rest.head = rest.head + fn.head
    else
      has_noise = has_noise or fn.within_noise
      table.insert(rows, {
        cells.cost(fn.base, unit),
        cells.cost(fn.head, unit),
        { signed(fn.change, unit), style = fn.within_noise and "dim" or "bold" },
        fn.within_noise and NOISE_MARK or "",
        described(fn),
        { cells.place(fn.source, fn.line), style = "dim" },
      })
    end
  end
  if #difference.functions > top then
    local others = { cells.counted(#difference.functions - top, "more function"), style = "dim" }
    local change = signed(rest.head - rest.base, unit)
    table.insert(rows, { cells.cost(rest.base, unit), cells.cost(rest.head, unit), change, "", others })
  end
  return rows, has_noise
end

---@param difference luaperf.ProfileDifference
---@param options? luaperf.ProfileTableOptions
---@return string
function M.render(difference, options)
  options = options or {}
  local parts = { grid.render(side_rows(difference), "l", options.colour) }
  local notes = {}
  if #difference.functions > 0 then
    local rows, has_noise = function_rows(difference, options.top or cells.DEFAULT_TOP)
    table.insert(parts, grid.render(rows, "rrrl", options.colour))
    if has_noise then
      table.insert(notes, grid.note(NOISE_MARK, "sampling alone could make a change of this size"))
    end
  end
  table.insert(notes, grid.note("note:", NO_VERDICT, "dim", options.colour))
  table.insert(parts, table.concat(notes, "\n"))
  return cells.with_warnings(parts, difference.warnings, options.colour)
end

return M
