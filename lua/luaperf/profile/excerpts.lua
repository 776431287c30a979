--- An excerpt is what an output holds of an unshared source: the sampled functions, without their strings and comments.
--- Every other line is empty, so each line keeps its number. Pure. It runs in the tool.
local core = require "luaperf.core"
local definitions = require "luaperf.profile.definitions"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"

local M = {}

--- A hash is this short so that it fits a great many names, and tells none of them.
local HASH_DIGITS = 4

--- Stands for code that is left out of a line.
local GAP = " --[[…]] "

--- Returns the lines of a source's text, in which each ends with a newline.
---@param code string
---@return string[]
function M.lines_of(code)
  local lines = {}
  for line in code:gmatch("([^\n]*)\n") do
    table.insert(lines, line)
  end
  return lines
end

--- The bytes of a function. Of one without a sample, they leave out its name and its `end`, which stay.
---@class luaperf.FunctionBody
---@field first integer
---@field last integer
---@field is_sampled boolean

--- Returns the bodies of all functions, each before those inside it.
---@param found table<string, luaperf.Definition[]>
---@param sampled_keys table<string, true>
---@return luaperf.FunctionBody[]
local function bodies_of(found, sampled_keys)
  local bodies = {}
  for key, candidates in pairs(found) do
    for _, definition in ipairs(candidates) do
      local body = { first = definition.parameters_at, last = definition.end_at - 1, is_sampled = false }
      if sampled_keys[key] then
        body = { first = definition.keyword_at, last = body.last + #"end", is_sampled = true }
      end
      table.insert(bodies, body)
    end
  end
  core.sort_by(bodies, "first")
  return bodies
end

--- Returns code in which GAP stands for each piece of a line that is in a function without a sample.
---@param code string
---@param bodies luaperf.FunctionBody[]
---@return string
local function without_unsampled(code, bodies)
  local parts = {}
  local position = 1
  local open = { { last = #code, is_sampled = true } }
  local function copy_through(last)
    local piece = code:sub(position, last)
    table.insert(parts, open[#open].is_sampled and piece or (piece:gsub("[^\n]+", GAP)))
    position = last + 1
  end
  local function close_before(byte)
    while #open > 0 and open[#open].last < byte do
      copy_through(open[#open].last)
      table.remove(open)
    end
  end
  for _, body in ipairs(bodies) do
    close_before(body.first)
    copy_through(body.first - 1)
    table.insert(open, body)
  end
  close_before(#code + 1)
  return table.concat(parts)
end

--- Returns the excerpt of a source. A main chunk is the whole file, so it gives only its sampled lines.
---@param code string The source without its strings and comments. It is valid Lua.
---@param found table<string, luaperf.Definition[]> Its definitions.
---@param sampled { keys: table<string, true>, lines: table<integer, true> } The functions and the lines.
---@return string
function M.of(code, found, sampled)
  local is_kept = tables.merge(sampled.lines)
  for key in pairs(sampled.keys) do
    if found[key] then
      local line, last_line = definitions.lines_of(key)
      for number = line, last_line do
        is_kept[number] = true
      end
    end
  end
  local lines = M.lines_of(without_unsampled(code, bodies_of(found, sampled.keys)))
  for number, line in ipairs(lines) do
    lines[number] = (is_kept[number] and line or "") .. "\n"
  end
  return table.concat(lines)
end

---@param line string
---@return boolean
local function is_whole(line)
  return line ~= "" and not line:find(GAP, 1, true)
end

--- Returns an excerpt with the lines of two, or nil if they are not of the same code.
---@param first string
---@param second string
---@return string?
function M.combine(first, second)
  local lines = M.lines_of(first)
  local others = M.lines_of(second)
  if #lines ~= #others then
    return nil
  end
  for number, other in ipairs(others) do
    local line = lines[number]
    if is_whole(line) and is_whole(other) and line ~= other then
      return nil
    elseif line == "" or is_whole(other) then
      lines[number] = other
    end
  end
  return table.concat(lines, "\n") .. "\n"
end

--- Returns the hash of the last word of a function's name.
---@param name string
---@return string
function M.hash_of(name)
  return core.digest(name:match("[A-Za-z0-9_]*$")):sub(-HASH_DIGITS)
end

--- Returns the hashes of the names that a source defines, with spaces between them. An excerpt alone cannot tell
--- a function that a version lacks from one that had no sample.
---@param found table<string, luaperf.Definition[]>
---@return string
function M.defined_names(found)
  local hashes = {}
  for _, candidates in pairs(found) do
    for _, definition in ipairs(candidates) do
      if not definition.anonymous then
        hashes[M.hash_of(definition.name)] = true
      end
    end
  end
  return table.concat(text.keys(hashes), " ")
end

return M
