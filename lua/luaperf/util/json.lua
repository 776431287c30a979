--- Reads JSON, with lua-cjson. JSON is written by core.json.
local M = {}

--- This is less than core.json can write, so that what was read can be put in a table and written again.
local MAX_DEPTH = 90

--- The decoder, and how 0.5 was written in the locale in which it was made.
local decode, decoder_locale

--- Returns a decoder of luaperf's own. The shared one will not do, because the host program may change its
--- settings, and because cjson remembers the decimal point of the locale in which it was made.
---@return fun(json: string): any
function M.decoder()
  local locale = ("%.1f"):format(0.5)
  if locale ~= decoder_locale then
    local cjson = require("cjson").new()
    cjson.decode_max_depth(MAX_DEPTH)
    decode = cjson.decode
    decoder_locale = locale
  end
  return decode
end

--- Returns the value of a JSON text, in which every number is a float. Raises if the text is not valid.
---@param json string
---@return any
function M.decode(json)
  local valid, value = pcall(M.decoder(), json)
  if not valid then
    error(value, 0)
  end
  return value
end

--- cjson decodes only whole strings. An object in a longer text is decoded from a piece of this many bytes,
--- and then from larger ones, so that the cost goes by the object's size and not by the text's.
local FIRST_PIECE = 512

--- A fault this near the end of a piece may only be a word that the end cut in two.
local LONGEST_WORD = 32

--- Decodes an object that something else follows. cjson stops where that starts, unless it is a string with
--- a fault: then it stops inside the string, which may have braces of its own.
---@param text string What cjson read before it stopped.
---@return table? object
---@return integer length
local function decode_before_rest(text)
  for _, pattern in ipairs({ "^.*}", '^(.*})[ \t\r\n]*"' }) do
    local candidate = text:match(pattern) or ""
    local valid, object = pcall(M.decode, candidate)
    if valid then
      return object, #candidate
    end
  end
  return nil, 0
end

--- Decodes the object that starts at a position in a text. Anything may follow it.
---@param text string
---@param start integer The position of the opening brace.
---@return table? object Nil if it is not valid.
---@return integer position That of the closing brace, or else that of the fault.
---@return string? fault What is wrong there.
function M.decode_object_at(text, start)
  local size = FIRST_PIECE
  while true do
    local piece = text:sub(start, start + size - 1)
    local valid, result = pcall(M.decode, piece)
    if valid then
      return result, start + #piece:match("^.*}") - 1
    end
    local fault, digits = result:match("^(.*) at character ([0-9]+)$")
    local offset = tonumber(digits) or 1
    if result:find("^Expected the end") then
      local object, length = decode_before_rest(piece:sub(1, offset - 1))
      if object then
        return object, start + length - 1
      end
    end
    if #piece < size or offset < size - LONGEST_WORD then
      return nil, start + offset - 1, fault or result
    end
    size = size * 16
  end
end

local OBJECT = { __jsonobject = true }

--- Makes core.json write a table as `{}` when it is empty, rather than as `[]`.
---@generic T: table
---@param map T
---@return T map
function M.object(map)
  return setmetatable(map, OBJECT)
end

return M
