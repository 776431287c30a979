--- Lays out text for a terminal: aligned columns, bars, notes and colour.
local cleanup = require "luaperf.util.cleanup"
local core = require "luaperf.core"
local text = require "luaperf.util.text"

local M = {}

--- Text for a pipe or a file is laid out for this width.
local DEFAULT_COLUMNS = 100

--- A narrower terminal gets this width, and wraps the lines itself.
local LEAST_COLUMNS = 60

--- The width that M.with_columns has set.
local current_columns = DEFAULT_COLUMNS

--- This many spaces separate two columns.
M.GAP = 2

local ANSI_CODES = { bold = 1, dim = 2, red = 31, green = 32, yellow = 33 }

---@alias luaperf.Style "bold"|"dim"|"red"|"green"|"yellow"
---@alias luaperf.Cell string|{ [1]: string, style: luaperf.Style? }

--- Returns the width that text is being laid out for.
---@return integer
function M.columns()
  return current_columns
end

--- Returns the words in a style, or unchanged if `colour` is off.
---@param words string
---@param style luaperf.Style?
---@param colour boolean?
---@return string
function M.paint(words, style, colour)
  if not colour or not style or words == "" then
    return words
  end
  return ("\27[%dm%s\27[0m"):format(ANSI_CODES[style], words)
end

---@param cell luaperf.Cell
---@return string words They are safe to print.
---@return luaperf.Style? style
local function unpack_cell(cell)
  if type(cell) == "table" then
    return text.printable(cell[1]), cell.style
  end
  return text.printable(cell), nil
end

--- Returns the width of each column. A row of one cell is a heading or a remark, and sets no width.
---@param rows luaperf.Cell[][]
---@return integer[]
function M.widths(rows)
  local widths = {}
  for _, row in ipairs(rows) do
    if #row > 1 then
      for column, cell in ipairs(row) do
        widths[column] = math.max(widths[column] or 0, M.width(cell))
      end
    end
  end
  return widths
end

--- Returns the width of a cell on the screen.
---@param cell luaperf.Cell
---@return integer
function M.width(cell)
  return core.width((unpack_cell(cell)))
end

--- Returns whether columns of these widths fit on a line.
---@param widths integer[]
---@return boolean
function M.fits(widths)
  local total = -M.GAP
  for _, width in ipairs(widths) do
    total = total + width + M.GAP
  end
  return total <= current_columns
end

---@param row luaperf.Cell[]
---@param widths integer[]
---@param align string
---@param colour boolean?
---@return string
local function render_row(row, widths, align, colour)
  if #row == 1 then
    local words, style = unpack_cell(row[1])
    return M.paint(table.concat(text.wrap(words, current_columns), "\n"), style, colour)
  end
  local parts = {}
  for column, cell in ipairs(row) do
    local words, style = unpack_cell(cell)
    local padding = (" "):rep(widths[column] - core.width(words))
    local painted = M.paint(words, style, colour)
    local letter = math.min(column, #align)
    if align:sub(letter, letter) == "r" then
      parts[column] = padding .. painted
    else
      parts[column] = painted .. padding
    end
  end
  return table.concat(parts, (" "):rep(M.GAP))
end

--- Returns the rows as aligned lines, with no trailing spaces and no last newline.
---@param rows luaperf.Cell[][] A row of one cell spans the line, and wraps.
---@param align string Has "l" or "r" for each column. Its last letter applies to the remaining columns.
---@param colour? boolean
---@return string
function M.render(rows, align, colour)
  local widths = M.widths(rows)
  local lines = {}
  for i, row in ipairs(rows) do
    lines[i] = render_row(row, widths, align, colour):match("^.*[^ ]") or ""
  end
  return table.concat(lines, "\n")
end

--- Adds a row that starts with a name. A name that is wider than `limit` gets a line to itself.
---@param rows luaperf.Cell[][]
---@param name string
---@param cells luaperf.Cell[]
---@param limit integer
function M.add_row(rows, name, cells, limit)
  if core.width(text.printable(name)) > limit then
    table.insert(rows, { name })
    name = ""
  end
  table.insert(rows, { name, table.unpack(cells) })
end

--- Adds a row whose last cell is wrapped. Its further lines go on rows whose other cells are empty.
---@param rows luaperf.Cell[][]
---@param cells string[] The cells before the last.
---@param words string The last cell.
---@param columns integer The width at which it wraps.
function M.add_wrapped_row(rows, cells, words, columns)
  for i, line in ipairs(text.wrap(words, columns)) do
    local row = {}
    for column, cell in ipairs(cells) do
      row[column] = i == 1 and cell or ""
    end
    table.insert(row, line)
    table.insert(rows, row)
  end
end

--- Returns a row of bold titles.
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

--- Returns a horizontal bar. Even a share of 0 gives a thin one.
---@param share number
---@param columns integer The width of the bar for a share of 1.
---@return string
function M.bar(share, columns)
  local eighths = math.max(math.floor(share * columns * 8 + 0.5), 1)
  return ("█"):rep(eighths // 8) .. EIGHTHS[eighths % 8]
end

--- Returns a wrapped paragraph that is indented past a label, such as "warning:".
---@param label string
---@param words string
---@param style? luaperf.Style The style of the label.
---@param colour? boolean
---@return string
function M.note(label, words, style, colour)
  local indent = core.width(label) + 1
  local lines = text.wrap(words, current_columns - indent)
  return M.paint(label, style, colour) .. " " .. table.concat(lines, "\n" .. (" "):rep(indent))
end

--- Returns a sorted line for each distinct reason, with the names that share it, such as
--- "cycles, instructions: no PMU".
---@param reasons table<string, string> The reason for each name.
---@return string[]
function M.by_reason(reasons)
  local names_by_reason = {}
  for _, name in ipairs(text.keys(reasons)) do
    local reason = reasons[name]
    names_by_reason[reason] = names_by_reason[reason] or {}
    table.insert(names_by_reason[reason], name)
  end
  local lines = {}
  for reason, names in pairs(names_by_reason) do
    table.insert(lines, table.concat(names, ", ") .. ": " .. reason)
  end
  return text.sort(lines)
end

--- Returns whether text that is written to a descriptor should have colour.
---@param fd integer
---@return boolean
function M.colourful(fd)
  local is_terminal = core.terminal_columns(fd) ~= nil
  local turned_off = (os.getenv("NO_COLOR") or "") ~= "" or os.getenv("TERM") == "dumb"
  return is_terminal and not turned_off
end

--- Calls a function, and returns its result. Meanwhile text is laid out for a width.
---@generic T
---@param columns integer
---@param render fun(): T
---@return T
function M.with_columns(columns, render)
  local outer_columns = current_columns
  local _ <close> = cleanup.on_close(function()
    current_columns = outer_columns
  end)
  current_columns = columns
  return render()
end

--- Calls a function that renders text for a descriptor, with that descriptor's width and colour. Returns its result.
---@generic T
---@param fd integer? Nil stands for a file.
---@param render fun(colour: boolean): T
---@return T
function M.render_for(fd, render)
  local width = fd and core.terminal_columns(fd)
  return M.with_columns(width and math.max(width, LEAST_COLUMNS) or DEFAULT_COLUMNS, function()
    return render(fd ~= nil and M.colourful(fd))
  end)
end

return M
