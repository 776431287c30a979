--- Decides how much source text a result discloses. Every output of a run, a bisection or a profile goes through here,
--- and so does all that a store keeps. profile/redaction.lua has the rule. It runs in the tool.
---
--- No result is changed: each function returns a copy if it must. A result that has no profile needs none of the
--- profiler's modules, so those are required only when they are used.
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"

local M = {}

--- The option `sources`. Without it, the rule holds.
---@alias luaperf.SourcesChoice "all"|"none"|nil

M.CHOICES = { "all", "none" }

--- Marks the copy of a profile that is to be written whole. A store applies the rule to any other.
local WHOLE = {}

--- These fields hold numbers, or the names that a spec gave.
local NOT_SOURCE_TEXT = tables.set({ "results", "counts", "summary", "params", "benchmark_name", "target" })

--- Lua cuts the name of a chunk in a message to fewer bytes than this.
local MAX_CHUNK_NAME_BYTES = 80

--- Returns a message without the source text that Lua puts in one: the start of a chunk that was given to
--- `load`, and the string at which a syntax error was found.
---@param message string
---@return string
function M.message(message)
  local start = message:find('[string "', 1, true)
  while start do
    -- The chunk's own text may look like the end of its name, so the last such end is taken.
    local name = message:sub(start, start + MAX_CHUNK_NAME_BYTES):match('^([^\n]*"%]):%d')
    if name then
      message = message:sub(1, start - 1) .. "[string]" .. message:sub(start + #name)
    end
    start = message:find('[string "', start + 1, true)
  end
  return (
    message
      :gsub("(:%d+: [^\n]- near )'[\"'].*", "%1a string")
      :gsub("(:%d+: [^\n]- near )'%[=*%[.*", "%1a string")
  )
end

---@param data luaperf.ProfileData
---@param choice luaperf.SourcesChoice
---@return luaperf.ProfileData
function M.profile(data, choice)
  if choice == "all" or getmetatable(data) == WHOLE then
    return setmetatable(tables.merge(data), WHOLE)
  end
  local redaction = require "luaperf.profile.redaction"
  return choice == "none" and redaction.without_text(data) or redaction.apply(data)
end

--- Returns the profile that a run keeps for one side of an explanation.
---@param entries luaperf.Entry[]
---@param explanation luaperf.Explanation
---@param side "base"|"head"
---@return luaperf.ProfileData?
local function profile_for(entries, explanation, side)
  for _, entry in ipairs(entries) do
    if entry.side == side and summary.case_key(entry) == summary.case_key(explanation) then
      return entry.profile
    end
  end
  return nil
end

---@param explanation luaperf.Explanation
---@param entries luaperf.Entry[] Their profiles tell the classes of the sources, if the explanation does not.
---@param choice luaperf.SourcesChoice
---@return luaperf.Explanation
local function disclosed_explanation(explanation, entries, choice)
  local shown = tables.merge(explanation)
  if not explanation.redacted then
    local base = profile_for(entries, explanation, "base")
    local head = profile_for(entries, explanation, "head")
    local fields = explanation.redaction
      or require("luaperf.results.explanation.redacted").of(explanation, base, head)
    shown.functions = fields.functions
    shown.jit = fields.jit
    shown.warnings = fields.warnings
    shown.redaction = nil
    shown.redacted = true
  end
  if choice == "none" then
    shown.functions = tables.copy(shown.functions)
    for _, fn in ipairs(shown.functions) do
      fn.hottest_text = nil
      fn.reached_from = fn.reached_from and { source = fn.reached_from.source, line = fn.reached_from.line }
    end
  end
  shown.error = shown.error and M.message(shown.error)
  return shown
end

--- Returns a part of a result as it may be shown.
---@param value any
---@param key any The key that it has in the part around it.
---@param entries luaperf.Entry[]
---@param choice luaperf.SourcesChoice
---@return any
local function disclosed(value, key, entries, choice)
  if type(value) == "string" and choice ~= "all" and not NOT_SOURCE_TEXT[key] then
    return M.message(value)
  elseif type(value) ~= "table" or NOT_SOURCE_TEXT[key] then
    return value
  elseif key == "profile" and value.functions then
    return M.profile(value, choice)
  end
  local copy = {}
  for inner_key, inner in pairs(value) do
    if key == "explanations" and math.type(inner_key) and choice ~= "all" then
      copy[inner_key] = disclosed_explanation(inner, entries, choice)
    else
      copy[inner_key] = disclosed(inner, inner_key, entries, choice)
    end
  end
  return setmetatable(copy, getmetatable(value))
end

--- Returns a run or a bisection as it may be shown.
---@param run table
---@param choice luaperf.SourcesChoice
---@return table
function M.run(run, choice)
  return disclosed(run, nil, run.benchmarks or {}, choice)
end

return M
