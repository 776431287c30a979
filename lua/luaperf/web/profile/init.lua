--- The page of a profile, and the page of the difference of two. costs.js has the type of their data.
local core = require "luaperf.core"
local difference = require "luaperf.profile.difference"
local export = require "luaperf.profile.export"
local holders = require "luaperf.report.holders"
local jit_report = require "luaperf.report.jit"
local json = require "luaperf.util.json"
local page = require "luaperf.web.page"
local tables = require "luaperf.util.tables"

local M = {}

--- A page lists this many holders.
local TOP_HOLDERS = 10

--- Returns tables of holders as JSON can hold them. A cell with a style gives its text alone.
---@param all luaperf.ShownHolders[]
---@return table[]
local function plain_tables(all)
  for _, shown in ipairs(all) do
    for _, row in ipairs(shown.rows) do
      for i, cell in ipairs(row) do
        row[i] = type(cell) == "table" and cell[1] or cell
      end
    end
  end
  return all
end

--- Returns the fields of a profile that the page reads.
---@param data luaperf.ProfileData
---@return table
local function shown_fields(data)
  return {
    mode = data.mode,
    unit = data.unit,
    total = data.total,
    samples = data.samples,
    functions = data.functions,
    lines = data.lines,
    stacks = data.stacks,
    sources = json.object(tables.merge(data.sources)),
    source_faults = data.source_faults,
    jit = data.jit,
    jit_note = jit_report.note(data),
  }
end

--- Returns the data of the view of one profile.
---@param data luaperf.ProfileData
---@return table
function M.view(data)
  return {
    profiles = { shown_fields(data) },
    holders = data.mode == "retained" and plain_tables(holders.of_profile(data, TOP_HOLDERS)) or nil,
    about = export.summary(data),
    warnings = export.warnings(data),
  }
end

--- Returns the data of the view of a difference.
---@param compared luaperf.ProfileDifference
---@return table
function M.difference_view(compared)
  local origin = difference.origin(compared)
  local base = origin.base
  local head = origin.head
  return {
    profiles = { shown_fields(base), shown_fields(head) },
    matches = origin.matches,
    holders = compared.growth and plain_tables({ holders.of_growth(compared.growth, TOP_HOLDERS) }),
    about = ("base: %s · head: %s"):format(export.summary(base), export.summary(head)),
    warnings = export.warnings(compared),
  }
end

---@param view table
---@param title string
---@return string html
local function page_of(view, title)
  return page.build("profile", title, core.json(tables.merge(view, { title = title })))
end

---@param data luaperf.ProfileData
---@param title string
---@return string html
function M.render(data, title)
  return page_of(M.view(data), title)
end

---@param compared luaperf.ProfileDifference
---@param title string
---@return string html
function M.render_difference(compared, title)
  return page_of(M.difference_view(compared), title)
end

return M
