-- How often an explanation names the right function, on dkjson and on luacheck's parser. This takes five minutes.
local explaining = require "spec.figures.accuracy.explaining"

local TRIALS = math.ceil(20 * (tonumber(os.getenv("SCALE") or "") or 1))
local LONGEST_SECONDS = 5

local function measure(trial_of)
  local tally, reason = explaining.run(trial_of, explaining.LIBRARIES, TRIALS)
  if not tally then
    return nil, reason
  end
  return 20 * tally.right >= 19 * TRIALS and tally.longest <= LONGEST_SECONDS, tally.words
end

return {
  {
    name = "explanation of a slowdown of 5% in a random function",
    target = "named first in 19 of 20, with at most 5 s more for the case",
    measure = function()
      return measure(explaining.planted)
    end,
  },
  {
    name = "explanation of identical code with its lines moved",
    target = "a function is blamed in at most 1 of 20",
    measure = function()
      return measure(explaining.identical)
    end,
  },
}
