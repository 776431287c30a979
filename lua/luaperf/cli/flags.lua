--- Declares the flags that several subcommands share, and converts their values.
--- A `command` here is argparse's object for one subcommand.
local check = require "luaperf.agent.check"
local directions = require "luaperf.results.directions"
local disclosure = require "luaperf.results.disclosure"
local formats = require "luaperf.report.formats"
local setting_rules = require "luaperf.suite.setting_rules"
local tables = require "luaperf.util.tables"

local M = {}

-- stylua: ignore
local SECONDS_PER_UNIT = {
  [""] = 1, s = 1, ms = 1e-3, us = 1e-6, ["µs"] = 1e-6, ns = 1e-9, m = 60, min = 60, h = 3600,
}

--- The formats of a command whose result is a list, and not a run.
M.LIST_FORMATS = { "table", "json" }

--- Reads a duration such as "250ms", "2s" or "1.5".
---@param word string
---@return number? seconds
function M.seconds(word)
  local digits, unit = word:match("^([%d.]+[eE]?[+-]?%d*)(.*)$")
  local amount = digits and tonumber(digits)
  if amount and SECONDS_PER_UNIT[unit] then
    return amount * SECONDS_PER_UNIT[unit]
  end
end

--- Returns a converter for argparse, which refuses a value that breaks a rule.
---@param name string The flag.
---@param rule luaperf.Rule
---@param parse? fun(word: string): any By default, the value is a number.
---@param hint? string More words for the message.
---@return fun(word: string): any, string?
function M.converter(name, rule, parse, hint)
  parse = parse or tonumber
  return function(word)
    local value = parse(word)
    if value == nil or not check.obeys(value, rule) then
      return nil, ("%s must be %s%s, not %s"):format(name, rule[1], hint or "", check.show(word))
    end
    return value
  end
end

--- Returns a converter for a duration.
---@param name string The flag.
---@param rule luaperf.Rule
---@return fun(word: string): any, string?
function M.duration(name, rule)
  return M.converter(name, rule, M.seconds, " (or with a unit, as in 250ms)")
end

--- Declares a flag whose value must obey a rule, and returns argparse's object for it.
---@param command table
---@param form string Its names and then the word for its value, as in "-p --pid PID". A TIME may have a unit.
---@param help string
---@param rule luaperf.Rule
---@param parse? fun(word: string): any By default, the value is a number.
---@return table option
function M.value(command, form, help, rule, parse)
  local names, argname = form:match("^(.*) (%S+)$")
  local flag = names:match("%S+$")
  local is_duration = argname == "TIME" and not parse
  local convert = is_duration and M.duration(flag, rule) or M.converter(flag, rule, parse)
  local option = command:option(names, help):argname(argname):convert(convert)
  option.completions = rule.choices
  return option
end

--- Declares --budget.
---@param command table
---@param help string
function M.budget(command, help)
  local function parse(word)
    -- Frames take milliseconds, so a bare "16" is surely not meant as seconds.
    local bare_number = tonumber(word)
    if bare_number and bare_number >= 1 then
      return nil
    end
    return M.seconds(word)
  end
  local rule = { "a time with its unit, such as 16ms", check.seconds[2] }
  M.value(command, "--budget TIME", help, rule, parse)
end

--- Declares -e.
---@param command table
---@param help string
---@param names? string Other names for the flag.
function M.events(command, help, names)
  command:option(names or "-e --events", help):argname("EVENTS"):count("*"):target("events")
end

--- Declares the flags that choose cases and say how to measure them.
---@param command table
---@param timeout_help? string Other help for --timeout.
function M.measuring(command, timeout_help)
  local function repeatable(flag, argname, help)
    command:option(flag, help):argname(argname):count("*")
  end
  local function setting(form, help, parse)
    M.value(command, form, help, setting_rules.RULES[form:match("%l+")], parse)
  end
  command:argument("spec", "Spec files, or directories of them (default: bench/)."):args("*")
  repeatable("--filter", "TEXT", "Measure only the cases whose name contains this text or Lua pattern.")
  repeatable("--target", "NAME", "Measure only this target of each case.")
  repeatable("--group", "NAME", "Measure this group (default: the benchmarks that name no group).")
  repeatable(
    "--lua",
    "PROGRAM",
    "Measure on this Lua, such as lua5.1, luajit, nvim, nginx, love or tarantool."
  )
  command
    :option("--build", "Run this shell command first, once for each version and each Lua.")
    :argname("CMD")
  repeatable("--path", "DIR", "Look for modules here, before ., lua and src.")
  M.events(command, "Count these instead of the usual events, as in cycles,lua.bytes.")
  setting("--time TIME", "How long to measure each case (default: 2s).")
  local warmup_help =
    "Run the code this long in every process before measuring it (default: as long as it needs)."
  setting("--warmup TIME", warmup_help)
  setting("--timeout TIME", timeout_help or "Fail a case when one call takes longer (default: 60s).")
  setting("--processes N", "How many fresh processes measure each target (default: as many as suit --time).")
  setting("--samples N", "How many batches of calls each process times (default: as many as suit --time).")
  command:flag("--percentiles", "Also time single calls, and show their p50, p90, p99 and max.")
  local gc_help = "The collector's mode: incremental or generational (default: the interpreter's)."
  setting("--gc MODE", gc_help, tostring)
end

--- Declares the flags that say where in a store results go.
---@param command table
---@param by_commit? boolean Each commit is filed as itself, so there is no --label and no --try.
function M.filing(command, by_commit)
  command
    :option("--store", "Store the results here: a directory, s3://..., gs://... or an rclone remote.")
    :argname("URL")
  command:option("--branch", "Store them under this branch (default: the one that git says)."):argname("NAME")
  if not by_commit then
    command:option("--label", "Store them under this version (default: the commit)."):argname("VERSION")
    command:flag("--try", "Store them as a try run, apart from every branch.")
  end
end

--- Declares --anchor and --no-anchor. Both set the option `anchor`, the second to false.
---@param command table
---@param help string For --anchor.
function M.anchor(command, help)
  command:mutex(
    command:option("--anchor", help):argname("REV"),
    command
      :flag("--no-anchor", "Measure with no anchor, whatever .luaperf.lua says.")
      :target("anchor")
      :action("store_false")
  )
end

--- Reads "score=higher". The name of a metric can itself have "=", so the last one counts.
---@param word string
---@return table<string, string>?
local function parse_direction(word)
  local metric, direction = word:match("^(.+)=([^=]*)$")
  return metric and { [metric] = direction }
end

--- Declares --better, whose values are gathered into the option `better`.
---@param command table
function M.better(command)
  local rule = { "NAME=higher or NAME=lower, with no higher runtime", directions.RULE[2] }
  local better_help = "Say which way a metric is better, as in score=higher or misses=lower."
  M.value(command, "--better NAME=WAY", better_help, rule, parse_direction)
    :count("*")
    :action(function(args, _, stated)
      args.better = directions.combine(args.better, stated)
    end)
end

--- Declares --no-profile, which sets the option `profile` to false.
---@param command table
---@param help string
function M.no_profile(command, help)
  command:flag("--no-profile", help):target("profile"):action("store_false")
end

--- Declares a --profile that may have a mode, and --no-profile. The command's `extract` must be M.spell_out_profile.
---@param command table
function M.profile(command)
  local help = "Also profile each case, in a pass of its own. MODE is cpu (the default), wall, alloc or heap."
  M.value(command, "--profile MODE", help, check.one_of(require("luaperf.profile").MODES), tostring)
    :args("?")
    :action(function(args, target, modes)
      args[target] = modes[1] or true
    end)
  M.no_profile(command, "Do not profile, whatever the project's settings say.")
end

--- Gives a --profile without a mode its default, in place, so that it does not take a spec for its mode.
---@param argv string[]
---@return table more_flags There are none.
function M.spell_out_profile(argv)
  local is_mode = tables.set(require("luaperf.profile").MODES)
  for i, word in ipairs(argv) do
    if word == "--" then
      break
    elseif word == "--profile" and not is_mode[argv[i + 1]] then
      argv[i] = "--profile=cpu"
    end
  end
  return {}
end

--- Declares --jobs.
---@param command table
---@param default string The default, in words.
function M.jobs(command, default)
  local help = ("Measure up to N cases at once, each on a core of its own (default: %s)."):format(default)
  M.value(command, "--jobs N", help, require("luaperf.api.run").RULES.jobs)
end

--- Declares --shard.
---@param command table
function M.shard(command)
  local rule = require("luaperf.api.run").RULES.shard
  M.value(command, "--shard K/N", "Split the cases into N parts, and measure only the Kth.", rule, tostring)
end

--- Declares the flags that say which zones are frames. The hidden names are those of the Despiker viewer.
---@param command table
function M.frames(command)
  command
    :option("--frame", "The name of the zones or async spans that are frames (default: frame).")
    :hidden_name("--frameInfo")
    :argname("NAME")
  local level_help = "How deeply those zones are nested, counting from 1 (default: any depth)."
  M.value(command, "--level N", level_help, check.integer(0, 100000)):hidden_name("--frameNestLevel")
end

--- Declares --verbose.
---@param command table
function M.verbose(command)
  command:flag("--verbose", "Show every figure in the table or Markdown, and not only the main ones.")
end

--- Declares --sources.
---@param command table
function M.sources(command)
  local sources_help =
    "Write all source text, or none (default: what is public, and excerpts without strings)."
  M.value(command, "--sources all|none", sources_help, check.one_of(disclosure.CHOICES), tostring)
end

--- Declares -o. Its values are a list, which is absent if there are none.
---@param command table
---@param help string
function M.files(command, help)
  command:option("-o --output", help):argname("FILE"):count("*"):init(nil):action(function(args, target, path)
    args[target] = tables.join(args[target] or {}, { path })
  end)
end

--- Declares --format and -o. A command that gives a run also gets --verbose. One that has Markdown or a page
--- also gets --sources, since its results can hold source text.
---@param command table
---@param names? string[] The formats, with the default one first. By default, they are those of a run.
function M.output(command, names)
  names = names or formats.NAMES
  local help = ("%s (default: %s, or by the extension of FILE)."):format(table.concat(names, ", "), names[1])
  M.value(command, "--format FORMAT", help, check.one_of(names), tostring)
  M.files(command, "Write the results to this file.")
  if names == formats.NAMES then
    M.verbose(command)
  end
  local has_format = tables.set(names)
  if has_format["markdown"] or has_format["html"] then
    M.sources(command)
  end
end

--- Returns whether a flag was given. One that can be repeated is an empty list when it is absent.
---@param value any What argparse gives for it.
---@return boolean
function M.is_given(value)
  return value ~= nil and (type(value) ~= "table" or next(value) ~= nil)
end

--- Returns the parsed flags that are options of a library call.
---@param args table
---@param rules table<string, luaperf.Rule>
---@return table
function M.options(args, rules)
  local options = {}
  for key in pairs(rules) do
    if M.is_given(args[key]) then
      options[key] = args[key]
    end
  end
  return options
end

return M
