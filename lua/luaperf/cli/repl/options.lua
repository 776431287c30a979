--- Reads the flags that may stand before an expression, as in ":bench --time 5s f(x)". They are the subcommands' own.
--- In Lua two dashes begin a comment, so a long flag cannot be mistaken for code.
local argparse = require "argparse"
local flags = require "luaperf.cli.flags"
local parsers = require "luaperf.cli.parser"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"

local M = {}

--- The long names of a command's flags, by the subcommand that declares them.
---@alias luaperf.ReplFlags table<string, string[]>

---@type luaperf.ReplFlags
M.STAT = { stat = { "--events" } }

---@type luaperf.ReplFlags
M.BENCH = {
  run = {
    "--events",
    "--time",
    "--warmup",
    "--timeout",
    "--processes",
    "--samples",
    "--gc",
    "--percentiles",
    "--verbose",
    "--output",
  },
}

---@type luaperf.ReplFlags
M.HEAP = { profile = { "--top", "--sort", "--focus", "--callers", "--sources", "--output" } }

---@type luaperf.ReplFlags
M.PROFILE = {
  run = { "--time" },
  profile = tables.join({ "--duration", "--mode", "--rate", "--native", "--source" }, M.HEAP.profile),
}

--- Returns argparse's object for each of some flags, by each of its names.
---@param known luaperf.ReplFlags
---@return table<string, table>
function M.declared(known)
  local declared = {}
  for subcommand, long_names in pairs(known) do
    local is_known = tables.set(long_names)
    for _, option in ipairs(parsers.options_of(subcommand)) do
      local names = option._public_aliases
      for _, name in ipairs(is_known[names[#names]] and names or {}) do
        declared[name] = option
      end
    end
  end
  return declared
end

--- Splits a flag's value from what follows it. A value that has spaces stands in quotes.
---@param words string What follows the flag's name.
---@return string? value
---@return string rest
local function take_value(words)
  local _, quoted, rest = words:match("^[= ] *([\"'])(.-)%1(.*)$")
  if quoted then
    return quoted, rest
  end
  return words:match("^[= ] *(%S+)(.*)$")
end

--- Splits the flags from the text after them.
---@param words string
---@param declared table<string, table>
---@return string[]? argv
---@return string rest The message, if there is no argv.
local function take_flags(words, declared)
  local argv = {}
  while true do
    local name, rest = words:match("^(%-%-%a[%w-]*)(.*)$")
    if not name then
      name, rest = words:match("^(%-%a)%f[%s\0](.*)$")
      -- One dash before any other letter is Lua's minus.
      if not declared[name] then
        return argv, words
      end
    end
    local option = declared[name]
    if not option then
      return nil,
        ("unknown flag %s; this command takes %s"):format(name, table.concat(text.keys(declared), ", "))
    elseif option._maxargs == 0 then
      table.insert(argv, name)
    else
      local value
      value, rest = take_value(rest)
      if not value then
        return nil, ("%s needs a value"):format(name)
      end
      table.insert(argv, option._public_aliases[#option._public_aliases] .. "=" .. value)
    end
    words = rest:match("^%s*(.*)$")
  end
end

--- Returns the flags at the start of some text, and the text after them.
---@param words string
---@param known luaperf.ReplFlags
---@return table? options
---@return string rest The message, if there are no options.
function M.take(words, known)
  if not words:find("^%-") then
    return {}, words
  end
  local declared = M.declared(known)
  local argv, rest = take_flags(words, declared)
  if not argv then
    return nil, rest
  end
  local parser = argparse():add_help(false)
  parser._options = tables.distinct(text.values(declared))
  local is_parsed, args = parser:pparse(argv)
  if not is_parsed then
    return nil, args
  end
  return flags.options(args, args), rest
end

return M
