--- What a profile on LuaJIT tells of the compiler: the places that kept code from being compiled, and what they leave
--- open.
local cells = require "luaperf.report.profile_cells"
local grid = require "luaperf.util.grid"
local number = require "luaperf.util.number"
local profiles = require "luaperf.profile"
local tables = require "luaperf.util.tables"
local wording = require "luaperf.report.wording"

local M = {}

local PLACE_TITLE = "stops the compiler"

--- A note tells of interpreted time that no place accounts for, if that is more than this share of the total.
local NOTABLE_SHARE = 0.05

local NO_EVENTS = "what kept it from being compiled is seen only from inside a program, as with "
  .. "`luaperf profile --lua`"
local SOME_EVENTS = "the compiler's events were not all seen, as for a profiler that is started late"
local ALL_EVENTS = "such code ran too seldom to be compiled, ran in a finalizer, or jit.off excludes it"

--- Returns a sentence on the interpreted time that no place accounts for, if there is much of it.
---@param data luaperf.ProfileData
---@return string?
function M.note(data)
  local left = profiles.interpreted(data) or 0
  for _, place in ipairs(data.jit or {}) do
    left = left - place.cost
  end
  if left <= NOTABLE_SHARE * data.total then
    return nil
  end
  local share = number.percent(left / data.total)
  if not data.jit then
    return ("%s of the time was interpreted; %s"):format(share, NO_EVENTS)
  end
  local why = data.jit_is_partial and SOME_EVENTS or ALL_EVENTS
  return ("%s of the time was interpreted with no known place to blame; %s"):format(share, why)
end

--- Adds a table whose rows end in a place and its reason, which is wrapped.
---@param document luaperf.Document
---@param titles string[] Those of the figures.
---@param places { source: string, line: integer, reason: string }[]
---@param figures_of fun(place: any): string[]
---@param limit integer
local function add_places(document, titles, places, figures_of, limit)
  titles = tables.join(titles, { PLACE_TITLE })
  local shown = table.move(places, 1, math.min(#places, limit), 1, {})
  local leads = {}
  for i, place in ipairs(shown) do
    leads[i] = tables.join(figures_of(place), { cells.place(place) })
  end
  local room = cells.room(titles, leads, #titles + 1)
  local rows = {}
  for i, place in ipairs(shown) do
    grid.add_wrapped_row(rows, leads[i], place.reason, room)
  end
  if #places > limit then
    table.insert(rows, { { "and " .. wording.counted(#places - limit, "more place"), style = "dim" } })
  end
  document:table(titles, rows, ("r"):rep(#titles - 1) .. "l")
end

--- Adds the table of a profile's costliest places, if it has any.
---@param document luaperf.Document
---@param data luaperf.ProfileData
---@param limit integer The most that are shown.
function M.add_table(document, data, limit)
  local function figures_of(place)
    return { cells.cost(place.cost, data.unit), cells.share(place.cost, data.total) }
  end
  add_places(document, { "cost", "" }, data.jit or {}, figures_of, limit)
end

--- Does the same for the places of a difference.
---@param document luaperf.Document
---@param difference luaperf.ProfileDifference
---@param limit integer
function M.add_changes(document, difference, limit)
  local function figures_of(place)
    local unit = difference.unit
    return { cells.cost(place.base, unit), cells.cost(place.head, unit), wording.signed(place.change, unit) }
  end
  add_places(document, { "base cost", "head cost", "change" }, difference.jit or {}, figures_of, limit)
end

return M
