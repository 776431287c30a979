--- Turns a snapshot of a heap into a profile of the mode `retained`. It runs in the tool.
---
--- A function of such a profile is a path, and a stack leads from a root through the objects that alone keep the next
--- alive. A stack's samples are its objects.
local core = require "luaperf.core"
local heap_paths = require "luaperf.profile.heap_paths"
local json = require "luaperf.util.json"
local profiles = require "luaperf.profile"
local tables = require "luaperf.util.tables"
local tally = require "luaperf.profile.tally"
local warnings = require "luaperf.util.warnings"

local M = {}

--- The rows that are no path.
M.CODE = "(code and its constants)"
M.OWN = "(luaperf's own)"
M.SMALL = "(smaller paths)"
M.STRING_TABLE = "(Lua's index of strings)"
M.UNREACHED = "(not reached)"

--- These are CODE_PATH and OWN_PATH of csrc/agent/heap/paths.h.
local NAMES_BY_PATH = { M.CODE, M.OWN }

local MAX_SHARERS = 3

--- The objects of one path whose dominators are in one other holder. Holder 0 is the roots together.
---@class luaperf.SnapshotHolder
---@field parent integer
---@field path integer
---@field is_shared boolean
---@field size integer
---@field objects integer
---@field small_size integer This and the next are of its children that were too small to be listed.
---@field small_objects integer
---@field sharers { path: integer, links: integer }[] The other paths to its objects.

--- The snapshot starts with the size of the heap and that of the index of strings. Each record after that has a letter
--- and some numbers. A holder comes before its sharers.
---@param bytes string
---@return { size: integer, string_table: integer, holders: luaperf.SnapshotHolder[], steps: luaperf.HeapStep[] }
local function decode(bytes)
  local size, string_table, position = string.unpack("=jj", bytes)
  local decoded = { size = size, string_table = string_table, holders = {}, steps = {} }
  local forms = { h = "=xjjjjjjjj", s = "=xjjj", p = "=xjjjjjjjjzzz" }
  while position <= #bytes do
    local letter = bytes:sub(position, position)
    local f = { string.unpack(forms[letter], bytes, position) }
    position = table.remove(f)
    if letter == "h" then
      -- stylua: ignore
      decoded.holders[f[1]] = {
        parent = f[2], path = f[3], is_shared = f[4] == 1, size = f[5], objects = f[6], small_size = f[7],
        small_objects = f[8], sharers = {},
      }
    elseif letter == "s" then
      table.insert(decoded.holders[f[1]].sharers, { path = f[2], links = f[3] })
    else
      -- stylua: ignore
      decoded.steps[f[1]] = {
        parent = f[2], link = heap_paths.LINKS[f[3]], kind = heap_paths.KINDS[f[4]], line = f[5], weak_table = f[6],
        is_chain = f[7] == 1, is_cut = f[8] == 1, name = f[9], class = f[10], chunk = f[11],
      }
    end
  end
  return decoded
end

---@param name string
---@return luaperf.FunctionIdentity
local function row_named(name)
  return { kind = "object", name = name, source = "", line = 0, last_line = 0 }
end

--- Returns the other paths to a holder's objects. Those with the most links to them come first.
---@param holder luaperf.SnapshotHolder
---@param path_of fun(id: integer): luaperf.HeapPath
---@return string[]
local function sharers_of(holder, path_of)
  local texts = {}
  for _, sharer in
    ipairs(tables.ranked(holder.sharers, function(sharer)
      return sharer.links
    end))
  do
    texts[#texts + 1] = not NAMES_BY_PATH[sharer.path] and path_of(sharer.path).text or nil
  end
  return table.move(tables.distinct(texts), 1, MAX_SHARERS, 1, {})
end

---@param holder luaperf.SnapshotHolder
---@param step luaperf.HeapStep
---@param path_of fun(id: integer): luaperf.HeapPath
---@return luaperf.FunctionIdentity
local function identity_of(holder, step, path_of)
  if NAMES_BY_PATH[holder.path] then
    return row_named(NAMES_BY_PATH[holder.path])
  end
  local path = path_of(holder.path)
  local is_plain = step.kind == "table" or step.kind == "string" or step.link == "root"
  local remarks = tables.join(
    { path.class or not is_plain and step.kind or nil },
    { step.is_chain and "chain" or nil },
    { step.is_cut and "with deeper paths" or nil },
    { holder.is_shared and "shared" or nil }
  )
  local name = remarks[1] and ("%s (%s)"):format(path.text, table.concat(remarks, ", ")) or path.text
  local sharers = sharers_of(holder, path_of)
  return tables.merge(row_named(name), {
    path = path.text,
    class = path.class,
    via = path.via[1] and path.via,
    shared_with = sharers[1] and sharers,
  })
end

--- Returns the profile of a snapshot.
---@param snapshot luaperf.HeapSnapshot
---@return luaperf.ProfileData
function M.from_snapshot(snapshot)
  local decoded = decode(snapshot.holders)
  local path_of = heap_paths.namer(decoded.steps, snapshot.directory or "/")
  local sums = tally.new()
  local reached = 0
  local function add(stack, identity, size, objects)
    local ids = tables.join(stack)
    -- Two paths can have the same words.
    local id = sums:id(identity)
    ids[#ids + 1] = id ~= ids[#ids] and id or nil
    sums:add_stack(ids, size, objects)
    reached = reached + size
    return ids
  end

  local order = {}
  for id in pairs(decoded.holders) do
    table.insert(order, id)
  end
  table.sort(order)
  local stacks = { [0] = {} }
  for _, id in ipairs(order) do
    local holder = decoded.holders[id]
    if id > 0 then
      local identity = identity_of(holder, decoded.steps[holder.path], path_of)
      stacks[id] = add(stacks[holder.parent], identity, holder.size, holder.objects)
    end
    if holder.small_size > 0 then
      local name = NAMES_BY_PATH[holder.path] or M.SMALL
      add(stacks[id], row_named(name), holder.small_size, holder.small_objects)
    end
  end
  add({}, row_named(M.STRING_TABLE), decoded.string_table, 0)
  add({}, row_named(M.UNREACHED), math.max(decoded.size - reached, 0), 0)
  return tables.merge(sums:finish(), {
    format = core.FORMAT_VERSION,
    kind = "profile",
    mode = "retained",
    unit = profiles.UNITS.retained,
    recordings = { profiles.new_recording_id() },
    lost = { samples = 0, value = 0 },
    sources = json.object({}),
    warnings = warnings.texts({ not snapshot.was_collected and warnings.new("garbage_not_reached") or nil }),
  })
end

return M
