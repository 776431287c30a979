--- Counts the words of a buffer.
local M = {}

---@param buffer integer
---@return string[]
local function words_of(buffer)
  local words = {}
  for _, line in ipairs(vim.api.nvim_buf_get_lines(buffer, 0, -1, false)) do
    for word in line:gmatch("[%w_]+") do
      words[#words + 1] = word:lower()
    end
  end
  return words
end

--- This is the slow one. It searches a list for each word, where a set would take one step.
---@param words string[]
---@return string[]
local function distinct(words)
  local kept = {}
  for _, word in ipairs(words) do
    local place = 1
    while kept[place] and kept[place] ~= word do
      place = place + 1
    end
    kept[place] = word
  end
  return kept
end

---@param buffer integer
---@return string
function M.summary(buffer)
  local words = words_of(buffer)
  return ("%d words, %d different"):format(#words, #distinct(words))
end

return M
