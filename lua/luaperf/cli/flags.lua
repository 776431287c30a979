--- What the subcommands share: flags, exit statuses and messages.
local check = require "luaperf.util.check"
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local output = require "luaperf.api.output"
local signals = require "luaperf.util.signals"
local text = require "luaperf.util.text"

local M = {}

M.FINE, M.FAILED, M.USAGE, M.REGRESSION = 0, 1, 2, 3

local UNITS = { [""] = 1, s = 1, ms = 1e-3, us = 1e-6, ["µs"] = 1e-6, ns = 1e-9, m = 60, min = 60, h = 3600 }

---@param message string
function M.complain(message)
  core.write(2, "luaperf: " .. message:gsub("\t", "  "):gsub("[^\n]+", text.printable) .. "\n")
end

--- Says that a flag which takes one value was given several.
---@param flag string
function M.warn_of_repeat(flag)
  M.complain(("warning: %s was given more than once; only its last value is used"):format(flag))
end

--- Makes Ctrl-C and `kill` unwind, rather than end the process on the spot.
function M.catch_signals()
  core.catch_signal(signals.SIGINT)
  core.catch_signal(signals.SIGTERM)
end

--- Such as "250ms", "2s" or "1.5".
---@param word string
---@return number? seconds
function M.seconds(word)
  local digits, unit = word:match("^([%d.]+[eE]?[+-]?%d*)(.*)$")
  return UNITS[unit] and tonumber(digits) and tonumber(digits) * UNITS[unit]
end

--- An argparse converter that refuses what breaks a rule.
---@param name string
---@param rule luaperf.Rule
---@param parse? fun(word: string): any
---@param hint? string
---@return fun(word: string): any, string?
function M.converter(name, rule, parse, hint)
  return function(word)
    local value = (parse or tonumber)(word)
    if value == nil or not rule[2](value) then
      return nil, ("%s must be %s%s, not %s"):format(name, rule[1], hint or "", check.show(word))
    end
    return value
  end
end

---@param name string
---@param rule luaperf.Rule
---@return fun(word: string): any, string?
function M.duration(name, rule)
  return M.converter(name, rule, M.seconds, " (or with a unit, as in 250ms)")
end

--- Frames take milliseconds, so "16" is surely a slip.
---@param command table
---@param help string
function M.budget(command, help)
  local function parse(word)
    return (tonumber(word) or 0) < 1 and M.seconds(word) or nil
  end
  local rule = { "a time with its unit, such as 16ms", check.seconds[2] }
  command:option("--budget", help):argname("TIME"):convert(M.converter("--budget", rule, parse))
end

---@param command table
---@param help string
---@param names? string
function M.events(command, help, names)
  command:option(names or "-e --events", help):argname("EVENTS"):count("*"):target("events")
end

--- The flags that choose cases and say how to measure them.
---@param command table
---@param timeout? string Other help for --timeout.
function M.measuring(command, timeout)
  local rules = require("luaperf.worker.setting_rules").RULES
  command:argument("spec", "Spec files, or directories of them (default: bench/)."):args("*")
  command
    :option("--filter", "Only cases whose name contains this text or Lua pattern.")
    :argname("TEXT")
    :count("*")
  command:option("--target", "Only this target of each case."):argname("NAME"):count("*")
  command
    :option("--group", "The benchmarks of this group (default: those in none).")
    :argname("NAME")
    :count("*")
  command:option("--build", "A shell command to run first, once in each tree."):argname("CMD")
  command:option("--path", "Look for modules here, before ., lua and src."):argname("DIR"):count("*")
  M.events(command, "Count these instead of the usual events, as in cycles,lua.bytes.")
  for _, row in ipairs({
    { "time", "How long to measure each case (default: 2s)." },
    { "warmup", "Warm every process up this long (default: 100ms for the first, and the others as needed)." },
    { "timeout", timeout or "Fail a case when one call takes longer (default: 60s)." },
  }) do
    command:option("--" .. row[1], row[2]):argname("TIME"):convert(M.duration("--" .. row[1], rules[row[1]]))
  end
  for _, row in ipairs({
    { "processes", "Fresh processes for each target (default: as suits --time)." },
    { "samples", "Timed batches in each process (default: as suits --time)." },
  }) do
    command:option("--" .. row[1], row[2]):argname("N"):convert(M.converter("--" .. row[1], rules[row[1]]))
  end
end

--- The flags that say where in a store results go.
---@param command table
---@param by_commit? boolean Each commit is filed as itself.
function M.filing(command, by_commit)
  command
    :option("--store", "Store the results here: a directory, s3://..., gs://... or an rclone remote.")
    :argname("URL")
  command:option("--branch", "Store them under this branch (default: as git says)."):argname("NAME")
  if not by_commit then
    command:option("--label", "Store them under this version (default: the commit)."):argname("VERSION")
    command:flag("--try", "Store them as a try run, apart from every branch.")
  end
end

---@param command table
function M.shard(command)
  local rule = require("luaperf.api.run").RULES.shard
  command
    :option("--shard", "Only the Kth of N parts of the cases.")
    :argname("K/N")
    :convert(M.converter("--shard", rule, tostring))
end

--- The flags that say which zones are frames. The hidden names are Despiker's.
---@param command table
function M.frames(command)
  command
    :option("--frame", "The name of the zones that are frames (default: frame).")
    :hidden_name("--frameInfo")
    :argname("NAME")
  command
    :option("--level", "Their depth, from 1 (default: any).")
    :hidden_name("--frameNestLevel")
    :argname("N")
    :convert(M.converter("--level", check.integer(0, 100000)))
end

M.LIST_FORMATS = { "table", "json" }

--- Writes a list that prints as a table.
---@param list table
---@param args table
---@return integer status
function M.show(list, args)
  local json = output.format_of(args) == "json"
  errors.must(output.put((json and core.json(list, true) or tostring(list)) .. "\n", args))
  return M.FINE
end

---@param command table
---@param formats? string[] By default, those of a run.
function M.output(command, formats)
  formats = formats or require("luaperf.report.formats").NAMES
  command
    :option(
      "--format",
      ("%s (default: %s, or by the extension of FILE)."):format(table.concat(formats, ", "), formats[1])
    )
    :argname("FORMAT")
    :convert(M.converter("--format", check.one_of(formats), tostring))
  command:option("-o --output", "Write the results to this file."):argname("FILE")
end

--- Takes "-- COMMAND..." off the end of the arguments.
---@param argv string[]
---@return string[]? command
function M.take_command(argv)
  for i, word in ipairs(argv) do
    if word == "--" then
      local command = table.move(argv, i + 1, #argv, 1, {})
      table.move({}, 1, #argv - i + 1, i, argv)
      return command[1] and command or error("a command must follow --", 0)
    end
  end
end

--- Where the flags end: at the first word that is neither a flag nor a flag's value, or at "--".
---@param argv string[]
---@param switches table<string, boolean> The long flags that take no value.
---@return integer index
function M.first_operand(argv, switches)
  local i = 2
  while argv[i] and argv[i]:find("^%-.") and argv[i] ~= "--" do
    local flag = argv[i]
    local valued = flag:find("^%-[eo]$")
      or flag:find("^%-%-[^=]+$") and flag ~= "--help" and not switches[flag]
    i = i + (valued and 2 or 1)
  end
  return i
end

--- The parsed flags that are options of a library call.
---@param args table
---@param rules table<string, luaperf.Rule>
---@return table
function M.options(args, rules)
  local options = {}
  for key in pairs(rules) do
    -- A flag that can be repeated is an empty list when it is absent.
    if type(args[key]) ~= "table" or next(args[key]) then
      options[key] = args[key]
    end
  end
  return options
end

return M
