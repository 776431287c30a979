--- Pairs the `b` and `e` events of a Chrome trace into async spans.
---
--- An async span is a named span of time that need not nest, and that may end on another track than the one
--- on which it began. Its two events have the same process, category, name, id and scope.
local core = require "luaperf.core"
local tables = require "luaperf.util.tables"

local M = {}

---@class luaperf.AsyncSpan
---@field name string
---@field id string
---@field category string?
---@field start_ns integer
---@field end_ns integer
---@field args table? Those of both its events. It has `unfinished` if the span did not end.
---@field track luaperf.Track The track on which it began.
---@field end_track luaperf.Track

--- The beginning or the end of a span.
---@class luaperf.SpanEdge
---@field event table The decoded event.
---@field name string
---@field time_ns integer
---@field track luaperf.Track

--- Returns an event's id as text, and the process within which that id is unique.
--- Chrome may give the id as `id2`, which says whether it is `local` to the process or `global`.
---@param event table
---@return string id
---@return any process
local function id_of(event)
  local id = event.id
  local process = event.pid
  if type(event.id2) == "table" and event.id2.global then
    id = event.id2.global
    process = nil
  elseif type(event.id2) == "table" then
    id = event.id2["local"]
  end
  if type(id) == "number" then
    return tostring(math.tointeger(id) or id), process
  end
  return type(id) == "string" and id or "", process
end

---@param span luaperf.AsyncSpan
---@param args any
local function add_args(span, args)
  if type(args) == "table" and next(args) then
    span.args = tables.merge(span.args or {}, args)
  end
end

--- Returns the spans in the order of their starts. An end belongs to the latest open span that it matches.
--- A span that has no end lasts until `last_ns`, and gets the argument `unfinished`.
---@param edges luaperf.SpanEdge[] They need not be in the order of time. This sorts them.
---@param last_ns integer
---@return luaperf.AsyncSpan[] spans
---@return integer unpaired The number of ends that have no beginning.
function M.pair(edges, last_ns)
  core.sort_by(edges, "time_ns")
  local spans = {}
  local open_by_key = {}
  local unpaired = 0
  for _, edge in ipairs(edges) do
    local event = edge.event
    local id, process = id_of(event)
    local category = type(event.cat) == "string" and event.cat or nil
    local scope = type(event.scope) == "string" and event.scope or ""
    local key = table.concat({ tostring(process), category or "", edge.name, id, scope }, "\0")
    local open = open_by_key[key] or {}
    if event.ph == "b" then
      local span = {
        name = edge.name,
        id = id,
        category = category,
        start_ns = edge.time_ns,
        end_ns = last_ns,
        track = edge.track,
        end_track = edge.track,
      }
      add_args(span, event.args)
      table.insert(spans, span)
      table.insert(open, span)
    elseif #open > 0 then
      local span = table.remove(open)
      span.end_ns = edge.time_ns
      span.end_track = edge.track
      add_args(span, event.args)
    else
      unpaired = unpaired + 1
    end
    open_by_key[key] = open[1] and open
  end
  for _, open in pairs(open_by_key) do
    for _, span in ipairs(open) do
      add_args(span, { unfinished = true })
    end
  end
  return spans, unpaired
end

return M
