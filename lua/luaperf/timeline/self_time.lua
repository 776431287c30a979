--- Works out which zone had a thread at each moment, and from that each zone's level and self time. That is
--- simple where zones nest. Where they overlap or were suspended, the thread's time is cut into segments.
--- The zones are completed in place, because a trace may have millions and a copy of each would be slow.
local core = require "luaperf.core"
local tables = require "luaperf.util.tables"

local M = {}

--- A program that rounds starts and durations to microseconds can make a zone outlast its parent by this
--- much.
local ROUNDING_NS = 2000

---@class luaperf.NestedZone: luaperf.Zone
---@field level integer Its depth on its track. A zone that is inside no other has level 1.
---@field self_ns integer Its duration, less the time for which it was suspended or a zone inside it ran.
---@field suspended_ns integer? The time for which its coroutine was suspended in it, if there was any.
---@field recursive boolean? True if it is inside a zone of the same name.
---@field parent luaperf.NestedZone? The zone directly around it on its track.

--- The zones of a thread and its coroutines, in the order of their starts.
--- A thread is interleaved if it has coroutines, or zones that overlap. Only then has it these fields.
---@class luaperf.ThreadZones
---@field [integer] luaperf.NestedZone
---@field segments luaperf.Segments?
---@field suspensions table<luaperf.Track, luaperf.NestedZone[]>? Those of each coroutine, sorted by start.

--- On a coroutine's track, a zone with this name is a suspension: the time from a yield to the next resume.
M.SUSPENSION = "(suspended)"

--- A piece is a stretch of time for which a zone was open and not suspended.
--- A zone that was never suspended is its own piece, and then has no field `zone`.
---@class luaperf.ZonePiece
---@field start_ns integer
---@field end_ns integer
---@field zone luaperf.NestedZone?

--- A segment is a stretch of one zone's self time. A thread's segments are in order, and never overlap.
--- They are kept in three lists, because there may be millions.
---@class luaperf.Segments
---@field starts_ns integer[]
---@field ends_ns integer[]
---@field zones luaperf.NestedZone[]

--- Sorts zones by their starts, with each zone before the zones inside it.
---@param zones luaperf.Zone[]
local function sort(zones)
  core.sort_by(zones, "start_ns", "-end_ns", "order") -- A "-" sorts by that field in descending order.
end

--- Returns whether a zone ends within an earlier one, or outlasts it only by rounding. Rounding explains
--- at most ROUNDING_NS, and only if most of the zone lies inside the earlier one.
---@param zone luaperf.Zone
---@param outer_end_ns integer The end of the earlier zone.
---@return boolean
function M.ends_within(zone, outer_end_ns)
  local beyond_ns = zone.end_ns - outer_end_ns
  return beyond_ns <= 0 or (beyond_ns <= ROUNDING_NS and beyond_ns < outer_end_ns - zone.start_ns)
end

--- Fills in the fields that make each of a track's sorted zones a luaperf.NestedZone.
---@param zones luaperf.NestedZone[]
---@return boolean nested False if it stopped at a zone that overlaps another without being inside it.
local function nest(zones)
  local parent = nil
  local open_by_name = {} -- Counts the zones of each name among `parent` and its ancestors.
  for i = 1, #zones do
    local zone = zones[i]
    local name = zone.name
    local start_ns = zone.start_ns
    local end_ns = zone.end_ns
    -- Leave the zones that have ended. A zone of no duration at its parent's very end is still inside it.
    while parent and parent.end_ns < end_ns do
      if parent.end_ns > start_ns then
        return false
      end
      open_by_name[parent.name] = open_by_name[parent.name] - 1
      parent = parent.parent
    end

    zone.self_ns = end_ns - start_ns
    if parent then
      zone.parent = parent
      zone.level = parent.level + 1
      parent.self_ns = parent.self_ns - (end_ns - start_ns)
    else
      zone.level = 1
    end
    local same_name = open_by_name[name] or 0
    if same_name > 0 then
      zone.recursive = true
    end
    open_by_name[name] = same_name + 1
    parent = zone
  end
  return true
end

--- Returns whether a zone belongs below an earlier one: they share at least half of the shorter of the two.
---@param zone luaperf.Zone
---@param earlier luaperf.Zone
---@return boolean
local function is_below(zone, earlier)
  if zone.end_ns <= earlier.end_ns then
    return true
  end
  local shared_ns = earlier.end_ns - zone.start_ns
  local shorter_ns = math.min(zone.end_ns - zone.start_ns, earlier.end_ns - earlier.start_ns)
  return shared_ns > 0 and shared_ns >= shorter_ns - shared_ns
end

--- Does what `nest` does for zones that overlap, but leaves their self times to be worked out.
---@param zones luaperf.NestedZone[]
local function nest_overlapping(zones)
  local parent = nil
  local outermost_by_name = {}
  for _, zone in ipairs(zones) do
    while parent and not is_below(zone, parent) do
      parent = parent.parent
    end
    zone.parent = parent
    zone.level = parent and parent.level + 1 or 1
    parent = zone

    local outermost = outermost_by_name[zone.name]
    if outermost and M.ends_within(zone, outermost.end_ns) then
      -- A recursive zone adds nothing to the total, so the outermost one must cover all of its time.
      zone.recursive = true
      outermost.end_ns = math.max(outermost.end_ns, zone.end_ns)
    else
      outermost_by_name[zone.name] = zone
    end
  end
end

--- Sorts and nests the zones of one track. Returns false if they overlap, and so still lack self times.
---@param zones luaperf.Zone[]
---@return boolean
local function arrange(zones)
  ---@cast zones luaperf.NestedZone[]
  sort(zones)
  local nested = nest(zones)
  if not nested then
    nest_overlapping(zones)
  end
  return nested
end

--- Returns the times at which some zones start or end, in order.
---@param zones luaperf.Zone[]
---@return integer[]
local function edges_of(zones)
  local times = {}
  for i, zone in ipairs(zones) do
    times[2 * i - 1] = zone.start_ns
    times[2 * i] = zone.end_ns
  end
  table.sort(times)
  return times
end

--- Divides the events on a coroutine's track into its real zones and its suspensions, sorted by start.
---@param track luaperf.Track
---@return luaperf.Zone[] zones
---@return luaperf.Zone[] suspensions
local function separate_suspensions(track)
  local zones = {}
  local suspensions = {}
  for _, zone in ipairs(track.zones) do
    local list = zone.name == M.SUSPENSION and suspensions or zones
    list[#list + 1] = zone
  end
  core.sort_by(suspensions, "start_ns")
  return zones, suspensions
end

--- Returns the recorded suspensions of a track together with those that can be inferred, sorted by start.
--- A coroutine was not running when its thread began or ended a zone. So between two of its own events,
--- the coroutine is taken to have been suspended from the first such moment to the last.
---@param track luaperf.Track
---@param recorded luaperf.Zone[]
---@param thread_edges integer[] The times at which the thread's own zones start or end, in order.
---@return luaperf.Zone[]
local function infer_suspensions(track, recorded, thread_edges)
  local own_times = edges_of(track.zones)
  for _, instant in ipairs(track.instants) do
    table.insert(own_times, instant.time_ns)
  end
  table.sort(own_times)
  local is_recorded = {}
  for _, suspension in ipairs(recorded) do
    is_recorded[suspension.start_ns] = true
  end

  local suspensions = tables.join(recorded)
  local next_edge = tables.lower_bound(thread_edges, function(time_ns)
    return time_ns <= (own_times[1] or math.maxinteger)
  end)
  for i = 2, #own_times do
    local from_ns = own_times[i - 1]
    local to_ns = own_times[i]
    if thread_edges[next_edge] and thread_edges[next_edge] < to_ns then
      local start_ns = thread_edges[tables.lower_bound(thread_edges, function(time_ns)
        return time_ns <= from_ns
      end)]
      next_edge = tables.lower_bound(thread_edges, function(time_ns)
        return time_ns < to_ns
      end)
      local end_ns = thread_edges[next_edge - 1]
      if start_ns and start_ns < end_ns and not is_recorded[from_ns] then
        table.insert(suspensions, {
          name = M.SUSPENSION,
          start_ns = start_ns,
          end_ns = end_ns,
          args = { inferred = true },
          track = track,
        })
      end
    end
  end
  core.sort_by(suspensions, "start_ns")
  return suspensions
end

--- Adds the pieces of one zone to a list, and sets its `suspended_ns` if it was suspended.
---@param pieces luaperf.ZonePiece[]
---@param zone luaperf.NestedZone
---@param suspensions luaperf.NestedZone[]
---@param index integer That of the first suspension that may be in the zone.
local function add_pieces(pieces, zone, suspensions, index)
  local running_from_ns = zone.start_ns
  local suspended_ns = 0
  while suspensions[index] and suspensions[index].start_ns < zone.end_ns do
    local suspension = suspensions[index]
    local start_ns = math.max(suspension.start_ns, running_from_ns)
    local end_ns = math.min(suspension.end_ns, zone.end_ns)
    if start_ns < end_ns then
      table.insert(pieces, { start_ns = running_from_ns, end_ns = start_ns, zone = zone })
      if zone.level >= (suspension.level or 0) then
        suspension.level = zone.level + 1
        suspension.parent = zone
      end
      suspension.self_ns = 0
      suspended_ns = suspended_ns + end_ns - start_ns
      running_from_ns = end_ns
    end
    index = index + 1
  end
  if suspended_ns > 0 then
    zone.suspended_ns = suspended_ns
    pieces[#pieces + 1] = { start_ns = running_from_ns, end_ns = zone.end_ns, zone = zone }
  else
    pieces[#pieces + 1] = zone --[[@as luaperf.ZonePiece]]
  end
end

--- Splits a track's zones at its suspensions. Both lists must be sorted by start.
---@param zones luaperf.NestedZone[]
---@param suspensions luaperf.NestedZone[]
---@return luaperf.ZonePiece[] pieces Those of an outer zone come before those of the zones inside it.
---@return luaperf.NestedZone[] in_zones The suspensions that interrupted a zone, each with a level below it.
local function split_at_suspensions(zones, suspensions)
  local pieces = {}
  local first = 1
  for _, zone in ipairs(zones) do
    while suspensions[first] and suspensions[first].end_ns <= zone.start_ns do
      first = first + 1
    end
    add_pieces(pieces, zone, suspensions, first)
  end
  local in_zones = {}
  for _, suspension in ipairs(suspensions) do
    if suspension.level then
      table.insert(in_zones, suspension)
    end
  end
  return pieces, in_zones
end

--- Returns whether the piece with index `a` belongs above that with index `b` in a binary heap. The shortest
--- is on top, and of equal ones the last added.
---@param lengths integer[]
---@param a integer
---@param b integer
---@return boolean
local function is_above(lengths, a, b)
  return lengths[a] < lengths[b] or (lengths[a] == lengths[b] and a > b)
end

--- Adds a piece to the heap.
---@param heap integer[] The indexes of pieces.
---@param lengths integer[] The length of each piece.
---@param index integer
local function push(heap, lengths, index)
  local at = #heap + 1
  while at > 1 and lengths[heap[at // 2]] >= lengths[index] do
    heap[at] = heap[at // 2]
    at = at // 2
  end
  heap[at] = index
end

--- Removes the top of the heap.
---@param heap integer[]
---@param lengths integer[]
local function pop(heap, lengths)
  local size = #heap - 1
  local moved = heap[size + 1]
  heap[size + 1] = nil
  local at = 1
  while 2 * at <= size do
    local child = 2 * at
    if child < size and is_above(lengths, heap[child + 1], heap[child]) then
      child = child + 1
    end
    if is_above(lengths, moved, heap[child]) then
      break
    end
    heap[at] = heap[child]
    at = child
  end
  if size > 0 then
    heap[at] = moved
  end
end

--- Returns the segments of some pieces, which it sorts. Each moment goes to the zone with the shortest piece at
--- that moment. Where pieces nest, that is the innermost, so the result is the ordinary self time.
---@param pieces luaperf.ZonePiece[] Of two with the same times, the inner one must come later.
---@return luaperf.Segments
function M.segments_of(pieces)
  core.sort_by(pieces, "start_ns")
  local starts_ns = {}
  local ends_ns = {}
  local zones = {}
  local count = 0
  local heap = {} -- It has the pieces that have started. One that has ended stays until it gets to the top.
  local lengths = {}
  local now_ns = math.mininteger
  -- Each turn shares out the time until the next piece starts. One more turn shares out the rest.
  for index = 1, #pieces + 1 do
    local next_piece = pieces[index]
    local next_start_ns = next_piece and next_piece.start_ns or math.maxinteger
    while heap[1] and now_ns < next_start_ns do
      local piece = pieces[heap[1]]
      local end_ns = piece.end_ns
      if end_ns <= next_start_ns then
        pop(heap, lengths)
      else
        end_ns = next_start_ns
      end
      if end_ns > now_ns then
        count = count + 1
        starts_ns[count] = now_ns
        ends_ns[count] = end_ns
        zones[count] = piece.zone or piece
        now_ns = end_ns
      end
    end
    if next_piece then
      now_ns = next_start_ns
      lengths[index] = next_piece.end_ns - next_start_ns
      push(heap, lengths, index)
    end
  end
  return { starts_ns = starts_ns, ends_ns = ends_ns, zones = zones }
end

--- Joins the zones of a thread and its coroutines, and gives each its share of the thread's time.
---@param own_zones luaperf.Zone[] The zones on the thread's own track, which must be arranged already.
---@param coroutines luaperf.Track[]
---@return luaperf.ThreadZones
local function interleave(own_zones, coroutines)
  local thread = tables.join(own_zones) --[[@as luaperf.ThreadZones]]
  local pieces = tables.join(own_zones)
  local suspensions_by_track = {}
  local own_edges = nil
  for _, track in ipairs(coroutines) do
    local zones, track_suspensions = separate_suspensions(track)
    arrange(zones)
    if not track.has_suspensions then
      own_edges = own_edges or edges_of(own_zones)
      track_suspensions = infer_suspensions(track, track_suspensions, own_edges)
    end
    local track_pieces, in_zones = split_at_suspensions(zones, track_suspensions)
    tables.append(thread, zones)
    tables.append(pieces, track_pieces)
    suspensions_by_track[track] = in_zones
  end
  if #coroutines > 0 then
    sort(thread)
  end

  local segments = M.segments_of(pieces)
  for _, zone in ipairs(thread) do
    zone.self_ns = 0
  end
  for i, zone in ipairs(segments.zones) do
    zone.self_ns = zone.self_ns + segments.ends_ns[i] - segments.starts_ns[i]
  end
  thread.segments = segments
  thread.suspensions = suspensions_by_track
  return thread
end

--- Returns the zones of each thread, with those of its coroutines, and with their levels and self times set.
---@param tracks luaperf.Track[]
---@return luaperf.ThreadZones[]
function M.threads(tracks)
  local thread_tracks = {}
  local coroutines_by_thread = {}
  for _, track in ipairs(tracks) do
    local thread = track.thread or track
    if not coroutines_by_thread[thread] then
      coroutines_by_thread[thread] = {}
      table.insert(thread_tracks, thread)
    end
    if track.thread then
      table.insert(coroutines_by_thread[thread], track)
    end
  end

  local threads = {}
  for i, track in ipairs(thread_tracks) do
    -- In a damaged trace, a coroutine's thread may itself be a coroutine. Its zones must not count twice.
    local own_zones = track.thread and {} or track.zones
    local nested = track.nested or arrange(own_zones)
    local coroutines = coroutines_by_thread[track]
    if nested and #coroutines == 0 then
      threads[i] = own_zones
    else
      threads[i] = interleave(own_zones, coroutines)
    end
  end
  return threads
end

return M
