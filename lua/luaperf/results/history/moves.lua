--- Finds the shifts and creeps among the points of a series, which need not all have the same basis.
---
--- A move is a shift, which is a lasting step, or a creep, which is a slow change over many commits.
--- points.lua defines a point and its basis, and anchored.lua a chain. Each chain is searched by its ratios.
--- The whole series is also searched without them, for the moves in the parts that no chain covers.
local anchors = require "luaperf.results.anchors"
local metrics = require "luaperf.results.metrics"
local shifts = require "luaperf.results.shifts"
local tables = require "luaperf.util.tables"

local M = {}

--- For each basis of a time, the usual standard deviation between runs that a point's interval does not
--- cover, as a share of the value.
local DRIFTS = { anchor = 0.003, reference = 0.05, raw = 0.15 }

--- The interval of a corrected time is still that of the raw time, so it includes changes of the machine's speed
--- that the correction removes. Only this share of it is taken for noise.
local CORRECTED_MARGIN_SHARE = 0.6

--- The usual standard deviation between runs, for a count.
local COUNT_DRIFT = 0.02

--- A step where the anchor changes must be this many times the margin of the link between the anchors.
local LINK_MARGINS = 1.5

--- A chain covers a gap of up to this many points that have no anchor.
local LONGEST_COVERED_GAP = 2

--- Two searches may place one step this many commits apart.
local PLACING_ERROR = 2

---@class luaperf.Move
---@field since luaperf.Point The last point at the old level.
---@field at luaperf.Point The first point at the new level.
---@field before number
---@field after number
---@field earliest luaperf.Point? With `latest`, the range in which `at` may be, if the noise hides its place.
---@field latest luaperf.Point?
---@field is_creep boolean
---@field is_alone boolean Only the newest point is at the new level.

--- Returns whether a series has no noise. A size with no interval, such as that of a compiler's output,
--- counts as exact. The peak memory of a process does not.
---@param points luaperf.Point[]
---@param metric string
---@param unit string
---@return boolean
local function is_exact(points, metric, unit)
  local is_size = unit == "bytes" and metric ~= "peak-memory"
  for _, point in ipairs(points) do
    local estimate = point.result.summary[metric]
    local is_single_size = is_size and not estimate.high
    if not estimate.exact and not is_single_size then
      return false
    end
  end
  return true
end

--- Returns the moves of points that can all be compared with each other.
---@param points luaperf.Point[]
---@param exact boolean
---@param options luaperf.ShiftOptions
---@return luaperf.Move[]
local function search(points, exact, options)
  local values = {}
  local margins = {}
  for i, point in ipairs(points) do
    values[i] = point.value
    margins[i] = point.high and math.max(point.high - point.value, 0) or 0
    if point.basis == "reference" then
      margins[i] = margins[i] * CORRECTED_MARGIN_SHARE
    end
  end
  local steps, creeps = shifts.find(values, margins, exact, options)
  local moves = {}
  for _, found in ipairs(tables.join(steps, creeps)) do
    local is_creep = found.since ~= nil
    table.insert(moves, {
      since = points[found.since or found.at - 1],
      at = points[found.at],
      earliest = points[found.earliest],
      latest = points[found.latest],
      before = found.before,
      after = found.after,
      is_creep = is_creep,
      is_alone = not exact and not is_creep and found.at == #points,
    })
  end
  return moves
end

--- Returns whether the error of a link between two anchors could have made a move in a chain.
---@param move luaperf.Move
---@param chain luaperf.Point[]
---@return boolean
local function may_come_from_link(move, chain)
  local size = math.abs(math.log(move.after / move.before))
  for i = 2, #chain do
    local earlier = chain[i - 1].anchored --[[@as luaperf.AnchoredPoint]]
    local later = chain[i].anchored --[[@as luaperf.AnchoredPoint]]
    local is_near = chain[i].at >= move.since.at - PLACING_ERROR
      and chain[i - 1].at <= move.at.at + PLACING_ERROR
    if is_near and earlier.anchor ~= later.anchor then
      if size < LINK_MARGINS * math.max(earlier.link_margin, later.link_margin) then
        return true
      end
    end
  end
  return false
end

--- Returns the anchored points, with a list for each chain.
---@param points luaperf.Point[]
---@return luaperf.Point[][]
local function chains_of(points)
  local chains = {}
  local by_name = {}
  for _, point in ipairs(points) do
    if point.anchored then
      local name = point.anchored.chain
      if not by_name[name] then
        by_name[name] = {}
        table.insert(chains, by_name[name])
      end
      table.insert(by_name[name], point)
    end
  end
  return chains
end

--- Returns the set of the places of those points whose change from the point before is covered by a chain.
---@param points luaperf.Point[]
---@return table<integer, true>
local function covered_places(points)
  local covered = {}
  local latest_by_chain = {}
  for i, point in ipairs(points) do
    if point.anchored then
      local latest = latest_by_chain[point.anchored.chain]
      if latest and i - latest - 1 <= LONGEST_COVERED_GAP then
        for between = latest + 1, i do
          covered[points[between].at] = true
        end
      end
      latest_by_chain[point.anchored.chain] = i
    end
  end
  return covered
end

--- Returns whether two moves from different searches seem to be the same change.
---@param a luaperf.Move
---@param b luaperf.Move
---@return boolean
local function is_same_change(a, b)
  local overlaps = a.since.at < b.at.at + PLACING_ERROR and b.since.at < a.at.at + PLACING_ERROR
  return overlaps and (a.after > a.before) == (b.after > b.before)
end

--- Returns whether chains cover every change from point to point within a move.
---@param points luaperf.Point[]
---@param move luaperf.Move
---@param covered table<integer, true>
---@return boolean
local function is_all_covered(points, move, covered)
  for _, point in ipairs(points) do
    if point.at > move.since.at and point.at <= move.at.at and not covered[point.at] then
      return false
    end
  end
  return true
end

--- Returns the moves that the points show without their anchors, where no chain covers them.
---@param points luaperf.Point[]
---@param risk number
---@return luaperf.Move[]
local function unanchored_moves(points, risk)
  local covered = covered_places(points)
  local unanchored = {}
  local drift = DRIFTS.reference
  for i, point in ipairs(points) do
    unanchored[i] = point.unanchored or point
    drift = math.max(drift, DRIFTS[unanchored[i].basis])
  end
  local moves = {}
  for _, move in ipairs(search(unanchored, false, { drift = drift, risk = risk })) do
    if not is_all_covered(points, move, covered) then
      table.insert(moves, move)
    end
  end
  return moves
end

--- Returns the moves of a time or a rate. Of two that are the same change, the one that the anchor shows is
--- kept, unless it spans a long gap in its chain and the other says where in that gap the change is.
---@param points luaperf.Point[]
---@param risk number
---@return luaperf.Move[]
local function moves_of_time(points, risk)
  local anchored = {}
  for _, chain in ipairs(chains_of(points)) do
    for _, move in ipairs(search(chain, false, { drift = DRIFTS.anchor, is_steady = true, risk = risk })) do
      if not may_come_from_link(move, chain) then
        table.insert(anchored, move)
      end
    end
  end
  local unanchored = unanchored_moves(points, risk)
  local is_repeat = {}
  for _, rough in ipairs(unanchored) do
    for _, precise in ipairs(anchored) do
      if is_same_change(rough, precise) then
        local is_inside = rough.since.at >= precise.since.at and rough.at.at <= precise.at.at
        is_repeat[is_inside and precise or rough] = true
      end
    end
  end
  local moves = {}
  for _, move in ipairs(tables.join(anchored, unanchored)) do
    if not is_repeat[move] then
      table.insert(moves, move)
    end
  end
  return moves
end

--- Returns the moves of a series. A metric that says more about the machine than about the code has none,
--- because they would crowd the ranking. Nor is a change in a rare event a move, unless it is counted exactly.
---@param points luaperf.Point[] Those of the main branch.
---@param metric string
---@param unit string
---@param risk number The chance of a move in a flat series.
---@return luaperf.Move[]
function M.find(points, metric, unit, risk)
  if metrics.follows_machine(metric) then
    return {}
  elseif is_exact(points, metric, unit) then
    return search(points, true, {})
  end
  local found
  if anchors.speed_exponent(metric, unit) then
    found = moves_of_time(points, risk)
  else
    found = search(points, false, { drift = COUNT_DRIFT, risk = risk })
  end
  local moves = {}
  for _, move in ipairs(found) do
    if math.max(math.abs(move.before), math.abs(move.after)) >= metrics.RARE_PER_CALL then
      table.insert(moves, move)
    end
  end
  return moves
end

return M
