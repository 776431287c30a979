--- A warning is a code and some values. Programs decide by the code, and words.lua has the words of each.
--- Whether to warn is for each feature to decide.
---
--- An entry or a run's meta holds its warnings in two lists of the same order: `warning_codes` has the
--- codes and values, and `warnings` has the words. A profile and a trace's summary hold only the words.
local core = require "luaperf.core"
local json = require "luaperf.util.json"
local number = require "luaperf.util.number"
local text = require "luaperf.util.text"
local WORDS = require "luaperf.util.warnings.words"

local M = {}

---@class luaperf.Warning
---@field code string
---@field values table<string, string|number|boolean>

---@class luaperf.HasWarnings
---@field warnings string[]? In words.
---@field warning_codes luaperf.Warning[]? The same warnings. A file may lack this list.

--- The forms in which the words can show a value.
---@type table<string, fun(value: any): string>
local FORMS = { [""] = tostring, percent = number.percent, grouped = number.whole }

function FORMS.whole(value)
  return ("%.0f"):format(value)
end

function FORMS.time(ns)
  return number.quantity(ns, "ns")
end

function FORMS.bytes(count)
  return number.quantity(count, "bytes")
end

--- The share is rounded down to a tenth, so that cases which met the same load get the same words.
function FORMS.tenths(share)
  return number.percent(math.floor(share * 10) / 10)
end

function FORMS.commit(hash)
  return hash:sub(1, 10)
end

--- Raises if the code has no words.
---@param code string
---@param values? table<string, string|number|boolean>
---@return luaperf.Warning
function M.new(code, values)
  assert(WORDS[code], code)
  return { code = code, values = json.object(values or {}) }
end

---@param warning luaperf.Warning
---@return string words
---@return boolean is_whole The warning has every value that the words show.
local function fill_in(warning)
  local words = WORDS[warning.code]
  if type(words) == "function" then
    words = words(warning.values)
  end
  local is_whole = true
  local filled = words:gsub("{([a-z_]+):?([a-z]*)}", function(name, form)
    is_whole = is_whole and warning.values[name] ~= nil
    return FORMS[form](warning.values[name])
  end)
  return filled, is_whole
end

--- Returns the words of a warning.
---@param warning luaperf.Warning
---@return string
function M.text(warning)
  return (fill_in(warning))
end

--- Returns the words of each warning.
---@param list luaperf.Warning[]
---@return string[]
function M.texts(list)
  local texts = {}
  for i, warning in ipairs(list) do
    texts[i] = M.text(warning)
  end
  return texts
end

--- Returns the words of a warning without the names of sources, if it lists any.
---@param words string
---@return string
function M.without_sources(words)
  return words:match("^(.-text and names are missing where the source [^:]*):") or words
end

--- A file may come from a later version with more codes, or be damaged.
---@param stored any
---@return boolean
local function can_be_worded(stored)
  local succeeded, _, is_whole = pcall(fill_in, stored)
  return succeeded and is_whole and type(stored.values) == "table" and pcall(core.json, stored)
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
      list[i] = M.new("stored_text", { text = words })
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

--- Works like M.fields, but sorts by the words, so that the order in which runs were pooled does not show.
---@param list luaperf.Warning[]
---@return luaperf.HasWarnings
function M.sorted_fields(list)
  local by_words = {}
  for _, warning in ipairs(list) do
    local words = M.text(warning)
    by_words[words] = by_words[words] or warning
  end
  return M.fields(text.values(by_words))
end

return M
