--- The REPL's commands, such as :bench.
local events = require "luaperf.counters.events"
local formats = require "luaperf.report.formats"
local grid = require "luaperf.util.grid"
local options_of = require "luaperf.cli.repl.options"
local output = require "luaperf.report.output"
local perf = require "luaperf"
local results = require "luaperf.cli.results"
local tables = require "luaperf.util.tables"
local timing = require "luaperf.cli.repl.timing"

--- What lasts from one entry to the next, besides the globals.
---@class luaperf.ReplState
---@field events string? What is counted. While it is nil, the usual events are.

--- What follows a command's name.
---@class luaperf.ReplArguments
---@field words string It has no space at either end.
---@field options table The flags.
---@field expressions luaperf.Expression[]

---@class luaperf.ReplCommand
---@field usage string
---@field help string
---@field example string?
---@field flags luaperf.ReplFlags?
---@field measures_code boolean? Its result is then kept in `_`.
---@field least_rivals integer? It takes this many expressions or more. Without it, the command takes one.
---@field run fun(state: luaperf.ReplState, arguments: luaperf.ReplArguments): any, string? Gives the result, and its text.

---@type table<string, luaperf.ReplCommand>
local M = {}

---@param state luaperf.ReplState
---@param arguments luaperf.ReplArguments
---@return luaperf.Run
---@return string
local function time_expressions(state, arguments)
  local options = tables.merge({ events = state.events }, arguments.options)
  local run = timing.measure(arguments.expressions, options)
  results.say_what_was_written(options)
  local shown = output.for_print(function(colour)
    return formats.render(run, "table", colour, options.verbose)
  end)
  return run, shown
end

M.bench = {
  usage = ":bench EXPR",
  help = "Time it.",
  example = ':bench ("x"):rep(1000)',
  flags = options_of.BENCH,
  measures_code = true,
  least_rivals = 1,
  run = time_expressions,
}

M.compare = {
  usage = ":compare A vs B",
  help = "Say which is faster.",
  example = ':compare ("%d"):format(42) vs tostring(42)',
  flags = options_of.BENCH,
  measures_code = true,
  least_rivals = 2,
  run = time_expressions,
}

M.stat = {
  usage = ":stat EXPR",
  help = "Count the events of one call.",
  example = ':stat ("x"):rep(1e7)',
  flags = options_of.STAT,
  measures_code = true,
  run = function(state, arguments)
    -- Otherwise the one call could pay for collecting the garbage of earlier entries.
    collectgarbage()
    return (perf.stat(arguments.expressions[1].compile(), arguments.options.events or state.events))
  end,
}

M.profile = {
  usage = ":profile EXPR",
  help = "Show where its time goes.",
  example = ':profile ("ab"):rep(1e4):gsub("a", string.upper)',
  flags = options_of.PROFILE,
  measures_code = true,
  run = function(_, arguments)
    return require("luaperf.cli.repl.profiling").profile(arguments.expressions[1], arguments.options)
  end,
}

M.heap = {
  usage = ":heap",
  help = "Show who holds the memory.",
  example = ":heap --top 5",
  flags = options_of.HEAP,
  run = function(_, arguments)
    return require("luaperf.cli.repl.profiling").heap(arguments.options)
  end,
}

M.events = {
  usage = ":events LIST",
  help = 'Choose the events, or "default".',
  example = ":events page-faults,lua.instructions",
  run = function(state, arguments)
    if arguments.words == "default" then
      state.events = nil
    elseif arguments.words ~= "" then
      local list = arguments.words:gsub("[ ,]+", ",")
      events.parse(list) -- This raises on a mistake, which keeps the earlier choice.
      state.events = list
    end
    return state.events or events.DEFAULTS
  end,
}

M.list = {
  usage = ":list PATTERN",
  help = "Show which events work here.",
  example = ":list faults",
  run = function(_, arguments)
    return (perf.list(arguments.words ~= "" and arguments.words or nil))
  end,
}

M.doctor = { usage = ":doctor", help = "Say what this machine can count.", run = perf.doctor }

local HELP_ORDER = { "bench", "compare", "stat", "profile", "heap", "events", "list", "doctor", "quit" }

local HELP_ENDING = [[
EXPR is an expression or statements, and may use your globals. The flags are those of luaperf's
commands, and go first: :bench --time 5s f(x), :stat -e lua.bytes f(x) or :profile --callers g f(x).
The last result is in `_`, and `r = :bench f(x)` names one: try _.time, _.ratio or _["lua.bytes"].

Anything else is Lua, with `perf` and `trace` loaded. Tab completes, and Ctrl-C stops what runs.]]

M.help = {
  usage = ":help",
  help = "Show this.",
  run = function()
    local rows = {}
    for i, name in ipairs(HELP_ORDER) do
      rows[i] = { M[name].usage, M[name].help, M[name].example or "" }
    end
    return grid.render(rows, "l") .. "\n\n" .. HELP_ENDING
  end,
}

--- The REPL's loop acts on :quit itself. It is listed here to be completed and suggested.
M.quit = { usage = ":quit", help = "Leave, as Ctrl-D does.", run = function() end }

return M
