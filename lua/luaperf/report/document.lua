--- A report for people, which is built block by block as text for a terminal or as GitHub-flavoured Markdown.
--- Whatever it is given stays text: it moves no cursor, and makes no markup, link, mention or extra cell.
local grid = require "luaperf.util.grid"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"

local M = {}

---@class luaperf.Remark
---@field label string Such as "note:", "warning:" or "error:".
---@field words string

--- Any other label is dim.
local LABEL_STYLES = {
  ["growth:"] = "bold",
  ["anchor:"] = "bold",
  ["warning:"] = "yellow",
  ["undecided:"] = "yellow",
  ["error:"] = "red",
  ["regression:"] = "red",
  ["not judged:"] = "red",
}

--- Markdown has no colours, so a cell gets a coloured mark.
local MARKS = { red = "🔴 ", green = "🟢 ", yellow = "🟡 " }

local WORD_JOINER = "&#8288;"

--- The room for names shrinks by this step until a terminal's table fits, but not below the narrowest.
local NAME_STEP = 4
local NARROWEST_NAME = 8

---@class luaperf.Document
---@field is_markdown boolean
---@field colour boolean?
---@field package blocks string[]
local Document = {}
Document.__index = Document

---@param words string
---@return string
local function escape(words)
  local one_line = words:gsub("[\r\n\t]+", " ")
  local escaped = text.printable(one_line):gsub("[\\`*_%[%]<>|~&$!#@]", "\\%0")
  -- GitHub finds mentions, issue numbers and URLs after it has undone backslashes. A word joiner stops it.
  escaped = escaped:gsub("[@#]", "%0" .. WORD_JOINER)
  escaped = escaped:gsub("://", WORD_JOINER .. "://")
  return escaped
end

--- Adds lines as a block, unless there are none.
---@param self luaperf.Document
---@param lines string[]
local function add_lines(self, lines)
  if #lines > 0 then
    table.insert(self.blocks, table.concat(lines, "\n"))
  end
end

---@param words string
---@param command string Markdown is read away from the command that wrote it, so it names that.
function Document:title(words, command)
  if self.is_markdown then
    table.insert(self.blocks, ("### %s: %s"):format(command, escape(words)))
  else
    self:prose({ { words } })
  end
end

--- Adds paragraphs, and then remarks. A terminal has no empty line between them.
---@param paragraphs { [1]: string, style: luaperf.Style? }[] In Markdown, any style but "dim" is bold.
---@param remarks luaperf.Remark[]?
function Document:prose(paragraphs, remarks)
  local lines = {}
  for _, paragraph in ipairs(paragraphs) do
    if not self.is_markdown then
      table.insert(lines, grid.render({ { paragraph } }, "l", self.colour))
    elseif paragraph.style and paragraph.style ~= "dim" then
      table.insert(self.blocks, "**" .. escape(paragraph[1]):gsub(" +$", "") .. "**")
    else
      table.insert(self.blocks, escape(paragraph[1]))
    end
  end
  for _, remark in ipairs(remarks or {}) do
    local label = remark.label
    if self.is_markdown then
      table.insert(lines, ("- **%s** %s"):format(label, escape(remark.words)))
    else
      table.insert(lines, grid.note(label, remark.words, LABEL_STYLES[label] or "dim", self.colour))
    end
  end
  add_lines(self, lines)
end

---@param warnings string[]
function Document:warnings(warnings)
  local remarks = {}
  for i, warning in ipairs(warnings) do
    remarks[i] = { label = "warning:", words = text.printable(warning) }
  end
  self:prose({}, remarks)
end

---@param heading string
---@param items string[]
function Document:list(heading, items)
  local lines = {}
  for i, item in ipairs(items) do
    lines[i] = self.is_markdown and "- " .. escape(item) or grid.render({ { "  " .. item } }, "l")
  end
  self:prose({ { heading } })
  local gap = self.is_markdown and "\n\n" or "\n"
  table.insert(self.blocks, table.remove(self.blocks) .. gap .. table.concat(lines, "\n"))
end

---@param titles string[]
---@param rows luaperf.Cell[][]
---@param align string
---@return string[]
local function markdown_lines(titles, rows, align)
  local lines = {}
  for i, row in ipairs(tables.join({ titles }, rows)) do
    local cells = {}
    for column = 1, #titles do
      local cell = row[column] or ""
      cells[column] = escape(type(cell) == "table" and (MARKS[cell.style] or "") .. cell[1] or cell)
    end
    lines[i] = "| " .. table.concat(cells, " | ") .. " |"
  end
  local rule = {}
  for column = 1, #titles do
    local place = math.min(column, #align)
    rule[column] = align:sub(place, place) == "r" and "---:" or ":---"
  end
  table.insert(lines, 2, "| " .. table.concat(rule, " | ") .. " |")
  return lines
end

--- Returns the rows with each name that is too wide on a line of its own.
---@param heading luaperf.Cell[][] The row of titles, or none.
---@param rows luaperf.Cell[][]
---@param name_columns integer
---@return luaperf.Cell[][]
local function with_room_for_names(heading, rows, name_columns)
  local laid_out = tables.join(heading)
  for _, row in ipairs(rows) do
    if #row == 1 then
      table.insert(laid_out, row)
    else
      grid.add_row(laid_out, row[1] --[[@as string]], { table.unpack(row, 2) }, name_columns)
    end
  end
  if name_columns - NAME_STEP < NARROWEST_NAME or grid.fits(grid.widths(laid_out)) then
    return laid_out
  end
  return with_room_for_names(heading, rows, name_columns - NAME_STEP)
end

--- Adds a table, unless it has no rows.
---@param titles string[] Only a terminal's table may have none.
---@param rows luaperf.Cell[][] On a terminal, a row of one cell spans the line.
---@param align string "l" or "r" for each column. The last letter also goes for the remaining columns.
---@param name_columns integer? The first column has names, which get at most this much room on a terminal.
function Document:table(titles, rows, align, name_columns)
  if #rows == 0 then
    return
  elseif self.is_markdown then
    return add_lines(self, markdown_lines(titles, rows, align))
  end
  local heading = { titles[1] and grid.heading(titles) }
  local all = name_columns and with_room_for_names(heading, rows, name_columns) or tables.join(heading, rows)
  table.insert(self.blocks, grid.render(all, align, self.colour))
end

--- Adds blocks that are laid out for a terminal already, and are printable. In Markdown they are one block of code.
---@param blocks string[]
function Document:verbatim(blocks)
  if not self.is_markdown or #blocks == 0 then
    return tables.append(self.blocks, blocks)
  end
  local body = table.concat(blocks, "\n\n")
  -- Only a run of backticks that is as long as the fence can end the block.
  local fence = "```"
  for backticks in body:gmatch("`+") do
    if #backticks >= #fence then
      fence = backticks .. "`"
    end
  end
  add_lines(self, { fence .. "text", body, fence })
end

--- Returns the whole report, with its last newline.
---@return string
function Document:text()
  return table.concat(self.blocks, "\n\n") .. "\n"
end

---@param format string "markdown", or else it is for a terminal.
---@param colour boolean? Whether a terminal's text has colours.
---@return luaperf.Document
function M.new(format, colour)
  local is_markdown = format == "markdown"
  return setmetatable(
    { is_markdown = is_markdown, colour = colour and not is_markdown, blocks = {} },
    Document
  )
end

return M
