--- Labels the zones of `luaperf trace --calls`. The functions get the names that a profile would give them, under
--- the same rule for source text.
local build = require "luaperf.profile.build"
local recordings = require "luaperf.profile.recording"
local redaction = require "luaperf.profile.redaction"

local M = {}

---@param fn luaperf.ProfileFunction
---@return string
local function label_of(fn)
  if fn.kind ~= "lua" then
    return fn.name .. " [C]"
  end
  -- timeline/init.lua finds the text of a chunk by the line that follows it, so no mark may come between the two.
  local source = fn.source:gsub('"%] #%x+$', '"]')
  return ("%s (%s:%d)"):format(fn.line == 0 and "main chunk" or fn.name, source, fn.line)
end

--- Returns the labels for a process of which no function is known. The label at 0 is for any function that has no other.
---@return table<integer, string>
function M.none()
  return { [0] = "(unnamed)" }
end

--- Returns the label of each function of one process, by its place.
---@param called luaperf.Samples
---@param directory string? The one in which the script started.
---@param project luaperf.ProfiledProject
---@param sources luaperf.SourcesChoice
---@return table<integer, string>
function M.of(called, directory, project, sources)
  local recording = { mode = "cpu", functions = recordings.functions_of(called), stacks = {} }
  for place in ipairs(recording.functions) do
    recording.stacks[place] = { frames = { place }, value = 1, samples = 1 }
  end
  local whole, frames = build.from_recording(recording, directory, project)
  local shown = sources == "all" and whole or redaction.apply(whole)
  local labels = M.none()
  for place, stack in ipairs(frames) do
    labels[place] = label_of(shown.functions[stack[1] + 1])
  end
  return labels
end

return M
