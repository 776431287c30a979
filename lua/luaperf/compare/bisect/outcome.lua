--- Accounts for the change from base to head by the pieces that the search found: which still count at head, which were
--- undone, and what is left. Pure. docs/reference/formats.md describes the result. It runs in the tool.
local tables = require "luaperf.util.tables"

local M = {}

--- A later piece is taken for the reverse of an earlier one if their sizes agree to within this share, beyond their
--- margins. A count must agree closely, unless the commit says that it is a revert.
local LOOSE_MATCH = 0.1
local CLOSE_MATCH = 0.02

--- The evidence that a commit reverses another: none, that it changes one of the same files, or its message.
local NO_EVIDENCE = 0
local SAME_FILE = 1
local SAYS_SO = 2

--- Sums of exact counts that differ by less than this share of the figure differ only by rounding.
local ROUNDING = 1e-9

---@class luaperf.NamedCommit
---@field commit string
---@field subject string

--- What one commit did, or some commits together.
---@class luaperf.BisectChange: luaperf.CommitChange
---@field commit string? With `subject`, if it is known to be one commit's.
---@field subject string?
---@field since string The commit that it was compared with.
---@field suspects luaperf.NamedCommit[] The commits after that one, up to the one that was measured.
---@field reason string? Why it could not be split, if it has no `commit`.
---@field merged_by luaperf.NamedCommit? The merge that brought it, if it is on a branch.
---@field undone_by luaperf.NamedCommit? The commit by which its effect was gone.

--- The fields of the first change are repeated at the top, or else those of the first range.
---@class luaperf.Account: luaperf.BisectChange
---@field outcome "found"|"range"|"none" There is a change; there are only ranges; the ends do not surely differ.
---@field changes luaperf.BisectChange[] The commits that still count at head, the largest first.
---@field ranges luaperf.BisectChange[] The ranges that do, the largest first.
---@field range_is_largest boolean? The first range is larger than every change.
---@field undone luaperf.BisectChange[] In the order of their commits, as is the next.
---@field opposite luaperf.BisectChange[] Those that went the other way than the whole, and are not a mere revert.
---@field unexplained { ratio: number, low: number, high: number }? What none of those explains, as a ratio to base.

---@alias luaperf.ChangedFiles fun(earlier: string, later: string): table<string, true>

--- A piece in the unit of the metric.
---@class luaperf.BisectMove
---@field piece luaperf.Piece
---@field size number It is positive if it goes the way of the whole change.
---@field margin number
---@field files table<string, true> Those that it changed.
---@field undone_by luaperf.BisectMove?
---@field is_revert boolean? It is the reverse of one earlier move.

--- Returns a change's margin as a share of its earlier figure.
---@param change luaperf.CommitChange
---@return number
local function margin_of(change)
  local is_bounded = change.high and change.high < math.huge
  return is_bounded and (change.high - change.low) / 2 or 0
end

--- Returns a move for each piece. Times that were taken minutes apart do not agree, so a figure that varies is carried
--- forward from base by the ratios.
---@param pieces luaperf.Piece[]
---@param whole luaperf.CommitChange
---@param changed_files luaperf.ChangedFiles
---@return luaperf.BisectMove[]
local function moves_of(pieces, whole, changed_files)
  local sign = whole.ratio > 1 and 1 or -1
  local level = whole.base
  local moves = {}
  for i, piece in ipairs(pieces) do
    local change = piece.reading.change --[[@as luaperf.CommitChange]]
    local rise = level * (change.ratio - 1)
    if change.exact or change.base == 0 or level == 0 then
      rise = change.head - change.base
    end
    local files = changed_files(piece.line[piece.before].commit, piece.line[piece.after].commit)
    moves[i] = { piece = piece, size = sign * rise, margin = level * margin_of(change), files = files }
    level = level + rise
  end
  return moves
end

---@param piece luaperf.Piece
---@return luaperf.LineCommit
local function last_commit(piece)
  return piece.line[piece.after]
end

--- Returns how much of a move is left after a later one, beyond their margins. A cost may be added to the rest of the
--- work or multiply it, so this is the less of the two answers.
---@param move luaperf.BisectMove
---@param later luaperf.BisectMove
---@return number
local function mismatch(move, later)
  local left = math.abs(move.size + later.size)
  local ratio = move.piece.reading.change.ratio
  if ratio > 0 and ratio < math.huge then
    local product = ratio * later.piece.reading.change.ratio
    left = math.min(left, math.abs(move.size * (product - 1) / (ratio - 1)))
  end
  return math.max(left - move.margin - later.margin, 0)
end

---@param move luaperf.BisectMove
---@param other luaperf.BisectMove
---@return boolean
local function share_a_file(move, other)
  for file in pairs(move.files) do
    if other.files[file] then
      return true
    end
  end
  return false
end

--- Returns how well git supports that a later move reverses another.
---@param move luaperf.BisectMove
---@param later luaperf.BisectMove
---@return integer
local function evidence(move, later)
  if last_commit(later.piece).reverts == last_commit(move.piece).commit then
    return SAYS_SO
  end
  return share_a_file(move, later) and SAME_FILE or NO_EVIDENCE
end

--- Returns the earlier move of the same size that a move reverses. Of several, it is the one with the best evidence,
--- then the closest in size, and then the latest.
---@param moves luaperf.BisectMove[]
---@param place integer The later move's.
---@param whole_size number
---@param is_count boolean
---@return luaperf.BisectMove?
local function reversed_by(moves, place, whole_size, is_count)
  local later = moves[place]
  local best = { evidence = -1 }
  for i = 1, place - 1 do
    local move = moves[i]
    if move.size > 0 and not move.undone_by then
      local candidate = { move = move, left = mismatch(move, later), evidence = evidence(move, later) }
      local tolerance = move.size
        * (is_count and candidate.evidence ~= SAYS_SO and CLOSE_MATCH or LOOSE_MATCH)
      -- What is left of a large move may be most of the whole change.
      local matches = candidate.left <= math.min(tolerance, whole_size / 2)
      local is_better = candidate.evidence > best.evidence
        or (candidate.evidence == best.evidence and candidate.left <= best.left)
      best = matches and is_better and candidate or best
    end
  end
  return best.move
end

--- Marks the moves that were undone. First each move that goes against the whole is paired with the one that it
--- reverses. Any other is undone once the unpaired moves in its files have brought the figure back to where it was.
---@param moves luaperf.BisectMove[]
---@param whole_size number
---@param is_count boolean
local function mark_undone(moves, whole_size, is_count)
  for place, move in ipairs(moves) do
    local reversed = move.size < 0 and reversed_by(moves, place, whole_size, is_count)
    if reversed then
      reversed.undone_by = move
      move.is_revert = true
    end
  end
  local unpaired = {}
  for _, move in ipairs(moves) do
    if not move.undone_by and not move.is_revert then
      table.insert(unpaired, move)
    end
  end
  for place, move in ipairs(unpaired) do
    local left = move.size
    for i = place + 1, move.size > 0 and #unpaired or 0 do
      local later = unpaired[i]
      if share_a_file(move, later) then
        left = left + later.size
        if later.size < 0 and left <= move.margin + ROUNDING * move.size then
          move.undone_by = later
          break
        end
      end
    end
  end
end

--- Returns the pieces, with each run of neighbours over which a change is spread joined into one.
---@param pieces luaperf.Piece[]
---@return luaperf.Piece[]
local function join_creeps(pieces)
  local joined = {}
  for _, piece in ipairs(pieces) do
    local last = joined[#joined]
    local change = piece.reading.change --[[@as luaperf.CommitChange]]
    local earlier = last and last.reading.change
    local is_next = last and last.line == piece.line and last.after == piece.before
    local are_spread = is_next and last.reason == "spread" and piece.reason == "spread"
    if are_spread and (earlier.ratio > 1) == (change.ratio > 1) then
      local both = {
        base = earlier.base,
        head = change.head,
        ratio = earlier.ratio * change.ratio,
        low = earlier.low * change.low,
        high = earlier.high * change.high,
        exact = earlier.exact and change.exact,
      }
      joined[#joined] = tables.merge(last, { after = piece.after, reading = { change = both } })
    else
      table.insert(joined, piece)
    end
  end
  return joined
end

---@param commit luaperf.LineCommit
---@return luaperf.NamedCommit
local function named(commit)
  return { commit = commit.commit, subject = commit.subject }
end

---@param piece luaperf.Piece
---@param undone_by luaperf.BisectMove?
---@return luaperf.BisectChange
local function described(piece, undone_by)
  local suspects = {}
  for place = piece.before + 1, piece.after do
    table.insert(suspects, named(piece.line[place]))
  end
  return tables.merge(piece.reading.change, piece.reason and {} or suspects[1], {
    since = piece.line[piece.before].commit,
    suspects = suspects,
    reason = piece.reason,
    merged_by = piece.merge and named(piece.merge),
    undone_by = undone_by and named(last_commit(undone_by.piece)),
  })
end

--- Returns how large a change is, by its ratio. A halving is as large as a doubling.
---@param change luaperf.CommitChange
---@return number
local function size_of(change)
  return math.abs(math.log(change.ratio))
end

--- Returns the part of the whole change that the moves surely leave unexplained, or nil if there is none.
---@param moves luaperf.BisectMove[]
---@param whole luaperf.CommitChange
---@return { ratio: number, low: number, high: number }?
local function unexplained_by(moves, whole)
  local sign = whole.ratio > 1 and 1 or -1
  local rest = whole.head - whole.base
  local variance = (whole.base * margin_of(whole)) ^ 2
  for _, move in ipairs(moves) do
    rest = rest - sign * move.size
    variance = variance + move.margin ^ 2
  end
  local margin = math.sqrt(variance)
  if math.abs(rest) <= margin + ROUNDING * math.max(whole.base, whole.head) then
    return nil
  end
  local function as_ratio(rise)
    return math.max(1 + rise / whole.base, 0)
  end
  return { ratio = as_ratio(rest), low = as_ratio(rest - margin), high = as_ratio(rest + margin) }
end

--- Returns the account of a change.
---@param line luaperf.Line From base to head.
---@param whole luaperf.CommitChange
---@param pieces luaperf.Piece[]
---@param changed_files luaperf.ChangedFiles
---@param is_count boolean The metric repeats exactly, or nearly so.
---@return luaperf.Account
function M.account(line, whole, pieces, changed_files, is_count)
  local moves = moves_of(join_creeps(pieces), whole, changed_files)
  mark_undone(moves, math.abs(whole.head - whole.base), is_count)
  local account = { changes = {}, ranges = {}, undone = {}, opposite = {} }
  for _, move in ipairs(moves) do
    if move.undone_by then
      table.insert(account.undone, described(move.piece, move.undone_by))
    elseif move.size > 0 then
      table.insert(move.piece.reason and account.ranges or account.changes, described(move.piece))
    elseif not move.is_revert then
      table.insert(account.opposite, described(move.piece))
    end
  end
  account.changes = tables.ranked(account.changes, size_of)
  account.ranges = tables.ranked(account.ranges, size_of)
  if account.changes[1] or account.ranges[1] then
    account.unexplained = unexplained_by(moves, whole)
  else
    local all = { line = line, before = 0, after = #line, reading = { change = whole }, reason = "spread" }
    account.ranges[1] = described(all)
  end
  local change = account.changes[1]
  local range = account.ranges[1]
  account.outcome = change and "found" or "range"
  account.range_is_largest = range and (not change or size_of(range) > size_of(change)) or nil
  return tables.merge(change or range, account)
end

return M
