-- Tests the man page, and that the manual's reference of the commands is what the parser says.
-- UPDATE_GOLDEN=1 rewrites that reference.
local fs = require "luaperf.util.fs"
local lu = require "luaunit"
local outline = require "luaperf.cli.outline"
local parsers = require "luaperf.cli.parser"
local statuses = require "luaperf.cli.statuses"
local support = require "spec.support"

local T = {}

local REFERENCE = "docs/reference/commands.md"

local function code(words)
  return "`" .. words .. "`"
end

local function row(...)
  local cells = {}
  for i, cell in ipairs({ ... }) do
    cells[i] = tostring(cell):gsub("|", "\\|")
  end
  return "| " .. table.concat(cells, " | ") .. " |"
end

local function section_of(section)
  local command = section.command
  local blocks = {
    "## " .. command.name,
    "```text\n" .. table.concat(command.usages, "\n") .. "\n```",
    command.summary .. (section.note and " " .. section.note or ""),
  }
  if #section.own > 0 then
    local rows = { row("Argument", "Meaning"), "|---|---|" }
    for _, parameter in ipairs(section.own) do
      table.insert(rows, row(code(parameter.label), parameter.help))
    end
    table.insert(blocks, table.concat(rows, "\n"))
  end
  if #section.shared > 0 then
    table.insert(blocks, "[Shared flags](#shared-flags): " .. code(table.concat(section.shared, " ")))
  end
  return table.concat(blocks, "\n\n")
end

local function reference()
  local sections, shared = outline.reference(outline.whole().commands)
  local blocks = {
    "<!-- `make test ONLY=cli/reference UPDATE_GOLDEN=1` writes this page from the parser. -->",
    "# Commands",
    "`luaperf COMMAND --help` shows all flags of one command, and `luaperf man` shows all of this. "
      .. parsers.TIME_NOTE,
  }
  for _, section in ipairs(sections) do
    table.insert(blocks, section_of(section))
  end
  local flag_rows = { "## Shared flags\n", row("Flag", "Meaning", "Commands"), "|---|---|---|" }
  for _, flag in ipairs(shared) do
    table.insert(flag_rows, row(code(flag.label), flag.help, table.concat(flag.commands, ", ")))
  end
  table.insert(blocks, table.concat(flag_rows, "\n"))
  local status_rows = { "## Exit statuses\n", row("Status", "Meaning"), "|---|---|" }
  for _, status in ipairs(statuses.MEANINGS) do
    table.insert(status_rows, row(status.status, status.meaning))
  end
  table.insert(blocks, table.concat(status_rows, "\n"))
  return table.concat(blocks, "\n\n") .. "\n"
end

function T.the_manual_has_the_reference_that_the_parser_gives()
  if os.getenv("UPDATE_GOLDEN") then
    local file <close> = assert(io.open(REFERENCE, "w"))
    file:write(reference())
  end
  local remedy = REFERENCE .. " is stale; run: make test ONLY=cli/reference UPDATE_GOLDEN=1"
  lu.assertTrue(fs.read(REFERENCE) == reference(), remedy)
end

function T.the_reference_describes_each_flag_of_each_command_once()
  local commands = outline.whole().commands
  local sections, shared = outline.reference(commands)
  for i, command in ipairs(commands) do
    local described = { command.flags[1].label }
    for _, parameter in ipairs(sections[i].own) do
      described[#described + 1] = parameter.names[1] and parameter.label
    end
    for _, flag in ipairs(shared) do
      for _, name in ipairs(flag.commands) do
        described[#described + 1] = name == command.name and flag.label or nil
      end
    end
    local in_help = {}
    local help = support.luaperf(command.name .. " --help").stdout:match("\nOptions:(.*)")
    for line in help:gmatch("\n   (%-[^\n]*)") do
      table.insert(in_help, (line:gsub("  .*", "")))
    end
    lu.assertItemsEquals(described, in_help, command.name)
  end
end

function T.the_man_page_is_valid_and_its_commands_can_be_copied()
  support.needs_program("mandoc")
  support.output(support.command .. " man >luaperf.1")
  lu.assertEquals(support.output("mandoc -T lint -W warning luaperf.1"), "")
  local shown = support.output("mandoc -T utf8 luaperf.1"):gsub(".\b", ""):gsub("%s+", " ")
  lu.assertStrContains(shown, "luaperf backfill --from REV [FLAGS] [SPEC...]")
  lu.assertStrContains(shown, 'In ~/.bashrc: eval "$(luaperf completion bash)".')
  lu.assertStrContains(shown, "--no-config Ignore the project's settings in .luaperf.lua. For run, compare")
  lu.assertStrContains(shown, "3 A gate found a regression")
end

function T.a_terminal_gets_the_man_page_through_man()
  support.needs_program("script")
  local function on_a_terminal()
    local line = support.quote(support.command .. " man")
    return support.shell(("chmod +x bin/man; PATH=$PWD/bin:$PATH script -qec %s /dev/null"):format(line))
  end
  support.write("bin/man", '#!/bin/sh\necho "$@" >asked; cat >given\n')
  lu.assertEquals(on_a_terminal().status, 0)
  lu.assertEquals(support.read("asked"), "-l -\n")
  lu.assertStrContains(support.read("given"), ".SH EXIT STATUS")

  support.write("bin/man", "#!/bin/sh\nexit 127\n")
  local refused = on_a_terminal()
  lu.assertEquals(refused.status, 2)
  lu.assertStrContains(refused.stdout, "the program man could not show the page; install it")
end

return T
