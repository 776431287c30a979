--- A trace as the viewer's page takes it: in batches of JSON that each stand alone, so that the oldest
--- can be dropped. page/timeline.js describes a batch.
local core = require "luaperf.core"

local M = {}

local BATCH_ZONES = 20000

---@class luaperf.Batch
---@field json string
---@field frames integer

---@class luaperf.Packer
---@field package origin_ns integer
---@field package ids table<luaperf.Track, integer>
---@field package tracks integer
---@field package frames table<luaperf.Track, integer> How many each has had.
local Packer = {}
Packer.__index = Packer

--- An empty batch, with tables that give the number of a name and of a track in it.
---@param self luaperf.Packer
---@return table batch
---@return table<string, integer> names
---@return table<luaperf.Track, integer> tracks
local function new_batch(self)
  local batch =
    { names = {}, tracks = {}, zones = {}, args = {}, instants = {}, values = {}, frames = {}, slow = {} }
  local names = setmetatable({}, {
    __index = function(known, name)
      known[name] = #batch.names
      table.insert(batch.names, name)
      return known[name]
    end,
  })
  local tracks = setmetatable({}, {
    __index = function(known, track)
      if not self.ids[track] then
        self.ids[track], self.tracks = self.tracks, self.tracks + 1
      end
      known[track] = self.ids[track]
      local host = track.host and known[track.host]
      table.insert(batch.tracks, { id = known[track], name = track.name, host = host })
      return known[track]
    end,
  })
  return batch, names, tracks
end

---@param list any[]
---@param ... any
local function append(list, ...)
  table.move({ ... }, 1, select("#", ...), #list + 1, list)
end

--- The zones come first, so that a frame is never shown without them.
---@param trace luaperf.Trace
---@param threads luaperf.NestedZone[][]
---@param frames luaperf.Frame[]
---@param slow luaperf.SlowFrame[]
---@return luaperf.Batch[]
function Packer:pack(trace, threads, frames, slow)
  local packed, origin_ns = {}, self.origin_ns
  local batch, names, tracks = new_batch(self)
  local flat, size = batch.zones, 0
  for _, zones in ipairs(threads) do
    for _, zone in ipairs(zones) do
      if size == 6 * BATCH_ZONES then
        packed[#packed + 1] = { json = core.json(batch), frames = 0 }
        batch, names, tracks = new_batch(self)
        batch.zones, size = flat, 0
      end
      flat[size + 1], flat[size + 2], flat[size + 3] =
        tracks[zone.track], names[zone.name], zone.start_ns - origin_ns
      flat[size + 4], flat[size + 5] = zone.end_ns - zone.start_ns, zone.self_ns
      flat[size + 6] = zone.recursive and -zone.level or zone.level
      if zone.args then
        batch.args[#batch.args + 1] = { size // 6, zone.args }
      end
      size = size + 6
    end
  end
  table.move({}, 1, #flat - size, size + 1, flat)
  for _, track in ipairs(trace.tracks) do
    for _, instant in ipairs(track.instants) do
      append(batch.instants, tracks[track], names[instant.name], instant.time_ns - origin_ns)
    end
  end
  for _, value in ipairs(trace.values) do
    append(batch.values, names[value.name], value.time_ns - origin_ns, value.value)
  end
  for _, frame in ipairs(frames) do
    local thread = frame.track.host or frame.track
    self.frames[thread] = frame.counts["frame-number"] and frame.number or (self.frames[thread] or 0) + 1
    append(batch.frames, tracks[thread], self.frames[thread], frame.start_ns - origin_ns, frame.duration_ns)
  end
  batch.slow = slow
  if size > 0 or batch.names[1] then
    packed[#packed + 1] = { json = core.json(batch), frames = #frames }
  end
  return packed
end

---@param origin_ns integer Is time 0 on the page, whose numbers hold 53 bits.
---@return luaperf.Packer
function M.packer(origin_ns)
  return setmetatable({ origin_ns = origin_ns, ids = {}, tracks = 0, frames = {} }, Packer)
end

return M
