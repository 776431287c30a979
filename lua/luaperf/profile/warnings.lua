--- Finds the reasons to doubt a profile. Each follows from the profile's fields, so a pool gets its own afresh. It runs
--- in the tool.
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"
local warnings = require "luaperf.util.warnings"

local M = {}

--- With fewer samples, the 95% interval of a share can be wider than ten points to each side.
local ENOUGH_SAMPLES = 100

--- A smaller share of unknown or cut stacks has its row in the table, and needs no warning.
local NOTABLE_SHARE = 0.02

local MAX_NAMED_SOURCES = 3

--- Returns the share of the total that has a frame of some kind, or nil if that is not notable.
---@param data luaperf.ProfileData
---@param kind luaperf.FunctionKind
---@return number?
local function notable_share(data, kind)
  for _, fn in ipairs(data.functions) do
    if fn.kind == kind and fn.total > data.total * NOTABLE_SHARE then
      return fn.total / data.total
    end
  end
  return nil
end

--- Returns the warning that a profile has too few samples, if it has.
---@param data luaperf.ProfileData
---@return luaperf.Warning?
function M.few_samples(data)
  if data.samples >= ENOUGH_SAMPLES or data.mode == "retained" then
    return nil
  end
  return warnings.new("few_samples", { samples = data.samples, has_rate = data.unit == "ns" })
end

--- Returns the words of the warnings that a profile's fields call for.
---@param data luaperf.ProfileData
---@param has_garbage boolean? Its heap was taken without a collection, which no field tells.
---@param others luaperf.Warning[]? More that no field tells. They come last.
---@return string[]
function M.of(data, has_garbage, others)
  local found = { M.few_samples(data) }
  local function warn(code, values)
    table.insert(found, warnings.new(code, values))
  end
  if data.lost.samples > 0 then
    warn("lost_samples", { lost = data.lost.samples, samples = data.lost.samples + data.samples })
  end
  for _, kind in ipairs({ "unknown", "truncated" }) do
    local share = notable_share(data, kind)
    if share then
      warn(kind .. "_stacks", { share = share })
    end
  end
  if has_garbage then
    warn("heap_not_collected")
  end
  if data.method == "hook" then
    warn("sampled_by_hook")
  end
  if data.clock == "timer" and data.unit == "ns" then
    warn(data.method == "outside" and "no_registers" or "coarse_clock")
  end
  local faults = data.source_faults or {}
  local _, sources_by_fault = tables.group(text.keys(faults), function(source)
    return faults[source]
  end)
  for _, fault in ipairs({ "edited", "unproven", "too_large", "unreadable" }) do
    if sources_by_fault[fault] then
      warn("source_" .. fault, { sources = text.some_of(sources_by_fault[fault], MAX_NAMED_SOURCES) })
    end
  end
  return tables.distinct(warnings.texts(tables.join(found, others or {})))
end

return M
