--- Tells whether a text is the code that a sampled function ran. It runs in the tool, and runs none of the code.
---
--- A text proves a function if it compiles to the function's digest. Only a Lua that compiles like the tool's gives
--- such digests. For any other, a text can only fit: it has the function's lines and words.
local core = require "luaperf.core"
local definitions = require "luaperf.profile.definitions"
local source = require "luaperf.agent.source"
local tokens = require "luaperf.profile.tokens"

local M = {}

local WORD = "[A-Za-z0-9_]+"

--- Each of the private fields is computed when it is first needed.
---@class luaperf.SourceText
---@field code string Its lines end in "\n".
---@field is_lua boolean Whether the tool's Lua can compile it.
---@field private digests table<integer, true>
---@field private release integer? That of the tool's Lua, if the text has digests.
---@field private closing_digests table<integer, true>? Those of the text as the mode heap runs a script.
---@field private found table<string, luaperf.Definition[]>?
---@field private words table<string, true>?
---@field private line_count integer?
local Text = {}
Text.__index = Text

--- Returns the text of a file as Lua reads it, with "\n" after each line.
---@param bytes string
---@return string
function M.code_of(bytes)
  local has_byte_order_mark = bytes:find("^[\xef-\xff]")
  return tokens.with_plain_newlines(has_byte_order_mark and core.file_text(bytes) or bytes)
end

---@param chunk function?
---@return table<integer, true> digests
---@return integer? release
local function digests_of(chunk)
  if not chunk then
    return {}
  end
  local digests, release = core.code_digests(chunk)
  return digests or {}, release
end

---@param bytes string
---@return luaperf.SourceText
function M.new(bytes)
  local code = M.code_of(bytes)
  local chunk = load(source.without_shebang(code), "=", "t")
  local digests, release = digests_of(chunk)
  return setmetatable({ code = code, is_lua = chunk ~= nil, digests = digests, release = release }, Text)
end

---@return table<string, luaperf.Definition[]>
function Text:definitions()
  self.found = self.found or definitions.find(self.code)
  return self.found
end

---@param fn luaperf.RecordedFunction
---@return boolean
function Text:proves(fn)
  if not fn.digest or not self.is_lua then
    return false
  elseif self.digests[fn.digest] then
    return true
  elseif fn.origin then
    return false
  end
  self.closing_digests = self.closing_digests
    or digests_of((load(source.CLOSE_AT_END .. source.without_shebang(self.code), "=", "t")))
  return self.closing_digests[fn.digest] == true
end

--- Returns how many functions of the text have the first and the last line of one.
---@param fn luaperf.RecordedFunction
---@return integer
function Text:count_like(fn)
  return fn.line == 0 and 1 or #(self:definitions()[definitions.key(fn.line, fn.last_line)] or {})
end

---@private
---@param fn luaperf.RecordedFunction
---@return boolean
function Text:has_words_of(fn)
  if not self.words then
    self.words = {}
    for word in self.code:gmatch(WORD) do
      self.words[word] = true
    end
  end
  local may_be_closing = fn.line == 0 and not fn.origin
  for word in (fn.words or ""):gmatch(WORD) do
    if not self.words[word] and not (may_be_closing and source.CLOSE_AT_END:find(word, 1, true)) then
      return false
    end
  end
  return true
end

--- Returns whether a function that the text does not prove may still be from it.
---@param fn luaperf.RecordedFunction
---@param last_sampled_line integer
---@return boolean
function Text:fits(fn, last_sampled_line)
  if fn.digest and fn.release and fn.release == self.release then
    return false
  end
  self.line_count = self.line_count or select(2, self.code:gsub("\n", ""))
  return last_sampled_line <= self.line_count and self:count_like(fn) > 0 and self:has_words_of(fn)
end

return M
