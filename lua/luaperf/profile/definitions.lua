--- Finds the functions that a Lua source defines, and names each after the code around its definition.
---
--- Lua knows a function only by the lines on which it starts and ends, so those are the key of a definition.
--- A function that is not assigned to anything is anonymous, and gets a description in parentheses.
local tables = require "luaperf.util.tables"
local tokens = require "luaperf.profile.tokens"

local M = {}

---@class luaperf.Definition
---@field name string
---@field anonymous boolean
---@field keyword_at integer The byte at which its `function` starts.
---@field parameters_at integer That of the parenthesis before its parameters.
---@field end_at integer? That of its `end`.

--- A bracket or a block that has been opened, and not yet closed.
---@class luaperf.Opening
---@field word string The token that opened it.
---@field name string? The name of the table that it makes, or of the function that it calls.
---@field within string? The name of the innermost named function that it is, or is in.
---@field definition luaperf.Definition?
---@field line integer? The line on which Lua says that the definition starts.

local KEYWORDS = {}
for word in
  ([[and break do else elseif end false for function goto if in local nil not or repeat return then true
     until while]]):gmatch("[a-z]+")
do
  KEYWORDS[word] = true
end

local OPENS_BLOCK = tables.set({ "do", "if", "repeat", "[" })
local CLOSES = tables.set({ "end", "until", ")", "]", "}" })

--- Generated code may have endless names, and endless lists of them.
local MAX_NAME_BYTES = 120
local MAX_TOKENS_BACK = 64

local MAX_ALTERNATIVES = 3

---@param word string?
---@return boolean
local function is_name(word)
  return word ~= nil and word:find("^[A-Za-z_]") ~= nil and not KEYWORDS[word]
end

--- Returns the index of the "[" that the "]" at an index closes.
---@param words string[]
---@param last integer
---@return integer?
local function opening_bracket(words, last)
  local depth = 0
  for i = last, math.max(1, last - MAX_TOKENS_BACK), -1 do
    if words[i] == "]" then
      depth = depth + 1
    elseif words[i] == "[" then
      depth = depth - 1
    end
    if depth == 0 then
      return i
    end
  end
  return nil
end

--- Returns the index at which a path such as `a.b["c"]` starts, given the index at which it ends.
---@param words string[]
---@param last integer
---@return integer?
local function path_start(words, last)
  local first
  local i = last
  while last - i < MAX_TOKENS_BACK do
    local bracket = words[i] == "]" and opening_bracket(words, i)
    if bracket then
      first = bracket
      i = bracket - 1
    elseif not is_name(words[i]) then
      break
    elseif words[i - 1] == "." or words[i - 1] == ":" then
      first = i
      i = i - 2
    else
      return i
    end
  end
  return first
end

--- Returns the path that ends at an index, and the index at which it starts.
---@param words string[]
---@param last integer
---@return string? path
---@return integer first
local function path_ending_at(words, last)
  local has_attribute = words[last] == ">" and words[last - 2] == "<"
  if has_attribute then
    last = last - 3
  end
  local first = path_start(words, last)
  if not first then
    return nil, last
  end
  local path = table.concat(words, "", first, last):gsub("%[[\"']([A-Za-z_][A-Za-z0-9_]*)[\"']%]", ".%1")
  return (path:gsub("^%.", "")), first
end

--- Returns the name of the variable or the field that gets the value which starts at an index.
---@param words string[]
---@param index integer
---@param around luaperf.Opening
---@return string?
local function assigned_name(words, index, around)
  if words[index - 1] ~= "=" then
    return nil
  end
  local path, first = path_ending_at(words, index - 2)
  if around.word ~= "{" then
    -- In `a, b = function() end, 2`, the function goes to the first variable.
    while path and words[first - 1] == "," do
      path, first = path_ending_at(words, first - 2)
    end
  elseif path and around.name then
    local separator = path:find("^%[") and "" or "."
    path = around.name .. separator .. path
  end
  return path and path:sub(-MAX_NAME_BYTES)
end

--- Returns the name of the table whose "{" is at an index.
---@param words string[]
---@param index integer
---@param around luaperf.Opening
---@return string?
local function table_name(words, index, around)
  if words[index - 1] == "(" and words[index - 2] == "setmetatable" then
    return assigned_name(words, index - 2, around)
  end
  return assigned_name(words, index, around)
end

---@param words string[]
---@param index integer That of the keyword.
---@param around luaperf.Opening
---@return string
local function description(words, index, around)
  if around.word == "(" and around.name then
    return ("(passed to %s)"):format(around.name:sub(-MAX_NAME_BYTES))
  elseif around.word == "{" and around.name then
    return ("(item of %s)"):format(around.name)
  elseif words[index - 1] == "return" then
    return ("(returned by %s)"):format(around.within or "the chunk")
  elseif around.within then
    return ("(anonymous in %s)"):format(around.within)
  end
  return "(anonymous)"
end

--- Returns the opening for the keyword `function` at an index.
---@param all luaperf.Tokens
---@param index integer
---@param around luaperf.Opening
---@return luaperf.Opening
local function open_function(all, index, around)
  local words = all.words
  local parenthesis = index + 1
  while words[parenthesis] and words[parenthesis] ~= "(" and parenthesis - index < MAX_TOKENS_BACK do
    parenthesis = parenthesis + 1
  end
  local name
  -- Lua takes the line of the parenthesis, except in a statement such as `function M.f()`.
  local line = all.lines[parenthesis]
  if parenthesis == index + 1 then
    name = assigned_name(words, index, around)
  else
    name = table.concat(words, "", index + 1, parenthesis - 1):sub(-MAX_NAME_BYTES)
    if words[index - 1] ~= "local" then
      line = all.lines[index]
    end
  end
  return {
    word = "function",
    within = name or around.within,
    line = line or all.lines[index],
    definition = {
      name = name or description(words, index, around),
      anonymous = name == nil,
      keyword_at = all.positions[index],
      parameters_at = all.positions[parenthesis] or all.positions[index],
    },
  }
end

--- Returns the key under which `M.find` lists the functions that span some lines.
---@param line integer
---@param last_line integer
---@return string
function M.key(line, last_line)
  return ("%d-%d"):format(line, last_line)
end

--- Returns the two lines that a key was made of.
---@param key string
---@return integer line
---@return integer last_line
function M.lines_of(key)
  local line, last_line = key:match("^(%d+)-(%d+)$")
  return tonumber(line, 10), tonumber(last_line, 10)
end

--- Returns the name of a function. A name in the source is the best. Where the function was stored is better
--- than a description.
---@param candidates luaperf.Definition[] Those with the function's key.
---@param stored_name string?
---@return string
function M.name(candidates, stored_name)
  if #candidates == 1 and not candidates[1].anonymous then
    return candidates[1].name
  elseif stored_name then
    return stored_name
  elseif #candidates == 0 then
    return "(unnamed)"
  elseif #candidates > MAX_ALTERNATIVES then
    return ("(one of %d functions)"):format(#candidates)
  end
  local names = {}
  for i, candidate in ipairs(candidates) do
    names[i] = candidate.name
  end
  return table.concat(names, " or ")
end

--- Returns the definitions of a source by their keys. Functions that share both their lines share a key.
---@param code string Its lines end in "\n".
---@return table<string, luaperf.Definition[]>
function M.find(code)
  local all = tokens.split(code)
  local words = all.words
  local found = {}
  ---@type luaperf.Opening[]
  local open = { { word = "" } }
  for i, word in ipairs(words) do
    local around = open[#open]
    if word == "function" then
      table.insert(open, open_function(all, i, around))
    elseif word == "{" then
      table.insert(open, { word = word, within = around.within, name = table_name(words, i, around) })
    elseif word == "(" then
      table.insert(open, { word = word, within = around.within, name = (path_ending_at(words, i - 1)) })
    elseif OPENS_BLOCK[word] then
      table.insert(open, { word = word, within = around.within })
    elseif CLOSES[word] and #open > 1 then
      table.remove(open)
      if around.definition then
        around.definition.end_at = all.positions[i]
        local key = M.key(around.line, all.lines[i])
        found[key] = found[key] or {}
        table.insert(found[key], around.definition)
      end
    end
  end
  return found
end

return M
