--- Compares words as people type them, and finds the known word that a mistyped one was meant to be.
--- Both the agent and the tool use it.
local M = {}

--- Converts ASCII letters to lower case. string.lower would follow the host's locale.
---@param text string
---@return string
function M.lower(text)
  return (text:gsub("[A-Z]", function(letter)
    return string.char(letter:byte() + 32)
  end))
end

--- Returns the number of edits that turn one word into another. An edit inserts, deletes or replaces
--- a byte, or swaps two neighbours.
---@param a string
---@param b string
---@return integer
local function edit_distance(a, b)
  -- Place j of row i is the distance between the first i bytes of `a` and the first j of `b`.
  local two_above = {}
  local above = {}
  for j = 0, #b do
    above[j] = j
  end
  for i = 1, #a do
    local row = { [0] = i }
    for j = 1, #b do
      local replacements = a:byte(i) == b:byte(j) and 0 or 1
      row[j] = math.min(above[j] + 1, row[j - 1] + 1, above[j - 1] + replacements)
      local swapped = i > 1 and j > 1 and a:byte(i) == b:byte(j - 1) and a:byte(i - 1) == b:byte(j)
      if swapped then
        row[j] = math.min(row[j], two_above[j - 2] + 1)
      end
    end
    two_above = above
    above = row
  end
  return above[#b]
end

--- Returns how far a typed word is from a known one. A word that is part of the known one counts as
--- one or two edits, however much of it is left out.
---@param typed string
---@param known string
---@return number
local function typing_distance(typed, known)
  if #typed > 2 and known:find(typed, 1, true) then
    return 2 - #typed / #known
  end
  return edit_distance(typed, known)
end

--- Returns the end of a message about an unknown word, such as " (did you mean 'time'?)".
---@param word any
---@param known string[]
---@return string hint It is empty if `known` is.
function M.suggest(word, known)
  local typed = M.lower(tostring(word):sub(1, 80))
  local nearest
  local least = math.huge
  for _, candidate in ipairs(known) do
    local distance = typing_distance(typed, M.lower(candidate))
    if distance < least then
      nearest = candidate
      least = distance
    end
  end
  if not nearest then
    return ""
  elseif least <= #typed / 2 then
    return (" (did you mean '%s'?)"):format(nearest)
  end
  return (" (the nearest is '%s')"):format(nearest)
end

return M
