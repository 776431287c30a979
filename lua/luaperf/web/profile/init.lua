--- The page of a profile, and the page of the difference of two. costs.js has the type of their data.
local core = require "luaperf.core"
local difference = require "luaperf.profile.difference"
local export = require "luaperf.profile.export"
local jit_report = require "luaperf.report.jit"
local json = require "luaperf.util.json"
local page = require "luaperf.web.page"
local tables = require "luaperf.util.tables"

local M = {}

--- Returns the fields of a profile that the page reads.
---@param data luaperf.ProfileData
---@return table
local function shown_fields(data)
  return {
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
  return { profiles = { shown_fields(data) }, about = export.summary(data), warnings = export.warnings(data) }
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
