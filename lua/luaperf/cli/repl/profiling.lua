--- Profiles an expression of the REPL, in this process.
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local number = require "luaperf.util.number"
local perf = require "luaperf"

local M = {}

local DEFAULT_SECONDS = 1

--- The clock is read about this often, so that reading it does not show in the profile.
local BATCH_NS = 1000000

--- Calls a function until some time has passed, and at least once. One call would mostly get no sample.
---@param run function
---@param duration_ns number
---@return integer calls
local function repeat_expression(run, duration_ns)
  local now_ns = core.now()
  local deadline_ns = now_ns + duration_ns
  local batch = 1
  local calls = 0
  repeat
    local started_ns = now_ns
    for _ = 1, batch do
      run()
    end
    calls = calls + batch
    now_ns = core.now()
    if now_ns - started_ns < BATCH_NS then
      batch = batch * 2
    end
  until now_ns >= deadline_ns
  return calls
end

--- Returns the profile, and its text. Raises if the system refuses to profile.
---@param expression luaperf.Expression
---@param flags { time: number?, mode: string?, rate: integer? }
---@return table profile
---@return string
function M.profile(expression, flags)
  local options = { mode = flags.mode, rate = flags.rate }
  local run = expression.compile()
  -- The expression must not pay for collecting the garbage of earlier entries.
  collectgarbage()
  if flags.mode == "heap" then
    -- What is still reachable at the end includes the result, which only a single call can keep.
    local profile = errors.must(perf.profile(run, options))
    return profile, ("%s\nThe figures are for one call."):format(profile)
  end
  local duration_ns = (flags.time or DEFAULT_SECONDS) * 1e9
  local profile, calls = perf.profile(repeat_expression, options, run, duration_ns)
  errors.must(profile, calls)
  local how_many = calls == 1 and "one call" or number.whole(calls) .. " calls together"
  return profile, ("%s\nThe figures are for %s."):format(profile, how_many)
end

return M
