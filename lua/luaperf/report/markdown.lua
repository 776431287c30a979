--- Writes the blocks of a document as GitHub-flavoured Markdown that fits a job's summary.
--- GitHub refuses a longer summary whole, so the least important lines are left out, and a remark names them.
local number = require "luaperf.util.number"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"
local wording = require "luaperf.report.wording"

local M = {}

--- GitHub takes 1 MiB from one step. The rest of that is for the remark on what is left out, and for the step's own text.
local MAX_BYTES = 1000000

--- In a document that is too long, a text is cut to the first of these with which all the bad news fits.
local TEXT_LIMITS = { 250000, 16000, 2000, 500, 200 }

--- The remark names this many of the lines that are left out, each in this many columns.
local MAX_NAMES = 5
local NAME_COLUMNS = 60

local WORD_JOINER = "&#8288;"

--- Lines of a higher rank are kept first. Those from `regression` up are the bad news.
M.RANKS = { figures = 1, detail = 2, doubt = 3, regression = 4, failure = 5, outcome = 6, frame = 7 }

---@class luaperf.MarkdownLine
---@field form string Markup with a %s for each text.
---@field texts string[] The first names the line.
---@field rank integer
---@field is_code boolean? Its texts are not escaped.

---@class luaperf.MarkdownBlock
---@field lines luaperf.MarkdownLine[] A block that has none of them left is not written.
---@field opening string? The markup before the lines.
---@field closing string?
---@field gap string? What is between two lines, if that is more than a newline.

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

---@param words string
---@param limit number In bytes.
---@return string
local function shortened(words, limit)
  if #words <= limit then
    return words
  end
  -- The last character may be incomplete.
  local start = words:sub(1, limit --[[@as integer]]):gsub("[\xc2-\xf4][\x80-\xbf]*$", "")
  return ("%s… (%s bytes are left out)"):format(start, number.whole(#words - #start))
end

--- Returns the markup of each line.
---@param lines luaperf.MarkdownLine[]
---@param text_limit number
---@return table<luaperf.MarkdownLine, string>
local function markup_of(lines, text_limit)
  local markup = {}
  for _, line in ipairs(lines) do
    local texts = {}
    for i, words in ipairs(line.texts) do
      local kept = shortened(words, text_limit)
      texts[i] = line.is_code and kept or M.escape(kept)
    end
    markup[line] = line.form:format(table.unpack(texts))
  end
  return markup
end

---@param blocks luaperf.MarkdownBlock[]
---@param markup table<luaperf.MarkdownLine, string?> A line that has none is left out.
---@param remark string? It comes before the first block that lacks a line.
---@return string
local function join(blocks, markup, remark)
  local written = {}
  for _, block in ipairs(blocks) do
    local lines = {}
    for _, line in ipairs(block.lines) do
      lines[#lines + 1] = markup[line]
    end
    if remark and #lines < #block.lines then
      table.insert(written, remark)
      remark = nil
    end
    if #lines > 0 then
      local body = table.concat(lines, block.gap or "\n")
      table.insert(written, (block.opening or "") .. body .. (block.closing or ""))
    end
  end
  return table.concat(written, "\n\n") .. "\n"
end

--- Returns the markup of the lines that fit, and the other lines.
---@param ranked luaperf.MarkdownLine[] The highest rank first.
---@param text_limit number
---@param room integer In bytes.
---@return table<luaperf.MarkdownLine, string?> markup
---@return luaperf.MarkdownLine[] left_out
local function fill(ranked, text_limit, room)
  local markup = markup_of(ranked, text_limit)
  local left_out = {}
  for _, line in ipairs(ranked) do
    room = room - #markup[line] - #"\n\n"
    if room < 0 then
      markup[line] = nil
      table.insert(left_out, line)
    end
  end
  return markup, left_out
end

---@param line luaperf.MarkdownLine
---@return boolean
local function is_bad_news(line)
  return line.rank >= M.RANKS.regression
end

---@param left_out luaperf.MarkdownLine[] The highest rank first.
---@return string
local function remark_on(left_out)
  local names = {}
  for i, line in ipairs(left_out) do
    names[i] = i <= MAX_NAMES and wording.cut_end(line.texts[1], NAME_COLUMNS) or ""
  end
  local bad_news = #tables.filter(left_out, is_bad_news)
  local words = "%s, to fit GitHub's limit for a summary: %s. Failures and regressions among them: %s. "
    .. "The table and the JSON have everything."
  local filled = words:format(
    wording.counted(#left_out, "line"),
    text.some_of(names, MAX_NAMES),
    bad_news > 0 and number.whole(bad_news) or "none"
  )
  return "**Left out:** " .. M.escape(filled)
end

--- Returns the whole text, with its last newline.
---@param blocks luaperf.MarkdownBlock[]
---@return string
function M.text(blocks)
  local lines = {}
  local room = MAX_BYTES
  for _, block in ipairs(blocks) do
    tables.append(lines, block.lines)
    room = room - #(block.opening or "") - #(block.closing or "")
  end
  local whole = join(blocks, markup_of(lines, math.huge))
  if #whole <= MAX_BYTES then
    return whole
  end
  local ranked = tables.ranked(lines, function(line)
    return line.rank
  end)
  local markup, left_out
  for _, text_limit in ipairs(TEXT_LIMITS) do
    markup, left_out = fill(ranked, text_limit, room)
    if not (left_out[1] and is_bad_news(left_out[1])) then
      break
    end
  end
  return join(blocks, markup, left_out[1] and remark_on(left_out))
end

return M
