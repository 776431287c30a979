--- The pieces of GitHub-flavoured Markdown that reports are made of.
local text = require "luaperf.util.text"

local M = {}

--- Markdown has no colours, so a verdict gets a coloured mark.
M.MARKS = { red = "🔴 ", green = "🟢 ", yellow = "🟡 " }

local WORD_JOINER = "&#8288;"

--- Returns text that stays text: it makes no markup, link, mention or extra cell.
---@param words string
---@return string
function M.escape(words)
  local one_line = words:gsub("[\r\n\t]+", " ")
  local escaped = text.printable(one_line):gsub("[\\`*_%[%]<>|~&$!#@]", "\\%0")
  -- GitHub finds mentions, issue numbers and URLs after it has undone backslashes. A word joiner stops it.
  escaped = escaped:gsub("[@#]", "%0" .. WORD_JOINER)
  escaped = escaped:gsub("://", WORD_JOINER .. "://")
  return escaped
end

---@param cells string[]
---@return string
local function table_line(cells)
  return "| " .. table.concat(cells, " | ") .. " |"
end

---@param rows string[][] The first has the titles.
---@param align string "l" or "r" for each column. The last letter also goes for the remaining columns.
---@return string
function M.render_table(rows, align)
  local lines = {}
  for i, row in ipairs(rows) do
    local cells = {}
    for column = 1, #rows[1] do
      cells[column] = M.escape(row[column] or "")
    end
    lines[i] = table_line(cells)
  end
  local rule = {}
  for column = 1, #rows[1] do
    local place = math.min(column, #align)
    rule[column] = align:sub(place, place) == "r" and "---:" or ":---"
  end
  table.insert(lines, 2, table_line(rule))
  return table.concat(lines, "\n")
end

--- Adds a list of remarks as a block, unless it is empty.
---@param blocks string[]
---@param list luaperf.Remark[]
function M.add_remarks(blocks, list)
  local lines = {}
  for i, remark in ipairs(list) do
    lines[i] = ("- **%s** %s"):format(remark.label, M.escape(remark.words))
  end
  if #lines > 0 then
    table.insert(blocks, table.concat(lines, "\n"))
  end
end

return M
