--- A report for people, which is built block by block as text for a terminal or as GitHub-flavoured Markdown.
--- Whatever it is given stays text: it moves no cursor, and makes no markup, link, mention or extra cell.
local grid = require "luaperf.util.grid"
local markdown = require "luaperf.report.markdown"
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

local RANKS = markdown.RANKS

--- The rank in Markdown of a row that has a cell of some style, and of a remark whose label has it.
local ROW_RANKS = { red = RANKS.regression, yellow = RANKS.doubt, green = RANKS.detail }
local REMARK_RANKS = { red = RANKS.outcome, yellow = RANKS.doubt }

--- The cells of a row. One that tells of a failure is the last that Markdown leaves out.
---@alias luaperf.TableRow { [integer]: luaperf.Cell, has_failed: boolean? }

--- The room for names shrinks by this step until a terminal's table fits, but not below the narrowest.
local NAME_STEP = 4
local NARROWEST_NAME = 8

---@class luaperf.Document
---@field is_markdown boolean
---@field colour boolean?
---@field package blocks (string|luaperf.MarkdownBlock)[] Those of a terminal are strings.
local Document = {}
Document.__index = Document

--- Returns the style of a remark's label.
---@param label string
---@return luaperf.Style
function M.style_of(label)
  return LABEL_STYLES[label] or "dim"
end

--- Adds a paragraph of Markdown.
---@param self luaperf.Document
---@param form string
---@param words string
local function add_paragraph(self, form, words)
  table.insert(self.blocks, { lines = { { form = form, texts = { words }, rank = RANKS.frame } } })
end

---@param words string
---@param command string Markdown is read away from the command that wrote it, so it names that.
function Document:title(words, command)
  if self.is_markdown then
    add_paragraph(self, "### " .. command .. ": %s", words)
  else
    self:prose({ { words } })
  end
end

---@param self luaperf.Document
---@param paragraphs { [1]: string, style: luaperf.Style? }[]
---@param remarks luaperf.Remark[]
local function add_markdown_prose(self, paragraphs, remarks)
  for _, paragraph in ipairs(paragraphs) do
    if paragraph.style and paragraph.style ~= "dim" then
      add_paragraph(self, "**%s**", (paragraph[1]:gsub("%s+$", "")))
    else
      add_paragraph(self, "%s", paragraph[1])
    end
  end
  local lines = {}
  for i, remark in ipairs(remarks) do
    local rank = REMARK_RANKS[LABEL_STYLES[remark.label]] or RANKS.detail
    lines[i] = { form = "- **" .. remark.label .. "** %s", texts = { remark.words }, rank = rank }
  end
  table.insert(self.blocks, { lines = lines })
end

--- Adds paragraphs, and then remarks. A terminal has no empty line between them.
---@param paragraphs { [1]: string, style: luaperf.Style? }[] In Markdown, any style but "dim" is bold.
---@param remarks luaperf.Remark[]?
function Document:prose(paragraphs, remarks)
  if self.is_markdown then
    return add_markdown_prose(self, paragraphs, remarks or {})
  end
  local lines = {}
  for _, paragraph in ipairs(paragraphs) do
    table.insert(lines, grid.render({ { paragraph } }, "l", self.colour))
  end
  for _, remark in ipairs(remarks or {}) do
    local label = remark.label
    table.insert(lines, grid.note(label, remark.words, M.style_of(label), self.colour))
  end
  if #lines > 0 then
    table.insert(self.blocks, table.concat(lines, "\n"))
  end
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
  self:prose({ { heading } })
  local lines = {}
  if self.is_markdown then
    for i, item in ipairs(items) do
      lines[i] = { form = "- %s", texts = { item }, rank = RANKS.detail }
    end
    return table.insert(self.blocks, { lines = lines })
  end
  for i, item in ipairs(items) do
    lines[i] = grid.render({ { "  " .. item } }, "l")
  end
  table.insert(self.blocks, table.remove(self.blocks) .. "\n" .. table.concat(lines, "\n"))
end

---@param row luaperf.TableRow
---@param columns integer
---@return luaperf.MarkdownLine
local function markdown_row(row, columns)
  local rank = row.has_failed and RANKS.failure or RANKS.figures
  local texts = {}
  for column = 1, columns do
    local cell = row[column] or ""
    if type(cell) == "table" then
      texts[column] = (MARKS[cell.style] or "") .. cell[1]
      rank = math.max(rank, ROW_RANKS[cell.style] or rank)
    else
      texts[column] = cell
    end
  end
  return { form = "|" .. (" %s |"):rep(columns), texts = texts, rank = rank }
end

---@param titles string[]
---@param rows luaperf.TableRow[]
---@param align string
---@return luaperf.MarkdownBlock
local function markdown_table(titles, rows, align)
  local heading = "|"
  local rule = "|"
  for column, title in ipairs(titles) do
    local place = math.min(column, #align)
    heading = heading .. " " .. markdown.escape(title) .. " |"
    rule = rule .. (align:sub(place, place) == "r" and " ---: |" or " :--- |")
  end
  local lines = {}
  for i, row in ipairs(rows) do
    lines[i] = markdown_row(row, #titles)
  end
  return { opening = heading .. "\n" .. rule .. "\n", lines = lines }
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
---@param rows luaperf.TableRow[] On a terminal, a row of one cell spans the line.
---@param align string "l" or "r" for each column. The last letter also goes for the remaining columns.
---@param name_columns integer? The first column has names, which get at most this much room on a terminal.
function Document:table(titles, rows, align, name_columns)
  if #rows == 0 then
    return
  elseif self.is_markdown then
    return table.insert(self.blocks, markdown_table(titles, rows, align))
  end
  local heading = { titles[1] and grid.heading(titles) }
  local all = name_columns and with_room_for_names(heading, rows, name_columns) or tables.join(heading, rows)
  table.insert(self.blocks, grid.render(all, align, self.colour))
end

--- Adds blocks that are laid out for a terminal already, and are printable. In Markdown they are one block of code.
---@param blocks string[]
function Document:verbatim(blocks)
  if not self.is_markdown then
    return tables.append(self.blocks, blocks)
  end
  -- Only a run of backticks that is as long as the fence can end the block.
  local fence = "```"
  local lines = {}
  for i, block in ipairs(blocks) do
    for backticks in block:gmatch("`+") do
      if #backticks >= #fence then
        fence = backticks .. "`"
      end
    end
    lines[i] = { form = "%s", texts = { block }, rank = RANKS.detail, is_code = true }
  end
  local code = { opening = fence .. "text\n", lines = lines, gap = "\n\n", closing = "\n" .. fence }
  table.insert(self.blocks, code)
end

--- Returns the whole report, with its last newline.
---@return string
function Document:text()
  if self.is_markdown then
    return markdown.text(self.blocks)
  end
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
