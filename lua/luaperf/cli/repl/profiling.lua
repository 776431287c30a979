--- Profiles an expression of the REPL, or its heap, in this process.
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local number = require "luaperf.util.number"
local output = require "luaperf.report.output"
local perf = require "luaperf"
local profile_output = require "luaperf.api.profile_output"
local results = require "luaperf.cli.results"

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

--- Writes the files that the flags name, and returns the table that they ask for.
---@param profile luaperf.Profile
---@param title string
---@param flags luaperf.ProfileOutputOptions
---@return string
local function deliver(profile, title, flags)
  local data = profile_output.queried(profile, flags)
  if flags.output then
    output.refuse_to_overwrite_code(flags.output, {})
    errors.must(profile_output.write(data, title, flags))
    results.say_what_was_written(flags)
  end
  return profile_output.printed(data, flags.sources, flags --[[@as luaperf.ProfileTableOptions]])
end

--- Returns the profile, and its text. Raises if the system refuses to profile.
---@param expression luaperf.Expression
---@param flags table
---@return table profile
---@return string
function M.profile(expression, flags)
  if flags.mode == "retained" then
    errors.fail("the mode retained is for all of the heap, and not for an expression; use :heap")
  end
  local options = { mode = flags.mode, rate = flags.rate, native = flags.native }
  local run = expression.compile()
  -- The expression must not pay for collecting the garbage of earlier entries.
  collectgarbage()
  local profile, calls
  if flags.mode == "heap" then
    -- What is still reachable at the end includes the result, which only a single call can keep.
    profile, calls = perf.profile(run, options), 1
  else
    local duration_ns = (flags.duration or flags.time or DEFAULT_SECONDS) * 1e9
    profile, calls = perf.profile(repeat_expression, options, run, duration_ns)
  end
  local how_many = calls == 1 and "one call" or number.whole(calls) .. " calls together"
  return profile, ("%s\nThe figures are for %s."):format(deliver(profile, expression.name, flags), how_many)
end

--- Returns the profile of who holds the memory, and its text.
---@param flags luaperf.ProfileOutputOptions
---@return table profile
---@return string
function M.heap(flags)
  local profile = errors.must(perf.heap())
  return profile, deliver(profile, "heap", flags)
end

return M
