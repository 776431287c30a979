--- The page of a profile, and the page of the difference of two. page/costs.js has the type of their data.
local core = require "luaperf.core"
local difference = require "luaperf.profile.difference"
local export = require "luaperf.report.profile.export"
local json = require "luaperf.util.json"
local match = require "luaperf.profile.match"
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
  }
end

--- Returns the data of the view of one profile.
---@param data luaperf.ProfileData
---@return table
function M.view(data)
  return { profiles = { shown_fields(data) }, about = export.summary(data), warnings = export.warnings(data) }
end

--- Returns the data of the view of a difference.
---@param base luaperf.ProfileData
---@param head luaperf.ProfileData It has the same mode as `base`.
---@return table
function M.difference_view(base, head)
  local compared = difference.of(base, head, { "base", "head" })
  return {
    profiles = { shown_fields(base), shown_fields(head) },
    matches = match.functions(base, head),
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

---@param base luaperf.ProfileData
---@param head luaperf.ProfileData It has the same mode as `base`.
---@param title string
---@return string html
function M.render_difference(base, head, title)
  return page_of(M.difference_view(base, head), title)
end

return M
