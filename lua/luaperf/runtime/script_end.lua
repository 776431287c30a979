--- Changes the text of a script so that it tells the agent when its main chunk ends, while that still has its local
--- variables. It is for the mode heap on a Lua without <close>. Pure. It runs in the tool.
local source = require "luaperf.agent.source"
local source_texts = require "luaperf.profile.source_texts"
local tables = require "luaperf.util.tables"
local tokens = require "luaperf.profile.tokens"

local M = {}

local DECLARATION = "local luaperf_end = debug.getregistry()['luaperf.main_chunk']; "

local OPENS_BLOCK = tables.set({ "do", "function", "if", "repeat" })
local CLOSES_BLOCK = tables.set({ "end", "until" })
local FOLLOWS_RETURN = tables.set({ ";", "else", "elseif", "end", "until" })

--- Returns a script's code with a call of the agent at its end and in each `return` of its main chunk. No line moves.
---@param bytes string
---@return string
function M.marked(bytes)
  local code = source.without_shebang(source_texts.code_of(bytes))
  local found = tokens.split(code)
  local parts = { DECLARATION }
  local copied = 0
  local function insert(position, text)
    table.insert(parts, code:sub(copied + 1, position - 1))
    table.insert(parts, text)
    copied = position - 1
  end

  -- For each open block, whether it is inside a function.
  local is_in_function = {}
  local return_depth
  for i, word in ipairs(found.words) do
    local depth = #is_in_function
    if depth == return_depth and FOLLOWS_RETURN[word] then
      insert(found.positions[i], ") return end ")
      return_depth = nil
    end
    if word == "return" and not is_in_function[depth] then
      insert(found.positions[i], "do luaperf_end(")
      copied = copied + #word
      return_depth = depth
    elseif OPENS_BLOCK[word] then
      is_in_function[depth + 1] = word == "function" or is_in_function[depth] == true
    elseif CLOSES_BLOCK[word] then
      is_in_function[depth] = nil
    end
  end
  local ending = return_depth and ") return end" or " do luaperf_end() end"
  local last = found.words[#found.words]
  -- The last line may end in a comment, and the length of a long string is not known.
  local is_length_known = last and last ~= "[[]]"
  insert(is_length_known and found.positions[#found.words] + #last or #code + 1, ending)
  return table.concat(parts) .. code:sub(copied + 1)
end

return M
