--- Aligned columns of text for a terminal.
local core = require "luaperf.core"
local text = require "luaperf.util.text"

local M = {}

M.COLUMNS = 100
M.GAP = 2

local COLOURS = { bold = 1, dim = 2, red = 31, green = 32, yellow = 33 }

---@alias luaperf.Style "bold"|"dim"|"red"|"green"|"yellow"
---@alias luaperf.Cell string|{ [1]: string, style: luaperf.Style? }

---@param words string
---@param style luaperf.Style?
---@param colour boolean?
---@return string
function M.paint(words, style, colour)
  return colour and style and words ~= "" and ("\27[%dm%s\27[0m"):format(COLOURS[style], words) or words
end

---@param cell luaperf.Cell
---@return string
local function content(cell)
  return text.printable(type(cell) == "table" and cell[1] or cell --[[@as string]])
end

--- A row of one cell is a heading or a remark, and sets no width.
---@param rows luaperf.Cell[][]
---@return integer[]
function M.widths(rows)
  local widths = {}
  for _, row in ipairs(rows) do
    for column, cell in ipairs(#row > 1 and row or {}) do
      widths[column] = math.max(widths[column] or 0, core.width(content(cell)))
    end
  end
  return widths
end

---@param rows luaperf.Cell[][] A row of one cell spans the line, and wraps.
---@param align string "l" or "r" for each column; the last letter goes for the rest.
---@param colour? boolean
---@return string
function M.render(rows, align, colour)
  local widths, lines = M.widths(rows), {}
  for _, row in ipairs(rows) do
    local parts = {}
    for column, cell in ipairs(row) do
      local words, style = content(cell), type(cell) == "table" and cell.style or nil
      if #row == 1 then
        parts[1] = M.paint(table.concat(text.wrap(words, M.COLUMNS), "\n"), style, colour)
      else
        local padding, painted = (" "):rep(widths[column] - core.width(words)), M.paint(words, style, colour)
        local right = align:sub(math.min(column, #align)):find("^r")
        parts[column] = right and padding .. painted or painted .. padding
      end
    end
    lines[#lines + 1] = table.concat(parts, (" "):rep(M.GAP)):match("^.*[^ ]") or ""
  end
  return table.concat(lines, "\n")
end

--- Adds a row that starts with a name. One that is wider than `limit` gets a line to itself.
---@param rows luaperf.Cell[][]
---@param name string
---@param cells luaperf.Cell[]
---@param limit integer
function M.add_row(rows, name, cells, limit)
  if core.width(text.printable(name)) > limit then
    rows[#rows + 1], name = { name }, ""
  end
  rows[#rows + 1] = { name, table.unpack(cells) }
end

---@param titles string[]
---@return luaperf.Cell[]
function M.heading(titles)
  local row = {}
  for i, title in ipairs(titles) do
    row[i] = { title, style = "bold" }
  end
  return row
end

local EIGHTHS = { [0] = "", "▏", "▎", "▍", "▌", "▋", "▊", "▉" }

--- Never empty.
---@param share number
---@param columns integer Of a full one.
---@return string
function M.bar(share, columns)
  local eighths = math.max(math.floor(share * columns * 8 + 0.5), 1)
  return ("█"):rep(eighths // 8) .. EIGHTHS[eighths % 8]
end

--- A wrapped paragraph with a hanging label, such as "warning:".
---@param label string
---@param words string
---@param style? luaperf.Style
---@param colour? boolean
---@return string
function M.note(label, words, style, colour)
  local indent = core.width(label) + 1
  local lines = text.wrap(words, M.COLUMNS - indent)
  return M.paint(label, style, colour) .. " " .. table.concat(lines, "\n" .. (" "):rep(indent))
end

--- Names that share a reason, said once: "cycles, instructions: no PMU".
---@param reasons table<string, string>
---@return string[]
function M.by_reason(reasons)
  local names, lines = {}, {}
  for _, name in ipairs(text.keys(reasons)) do
    local reason = reasons[name]
    names[reason] = names[reason] and names[reason] .. ", " .. name or name
  end
  for reason, list in pairs(names) do
    lines[#lines + 1] = list .. ": " .. reason
  end
  return text.sort(lines)
end

--- Whether to colour what is written to a descriptor.
---@param fd integer
---@return boolean
function M.colourful(fd)
  return core.terminal_columns(fd) ~= nil
    and (os.getenv("NO_COLOR") or "") == ""
    and os.getenv("TERM") ~= "dumb"
end

return M
