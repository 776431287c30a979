--- What the files for other profilers' viewers share, and a profile's page too.
---
--- Those viewers tell functions apart by their names alone. So each function gets a label, which is its name
--- made printable, with as much more as it takes to differ from all other labels.
local number = require "luaperf.util.number"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"

local M = {}

local MEASURES = {
  cpu = "CPU time",
  wall = "elapsed time",
  alloc = "allocated",
  heap = "still reachable",
  retained = "in the heap",
}

---@class luaperf.ExportedFrame
---@field label string
---@field source string? A Lua function has a source and a line, and a native one its file.
---@field line integer?

---@class luaperf.ExportedProfile
---@field frames luaperf.ExportedFrame[]
---@field stacks luaperf.ProfileStack[] Their places refer to `frames`.

---@param fn luaperf.ProfileFunction
---@return string
local function name_and_definition(fn)
  if fn.source == "" then
    return fn.name
  elseif fn.line > 0 then
    return ("%s (%s:%d)"):format(fn.name, fn.source, fn.line)
  end
  return ("%s (%s)"):format(fn.name, fn.source)
end

--- Returns a profile's functions with their labels, and its stacks. The lost samples become a stack of their
--- own, so that every viewer shows them.
---@param data luaperf.ProfileData
---@param escape? fun(label: string): string It removes what the format cannot hold.
---@return luaperf.ExportedProfile
function M.of(data, escape)
  local uses = {}
  for _, fn in ipairs(data.functions) do
    uses[fn.name] = (uses[fn.name] or 0) + 1
  end

  local repeats = {}
  local function unique(name)
    local wanted = text.printable(name == "" and "(unnamed)" or name)
    if escape then
      wanted = escape(wanted)
    end
    local label = wanted
    while repeats[label] do
      repeats[wanted] = repeats[wanted] + 1
      label = ("%s #%d"):format(wanted, repeats[wanted])
    end
    repeats[label] = 1
    return label
  end

  local frames = {}
  for i, fn in ipairs(data.functions) do
    frames[i] = { label = unique(uses[fn.name] > 1 and name_and_definition(fn) or fn.name) }
    if fn.kind == "lua" then
      frames[i].source = text.printable(fn.source)
      frames[i].line = fn.line
    elseif fn.kind == "native" then
      frames[i].source = text.printable(fn.source)
    end
  end
  if data.lost.samples == 0 then
    return { frames = frames, stacks = data.stacks }
  end
  local lost = { frames = { #frames }, value = data.lost.value, samples = data.lost.samples }
  table.insert(frames, { label = unique("(lost samples)") })
  return { frames = frames, stacks = tables.join(data.stacks, { lost }) }
end

--- Returns a stack's value as a whole number, for a format that has no fractions. If the profile is per call,
--- this is the sum over all calls, because rounding the mean could make it 0.
---@param data luaperf.ProfileData
---@param stack luaperf.ProfileStack
---@return integer
function M.whole_value(data, stack)
  local sum = stack.value * ((data.calls or 1) + 0.0)
  return math.tointeger(math.floor(sum + 0.5)) or math.maxinteger
end

--- Returns what was measured in a few words, such as "2.00 s CPU time, 2,000 samples".
---@param data luaperf.ProfileData
---@return string
function M.summary(data)
  local counted = data.mode == "retained" and "object" or "sample"
  return ("%s %s%s, %s %s"):format(
    number.quantity(data.total, data.unit),
    MEASURES[data.mode],
    data.calls and " per call" or "",
    number.whole(data.samples),
    data.samples == 1 and counted or counted .. "s"
  )
end

--- Returns a line of text for each of a profile's warnings.
---@param data luaperf.ProfileData|luaperf.ProfileDifference
---@return string[]
function M.warnings(data)
  local lines = {}
  for i, warning in ipairs(data.warnings) do
    lines[i] = "warning: " .. text.printable(warning)
  end
  return lines
end

--- Returns the lines that the reader of a file of whole values needs: what they are sums of, and the warnings.
---@param data luaperf.ProfileData
---@return string[]
function M.comments(data)
  if not data.calls then
    return M.warnings(data)
  end
  local note = ("note: the values are sums over %s calls"):format(number.whole(data.calls))
  return tables.join({ note }, M.warnings(data))
end

return M
