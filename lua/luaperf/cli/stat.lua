--- luaperf stat
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local flags = require "luaperf.cli.flags"
local number = require "luaperf.util.number"
local once = require "luaperf.bench.stat"
local output = require "luaperf.api.output"
local reading = require "luaperf.counters.reading"
local subprocess = require "luaperf.util.subprocess"

local M = {}

local ENOENT = 2

---@type table<string, fun(outcome: luaperf.Outcome): string>
local FORMATS = {}

function FORMATS.table(outcome)
  local elapsed = number.quantity(outcome.elapsed_ns, "ns")
  return ("%s\n\n%s after %s\n"):format(
    outcome.reading,
    subprocess.ending(outcome.how, outcome.code),
    elapsed
  )
end

function FORMATS.json(outcome)
  local document = { elapsed_ns = outcome.elapsed_ns, status = subprocess.status(outcome.how, outcome.code) }
  for key, map in pairs(reading.export(outcome.reading)) do
    document[key] = require("luaperf.util.json").object(map)
  end
  return core.json(document, true) .. "\n"
end

function FORMATS.csv(outcome)
  local records, counted =
    { core.csv("event", "value", "unit", "coverage", "note") }, reading.export(outcome.reading)
  for _, event in ipairs(outcome.events) do
    local name = event.name
    local note = counted.missing[name] and "not counted: " .. counted.missing[name] or counted.notes[name]
    records[#records + 1] =
      core.csv(name, counted.counts[name], event.unit, outcome.reading:coverage(name), note)
  end
  return table.concat(records)
end

---@param command table
function M.configure(command)
  command:usage(
    "Usage: luaperf stat [FLAGS] SCRIPT.lua [ARG...]\n       luaperf stat [FLAGS] -- COMMAND [ARG...]"
  )
  flags.events(
    command,
    "Count these instead of the usual events. lua.instructions is counted only when named."
  )
  flags.output(command, { "table", "json", "csv" })
  command:epilog("What it prints goes to standard error, and its exit status is passed on.")
end

---@param argv string[]
---@return table
function M.extract(argv)
  local i = flags.first_operand(argv, {})
  if argv[i] and argv[i] ~= "--" then
    table.insert(argv, i, "--")
    return { script = flags.take_command(argv) }
  end
  return { command = flags.take_command(argv) }
end

---@param args table
---@return integer status
function M.main(args)
  if not (args.script or args.command) then
    errors.fail("stat needs a script, or -- and a command")
  end
  errors.must(output.check(args))
  flags.catch_signals()
  local count = args.script and once.script or once.command
  local outcome, message, errno = count(args.script or args.command, args.events[1] and args.events)
  if not outcome then
    flags.complain(tostring(message))
    return args.script and flags.USAGE or errno == ENOENT and 127 or 126
  end
  local status, written = subprocess.status(outcome.how, outcome.code), nil
  message = ("the script %s before its counts could be read"):format(
    subprocess.ending(outcome.how, outcome.code)
  )
  if outcome.reading then
    written, message = output.put((FORMATS[output.format_of(args)] or FORMATS.table)(outcome), args)
  end
  if not written then
    flags.complain(tostring(message))
  end
  return not written and status == 0 and flags.FAILED or status
end

return M
