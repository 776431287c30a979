--- Shares a thread's time out among zones that do not simply nest, because they overlap or were suspended.
--- Each moment goes to exactly one zone: the one with the shortest piece at that moment. Where pieces nest,
--- that is the innermost, so the result is the ordinary self time.
---
--- - A zone is a named span of time. A zone's self time is the time for which it ran and no zone inside it
---   did.
--- - A piece is a stretch of time for which a zone was open and its coroutine was not suspended.
local core = require "luaperf.core"

local M = {}

--- A segment is a stretch of one zone's self time. A thread's segments are in order, and never overlap.
--- They are kept in three lists, because there may be millions.
---@class luaperf.Segments
---@field starts_ns integer[]
---@field ends_ns integer[]
---@field zones luaperf.NestedZone[]

--- Adds a piece to a binary heap that has the shortest on top. Of equal ones, the last added is on top.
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

--- Returns whether the piece with index `a` belongs above that with index `b` in the heap.
---@param lengths integer[]
---@param a integer
---@param b integer
---@return boolean
local function is_above(lengths, a, b)
  return lengths[a] < lengths[b] or (lengths[a] == lengths[b] and a > b)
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

--- Returns the segments of some pieces, which it sorts.
---@param pieces luaperf.ZonePiece[] Of two with the same times, the inner one must come later.
---@return luaperf.Segments
function M.of(pieces)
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

return M
