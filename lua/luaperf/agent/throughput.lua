--- Evaluates a benchmark's `throughput` in the agent. The tool uses the same check for one that is a table.
local check = require "luaperf.agent.check"

local M = {}

--- The work that one call does.
---@class luaperf.Amounts
---@field bytes number?
---@field items number?

--- The limit keeps every rate finite.
---@type luaperf.Rule
local AMOUNT = {
  "a number from 0 to 1e18",
  function(value)
    return type(value) == "number" and value >= 0 and value <= 1e18
  end,
}

--- Raises unless a value is a luaperf.Amounts with at least one field.
---@param amounts any
---@param what string Starts each message.
function M.check(amounts, what)
  if type(amounts) ~= "table" or next(amounts) == nil then
    error(what .. " must be a table with 'bytes' or 'items', such as { bytes = 4096 }", 0)
  end
  check.fields(amounts, { bytes = AMOUNT, items = AMOUNT }, what)
end

--- Returns the amounts of a subject's benchmark. Raises if its function gives something else.
---@param subject luaperf.Subject
---@return luaperf.Amounts
function M.amounts(subject)
  local amounts = subject.benchmark.throughput
  if type(amounts) == "function" then
    subject.step = "throughput"
    amounts = amounts(subject.params, subject.state)
  end
  M.check(amounts, "what 'throughput' returns")
  ---@cast amounts luaperf.Amounts
  return { bytes = amounts.bytes, items = amounts.items }
end

return M
