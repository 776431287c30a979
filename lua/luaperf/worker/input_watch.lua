--- Watches the tables that a benchmark's function can reach, to tell whether its calls use them up.
--- Only the pilot does this. It keeps a small sample of each table, so that the heap hardly changes.
---
--- The pilot is a target's first, long-lived worker. The state is what the benchmark's setup returned.
local M = {}

--- No more tables and functions than this are visited. Those nearest to the state come first.
local MAX_VISITED = 100

--- A table with fewer entries than this is taken to be a record or a counter, and not an input.
local MIN_SIZE = 8

--- The entries of a table that is not a list are counted up to this number.
local MAX_COUNTED = 1000

--- This many items of a list are kept, from evenly spaced places.
local SAMPLE_SIZE = 16

--- A table has shrunk if no more than this share of its entries is left.
local SHRUNK_SHARE = 0.75

--- A heap that keeps this much more than before the first call is taken to hold a cache.
local CACHE_BYTES = 4096

--- A table at one moment.
---@class luaperf.TableSnapshot
---@field size integer
---@field sample any[] It is empty unless the table is a list.

---@class luaperf.WatchedTable
---@field table table
---@field before luaperf.TableSnapshot
---@field after_calls luaperf.TableSnapshot[] After the first call, and after the second.

---@class luaperf.InputWatch
---@field watched luaperf.WatchedTable[]
---@field modules integer The number of modules that were loaded before the first call.
---@field heap_bytes number The size of the heap before the first call.
local Watch = {}
Watch.__index = Watch

---@param subject table
---@return integer
local function count_entries(subject)
  local count = 0
  for _ in next, subject do
    count = count + 1
    if count == MAX_COUNTED then
      break
    end
  end
  return count
end

--- Returns a table's size and a sample of its items. It runs no metamethod, because that would be
--- the benchmark's code.
---@param subject table
---@return luaperf.TableSnapshot
local function snapshot(subject)
  local length = rawlen(subject)
  local sample = {}
  local items = math.min(length, SAMPLE_SIZE)
  for i = 1, items do
    sample[i] = rawget(subject, i * length // items) or false
  end
  return { size = math.max(length, count_entries(subject)), sample = sample }
end

--- Returns whether two snapshots have the same size and the same sample.
---@param a luaperf.TableSnapshot
---@param b luaperf.TableSnapshot
---@return boolean
local function look_alike(a, b)
  for i, item in ipairs(a.sample) do
    if not rawequal(item, b.sample[i]) then
      return false
    end
  end
  return a.size == b.size
end

--- Returns the tables and functions that can be reached through fields and upvalues, the nearest first.
---@param roots any[]
---@return (table|function)[]
local function reachable_from(roots)
  local found = {}
  local seen = { [_ENV] = true }
  local function visit(value)
    local can_hold_input = type(value) == "table" or type(value) == "function"
    if can_hold_input and not seen[value] and #found < MAX_VISITED then
      seen[value] = true
      table.insert(found, value)
    end
  end
  for _, root in ipairs(roots) do
    visit(root)
  end
  for _, holder in ipairs(found) do
    if type(holder) == "function" then
      for i = 1, debug.getinfo(holder, "u").nups do
        visit(select(2, debug.getupvalue(holder, i)))
      end
    else
      -- The items of one long list must not take all the places.
      local left = rawlen(holder) > MIN_SIZE and MIN_SIZE or MAX_VISITED
      for _, value in next, holder do
        visit(value)
        left = left - 1
        if left == 0 then
          break
        end
      end
    end
  end
  return found
end

--- Returns whether a table is weak. The collector empties such a table, whatever the benchmark does.
---@param subject table
---@return boolean
local function is_weak(subject)
  local metatable = debug.getmetatable(subject)
  return metatable ~= nil and rawget(metatable, "__mode") ~= nil
end

--- Begins to watch. Call it before the first call.
---@param roots any[] The state, and the functions that are measured.
---@return luaperf.InputWatch
function M.new(roots)
  local watched = {}
  for _, value in ipairs(reachable_from(roots)) do
    if type(value) == "table" and not is_weak(value) and count_entries(value) >= MIN_SIZE then
      table.insert(watched, { table = value, before = snapshot(value), after_calls = {} })
    end
  end
  local modules = count_entries(package.loaded)
  return setmetatable(
    { watched = watched, modules = modules, heap_bytes = collectgarbage("count") * 1024 },
    Watch
  )
end

--- Looks at the tables again. Call it after the first call, and after the second.
function Watch:note_call()
  for _, watched in ipairs(self.watched) do
    table.insert(watched.after_calls, snapshot(watched.table))
  end
end

--- Returns whether a list still has all the items of a sample. A sample of few different items proves
--- nothing: a buffer of zeroes that is overwritten may well keep a zero.
---@param list any[]
---@param sample any[]
---@return boolean
local function still_holds(list, sample)
  local sought = {}
  for _, item in ipairs(sample) do
    local is_nan = item ~= item
    if not is_nan then
      sought[item] = true
    end
  end
  if count_entries(sought) < MIN_SIZE / 2 then
    return false
  end
  for _, item in next, list do
    if sought[item] then
      sought[item] = nil
    end
  end
  return next(sought) == nil
end

--- Returns whether some table is now as `original` was. A call may then restore its list from that one.
---@param original luaperf.TableSnapshot
---@return boolean
function Watch:has_copy_of(original)
  for _, watched in ipairs(self.watched) do
    if look_alike(original, snapshot(watched.table)) then
      return true
    end
  end
  return false
end

--- Returns whether the first call changed a table, and later calls left it so. The look after the second
--- call matters for a list that each call reverses, which is the same after every odd number of calls.
---@param watched luaperf.WatchedTable
---@param now luaperf.TableSnapshot
---@return boolean
local function is_changed_once(watched, now)
  for _, earlier in ipairs(watched.after_calls) do
    if not look_alike(earlier, now) then
      return false
    end
  end
  return not look_alike(watched.before, now)
end

--- Returns what the calls did to their input, or nil if later calls seem to get what the first one got.
--- A table that goes on changing, such as a list that each call shuffles, is not used up.
---@return "emptied"|"shrunk"|"reordered"|nil
function Watch:change()
  for _, watched in ipairs(self.watched) do
    local before = watched.before
    local now = snapshot(watched.table)
    local only_first_call_changed_it = is_changed_once(watched, now)
    if now.size == 0 then
      return "emptied"
    elseif only_first_call_changed_it and now.size <= SHRUNK_SHARE * before.size then
      return "shrunk"
    elseif only_first_call_changed_it and now.size == before.size then
      if still_holds(watched.table, before.sample) and not self:has_copy_of(before) then
        return "reordered"
      end
    end
  end
  return nil
end

--- Returns whether the calls have loaded a module or filled a cache. This runs a full collection.
---@return boolean
function Watch:has_cached()
  if count_entries(package.loaded) > self.modules then
    return true
  end
  collectgarbage()
  return collectgarbage("count") * 1024 > self.heap_bytes + CACHE_BYTES
end

return M
