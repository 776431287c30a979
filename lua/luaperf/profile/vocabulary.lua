--- The words of the code that an output may show. It decides which names the output may have.
---
--- The name of a function or a chunk can be anything that the program had at hand: a key that it read from a
--- file, or the code that it gave to `load`. So a name is shown only if it is made of such words.
local core = require "luaperf.core"
local tokens = require "luaperf.profile.tokens"

local M = {}

local WORD = "[A-Za-z0-9_]+"
local PATH = "[A-Za-z0-9_./+@-]+"

--- The words in the names that Lua and luaperf give to functions and chunks, and Redis to its scripts.
local GIVEN_WORDS = [[
  C anonymous and by chunk collector command for function hook host in item iterator line luaperf main of or
  others passed repl returned searchers stdin stripped the to truncated unknown unnamed
  kernel other user_function user_script waits]]

local STANDARD_LIBRARY = [[
  assert collectgarbage dofile error getmetatable ipairs load loadfile next pairs pcall print rawequal rawget
  rawlen rawset require select setmetatable tonumber tostring type warn xpcall
  coroutine close create isyieldable resume running status wrap yield
  debug gethook getinfo getlocal getregistry getupvalue getuservalue sethook setlocal setupvalue setuservalue
  traceback upvalueid upvaluejoin
  io file flush input lines open output popen read seek setvbuf tmpfile write
  math abs acos asin atan ceil cos deg exp floor fmod frexp ldexp log max min modf rad random randomseed sin
  sqrt tan tointeger ult
  os clock date difftime execute exit getenv remove rename setlocale time tmpname
  package loadlib searchpath
  string byte char dump find format gmatch gsub len lower match pack packsize rep reverse sub unpack upper
  table concat insert move sort
  utf8 codepoint codes offset]]

local METAMETHODS = [[
  add band bnot bor bxor call close concat div eq gc idiv index le len lt mod mul newindex pairs pow shl shr
  sub tostring unm]]

local DIGEST_DIGITS = 6

---@class luaperf.Vocabulary
---@field private words table<string, true>
local Vocabulary = {}
Vocabulary.__index = Vocabulary

---@return luaperf.Vocabulary
function M.new()
  local vocabulary = setmetatable({ words = {} }, Vocabulary)
  vocabulary:add_words(GIVEN_WORDS)
  vocabulary:add_words(STANDARD_LIBRARY)
  vocabulary:add_words((METAMETHODS:gsub(WORD, "%0 __%0")))
  return vocabulary
end

---@param text string An output may show all of it.
function Vocabulary:add_words(text)
  local words = self.words
  for word in text:gmatch(WORD) do
    words[word] = true
  end
end

--- Adds the words of a source's code, and returns that code: all of a public text, and any other without its
--- strings and comments. A private text has none. Nor has one that is not Lua, whose strings cannot be found.
---@param text string Its lines end in "\n".
---@param class luaperf.SourceClass?
---@return string? code
function Vocabulary:add_source(text, class)
  local code
  if class == "public" then
    code = text
  elseif class ~= "private" and load(text:gsub("^#[^\n]*", ""), "=", "t") then
    code = tokens.blanked(text)
  end
  self:add_words(code or "")
  return code
end

--- Returns whether a name has only known words, and only the marks that join words in a name.
---@param name string
---@return boolean
function Vocabulary:allows(name)
  if name:find("[^A-Za-z0-9_.:/()[%] -]") then
    return false
  end
  for word in name:gmatch(WORD) do
    if not self.words[word] then
      return false
    end
  end
  return true
end

--- Does the same for a name such as `module.key` or `class:key`. The module or the class needs no known word,
--- and nor does a key of a C library, because neither is the program's data.
---@param name string
---@return boolean
function Vocabulary:allows_field(name)
  local holder, key = name:match("^([^(.:]+)[.:](.+)$")
  if not holder then
    return self:allows(name)
  end
  local is_in_c_library = key:find("^" .. WORD .. "$") and package.searchpath(holder, package.cpath or "")
  return self:allows(key) or type(is_in_c_library) == "string"
end

--- Does the same for the name of a chunk whose text is not at hand. A Lua file's name is always allowed, and so is the
--- place in nginx's configuration that a block of Lua is named after. The marks that set two sources apart tell nothing.
---@param name string
---@return boolean
function Vocabulary:allows_chunk(name)
  name = name:gsub(" #%x%x%x%x%x%x$", ""):gsub(" %(%d%d?%d?%)$", "")
  local is_file_name = name:find("^" .. PATH .. "%.lua$") ~= nil
  local is_in_nginx = name:find("^[a-z_]+_by_lua%(" .. PATH .. ":%d+%)$") ~= nil
  return is_file_name or is_in_nginx or self:allows(name:match('^%[string "(.*)"%]$') or name)
end

--- Returns whether a name has the form of a module's, which stands for the path of a file.
---@param name string
---@return boolean
function M.is_module_name(name)
  return name:find("^" .. PATH .. "$") ~= nil
end

--- Returns a name for a chunk that Lua names after its text. It is the same in every process, and depends on
--- none of the chunk's strings, comments or numbers.
---@param code string What `add_source` returned.
---@return string
function M.string_chunk_name(code)
  local digest = core.digest((code:gsub("%f[A-Za-z0-9_]%d[A-Za-z0-9_]*", "")))
  return ("[string #%s]"):format(digest:sub(-DIGEST_DIGITS))
end

return M
