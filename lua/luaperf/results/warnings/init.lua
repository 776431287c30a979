--- A warning is a code and some values. Programs decide by the code. The words are made from both
--- when the warning is shown, by the function of that code in one of the other files in this folder.
---
--- An entry or a run's meta holds its warnings in two lists of the same order: `warning_codes` has the
--- codes and values, and `warnings` has the words, for other programs.
local anchoring = require "luaperf.results.warnings.anchoring"
local comparing = require "luaperf.results.warnings.comparing"
local core = require "luaperf.core"
local importing = require "luaperf.results.warnings.importing"
local json = require "luaperf.util.json"
local limits = require "luaperf.results.warnings.limits"
local measuring = require "luaperf.results.warnings.measuring"
local merging = require "luaperf.results.warnings.merging"
local profiling = require "luaperf.results.warnings.profiling"
local tables = require "luaperf.util.tables"
local versions = require "luaperf.results.warnings.versions"

local M = {}

---@class luaperf.Warning
---@field code string
---@field values table<string, string|number|boolean>

--- For each code, the function that makes a warning's words from its values.
---@alias luaperf.Wordings table<string, fun(values: table): string>

---@class luaperf.HasWarnings
---@field warnings string[]? In words.
---@field warning_codes luaperf.Warning[]? The same warnings. A file may lack this list.

---@type luaperf.Wordings
local WORDINGS =
  tables.merge(anchoring, comparing, importing, limits, measuring, merging, profiling, versions)

--- The code of a warning of which only the words are known, because a file stored nothing more.
local STORED_TEXT = "stored_text"

function WORDINGS.stored_text(values)
  return values.text
end

--- Raises if the code has no wording.
---@param code string
---@param values? table<string, string|number|boolean>
---@return luaperf.Warning
function M.new(code, values)
  assert(WORDINGS[code], code)
  return { code = code, values = json.object(values or {}) }
end

--- Returns the words of a warning.
---@param warning luaperf.Warning
---@return string
function M.text(warning)
  return WORDINGS[warning.code](warning.values)
end

--- A file may come from a later version with more codes, or be damaged.
---@param stored any
---@return boolean
local function can_be_worded(stored)
  local succeeded, words = pcall(M.text, stored)
  return succeeded and type(words) == "string" and type(stored.values) == "table" and pcall(core.json, stored)
end

--- Returns the warnings of an entry, or of a run's meta.
---@param holder luaperf.HasWarnings|luaperf.Entry|luaperf.Meta
---@return luaperf.Warning[]
function M.of(holder)
  local list = {}
  local codes = holder.warning_codes
  for i, words in ipairs(holder.warnings or {}) do
    local stored = type(codes) == "table" and codes[i]
    if stored and can_be_worded(stored) then
      list[i] = M.new(stored.code, stored.values)
    else
      list[i] = M.new(STORED_TEXT, { text = words })
    end
  end
  return list
end

--- Returns the fields in which an entry or a run's meta holds some warnings. One that is repeated is kept once.
---@param list luaperf.Warning[]
---@return luaperf.HasWarnings
function M.fields(list)
  local texts = {}
  local codes = {}
  local seen = {}
  for _, warning in ipairs(list) do
    local words = M.text(warning)
    if not seen[words] then
      seen[words] = true
      table.insert(texts, words)
      table.insert(codes, warning)
    end
  end
  if #texts == 0 then
    return { warnings = texts }
  end
  return { warnings = texts, warning_codes = codes }
end

return M
