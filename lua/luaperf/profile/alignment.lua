--- Finds where the lines of one version of a file are in another, and how alike two pieces of code are. Pure. It runs
--- in the tool.
---
--- A line that occurs once in each version is taken to be the same line, wherever it has moved. Equal
--- neighbours of such lines follow them. Indentation is ignored.
local tables = require "luaperf.util.tables"

local M = {}

--- An item that is left over is compared with at most this many others.
local MAX_CANDIDATES = 300

--- Returns the lines of a text without their indentation, numbered as Lua numbers them.
---@param text string
---@return string[]
function M.lines(text)
  local lines = {}
  local unix_text = text:gsub("\r\n?", "\n")
  for line in (unix_text .. "\n"):gmatch("[ \t]*([^\n]*)\n") do
    table.insert(lines, line)
  end
  return lines
end

--- Returns the number of each line by its text, or false for a text that occurs more than once.
---@param lines string[]
---@return table<string, integer|false>
local function unique_lines(lines)
  local numbers = {}
  for number, line in ipairs(lines) do
    numbers[line] = numbers[line] == nil and number
  end
  return numbers
end

--- Pairs the lines that two versions have in common.
---@param base string[]
---@param head string[]
---@return table<integer, integer> to_head The number in head of each line of base that is still there.
---@return table<integer, integer> to_base The reverse.
function M.align(base, head)
  local to_head = {}
  local to_base = {}
  local function pair_if_equal(base_number, head_number)
    local both_free = not to_head[base_number] and not to_base[head_number]
    if both_free and base[base_number] and base[base_number] == head[head_number] then
      to_head[base_number] = head_number
      to_base[head_number] = base_number
    end
  end

  local in_head = unique_lines(head)
  for line, number in pairs(unique_lines(base)) do
    if number and in_head[line] and line:find("%w") and line ~= "end" then
      pair_if_equal(number, in_head[line])
    end
  end
  -- A function's first line belongs with the lines below it, so the pass upwards comes first.
  for number = #base, 2, -1 do
    if to_head[number] then
      pair_if_equal(number - 1, to_head[number] - 1)
    end
  end
  pair_if_equal(1, 1)
  for number = 1, #base - 1 do
    if to_head[number] then
      pair_if_equal(number + 1, to_head[number] + 1)
    end
  end
  return to_head, to_base
end

--- A piece of code as the set of its pairs of consecutive words.
---@class luaperf.Fingerprint
---@field pairs table<string, true>
---@field size integer

---@param code string
---@return luaperf.Fingerprint
function M.fingerprint(code)
  local fingerprint = { pairs = {}, size = 0 }
  local previous = ""
  for word in code:gmatch("[A-Za-z0-9_]+") do
    local pair = previous .. " " .. word
    if not fingerprint.pairs[pair] then
      fingerprint.pairs[pair] = true
      fingerprint.size = fingerprint.size + 1
    end
    previous = word
  end
  return fingerprint
end

--- Returns Dice's coefficient: 1 for the same code, and 0 for code with nothing in common.
---@param a luaperf.Fingerprint
---@param b luaperf.Fingerprint
---@return number
function M.similarity(a, b)
  local shared = 0
  for pair in pairs(a.pairs) do
    if b.pairs[pair] then
      shared = shared + 1
    end
  end
  return 2 * shared / math.max(a.size + b.size, 1)
end

--- Pairs the items of two lists, those with the highest scores first. A pair without a score is not made.
---@generic T
---@param base T[]
---@param head T[]
---@param score_of fun(base_item: T, head_item: T): number?
---@return table<T, T> partners The item of head that goes with each of base.
function M.best_pairs(base, head, score_of)
  local candidates = {}
  for i = 1, math.min(#base, MAX_CANDIDATES) do
    for j = 1, math.min(#head, MAX_CANDIDATES) do
      local score = score_of(base[i], head[j])
      if score then
        table.insert(candidates, { base = base[i], head = head[j], score = score })
      end
    end
  end
  local best_first = tables.ranked(candidates, function(candidate)
    return candidate.score
  end)
  local partners = {}
  local is_taken = {}
  for _, candidate in ipairs(best_first) do
    if not partners[candidate.base] and not is_taken[candidate.head] then
      partners[candidate.base] = candidate.head
      is_taken[candidate.head] = true
    end
  end
  return partners
end

return M
