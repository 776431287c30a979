--- Charges the time that LuaJIT spent in its interpreter to the places that kept the code from being compiled. The
--- time of a sample is shared out once. docs/internals/profiler.md states the rule. Pure. It runs in the tool.
local causes_of = require "luaperf.profile.jit_causes"
local jit_code = require "luaperf.agent.jit_code"
local reasons = require "luaperf.profile.jit_reasons"
local tables = require "luaperf.util.tables"

local M = {}

--- A place with less than this share of the total is harmless.
local LEAST_SHARE = 0.005

---@type table<luaperf.Tier, "interpreted"|"compiled">
local STATES = { interpreted = "interpreted", compiled = "compiled", ["compiler off"] = "interpreted" }

--- The events of one process, and the keys under which they know one of its Lua functions.
---@class luaperf.JitLink
---@field events luaperf.JitEvents
---@field fn string
---@field chunk string

--- What each place cost in one process. It has all the places that its events name, even at no cost.
---@alias luaperf.JitCharges table<luaperf.JitPlace, luaperf.OwnCost>

---@class luaperf.JitCosts
---@field places luaperf.JitPlace[] All of them, with their costs in all processes.
---@field charges table<luaperf.JitEvents, luaperf.JitCharges>

--- Has the Lua functions of one process refer to its events.
---@param functions luaperf.RecordedFunction[]
---@param events luaperf.JitEvents
function M.link(functions, events)
  for _, fn in ipairs(functions) do
    if fn.kind == "lua" and fn.chunk then
      local key = jit_code.function_key(fn.chunk, fn.line, fn.last_line)
      fn.jit = { events = events, fn = key, chunk = jit_code.chunk_key(fn.chunk) }
    end
  end
end

--- Returns how the last frame of a stack was running, if it is Lua code or a native function that such code uses.
---@param stack luaperf.RecordedStack
---@param functions luaperf.RecordedFunction[]
---@return ("interpreted"|"compiled")?
function M.state_of(stack, functions)
  for depth = #stack.frames, 1, -1 do
    local fn = functions[stack.frames[depth]]
    if fn.kind == "lua" then
      return STATES[stack.vm]
    elseif fn.is_inlined then
      return "compiled"
    elseif fn.kind ~= "native" then
      return nil
    end
  end
  return nil
end

--- Returns the innermost Lua function of a stack and the one that has called it.
---@param stack luaperf.RecordedStack
---@param functions luaperf.RecordedFunction[]
---@return luaperf.JitLink? innermost
---@return luaperf.JitLink? caller
local function links_of(stack, functions)
  local links = {}
  for depth = #stack.frames, 1, -1 do
    links[#links + 1] = functions[stack.frames[depth]].jit
    if links[2] then
      break
    end
  end
  return links[1], links[2]
end

---@param recording luaperf.ProfileRecording
---@return luaperf.JitLineTime
local function line_times(recording)
  local times = {}
  for _, stack in ipairs(recording.stacks) do
    local link = stack.line and links_of(stack, recording.functions)
    if link and M.state_of(stack, recording.functions) == "interpreted" then
      local key = stack.line .. ":" .. link.fn
      times[key] = (times[key] or 0) + stack.value
    end
  end
  return function(position)
    return times[position.line .. ":" .. position.fn] or 0
  end
end

---@param span luaperf.JitSpan
---@param line integer? Without it, any line of the function will do.
---@return boolean
local function covers(span, line)
  return not line or (line >= span.first and line <= span.last)
end

--- Returns the innermost loop among some gaps that has no trace at all.
---@param gaps luaperf.JitGap[]
---@return luaperf.JitGap?
local function innermost_loop(gaps)
  local loops = tables.filter(gaps, function(gap)
    return gap.is_whole == "loop"
  end)
  return tables.ranked(loops, function(gap)
    return gap.span.first - gap.span.last
  end)[1]
end

--- Returns the causes of some gaps with their weights, or nil if all would have none.
---@param gaps luaperf.JitGap[]
---@param weight_of fun(cause: luaperf.JitCause, gap: luaperf.JitGap): number
---@return table<luaperf.JitCause, number>?
local function weighed(gaps, weight_of)
  local weights = {}
  for _, gap in ipairs(gaps) do
    for _, cause in ipairs(gap.causes) do
      local weight = weight_of(cause, gap)
      weights[cause] = weight > 0 and weight or weights[cause]
    end
  end
  return next(weights) and weights or nil
end

--- Adds up the costs of one recording.
---@class luaperf.JitLedger: luaperf.JitCosts
---@field time_at luaperf.JitLineTime
---@field sources table<string, string> The name of each sampled source, by its chunk's key.
---@field gaps table<luaperf.JitEvents, table<string, luaperf.JitGap[]>>
---@field by_key table<string, luaperf.JitPlace>
local Ledger = {}
Ledger.__index = Ledger

--- Returns the one place that has some fields.
---@param fields { source: string, line: integer, reason: string, callee: string? }
---@return luaperf.JitPlace
function Ledger:place(fields)
  local key = table.concat({ fields.source, fields.line, fields.reason }, "\0")
  if not self.by_key[key] then
    self.by_key[key] = tables.merge(fields, { cost = 0 })
    table.insert(self.places, self.by_key[key])
  end
  return self.by_key[key]
end

--- Returns the place of a cause, or nil if no sample is in its source or in that of its trace's start.
---@param cause luaperf.JitCause
---@return luaperf.JitPlace?
function Ledger:place_of(cause)
  local fields =
    { source = self.sources[cause.at.chunk], line = cause.line, reason = cause.reason, callee = cause.callee }
  if not fields.source then
    fields.source = self.sources[cause.start.chunk]
    fields.line = cause.start.line
    fields.reason = reasons.of_unsampled(cause.reason)
  end
  return fields.source and self:place(fields)
end

---@param events luaperf.JitEvents
---@param place luaperf.JitPlace
---@param value number
---@param samples number
function Ledger:charge(events, place, value, samples)
  local cost = self.charges[events][place] or { value = 0, samples = 0 }
  cost.value = cost.value + value
  cost.samples = cost.samples + samples
  self.charges[events][place] = cost
  place.cost = place.cost + value
end

--- Enters the places that the events of one process name.
---@param events luaperf.JitEvents
function Ledger:add_process(events)
  self.charges[events] = {}
  self.gaps[events] = causes_of.gaps(events, self.time_at)
  for _, gaps in pairs(self.gaps[events]) do
    for _, gap in ipairs(gaps) do
      gap.causes = tables.filter(gap.causes, function(cause)
        return self:place_of(cause) ~= nil
      end)
      for _, cause in ipairs(gap.causes) do
        self:charge(events, assert(self:place_of(cause)), 0, 0)
      end
    end
  end
end

--- Returns the gaps that have a line of a function.
---@param link luaperf.JitLink
---@param line integer?
---@return luaperf.JitGap[]
function Ledger:gaps_at(link, line)
  return tables.filter(self.gaps[link.events][link.fn] or {}, function(gap)
    return covers(gap.span, line) and gap.causes[1] ~= nil
  end)
end

--- Returns the causes among which the time on a line is shared, with their weights. A cause runs in the interpreter
--- whenever its path is taken, so the time on its own line tells how often that is.
---@param link luaperf.JitLink
---@param line integer?
---@param caller luaperf.JitLink?
---@return table<luaperf.JitCause, number>?
function Ledger:weights_at(link, line, caller)
  local gaps = self:gaps_at(link, line)
  local loop = line and innermost_loop(gaps)
  gaps = loop and { loop } or gaps
  local function by_own_line(cause, gap)
    return not gap.is_cut and cause.at.fn == link.fn and cause.at.line == line and 1 or 0
  end
  local function by_time(cause)
    return self.time_at(cause.at)
  end
  local function by_count(cause, gap)
    return gap.is_whole and math.max(cause.count, 1) or 0
  end
  return weighed(gaps, by_own_line)
    or weighed(gaps, by_time)
    or weighed(gaps, by_count)
    or caller and weighed(self:gaps_at(caller), by_time)
end

--- Returns whether a line was compiled again after a flush.
---@param link luaperf.JitLink
---@param line integer?
---@return boolean
local function is_flushed(link, line)
  for _, span in ipairs(link.events.recompiled) do
    if span.fn == link.fn and covers(span, line) then
      return true
    end
  end
  return false
end

---@param stack luaperf.RecordedStack
---@param functions luaperf.RecordedFunction[]
function Ledger:add_stack(stack, functions)
  local link, caller = links_of(stack, functions)
  if not link then
    return
  end
  local events = link.events
  local reason
  local is_interpreted = M.state_of(stack, functions) == "interpreted"
  if is_interpreted and stack.vm == "compiler off" then
    reason = reasons.COMPILER_OFF
  elseif is_interpreted then
    local weights = self:weights_at(link, stack.line, caller)
    local total = 0
    for _, weight in pairs(weights or {}) do
      total = total + weight
    end
    for cause, weight in pairs(weights or {}) do
      self:charge(
        events,
        assert(self:place_of(cause)),
        stack.value * weight / total,
        stack.samples * weight / total
      )
    end
    reason = not weights and is_flushed(link, stack.line) and reasons.FLUSHED
  elseif events.recompiled[1] then
    local compilers = tables.filter(stack.frames, function(place)
      return functions[place].stored_name == "(compiler)"
    end)
    reason = compilers[1] and reasons.FLUSHED
  end
  if reason then
    self:charge(events, self:place({ source = "", line = 0, reason = reason }), stack.value, stack.samples)
  end
end

--- Returns what each place cost, or nil if no process of a recording has told its events.
---@param recording luaperf.ProfileRecording
---@param found table<luaperf.RecordedFunction, luaperf.ProfileSource>
---@return luaperf.JitCosts?
function M.of(recording, found)
  if not (recording.jit_events or {})[1] then
    return nil
  end
  local ledger =
    { places = {}, charges = {}, by_key = {}, gaps = {}, sources = {}, time_at = line_times(recording) }
  setmetatable(ledger, Ledger)
  for _, fn in ipairs(recording.functions) do
    if fn.jit and found[fn] then
      ledger.sources[fn.jit.chunk] = found[fn].name
    end
  end
  for _, events in ipairs(recording.jit_events) do
    ledger:add_process(events)
  end
  for _, stack in ipairs(recording.stacks) do
    ledger:add_stack(stack, recording.functions)
  end
  return { places = ledger.places, charges = ledger.charges }
end

--- Returns the places that are not harmless, with whole costs.
---@param costs luaperf.JitCosts
---@param total number That of the profile.
---@return luaperf.JitPlace[]
function M.notable(costs, total)
  local notable = {}
  for _, place in ipairs(costs.places) do
    if place.cost > LEAST_SHARE * total then
      table.insert(notable, tables.merge(place, { cost = math.floor(place.cost) }))
    end
  end
  return notable
end

return M
