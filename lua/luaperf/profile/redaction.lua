--- The rule for how much of a profile's source text an output may hold. docs/reference/source-text.md states it. It
--- runs in the tool.
---
--- A public source keeps its text, an unshared one keeps an excerpt, and a private one keeps nothing. Nor does
--- a source whose class is not known. The names of functions and chunks are text too, and the vocabulary
--- decides on those. No cost changes, and each function keeps its place.
local definitions = require "luaperf.profile.definitions"
local excerpts = require "luaperf.profile.excerpts"
local jit_reasons = require "luaperf.profile.jit_reasons"
local json = require "luaperf.util.json"
local profiles = require "luaperf.profile"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"
local vocabularies = require "luaperf.profile.vocabulary"

local M = {}

--- The rows that luaperf names itself. A program's name is that of its file.
local GIVEN_NAMES = { "^%(compiler%)$", "^%(kernel%)$", "^%(program [^/]*%)$" }

--- The rows that are named after the Lua function which they are under.
local NAMES_WITH_CALLER = { "^(%(C function in )(.*)(%))$", "^(%()(.*)( and inlined calls%))$" }

local REQUIRE = '^require "(.*)"$'

--- What may be shown of one profile.
---@class luaperf.Redaction
---@field data luaperf.ProfileData
---@field private vocabulary luaperf.Vocabulary
---@field private codes table<string, string> The code of each source that has one; see Vocabulary:add_source.
---@field private names table<string, string> The name to show for each source.
---@field private taken table<string, integer> How many sources wanted each name that is shown.
---@field private found table<string, table<string, luaperf.Definition[]>>
---@field private kinds table<string, luaperf.FunctionKind> For each source that is not Lua, the kind of its functions.
---@field private symbols table<string, true> The names of the native functions.
---@field private callers table<string, string>? The name to show for each name of a Lua function.
---@field private required table<string, true>? As called_in_the_open gives it.
---@field private texts table<string, string>? The text to show for each source.
local Redaction = {}
Redaction.__index = Redaction

---@param source string
---@return boolean
local function is_named_after_its_text(source)
  return source:find('^%[string "') ~= nil
end

---@param data luaperf.ProfileData
---@param source string
---@return luaperf.SourceClass?
local function class_of(data, source)
  local class = (data.source_classes or {})[source]
  return class or (is_named_after_its_text(source) and "unshared" or nil)
end

---@param data luaperf.ProfileData
---@param source string
---@return boolean
local function is_excerpt(data, source)
  return (data.source_faults or {})[source] == "blanked"
end

--- Only a file has a class or a text, apart from a chunk that is named after its text.
---@param data luaperf.ProfileData
---@param source string
---@return boolean
local function is_file(data, source)
  return not is_named_after_its_text(source) and (class_of(data, source) or data.sources[source]) ~= nil
end

--- Returns the names of all the sources that a profile mentions, sorted.
---@param data luaperf.ProfileData
---@return string[]
local function sources_of(data)
  local all = tables.merge(data.sources, data.source_faults or {}, data.source_classes or {})
  for _, fn in ipairs(data.functions) do
    all[fn.source] = true
  end
  return text.keys(all)
end

---@param data luaperf.ProfileData
---@return luaperf.Redaction
function M.new(data)
  local vocabulary = vocabularies.new()
  local redaction = { data = data, vocabulary = vocabulary, codes = {}, names = {}, taken = {}, found = {} }
  redaction.kinds = {}
  redaction.symbols = {}
  for _, fn in ipairs(data.functions) do
    if fn.kind ~= "lua" then
      redaction.kinds[fn.source] = fn.kind
    end
    if fn.kind == "native" then
      redaction.symbols[fn.name] = true
    end
  end
  setmetatable(redaction, Redaction)
  local sources = sources_of(data)
  for _, source in ipairs(sources) do
    local source_text = data.sources[source]
    if source_text and is_excerpt(data, source) then
      vocabulary:add_words(source_text)
    elseif source_text then
      redaction.codes[source] = vocabulary:add_source(source_text, class_of(data, source))
    end
    if is_file(data, source) then
      vocabulary:add_words(source)
    end
  end
  -- A hidden name is numbered, so the order in which they are asked for must be fixed.
  for _, source in ipairs(sources) do
    redaction:source_name(source)
  end
  return redaction
end

--- Returns the name to show for a source. No two sources get the same.
---@param source string
---@return string
function Redaction:source_name(source)
  if self.names[source] then
    return self.names[source]
  end
  local name = source
  local code = self.codes[source]
  if code and is_named_after_its_text(source) then
    name = vocabularies.string_chunk_name(code)
  elseif not (self.kinds[source] or is_file(self.data, source) or self.vocabulary:allows_chunk(source)) then
    name = "[chunk]"
  end
  local wanted = name
  while self.taken[name] do
    self.taken[wanted] = self.taken[wanted] + 1
    name = ("%s (%d)"):format(wanted, self.taken[wanted])
  end
  self.taken[name] = 1
  self.names[source] = name
  return name
end

---@private
---@param source string
---@return table<string, luaperf.Definition[]>
function Redaction:definitions_in(source)
  self.found[source] = self.found[source] or definitions.find(self.codes[source] or "")
  return self.found[source]
end

--- Returns the name to show for a Lua function of which only the name is known.
---@private
---@param name string
---@return string
function Redaction:caller_name(name)
  if not self.callers then
    self.callers = {}
    for _, fn in ipairs(self.data.functions) do
      if fn.kind == "lua" then
        local shown = self:function_name(fn)
        local other = self.callers[fn.name] or shown
        -- Two functions of one name may be shown with two names, and the caller may be either.
        self.callers[fn.name] = other == shown and shown or "(unnamed)"
      end
    end
  end
  return self.callers[name] or self.vocabulary:allows(name) and name or "(unnamed)"
end

--- Returns the names of the functions whose nearest Lua caller is not private in some stack, as a set.
---@param data luaperf.ProfileData
---@return table<string, true>
local function called_in_the_open(data)
  local names = {}
  for _, stack in ipairs(data.stacks) do
    local is_private = false
    for _, place in ipairs(stack.frames) do
      local fn = data.functions[place + 1]
      if fn.kind == "lua" then
        is_private = class_of(data, fn.source) == "private"
      elseif not is_private then
        names[fn.name] = true
      end
    end
  end
  return names
end

--- Returns the name to show for a row that luaperf has named, or nil for any other.
---@private
---@param name string
---@return string?
function Redaction:given_name(name)
  for _, pattern in ipairs(GIVEN_NAMES) do
    if name:find(pattern) then
      return name
    end
  end
  for _, pattern in ipairs(NAMES_WITH_CALLER) do
    local before, caller, after = name:match(pattern)
    if caller then
      return before .. self:caller_name(caller) .. after
    end
  end
  local module = name:match(REQUIRE)
  if not module then
    return nil
  end
  self.required = self.required or called_in_the_open(self.data)
  local is_shown = self.vocabulary:allows(module)
    or (vocabularies.is_module_name(module) and self.required[name])
  return is_shown and name or 'require "…"'
end

--- Returns the name to show for a function. A Lua function whose name may not be shown is named after the code
--- around its definition, if that may. A native function's name is from a binary, and not from source text.
--- A path has no names but those of fields, variables and files.
---@param fn { name: string, kind: string?, source: string, line: integer, last_line: integer? }
---@return string
function Redaction:function_name(fn)
  local data = self.data
  local kind = fn.kind or self.kinds[fn.source]
  local is_c = kind == "c" or fn.source == "[C]"
  -- Such a function is named after where it is stored, so a single word is the name of a global or a module.
  local is_stored = is_c or not (data.sources[fn.source] or class_of(data, fn.source) == "private")
  local given_name = is_c and fn.kind ~= "lua" and self:given_name(fn.name)
  if given_name then
    return given_name
  elseif kind == "native" or kind == "object" or self.symbols[fn.name] or self.vocabulary:allows(fn.name) then
    return fn.name
  elseif
    is_stored and (fn.name:find("^[A-Za-z_][A-Za-z0-9_]*$") or self.vocabulary:allows_field(fn.name))
  then
    return fn.name
  elseif is_c then
    return "(C function)"
  end
  local key = definitions.key(fn.line, fn.last_line or fn.line)
  return definitions.name(self:definitions_in(fn.source)[key] or {})
end

--- Returns a place that kept code from being compiled, with the names to show.
---@param place luaperf.JitPlace|luaperf.ExplainedPlace
---@return any place It has the same fields.
function Redaction:jit_place(place)
  local shown = tables.merge(place, { source = place.source ~= "" and self:source_name(place.source) or "" })
  if place.callee then
    shown.callee = self:function_name({ name = place.callee, source = "[C]", line = 0 })
    shown.reason = jit_reasons.with_callee(place.reason, place.callee, shown.callee)
  end
  return shown
end

--- Returns the functions and the lines that were sampled in each source.
---@param data luaperf.ProfileData
---@return table<string, { keys: table<string, true>, lines: table<integer, true> }>
local function sampled_parts(data)
  local parts = {}
  for _, source in ipairs(sources_of(data)) do
    parts[source] = { keys = {}, lines = {} }
  end
  for _, fn in ipairs(data.functions) do
    parts[fn.source].keys[definitions.key(fn.line, fn.last_line)] = true
  end
  for _, row in ipairs(data.lines) do
    parts[row.source].lines[row.line] = true
  end
  return parts
end

--- Returns the text to show for each source that has one, by the source's own name.
---@return table<string, string>
function Redaction:shown_texts()
  if self.texts then
    return self.texts
  end
  local sampled = sampled_parts(self.data)
  self.texts = {}
  for source, source_text in pairs(self.data.sources) do
    local class = class_of(self.data, source)
    if class == "public" or is_excerpt(self.data, source) then
      self.texts[source] = source_text
    elseif class == "unshared" and self.codes[source] then
      self.texts[source] = excerpts.of(self.codes[source], self:definitions_in(source), sampled[source])
    end
  end
  return self.texts
end

--- Returns warnings in which each source has the name to show.
---@param warnings string[]
---@return string[]
function Redaction:warnings(warnings)
  local hidden = {}
  for source, name in pairs(self.names) do
    if name ~= source then
      table.insert(hidden, source)
    end
  end
  -- One name may hold another.
  table.sort(hidden, function(a, b)
    return #a > #b
  end)
  local shown = {}
  for i, warning in ipairs(warnings) do
    for _, source in ipairs(hidden) do
      local pattern = " " .. source:gsub("[^A-Za-z0-9]", "%%%0") .. "%f[ ,\0]"
      warning = warning:gsub(pattern, " " .. self.names[source])
    end
    shown[i] = warning
  end
  return shown
end

--- Returns the fields of a profile that tell of its sources, as they may be shown.
---@return table
function Redaction:source_fields()
  local data = self.data
  local texts = self:shown_texts()
  local fields = { sources = json.object({}), source_faults = {}, source_classes = {}, defined_names = {} }
  for _, source in ipairs(sources_of(data)) do
    local name = self:source_name(source)
    local class = class_of(data, source)
    fields.sources[name] = texts[source]
    fields.source_classes[name] = class
    fields.source_faults[name] = (data.source_faults or {})[source]
    fields.defined_names[name] = (data.defined_names or {})[source]
    if data.sources[source] and not texts[source] then
      fields.source_faults[name] = "withheld"
    elseif class == "unshared" and self.codes[source] then
      fields.source_faults[name] = "blanked"
      fields.defined_names[name] = excerpts.defined_names(self:definitions_in(source))
    end
  end
  return fields
end

--- Returns a copy of a profile with only what the rule allows.
---@param data luaperf.ProfileData
---@return luaperf.ProfileData
function M.apply(data)
  if data.redacted then
    return data
  end
  local redaction = M.new(data)
  local shown = tables.merge(data, redaction:source_fields(), { redacted = true, functions = {}, lines = {} })
  for i, fn in ipairs(data.functions) do
    local names = { name = redaction:function_name(fn), source = redaction:source_name(fn.source) }
    shown.functions[i] = tables.merge(fn, names)
  end
  for i, row in ipairs(data.lines) do
    shown.lines[i] = tables.merge(row, { source = redaction:source_name(row.source) })
  end
  shown.jit = data.jit and {}
  for i, place in ipairs(data.jit or {}) do
    shown.jit[i] = redaction:jit_place(place)
  end
  shown.warnings = redaction:warnings(data.warnings)
  return profiles.drop_empty_maps(shown)
end

--- Returns a copy of a profile with no text at all, and with the names that the rule allows.
---@param data luaperf.ProfileData
---@return luaperf.ProfileData
function M.without_text(data)
  local shown = M.apply(data)
  local faults = tables.merge(shown.source_faults or {})
  for source in pairs(shown.sources) do
    faults[source] = "withheld"
  end
  local fields = { sources = json.object({}), source_faults = faults, defined_names = {} }
  return profiles.drop_empty_maps(tables.merge(shown, fields))
end

return M
