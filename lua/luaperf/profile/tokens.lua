--- Splits Lua source into tokens, and leaves out comments. Any text is accepted, also one that is not Lua.
local M = {}

--- A token is known by its index in all the lists.
---@class luaperf.Tokens
---@field words string[] Each token's text. A string keeps its quotes, and a long string is "[[]]".
---@field lines integer[] The line on which each token starts.
---@field positions integer[] The byte at which each token starts.

local NEWLINE = ("\n"):byte()

--- Every string and every comment starts with one of these characters.
local MAY_START_TEXT = "[\"'%[%-]"

--- Returns the position after a long bracket that opens at a position, or nil if none opens there.
---@param code string
---@param start integer
---@return integer?
local function after_long_bracket(code, start)
  local level = code:match("^%[(=*)%[", start)
  if not level then
    return nil
  end
  local _, last = code:find("]" .. level .. "]", start, true)
  return (last or #code) + 1
end

--- Returns the position after the string whose opening quote is at a position.
---@param code string
---@param start integer
---@return integer
local function after_quoted(code, start)
  local quote = code:sub(start, start)
  local position = start + 1
  while true do
    local found = code:find("[\\" .. quote .. "]", position)
    if not found then
      return #code + 1
    elseif code:sub(found, found) == quote then
      return found + 1
    end
    position = found + 2
  end
end

--- Reads the token or the comment that starts at a position.
---@param code string
---@param start integer
---@return string? word Nil for a comment.
---@return integer after
local function read(code, start)
  local word = code:match("^[A-Za-z0-9_]+", start) or code:match("^[=~<>]=", start)
  if word then
    return word, start + #word
  elseif code:find("^%-%-", start) then
    return nil, after_long_bracket(code, start + 2) or code:find("\n", start, true) or #code + 1
  elseif code:find("^[\"']", start) then
    local after = after_quoted(code, start)
    return code:sub(start, after - 1), after
  end
  local after = after_long_bracket(code, start)
  if after then
    return "[[]]", after
  end
  word = code:match("^%.+", start) or code:match("^:+", start) or code:sub(start, start)
  return word, start + #word
end

---@param code string Its lines end in "\n". A first line that starts with "#" is skipped, as Lua skips it.
---@return luaperf.Tokens
function M.split(code)
  local words = {}
  local lines = {}
  local positions = {}
  local line = 1
  local line_end = code:find("\n", 1, true) or math.maxinteger
  local position = #(code:match("^#[^\n]*") or "") + 1
  while true do
    local start = code:find("[^ \t\n\v\f]", position)
    if not start then
      return { words = words, lines = lines, positions = positions }
    end
    while line_end < start do
      line = line + 1
      line_end = code:find("\n", line_end + 1, true) or math.maxinteger
    end
    local word, after = read(code, start)
    if word then
      table.insert(words, word)
      table.insert(lines, line)
      table.insert(positions, start)
    end
    position = after
  end
end

--- Returns Lua code without its comments, and with "…" for each string. Every line keeps its number.
---@param code string Its lines end in "\n". A first line that starts with "#" counts as a comment.
---@return string
function M.blanked(code)
  local parts = {}
  local position = #(code:match("^#[^\n]*") or "") + 1
  local start = code:find(MAY_START_TEXT, position)
  while start do
    local word, after = read(code, start)
    local is_kept = word == "[" or word == "-"
    local stand_in = word and '"…"' or " "
    table.insert(parts, code:sub(position, start - 1))
    table.insert(parts, is_kept and word or stand_in .. code:sub(start, after - 1):gsub("[^\n]+", ""))
    position = after
    start = code:find(MAY_START_TEXT, position)
  end
  table.insert(parts, code:sub(position))
  return (table.concat(parts):gsub("%f[ \t][ \t]+\n", "\n"))
end

--- Returns a text in which each line ends in "\n", with the line numbers that Lua gives it.
---@param code string
---@return string
function M.with_plain_newlines(code)
  local plain = code
  if code:find("\r", 1, true) then
    -- Lua counts "\r\n" and "\n\r" as one line break, and "\r" alone as one too.
    plain = code:gsub("[\r\n]+", function(breaks)
      local count = 0
      local i = 1
      while i <= #breaks do
        local is_pair = i < #breaks and breaks:byte(i) ~= breaks:byte(i + 1)
        count = count + 1
        i = i + (is_pair and 2 or 1)
      end
      return ("\n"):rep(count)
    end)
  end
  if plain:byte(-1) ~= NEWLINE then
    return plain .. "\n"
  end
  return plain
end

return M
