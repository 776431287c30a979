--- Applies the rule for source text to an explanation, which has names and lines from two profiles. It runs in the
--- tool.
local explanations = require "luaperf.results.explanation"
local redactions = require "luaperf.profile.redaction"
local tables = require "luaperf.util.tables"
local warnings = require "luaperf.util.warnings"

local M = {}

--- The fields of an explanation that hold source text, as an output may show them.
---@class luaperf.RedactedExplanation
---@field functions luaperf.ExplainedFunction[]
---@field jit luaperf.ExplainedPlace[]?
---@field warnings string[]?

--- Stands for a profile that was not kept. Nothing is known of its sources, so no text of them is shown.
local NO_PROFILE = { functions = {}, lines = {}, sources = {} }

--- Returns the name to show for the function of a side that has some name.
---@param side luaperf.Redaction
---@param name string
---@param row luaperf.ExplainedFunction It tells two functions with one name apart.
---@return string
local function name_in(side, name, row)
  local best = { name = name, source = row.source, line = row.line }
  for _, fn in ipairs(side.data.functions) do
    if fn.name == name then
      best = fn
      if fn.source == row.source and fn.line == row.line then
        break
      end
    end
  end
  return side:function_name(best)
end

--- Returns the text to show for a line that an explanation names.
---@param side luaperf.Redaction
---@param source string
---@param line integer?
---@param text string? What the explanation has.
---@return string?
local function shown_text(side, source, line, text)
  -- In a merged run, the profile may be of another text than the explanation.
  if not (line and text) or explanations.text_at(side.data.sources[source], line) ~= text then
    return nil
  end
  return explanations.text_at(side:shown_texts()[source], line)
end

---@param row luaperf.ExplainedFunction
---@param base luaperf.Redaction
---@param head luaperf.Redaction
---@return luaperf.ExplainedFunction
local function redacted_row(row, base, head)
  local side = row.head > 0 and head or base
  local shown = tables.merge(row)
  shown.name = name_in(side, row.name, row)
  shown.source = side:source_name(row.source)
  shown.base_name = row.base_name and name_in(base, row.base_name, row)
  shown.callee = row.callee and side:function_name({ name = row.callee, source = "[C]", line = 0 })
  shown.hottest_source = row.hottest_source and side:source_name(row.hottest_source)
  shown.hottest_text = shown_text(side, row.hottest_source or row.source, row.hottest_line, row.hottest_text)
  local call = row.reached_from
  shown.reached_from = call
    and {
      source = head:source_name(call.source),
      line = call.line,
      text = shown_text(head, call.source, call.line, call.text),
    }
  return shown
end

--- Returns what an output may show of an explanation. Its warnings name no source, since they may be those of
--- other profiles than these.
---@param explanation { functions: luaperf.ExplainedFunction[], jit: luaperf.ExplainedPlace[]?, warnings: string[]? }
---@param base_profile luaperf.ProfileData? The profiles of its case.
---@param head_profile luaperf.ProfileData?
---@return luaperf.RedactedExplanation
function M.of(explanation, base_profile, head_profile)
  local base = redactions.new(base_profile or NO_PROFILE)
  local head = redactions.new(head_profile or NO_PROFILE)
  local shown = { functions = {}, warnings = explanation.warnings and {} }
  for i, row in ipairs(explanation.functions) do
    shown.functions[i] = redacted_row(row, base, head)
  end
  shown.jit = explanation.jit and {}
  for i, place in ipairs(explanation.jit or {}) do
    shown.jit[i] = (place.head_processes > 0 and head or base):jit_place(place)
  end
  for i, warning in ipairs(explanation.warnings or {}) do
    shown.warnings[i] = warnings.without_sources(warning)
  end
  return shown
end

return M
