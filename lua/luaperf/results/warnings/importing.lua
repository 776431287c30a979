--- The words of the warnings about reading and comparing stored results.

---@type luaperf.Wordings
local M = {}

function M.machines_differ(values)
  if values.forced then
    return ("the runs differ in %s, so a change of time may be due to that"):format(values.differences)
  end
  return ("the runs differ in %s, so times get no verdict; --force gives one"):format(values.differences)
end

function M.units_differ(values)
  local words = "%s is in %s in one run and in %s in the other, so it gets no verdict"
  return words:format(values.metric, values.base, values.head)
end

function M.drift_unknown()
  return "a run does not record the machine's speed, so intervals of time allow for a drift of 15%"
end

return M
