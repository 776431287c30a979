--- Defines `luaperf man`, which shows the man page. LuaRocks installs none, so the command makes it.
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local outline = require "luaperf.cli.outline"
local output = require "luaperf.report.output"
local parsers = require "luaperf.cli.parser"
local perf = require "luaperf"
local statuses = require "luaperf.cli.statuses"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"

local M = {}

local STDOUT = 1

--- mandoc asks that no line of the source be over 80 bytes.
local SOURCE_COLUMNS = 72

--- Without these escapes, roff would typeset the characters, and a command could not be copied.
local ESCAPES = { ["\\"] = "\\e", ["-"] = "\\-", ["'"] = "\\(aq", ["~"] = "\\(ti", ["^"] = "\\(ha" }

--- Returns words as lines of roff. What stands between backticks is bold.
---@param words string
---@return string
local function roff(words)
  local escaped = words:gsub("[\\'~^-]", ESCAPES):gsub("`(.-)`", "\\fB%1\\fR")
  local lines = text.wrap(escaped, SOURCE_COLUMNS)
  for i, line in ipairs(lines) do
    -- A line that starts with a dot would be a request.
    lines[i] = line:gsub("^%.", "\\&.")
  end
  return table.concat(lines, "\n")
end

---@param label string
---@param words string
---@return string
local function item(label, words)
  return (".TP\n%s\n%s"):format(roff("`" .. label .. "`"), roff(words))
end

---@param section luaperf.ReferenceSection
---@return string[]
local function command_lines(section)
  local lines = { ".SS " .. section.command.name }
  for _, usage in ipairs(section.command.usages) do
    tables.append(lines, { roff("`" .. usage .. "`"), ".br" })
  end
  lines[#lines] = ".PP"
  table.insert(lines, roff(section.command.summary))
  if section.note then
    table.insert(lines, roff(section.note))
  end
  for _, parameter in ipairs(section.own) do
    table.insert(lines, item(parameter.label, parameter.help))
  end
  if #section.shared > 0 then
    tables.append(
      lines,
      { ".PP", roff(("Shared flags: `%s`."):format(table.concat(section.shared, "`, `"))) }
    )
  end
  return lines
end

---@return string roff
local function page()
  local tool = outline.whole()
  local sections, shared = outline.reference(tool.commands)
  local lines = {
    ('.TH LUAPERF 1 %s "%s"'):format(os.date("!%Y-%m-%d"), perf._VERSION),
    ".nh",
    ".ad l",
    ".SH NAME",
    "luaperf \\- " .. roff(tool.summary),
    ".SH SYNOPSIS",
    roff("`luaperf COMMAND [FLAGS]`"),
    ".br",
    roff("`luaperf [COMMAND] --help`"),
    ".br",
    roff("`luaperf --version`"),
    ".SH COMMANDS",
    roff(parsers.TIME_NOTE),
  }
  for _, section in ipairs(sections) do
    tables.append(lines, command_lines(section))
  end
  table.insert(lines, ".SH SHARED FLAGS")
  for _, flag in ipairs(shared) do
    table.insert(lines, item(flag.label, ("%s For %s."):format(flag.help, table.concat(flag.commands, ", "))))
  end
  table.insert(lines, ".SH EXIT STATUS")
  for _, row in ipairs(statuses.MEANINGS) do
    table.insert(lines, item(tostring(row.status), row.meaning))
  end
  tables.append(
    lines,
    { ".SH SEE ALSO", roff("`luarocks doc --list luaperf` lists the pages of the manual.") }
  )
  return table.concat(lines, "\n") .. "\n"
end

---@param command table
function M.configure(command)
  command:epilog(
    "A file or a pipe gets its source. To make `man luaperf` work, save that as "
      .. "`~/.local/share/man/man1/luaperf.1`, or in `man1` of another directory that `manpath` lists."
  )
end

---@return integer status
function M.main()
  if not core.terminal_columns(STDOUT) then
    errors.must(output.print(page()))
    return statuses.FINE
  end
  local man = errors.must(io.popen("man -l -", "w"))
  man:write(page())
  if not man:close() then
    errors.fail("the program man could not show the page; install it, or see 'luaperf --help'")
  end
  return statuses.FINE
end

return M
