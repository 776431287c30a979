--- Reads the `metadata.luaperf` of a trace, which any program may have written. docs/reference/formats.md lists it. It
--- runs in the tool.
local M = {}

--- How the trace was recorded. A field that is not valid, or that is 0, is left out.
---@class luaperf.RecorderSettings
---@field frame string? The name of the zones that the tracer took for frames.
---@field frame_level integer?
---@field budget_ns integer? The tracer kept only the frames that took longer than this.
---@field frames_within_budget integer?
---@field dropped integer?
---@field from_stream boolean? True if the trace is a stream, or was saved from one.
---@field missing table<string, string>? The reason for each counter that could not be counted.

--- What the viewer showed when it saved the trace.
---@class luaperf.SavedView
---@field frame string?
---@field frame_level integer?
---@field budget_ns integer? It is 0 if the user removed the budget.

--- Returns a value if it is an integer above 0, and otherwise nil.
---@param value any
---@return integer?
local function positive_integer(value)
  local integer = type(value) == "number" and math.tointeger(value)
  if integer and integer > 0 then
    return integer
  end
  return nil
end

---@param fields table
---@return table
local function frame_settings(fields)
  return {
    frame = type(fields.frame) == "string" and fields.frame or nil,
    frame_level = positive_integer(fields.frame_level),
    budget_ns = positive_integer(fields.budget_ns),
  }
end

---@param metadata table
---@return luaperf.RecorderSettings
function M.recorder(metadata)
  local settings = frame_settings(metadata)
  settings.frames_within_budget = positive_integer(metadata.frames_within_budget)
  settings.dropped = positive_integer(metadata.dropped)
  if metadata.from_stream == true then
    settings.from_stream = true
  end
  if type(metadata.missing) == "table" and next(metadata.missing) then
    settings.missing = {}
    for name, reason in pairs(metadata.missing) do
      settings.missing[tostring(name)] = tostring(reason)
    end
  end
  return settings
end

---@param metadata table
---@return luaperf.SavedView
function M.saved_view(metadata)
  local fields = type(metadata.view) == "table" and metadata.view or {}
  local view = frame_settings(fields)
  if fields.budget_ns == 0 then
    view.budget_ns = 0
  end
  return view
end

return M
