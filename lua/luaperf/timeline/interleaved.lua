--- Finds the frames of a thread that has coroutines or overlapping zones, and what ran in each.
--- There a zone may span many frames, and each frame gets only its own part of the zone's self time.
---
--- - A zone is a named span of time, and a frame is the zone for one turn of a program's main loop.
--- - A zone's self time is the time for which it ran and no zone inside it did.
--- - A segment is one unbroken stretch of a zone's self time; see segments.lua.
local nesting = require "luaperf.timeline.self_time"
local suspensions = require "luaperf.timeline.suspensions"

local M = {}

--- When frames overlap, this is the name for the time in one of them that went to another.
local OTHER_FRAMES = "(other frames)"

---@class luaperf.FrameContents
---@field zone luaperf.NestedZone The frame's own zone.
---@field self_ns table<string, integer> The self time in the frame, by name. It adds up to the duration.
---@field partial_ns table<string, integer>? The part of that from zones that reach outside the frame.

--- Returns whether a zone ran inside an earlier frame. It did not if that frame was suspended, and
--- a zone of another coroutine is not taken to if the frame's yields are not known.
---@param thread luaperf.ThreadZones
---@param zone luaperf.NestedZone
---@param frame_zone luaperf.NestedZone?
---@return boolean
local function ran_inside(thread, zone, frame_zone)
  if not frame_zone or not nesting.ends_within(zone, frame_zone.end_ns) then
    return false
  end
  local track = frame_zone.track
  if track.thread and not track.has_suspensions and zone.track.thread and zone.track ~= track then
    return false
  end
  return not suspensions.cover(thread.suspensions[track] or {}, zone.start_ns)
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

--- Returns the frames that have ended, in the order of their starts.
---@param thread luaperf.ThreadZones It must be interleaved.
---@param matches fun(zone: luaperf.NestedZone): boolean Whether a zone has the name and level of a frame.
---@return luaperf.FrameContents[] frames
---@return integer unfinished The number of frames that had not ended when the trace did.
function M.frames(thread, matches)
  local frames, unfinished = choose_frames(thread, matches)
  charge_segments(frames, thread.segments --[[@as luaperf.Segments]])
  for _, frame in ipairs(frames) do
    charge_remainder(frame)
  end
  return frames, unfinished
end

return M
