--- A profile in speedscope's file format, as one "sampled" profile in which each stack is a weighted sample.
local core = require "luaperf.core"
local export = require "luaperf.profile.export"
local tables = require "luaperf.util.tables"

local M = {}

--- speedscope knows its own files by this value.
local SCHEMA = "https://www.speedscope.app/file-format-schema.json"

local UNITS = { ns = "nanoseconds", bytes = "bytes" }

---@param data luaperf.ProfileData
---@return string
function M.render(data)
  local exported = export.of(data)
  local frames = {}
  for i, frame in ipairs(exported.frames) do
    frames[i] = { name = frame.label, file = frame.source, line = frame.line }
  end
  local samples = {}
  local weights = {}
  local total = 0
  for i, stack in ipairs(exported.stacks) do
    samples[i] = stack.frames
    weights[i] = stack.value
    total = total + stack.value
  end
  -- The name is the only free text that speedscope shows, so the warnings go there.
  local name = table.concat(tables.join({ export.summary(data) }, export.warnings(data)), " · ")
  local profile = {
    type = "sampled",
    name = name,
    unit = UNITS[data.unit],
    startValue = 0,
    endValue = total,
    samples = samples,
    weights = weights,
  }
  local file =
    { ["$schema"] = SCHEMA, exporter = "luaperf", shared = { frames = frames }, profiles = { profile } }
  return core.json(file) .. "\n"
end

return M
