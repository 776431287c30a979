--- Defines `luaperf completion`, which prints a completion script for a shell. argparse's own scripts offer
--- files for every value, and in bash they split a name that has a space.
local errors = require "luaperf.util.errors"
local outline = require "luaperf.cli.outline"
local output = require "luaperf.report.output"
local statuses = require "luaperf.cli.statuses"
local subprocess = require "luaperf.util.subprocess"
local tables = require "luaperf.util.tables"

local M = {}

--- Returns the start of a help text, which has to fit beside a flag in a list of completions.
---@param help string
---@return string
local function brief(help)
  return (help:gsub(" %(default.*", ""):gsub("(%S)%. %u.*", "%1"):gsub("%.$", ""))
end

--- Returns a shell's words for an offer.
---@param offer luaperf.Offer
---@param spellings table<string, string> By the kind of offer. That for "words" has a %s for them.
---@return string
local function spelled(offer, spellings)
  if type(offer) == "table" then
    return spellings.words:format(table.concat(offer, " "))
  end
  return spellings[offer]
end

--- With compopt, readline itself lists and quotes the names of files.
local BASH_OFFERS = {
  words = "words='%s'",
  files = "compopt -o default",
  directories = "compopt -o dirnames",
  programs = 'compopt -o default; words=$(compgen -c -- "$word")',
  nothing = ":",
}

--- bash splits "--format=json" into three words, so the flag may be two words back.
local BASH_SCRIPT = [==[
_luaperf() {
  local word=$2 flag=$3 command=${COMP_WORDS[1]} words=
  [[ $flag == = ]] && flag=${COMP_WORDS[COMP_CWORD - 2]}
  ((COMP_CWORD == 1)) && command=
  if [[ " ${COMP_WORDS[*]:1:COMP_CWORD-1} " == *" -- "* ]]; then
    compopt -o default
    [[ $flag == -- ]] && words=$(compgen -c -- "$word")
  else
    case "$command $flag $word" in
%s
    esac
  fi
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
}
complete -F _luaperf luaperf
]==]

--- Returns the branches of BASH_SCRIPT's `case` for one command.
---@param name string Empty for luaperf itself.
---@param flags luaperf.Parameter[]
---@param offer luaperf.Offer
---@return string[]
local function bash_branches(name, flags, offer)
  local branches = {}
  local function branch(pattern, offered)
    table.insert(branches, ("      %s) %s ;;"):format(pattern, spelled(offered, BASH_OFFERS)))
  end
  local names = {}
  for _, flag in ipairs(flags) do
    tables.append(names, flag.names)
  end
  branch(("'%s '*' -'*"):format(name), names)
  for _, flag in ipairs(flags) do
    for _, spelling in ipairs(flag.offer and flag.names or {}) do
      branch(("'%s %s '*"):format(name, spelling), flag.offer)
    end
  end
  branch(("'%s '*"):format(name), offer)
  return branches
end

---@param tool luaperf.CommandOutline
---@return string
local function bash(tool)
  local branches = bash_branches("", tool.flags, tables.column(tool.commands, "name"))
  for _, command in ipairs(tool.commands) do
    tables.append(branches, bash_branches(command.name, command.flags, command.offer))
  end
  return BASH_SCRIPT:format(table.concat(branches, "\n"))
end

local ZSH_OFFERS = {
  words = "(%s)",
  files = "_files",
  directories = "_directories",
  programs = "{_command_names -e}",
  nothing = " ",
}

--- It works both as a file in fpath, and when it is sourced.
local ZSH_SCRIPT = [==[
#compdef luaperf
_luaperf() {
  local -a subcommands=(
%s
  )
  if ((CURRENT == 2)); then
    _arguments %s '1: :{_describe command subcommands}'
    return
  fi
  shift words
  ((CURRENT--))
  case $words[1] in
%s
  esac
}
if [[ $funcstack[1] == _luaperf ]]; then _luaperf "$@"; else compdef _luaperf luaperf; fi
]==]

--- Returns the words with which _arguments knows some flags.
---@param flags luaperf.Parameter[]
---@return string
local function zsh_flags(flags)
  local specs = {}
  for _, flag in ipairs(flags) do
    local help = brief(flag.help):gsub("[%[%]:\\]", "\\%0")
    for _, name in ipairs(flag.names) do
      local joint, value = "", ""
      if flag.offer then
        joint = name:find("^%-%-") and "=" or "+"
        value = (flag.is_value_optional and "::" or ":") .. "value:" .. spelled(flag.offer, ZSH_OFFERS)
      end
      local spec = ("%s%s%s[%s]%s"):format(flag.is_repeatable and "*" or "", name, joint, help, value)
      table.insert(specs, subprocess.quoted(spec))
    end
  end
  return table.concat(specs, " \\\n      ")
end

---@param tool luaperf.CommandOutline
---@return string
local function zsh(tool)
  local summaries, branches = {}, {}
  for i, command in ipairs(tool.commands) do
    summaries[i] = "    " .. subprocess.quoted(command.name .. ":" .. brief(command.summary))
    local operands = "*:argument:" .. spelled(command.offer, ZSH_OFFERS)
    branches[i] = ("    %s) _arguments -s -S %s '%s' ;;"):format(
      command.name,
      zsh_flags(command.flags),
      operands
    )
  end
  return ZSH_SCRIPT:format(table.concat(summaries, "\n"), zsh_flags(tool.flags), table.concat(branches, "\n"))
end

local FISH_OFFERS = {
  words = "-f -a '%s'",
  files = "-F",
  directories = "-f -a '(__fish_complete_directories)'",
  programs = "-f -a '(__fish_complete_command)'",
  nothing = "-f",
}

local FISH_START = [[
function __luaperf_command_is
    set -l words (commandline -opc)
    test "$words[2]" = "$argv[1]"
end]]

---@param help string
---@return string
local function fish_description(help)
  return ("-d '%s'"):format((brief(help):gsub("['\\]", "\\%0")))
end

--- Returns the lines that complete one command.
---@param name string Empty for luaperf itself.
---@param command luaperf.CommandOutline
---@return string[]
local function fish_lines(name, command)
  local start = ("complete -c luaperf -n '__luaperf_command_is %s'"):format(name)
  local lines = { start .. " " .. spelled(command.offer, FISH_OFFERS) }
  for _, flag in ipairs(command.flags) do
    local words = { start }
    for _, spelling in ipairs(flag.names) do
      local dashes, letters = spelling:match("^(%-+)(.*)")
      table.insert(words, (dashes == "-" and "-s " or "-l ") .. letters)
    end
    if flag.offer then
      table.insert(words, "-r " .. spelled(flag.offer, FISH_OFFERS))
    end
    table.insert(words, fish_description(flag.help))
    table.insert(lines, table.concat(words, " "))
  end
  for _, inner in ipairs(command.commands) do
    table.insert(lines, ("%s -a %s %s"):format(start, inner.name, fish_description(inner.summary)))
  end
  return lines
end

---@param tool luaperf.CommandOutline
---@return string
local function fish(tool)
  local lines = tables.join({ FISH_START }, fish_lines("", tool))
  for _, command in ipairs(tool.commands) do
    tables.append(lines, fish_lines(command.name, command))
  end
  return table.concat(lines, "\n") .. "\n"
end

local SCRIPTS = { bash = bash, zsh = zsh, fish = fish }

---@param command table
function M.configure(command)
  command:argument("shell", "bash, zsh or fish."):choices({ "bash", "zsh", "fish" })
  command:epilog(
    'In ~/.bashrc: `eval "$(luaperf completion bash)"`. In ~/.zshrc, after compinit: '
      .. '`eval "$(luaperf completion zsh)"`. In fish\'s config.fish: `luaperf completion fish | source`.'
  )
end

---@param args table
---@return integer status
function M.main(args)
  errors.must(output.print(SCRIPTS[args.shell](outline.whole())))
  return statuses.FINE
end

return M
