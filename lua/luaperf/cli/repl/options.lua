--- Reads the flags that may stand before an expression, as in ":bench --time 5s f(x)".
--- In Lua two dashes begin a comment, so a flag cannot be mistaken for code.
local check = require "luaperf.agent.check"
local flags = require "luaperf.cli.flags"
local setting_rules = require "luaperf.suite.setting_rules"
local text = require "luaperf.util.text"

local M = {}

local RULES = setting_rules.RULES

--- For each flag, the function that converts its value. A flag that takes no value has `true`.
---@alias luaperf.ReplFlags table<string, true|fun(word: string): any, string?>

---@type luaperf.ReplFlags
M.STAT = { events = tostring }

---@type luaperf.ReplFlags
M.BENCH = {
  events = tostring,
  time = flags.duration("--time", RULES.time),
  warmup = flags.duration("--warmup", RULES.warmup),
  timeout = flags.duration("--timeout", RULES.timeout),
  processes = flags.converter("--processes", RULES.processes),
  samples = flags.converter("--samples", RULES.samples),
  gc = flags.converter("--gc", RULES.gc, tostring),
  percentiles = true,
  verbose = true,
}

---@type luaperf.ReplFlags
M.PROFILE =
  { time = M.BENCH.time, mode = tostring, rate = flags.converter("--rate", check.integer(1, 1000000)) }

--- Returns the flags at the start of some text, and the text after them.
---@param words string
---@param known luaperf.ReplFlags
---@return table? options
---@return string rest The message, if there are no options.
function M.take(words, known)
  local options = {}
  while true do
    local name, rest = words:match("^%-%-(%a[%w-]*)(.*)$")
    if not name then
      return options, words
    end
    local convert = known[name]
    if not convert then
      return nil,
        ("unknown flag --%s; this command takes --%s"):format(name, table.concat(text.keys(known), ", --"))
    elseif convert == true then
      options[name] = true
    else
      local word, message
      word, rest = rest:match("^[= ] *(%S+)(.*)$")
      if not word then
        return nil, ("--%s needs a value"):format(name)
      end
      options[name], message = convert(word)
      if message then
        return nil, message
      end
    end
    words = rest:match("^%s*(.*)$")
  end
end

return M
