--- Reads the parser into plain data, from which the completion scripts and the man page are made.
local parsers = require "luaperf.cli.parser"
local tables = require "luaperf.util.tables"

local M = {}

--- What a shell can offer for a value: the words of a list, or the names of one kind of thing.
---@alias luaperf.Offer string[]|"files"|"directories"|"programs"|"nothing"

--- A flag, or a positional argument.
---@class luaperf.Parameter
---@field label string As in "-o, --output FILE", or "SPEC".
---@field help string
---@field names string[] The spellings of a flag, with the longest last. An argument has none.
---@field offer luaperf.Offer? Nil for a flag that takes no value.
---@field is_value_optional boolean
---@field is_repeatable boolean

---@class luaperf.CommandOutline
---@field name string
---@field summary string
---@field usages string[]
---@field arguments luaperf.Parameter[]
---@field flags luaperf.Parameter[] With --help first.
---@field offer luaperf.Offer For a word that is no flag.
---@field epilog string?
---@field commands luaperf.CommandOutline[] Only luaperf itself has any.

--- What to offer for a value, by the word that stands for it in the help.
---@type table<string, luaperf.Offer>
local OFFERS = {
  FILE = "files",
  FIFO = "files",
  SPEC = "files",
  SCRIPT = "files",
  BASE = "files",
  DIR = "directories",
  ["REV|DIR"] = "directories",
  URL = "directories",
  PROGRAM = "programs",
  CMD = "programs",
}

---@param option table argparse's object for it.
---@return luaperf.Parameter
local function flag_of(option)
  local takes_a_value = option._maxargs > 0
  return {
    label = option:_get_label_lines()[1],
    help = option._description,
    names = option._public_aliases,
    offer = takes_a_value and (option.completions or OFFERS[option._argname] or "nothing") or nil,
    is_value_optional = takes_a_value and option._minargs == 0,
    is_repeatable = option._maxcount > 1,
  }
end

---@param argument table argparse's object for it.
---@return luaperf.Parameter
local function argument_of(argument)
  local label = argument._name:upper()
  return {
    label = label,
    help = argument._description,
    names = {},
    offer = argument._choices or OFFERS[label] or "nothing",
    is_value_optional = argument._minargs == 0,
    is_repeatable = argument._maxargs > 1,
  }
end

--- Returns the ways to call a subcommand. Unless it states them, there is one, which names only required flags.
---@param command table argparse's object for it.
---@param arguments luaperf.Parameter[]
---@return string[]
local function usages_of(command, arguments)
  if command._usage then
    local usages = {}
    for usage in command._usage:gmatch("luaperf[^\n]*") do
      table.insert(usages, usage)
    end
    return usages
  end
  local words = { "luaperf", command._name }
  for _, option in ipairs(command._options) do
    if option._mincount > 0 then
      table.insert(words, flag_of(option).label)
    end
  end
  local has_more_than_help = #command._options > 1
  if has_more_than_help then
    table.insert(words, "[FLAGS]")
  end
  for _, argument in ipairs(arguments) do
    local word = argument.label .. (argument.is_repeatable and "..." or "")
    table.insert(words, argument.is_value_optional and "[" .. word .. "]" or word)
  end
  return { table.concat(words, " ") }
end

---@param objects table[] argparse's.
---@param convert fun(object: table): table
---@return table[]
local function visible(objects, convert)
  local converted = {}
  for _, object in ipairs(objects) do
    if not object._hidden then
      table.insert(converted, convert(object))
    end
  end
  return converted
end

---@param command table argparse's object for it.
---@return luaperf.CommandOutline
local function outline_of(command)
  local arguments = visible(command._arguments, argument_of)
  local runs_a_program = command._usage and command._usage:find("ARG...", 1, true)
  return {
    name = command._name,
    summary = command._description,
    usages = usages_of(command, arguments),
    arguments = arguments,
    flags = visible(command._options, flag_of),
    offer = runs_a_program and "files" or arguments[1] and arguments[1].offer or "nothing",
    epilog = command._epilog,
    commands = visible(command._commands, outline_of),
  }
end

--- Returns the outline of the `luaperf` command, with all its subcommands.
---@return luaperf.CommandOutline
function M.whole()
  return outline_of(parsers.whole())
end

--- A flag that several subcommands have with the same words.
---@class luaperf.SharedFlag
---@field label string
---@field help string
---@field name string
---@field commands string[]

--- A subcommand as a reference shows it.
---@class luaperf.ReferenceSection
---@field command luaperf.CommandOutline
---@field own luaperf.Parameter[] Its arguments, and the flags that are described with it.
---@field shared string[] The names of its other flags.
---@field note string?

--- Arranges the subcommands for a reference, in which what several of them say in the same words stands once.
---@param commands luaperf.CommandOutline[]
---@return luaperf.ReferenceSection[] sections
---@return luaperf.SharedFlag[] shared In the order of their names.
function M.reference(commands)
  local uses = {}
  local sections = {}
  for i, command in ipairs(commands) do
    local note = command.epilog ~= parsers.TIME_NOTE and command.epilog or nil
    sections[i] = { command = command, own = tables.join(command.arguments), shared = {}, note = note }
    for _, flag in ipairs({ table.unpack(command.flags, 2) }) do
      table.insert(uses, { flag = flag, section = sections[i], command = command.name })
    end
  end

  local function words_of(use)
    return use.flag.label .. "\n" .. use.flag.help
  end
  local _, uses_by_words = tables.group(uses, words_of)
  local shared = {}
  for _, use in ipairs(uses) do
    local flag, alike = use.flag, uses_by_words[words_of(use)]
    local name = flag.names[#flag.names]
    if #alike == 1 then
      table.insert(use.section.own, flag)
    else
      table.insert(use.section.shared, name)
    end
    if use == alike[2] then
      local names = tables.column(alike, "command")
      table.insert(shared, { label = flag.label, help = flag.help, name = name, commands = names })
    end
  end
  table.sort(shared, function(a, b)
    return a.name .. " " .. a.commands[1] < b.name .. " " .. b.commands[1]
  end)
  return sections, shared
end

return M
