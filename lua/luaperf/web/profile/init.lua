--- The page of a profile, and the page of the difference of two. costs.js has the type of their data.
local core = require "luaperf.core"
local difference = require "luaperf.profile.difference"
local export = require "luaperf.profile.export"
local holders = require "luaperf.report.holders"
local jit_report = require "luaperf.report.jit"
local json = require "luaperf.util.json"
local match = require "luaperf.profile.match"
local page = require "luaperf.web.page"
local processes = require "luaperf.profile.processes"
local profile_report = require "luaperf.report.profile"
local profiles = require "luaperf.profile"
local queries = require "luaperf.report.profile_queries"
local query = require "luaperf.profile.query"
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

--- Returns a profile's functions. One whose lines do not account for its total has a note on that.
---@param data luaperf.ProfileData
---@return table[]
local function shown_functions(data)
  local _, rows = tables.group(data.lines, function(row)
    return row["function"]
  end)
  local shown = {}
  for i, fn in ipairs(data.functions) do
    local note = fn.kind == "lua" and queries.note_on_totals(data, fn, rows[i - 1] or {})
    shown[i] = note and tables.merge(fn, { note = note }) or fn
  end
  return shown
end

--- Returns the hottest lines in their order, and then the lines that only call Lua.
---@param data luaperf.ProfileData
---@return luaperf.ProfileLine[]
local function ranked_lines(data)
  local calling = tables.filter(data.lines, function(row)
    return row.self == 0
  end)
  return tables.join(query.hottest_lines(data), calling)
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
    functions = shown_functions(data),
    has_line_totals = profiles.has_line_totals(data),
    stacks = data.stacks,
    sources = json.object(tables.merge(data.sources)),
    source_faults = data.source_faults,
    jit = data.jit,
    jit_note = jit_report.note(data),
  }
end

--- Returns the fields of one side of a difference. Each stack has its variance.
---@param data luaperf.ProfileData
---@return table
local function side_fields(data)
  local stacks = {}
  for i, stack in ipairs(data.stacks) do
    stacks[i] = { frames = stack.frames, value = stack.value, variance = difference.variance(stack, data) }
  end
  return tables.merge(shown_fields(data), { stacks = stacks })
end

--- Returns what an explanation calls the own cost of each function, by its place.
---@param data luaperf.ProfileData
---@return table<integer, number>
local function own_costs(data)
  local costs = {}
  for _, stack in ipairs(data.stacks) do
    local owner = processes.owner_of(stack.frames, data)
    costs[owner] = (costs[owner] or 0) + stack.value
  end
  return costs
end

--- Returns the matches of a difference in the order of a terminal's table.
---@param base luaperf.ProfileData
---@param head luaperf.ProfileData
---@param matches luaperf.FunctionMatch[]
---@return table[]
local function shown_matches(base, head, matches)
  local base_own = own_costs(base)
  local head_own = own_costs(head)
  local changes, match_of = difference.function_changes(base, head, matches)
  local shown = {}
  for i, change in ipairs(changes) do
    local pair = match_of[change]
    shown[i] = tables.merge(pair, {
      remark = match.remark(change.status, change.base_name),
      own = { base_own[pair.base] or 0, head_own[pair.head] or 0 },
    })
  end
  return shown
end

--- Returns the lines of a difference, the largest change first.
---@param base luaperf.ProfileData
---@param head luaperf.ProfileData
---@param matches luaperf.FunctionMatch[]
---@return table[]
local function shown_line_changes(base, head, matches)
  local shown = {}
  for i, line in ipairs(difference.line_changes(base, head, matches)) do
    shown[i] = {
      base = line.base,
      head = line.head,
      base_line = line.base_line,
      head_line = line.head_line,
      is_unknown = line.is_unknown,
    }
  end
  return shown
end

--- Returns the data of the view of one profile.
---@param data luaperf.ProfileData
---@return table
function M.view(data)
  return {
    profiles = { shown_fields(data) },
    lines = ranked_lines(data),
    top_lines = profile_report.DEFAULT_LINES,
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
    profiles = { side_fields(base), side_fields(head) },
    matches = shown_matches(base, head, origin.matches),
    line_changes = shown_line_changes(base, head, origin.matches),
    top_lines = profile_report.DEFAULT_LINES,
    noise_errors = difference.NOISE_ERRORS,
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
