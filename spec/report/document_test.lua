-- Tests the two forms of a report for people.
local documents = require "luaperf.report.document"
local lu = require "luaunit"

local T = {}

local function written_as(format)
  local document = documents.new(format)
  document:title("a → b", "luaperf bisect")
  document:table({ "name", "time" }, {}, "lr")
  document:table({ "name", "time" }, { { "a|b", { "1 s", style = "red" } } }, "lr")
  document:list("In a..b:", { "*one*", "two" })
  document:prose({ { "FAILED.", style = "red" } }, { { label = "note:", words = "see <b>" } })
  document:prose({}, {})
  return document:text()
end

function T.a_terminal_gets_columns_and_no_empty_block()
  local blocks =
    { "a → b", "name  time\na|b    1 s", "In a..b:\n  *one*\n  two", "FAILED.\nnote: see <b>\n" }
  lu.assertEquals(written_as("table"), table.concat(blocks, "\n\n"))
end

function T.markdown_gets_the_same_blocks_escaped()
  local blocks = {
    "### luaperf bisect: a → b",
    "| name | time |\n| :--- | ---: |\n| a\\|b | 🔴 1 s |",
    "In a..b:",
    "- \\*one\\*\n- two",
    "**FAILED.**",
    "- **note:** see \\<b\\>\n",
  }
  lu.assertEquals(written_as("markdown"), table.concat(blocks, "\n\n"))
end

function T.a_name_gets_its_own_line_if_the_table_would_not_fit()
  local name = ("n"):rep(50)
  local function lines_with(cell)
    local document = documents.new("table")
    document:table({}, { { name, cell } }, "l", 56)
    return document:text()
  end
  lu.assertEquals(lines_with(("x"):rep(48)), name .. "  " .. ("x"):rep(48) .. "\n")
  lu.assertEquals(lines_with(("x"):rep(49)), name .. "\n  " .. ("x"):rep(49) .. "\n")
end

return T
