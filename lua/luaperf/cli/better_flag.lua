--- The flag --better, whose values are gathered into the option `better`.
local directions = require "luaperf.results.directions"
local flags = require "luaperf.cli.flags"

local M = {}

---@type luaperf.Rule
local RULE = { "NAME=higher or NAME=lower, with no higher runtime", directions.RULE[2] }

--- Reads "score=higher". The name of a metric can itself have "=", so the last one counts.
---@param word string
---@return table<string, string>?
local function parse(word)
  local metric, direction = word:match("^(.+)=([^=]*)$")
  return metric and { [metric] = direction }
end

---@param command table
function M.configure(command)
  command
    :option("--better", "Say which way a metric is better, as in score=higher or misses=lower.")
    :argname("NAME=WAY")
    :count("*")
    :convert(flags.converter("--better", RULE, parse))
    :action(function(args, _, stated)
      args.better = directions.combine(args.better, stated)
    end)
end

return M
