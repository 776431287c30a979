--- Labels the zones of `luaperf trace --calls`. A label has the names of a function and of its chunk, which
--- are source text, so it has only those that the vocabulary allows.
local core = require "luaperf.core"
local sources = require "luaperf.profile.sources"
local tokens = require "luaperf.profile.tokens"
local vocabularies = require "luaperf.profile.vocabulary"

local M = {}

--- It gets the name of a function. For a Lua function, it also gets what debug.getinfo gives as `source`,
--- `short_src` and `linedefined`.
---@alias luaperf.CallLabeler fun(name: string, chunk: string?, place: string?, line: integer?): string

---@type luaperf.CallLabeler
function M.whole(name, chunk, place, line)
  return chunk and ("%s (%s:%d)"):format(name, place, line) or name .. " [C]"
end

--- Adds a chunk's code to the vocabulary, and returns the name to show for the chunk.
---@param chunk string
---@param place string Lua's short name for it.
---@param vocabulary luaperf.Vocabulary
---@param access luaperf.SourceAccess
---@return string
local function add_chunk(chunk, place, vocabulary, access)
  local path = chunk:match("^@(.*)")
  local class = path and access:class_of(path)
  if class then
    vocabulary:add_words(path)
    vocabulary:add_source(sources.text_of(core.read_file(path, sources.MAX_BYTES) or ""), class)
    return place
  end
  local label = chunk:match("^[@=](.*)")
  local code = not label and vocabulary:add_source(tokens.with_plain_newlines(chunk), "unshared")
  if code then
    return vocabularies.string_chunk_name(code)
  end
  return (chunk == "=?" or vocabulary:allows_chunk(label or chunk)) and place or "[chunk]"
end

--- Returns a labeler for one script. It learns the words of each chunk at that chunk's first call.
---@param access luaperf.SourceAccess
---@return luaperf.CallLabeler
function M.redacting(access)
  local vocabulary = vocabularies.new()
  local files = {}
  -- A script may load any number of strings, so the collector may take what is known of those.
  local others = setmetatable({}, { __mode = "v" })
  return function(name, chunk, place, line)
    if not chunk then
      return M.whole(vocabulary:allows_field(name) and name or "function")
    end
    local known = chunk:find("^@") and files or others
    local added = known[chunk] or { place = add_chunk(chunk, assert(place), vocabulary, access) }
    known[chunk] = added
    return M.whole(vocabulary:allows(name) and name or "function", chunk, added.place, line)
  end
end

return M
