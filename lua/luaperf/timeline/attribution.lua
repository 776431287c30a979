--- Divides the time of an interleaved thread among its frames, in one of two ways. It runs in the tool.
---
--- A turn of a main loop gets all that the thread ran during it: see `of_interleaved`. A frame that shares its
--- thread with others, as a server's requests do, gets only the work of its own track: see `of_shared`. Each
--- moment of it is running, suspended or not attributed, and no other frame's work is charged to it.
local self_time = require "luaperf.timeline.self_time"
local tables = require "luaperf.util.tables"

local M = {}

--- This is the name for the time in a frame that is not known to be either its work or its wait.
local UNATTRIBUTED = "(not attributed)"

--- When frames overlap, this is the name for the time in one of them that went to another.
local OTHER_FRAMES = "(other frames)"

---@class luaperf.Period
---@field start_ns integer
---@field end_ns integer

---@class luaperf.FrameContents
---@field zone luaperf.NestedZone The frame's own zone.
---@field self_ns table<string, integer> The self time in the frame, by name. It adds up to the duration.
---@field partial_ns table<string, integer>? The part of that from zones that reach outside the frame.

--- The part of a frame that went to the zones of one name. A wait counts for the innermost open zone.
---@class luaperf.ZoneShare
---@field running_ns integer
---@field suspended_ns integer
---@field waits integer

--- The three times add up to the frame's duration.
---@class luaperf.Attribution
---@field owner luaperf.Track The track, usually a coroutine's, that does the frame's work.
---@field running_ns integer
---@field suspended_ns integer
---@field unattributed_ns integer
---@field waits integer The number of suspensions.
---@field longest_wait luaperf.Period?
---@field zones table<string, luaperf.ZoneShare>
---@field segments luaperf.Segments Those of the owner's thread.

--- What is needed of a track to attribute its time.
---@class luaperf.TrackTimes
---@field outermost luaperf.NestedZone[] Its zones of level 1, sorted by start.
---@field suspensions luaperf.NestedZone[]
---@field segments luaperf.Segments Those of its thread.
---@field frames luaperf.Period[] The frames that it owns, sorted by start.

---@alias luaperf.TimesByTrack table<luaperf.Track, luaperf.TrackTimes>

---@type luaperf.TrackTimes
local NO_TIMES = { outermost = {}, suspensions = {}, segments = self_time.segments_of({}), frames = {} }

--- Returns whether a moment lies within one of some periods.
---@param periods luaperf.Period[] They must be sorted by start.
---@param time_ns integer
---@return boolean
local function covers(periods, time_ns)
  local after = tables.lower_bound(periods, function(period)
    return period.start_ns <= time_ns
  end)
  return after > 1 and time_ns < periods[after - 1].end_ns
end

--- Returns whether a zone ran inside an earlier frame. It did not if that frame was suspended, and
--- a zone of another coroutine is not taken to if the frame's yields are not known.
---@param thread luaperf.ThreadZones
---@param zone luaperf.NestedZone
---@param frame_zone luaperf.NestedZone?
---@return boolean
local function ran_inside(thread, zone, frame_zone)
  if not frame_zone or not self_time.ends_within(zone, frame_zone.end_ns) then
    return false
  end
  local track = frame_zone.track
  if track.thread and not track.has_suspensions and zone.track.thread and zone.track ~= track then
    return false
  end
  return not covers(thread.suspensions[track] or {}, zone.start_ns)
end

--- Returns the matching zones that have ended and ran inside no other frame, and counts those that had not
--- ended.
---@param thread luaperf.ThreadZones
---@param matches fun(zone: luaperf.NestedZone): boolean
---@return luaperf.FrameContents[] frames They have no self times yet.
---@return integer unfinished
local function choose_frames(thread, matches)
  local frames = {}
  local unfinished = 0
  local latest = nil
  local latest_by_track = {}
  for _, zone in ipairs(thread) do
    if matches(zone) then
      local track = zone.track
      local is_inner = ran_inside(thread, zone, latest)
        or ran_inside(thread, zone, latest_by_track[track])
        or ran_inside(thread, zone, latest_by_track[track.thread])
      local has_ended = not (zone.args and zone.args.unfinished)
      if has_ended and not is_inner then
        latest = zone
        latest_by_track[track] = zone
        table.insert(frames, { zone = zone, self_ns = { [zone.name] = 0 } })
      elseif not is_inner then
        unfinished = unfinished + 1
      end
    end
  end
  return frames, unfinished
end

--- Adds some of a zone's self time to a frame.
---@param frame luaperf.FrameContents
---@param zone luaperf.NestedZone
---@param ns integer
local function charge(frame, zone, ns)
  local name = zone.name
  frame.self_ns[name] = (frame.self_ns[name] or 0) + ns
  if zone.start_ns < frame.zone.start_ns or zone.end_ns > frame.zone.end_ns then
    frame.partial_ns = frame.partial_ns or {}
    frame.partial_ns[name] = (frame.partial_ns[name] or 0) + ns
  end
end

--- Charges each moment of each segment to one frame: the open frame on the segment's track, or else the
--- newest open frame.
---@param frames luaperf.FrameContents[]
---@param segments luaperf.Segments
local function charge_segments(frames, segments)
  local open = {} -- A frame that has ended stays on this stack until it is on top.
  local latest_by_track = {}
  local next_frame = 1
  for i, zone in ipairs(segments.zones) do
    local now_ns = segments.starts_ns[i]
    while now_ns < segments.ends_ns[i] do
      while frames[next_frame] and frames[next_frame].zone.start_ns <= now_ns do
        table.insert(open, frames[next_frame])
        latest_by_track[frames[next_frame].zone.track] = frames[next_frame]
        next_frame = next_frame + 1
      end
      while open[1] and open[#open].zone.end_ns <= now_ns do
        table.remove(open)
      end
      local frame = latest_by_track[zone.track]
      if not frame or frame.zone.end_ns <= now_ns then
        frame = open[#open]
      end

      local until_ns = segments.ends_ns[i]
      if frames[next_frame] and frames[next_frame].zone.start_ns < until_ns then
        until_ns = frames[next_frame].zone.start_ns
      end
      if frame then
        if frame.zone.end_ns < until_ns then
          until_ns = frame.zone.end_ns
        end
        charge(frame, zone, until_ns - now_ns)
      end
      now_ns = until_ns
    end
  end
end

--- Gives a name to the time in a frame that no zone was charged for, so that this time can be named as
--- the reason for a slow frame.
---@param frame luaperf.FrameContents
local function charge_remainder(frame)
  local remainder_ns = frame.zone.end_ns - frame.zone.start_ns
  for _, ns in pairs(frame.self_ns) do
    remainder_ns = remainder_ns - ns
  end
  if remainder_ns > 0 then
    frame.self_ns[OTHER_FRAMES] = (frame.self_ns[OTHER_FRAMES] or 0) + remainder_ns
  end
end

--- Returns the frames that have ended, in the order of their starts, with what ran in each. A zone may span many
--- frames, and each frame gets only its own part of the zone's self time.
---@param thread luaperf.ThreadZones It must be interleaved.
---@param matches fun(zone: luaperf.NestedZone): boolean Whether a zone has the name and level of a frame.
---@return luaperf.FrameContents[] frames
---@return integer unfinished The number of frames that had not ended when the trace did.
function M.of_interleaved(thread, matches)
  local frames, unfinished = choose_frames(thread, matches)
  charge_segments(frames, thread.segments --[[@as luaperf.Segments]])
  for _, frame in ipairs(frames) do
    charge_remainder(frame)
  end
  return frames, unfinished
end

--- Returns the times of each track that has zones and is on a thread where a frame has its owner.
---@param threads luaperf.ThreadZones[]
---@param frames_by_owner table<luaperf.Track, luaperf.Period[]>
---@return luaperf.TimesByTrack
local function index_tracks(threads, frames_by_owner)
  local has_frames = {}
  for owner in pairs(frames_by_owner) do
    has_frames[owner.thread or owner] = true
  end
  local by_track = {}
  for _, zones in ipairs(threads) do
    local first_track = zones[1] and zones[1].track
    if first_track and has_frames[first_track.thread or first_track] then
      local thread_segments = zones.segments or self_time.segments_of(tables.join(zones))
      for _, zone in ipairs(zones) do
        local track = zone.track
        by_track[track] = by_track[track]
          or {
            outermost = {},
            suspensions = zones.suspensions and zones.suspensions[track] or {},
            segments = thread_segments,
            frames = frames_by_owner[track] or {},
          }
        if zone.level == 1 then
          table.insert(by_track[track].outermost, zone)
        end
      end
    end
  end
  return by_track
end

--- Calls `visit` with each of some periods that overlaps `within`, and with the times of the overlap.
--- The overlaps are kept apart, even if the periods are not.
---@param periods luaperf.Period[] Sorted by start and by end.
---@param within luaperf.Period
---@param visit fun(period: any, start_ns: integer, end_ns: integer)
local function each_overlap(periods, within, visit)
  local index = tables.lower_bound(periods, function(period)
    return period.end_ns <= within.start_ns
  end)
  local now_ns = within.start_ns
  while periods[index] and periods[index].start_ns < within.end_ns do
    local start_ns = math.max(periods[index].start_ns, now_ns)
    local end_ns = math.min(periods[index].end_ns, within.end_ns)
    if start_ns < end_ns then
      visit(periods[index], start_ns, end_ns)
      now_ns = end_ns
    end
    index = index + 1
  end
end

--- Calls `visit` with the zone of each segment between two times, and the segment's start and length there.
---@param all luaperf.Segments
---@param from_ns integer
---@param to_ns integer
---@param visit fun(zone: luaperf.NestedZone, start_ns: integer, ns: integer)
local function each_segment(all, from_ns, to_ns, visit)
  local index = tables.lower_bound(all.ends_ns, function(end_ns)
    return end_ns <= from_ns
  end)
  while from_ns < to_ns and all.zones[index] and all.starts_ns[index] < to_ns do
    local start_ns = math.max(all.starts_ns[index], from_ns)
    visit(all.zones[index], start_ns, math.min(all.ends_ns[index], to_ns) - start_ns)
    index = index + 1
  end
end

---@param attribution luaperf.Attribution
---@param name string
---@return luaperf.ZoneShare
local function share_of(attribution, name)
  attribution.zones[name] = attribution.zones[name] or { running_ns = 0, suspended_ns = 0, waits = 0 }
  return attribution.zones[name]
end

--- Returns whether a zone that ran while the owner was not suspended did the owner's work. That of another
--- track did if the owner must have resumed it, and it had no frame of its own at the time.
---@param owner luaperf.Track
---@param zone luaperf.NestedZone
---@param time_ns integer
---@param by_track luaperf.TimesByTrack
---@return boolean
local function works_for(owner, zone, time_ns, by_track)
  if zone.track == owner then
    return true
  end
  if not owner.has_suspensions or not zone.track.thread then
    return false
  end
  return not covers(by_track[zone.track].frames, time_ns)
end

--- Charges the suspensions in a claim, and what ran between them. A claim is a period in which the owner is
--- known to belong to the frame.
---@param attribution luaperf.Attribution
---@param claim luaperf.Period
---@param by_track luaperf.TimesByTrack
local function charge_claim(attribution, claim, by_track)
  local owner = attribution.owner
  local function charge_running(zone, start_ns, ns)
    if works_for(owner, zone, start_ns, by_track) then
      local share = share_of(attribution, zone.name)
      share.running_ns = share.running_ns + ns
      attribution.running_ns = attribution.running_ns + ns
    end
  end

  local running_from_ns = claim.start_ns
  each_overlap(by_track[owner].suspensions, claim, function(suspension, start_ns, end_ns)
    each_segment(attribution.segments, running_from_ns, start_ns, charge_running)
    running_from_ns = end_ns
    local share = share_of(attribution, suspension.parent.name)
    share.suspended_ns = share.suspended_ns + end_ns - start_ns
    share.waits = share.waits + 1
    attribution.suspended_ns = attribution.suspended_ns + end_ns - start_ns
    attribution.waits = attribution.waits + 1
    local longest = attribution.longest_wait
    if not longest or end_ns - start_ns > longest.end_ns - longest.start_ns then
      attribution.longest_wait = { start_ns = start_ns, end_ns = end_ns }
    end
  end)
  each_segment(attribution.segments, running_from_ns, claim.end_ns, charge_running)
end

--- Returns the periods in which each of a track's frames was the only one open there, by frame.
---@param frames luaperf.Period[] Sorted by start.
---@return table<luaperf.Period, luaperf.Period[]>
local function periods_alone(frames)
  local alone = {}
  local earlier_end_ns = math.mininteger -- This is the latest end of the frames so far.
  for i, frame in ipairs(frames) do
    local periods = {}
    local now_ns = math.max(frame.start_ns, earlier_end_ns)
    local later = i + 1
    while now_ns < frame.end_ns do
      local other = frames[later]
      local end_ns = math.min(frame.end_ns, other and other.start_ns or math.maxinteger)
      if now_ns < end_ns then
        table.insert(periods, { start_ns = now_ns, end_ns = end_ns })
      end
      now_ns = math.max(now_ns, other and other.end_ns or math.maxinteger)
      later = later + 1
    end
    alone[frame] = periods
    earlier_end_ns = math.max(earlier_end_ns, frame.end_ns)
  end
  return alone
end

--- Attributes the time of some frames. A frame claims its owner only while the owner has a zone open, since
--- yields are recorded only then, and while it is the only frame that is open there.
---@generic T: luaperf.Period
---@param threads luaperf.ThreadZones[]
---@param frames T[] Zones or async spans. Those of each owner must be sorted by start.
---@param owner_of fun(frame: T): luaperf.Track
---@return table<T, luaperf.Attribution>
function M.of_shared(threads, frames, owner_of)
  local _, frames_by_owner = tables.group(frames, owner_of)
  local by_track = index_tracks(threads, frames_by_owner)

  local attributions = {}
  for owner, own_frames in pairs(frames_by_owner) do
    local times = by_track[owner] or NO_TIMES
    for frame, periods in pairs(periods_alone(own_frames)) do
      local attribution = {
        owner = owner,
        running_ns = 0,
        suspended_ns = 0,
        unattributed_ns = 0,
        waits = 0,
        zones = {},
        segments = times.segments,
      }
      for _, period in ipairs(periods) do
        each_overlap(times.outermost, period, function(_, start_ns, end_ns)
          charge_claim(attribution, { start_ns = start_ns, end_ns = end_ns }, by_track)
        end)
      end
      local known_ns = attribution.running_ns + attribution.suspended_ns
      attribution.unattributed_ns = frame.end_ns - frame.start_ns - known_ns
      attributions[frame] = attribution
    end
  end
  return attributions
end

--- Returns a function that gives the owner of each of some async spans. Of the tracks where a span began
--- and ended, that is a coroutine rather than a thread, and then the one that fewer of the spans touch.
--- So a coroutine that accepts all requests, or sends all replies, owns none.
---@param spans luaperf.AsyncSpan[]
---@return fun(span: luaperf.AsyncSpan): luaperf.Track
function M.span_owners(spans)
  local uses = {}
  for _, span in ipairs(spans) do
    uses[span.track] = (uses[span.track] or 0) + 1
    uses[span.end_track] = (uses[span.end_track] or 0) + 1
  end
  return function(span)
    local first = span.track
    local last = span.end_track
    if first.thread and not last.thread then
      return first
    elseif last.thread and not first.thread then
      return last
    end
    return uses[first] < uses[last] and first or last
  end
end

--- Returns a frame's whole time by name. A wait in a zone other than the frame itself has a name such as
--- "(suspended) in query".
---@param attribution luaperf.Attribution
---@param frame_name string
---@return table<string, integer>
function M.times_by_name(attribution, frame_name)
  local times = { [frame_name] = 0 }
  local function add(name, ns)
    if ns > 0 then
      times[name] = (times[name] or 0) + ns
    end
  end
  for name, share in pairs(attribution.zones) do
    add(name, share.running_ns)
    add(
      name == frame_name and self_time.SUSPENSION or self_time.SUSPENSION .. " in " .. name,
      share.suspended_ns
    )
  end
  add(UNATTRIBUTED, attribution.unattributed_ns)
  return times
end

--- Returns the self time of the zones that the thread ran during a frame's longest wait, by name.
---@param attribution luaperf.Attribution
---@return table<string, integer>
function M.during_longest_wait(attribution)
  local times = {}
  local wait = attribution.longest_wait
  if wait then
    each_segment(attribution.segments, wait.start_ns, wait.end_ns, function(zone, _, ns)
      times[zone.name] = (times[zone.name] or 0) + ns
    end)
  end
  return times
end

return M
