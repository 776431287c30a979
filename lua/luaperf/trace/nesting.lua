--- Finds each zone's place among the others, and its self time. Pure.
local core = require "luaperf.core"

local M = {}

---@class luaperf.NestedZone: luaperf.Zone
---@field level integer 1 for one that is inside no other on its track.
---@field self_ns integer Its time, less that of the zones directly inside it.
---@field recursive boolean? It is inside a zone of the same name.
---@field parent luaperf.NestedZone?

---@param zones luaperf.Zone[]
local function sort(zones)
  core.sort_by(zones, "start_ns", "-end_ns", "order")
end

---@param parent luaperf.NestedZone
---@param child luaperf.NestedZone
local function take_from(parent, child)
  local left_ns = parent.self_ns
    - (child.end_ns < parent.end_ns and child.end_ns or parent.end_ns)
    + child.start_ns
  parent.self_ns = left_ns > 0 and left_ns or 0
end

---@param zones luaperf.NestedZone[] Of one track.
local function nest(zones)
  local parent, open = nil, {}
  sort(zones)
  for _, zone in ipairs(zones) do
    local name, start_ns, end_ns = zone.name, zone.start_ns, zone.end_ns
    while parent and parent.end_ns <= start_ns and parent.end_ns < end_ns do
      open[parent.name], parent = open[parent.name] - 1, parent.parent
    end
    local same = open[name] or 0
    zone.parent, zone.level, zone.self_ns = parent, parent and parent.level + 1 or 1, end_ns - start_ns
    zone.recursive = same > 0 or nil
    if parent then
      take_from(parent, zone)
    end
    parent, open[name] = zone, same + 1
  end
end

--- A coroutine's zone that lies within a zone of its thread ran inside that one.
---@param zones luaperf.NestedZone[] Of a thread and its coroutines.
local function adopt_coroutines(zones)
  local host
  sort(zones)
  for _, zone in ipairs(zones) do
    while host and host.end_ns <= zone.start_ns do
      host = host.parent
    end
    if not zone.track.host then
      host = zone
    elseif host and zone.end_ns <= host.end_ns then
      local parent = zone.parent
      if not (parent and parent.start_ns >= host.start_ns and parent.end_ns <= host.end_ns) then
        take_from(host, zone)
      end
    end
  end
end

--- Each thread's zones, with its coroutines', in the order of their starts.
---@param tracks luaperf.Track[]
---@return luaperf.NestedZone[][]
function M.threads(tracks)
  local threads, by_host, mixed = {}, {}, {}
  for _, track in ipairs(tracks) do
    local host = track.host or track
    if not by_host[host] then
      by_host[host] = {}
      threads[#threads + 1] = by_host[host]
    end
    if not track.nested then
      nest(track.zones)
    end
    table.move(track.zones, 1, #track.zones, #by_host[host] + 1, by_host[host])
    mixed[by_host[host]] = mixed[by_host[host]] or track.host
  end
  for zones in pairs(mixed) do
    adopt_coroutines(zones)
  end
  return threads
end

return M
