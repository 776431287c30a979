--- The words of the warnings about reading and comparing stored results.

---@type luaperf.Wordings
local M = {}

function M.name_repeated(values)
  local words = "an earlier result in the file is also named '%s', so only their order tells them apart"
  return words:format(values.name)
end

function M.not_a_number(values)
  local words = "values of %s that are not finite numbers are left out; the first is in %s"
  return words:format(values.metric, values.place)
end

function M.gap_is_ambiguous(values)
  local words = "if this file joins runs, some rows' %s may have been that of a later run than the first"
  return words:format(values.metric)
end

function M.setting_changed(values)
  local words = "its lines are averaged, though the setting '%s' changes between them; "
    .. "split the file if they are different cases"
  return words:format(values.name)
end

function M.unit_line_ignored(values)
  local words = "line %d has an unknown value, or contradicts an earlier line, so that value is ignored: %s"
  return words:format(values.line, values.text)
end

function M.comparison_damaged(values)
  return ("a stored comparison is damaged, so its verdict is not shown: %s"):format(values.fault)
end

--- A stored run warns that a side may not have run its own code, and only the words of that are known.
function M.stored_wrong_code(values)
  return values.text
end

function M.machines_differ(values)
  if values.forced then
    return ("the runs differ in %s, so a change of time may be due to that"):format(values.differences)
  end
  return ("the runs differ in %s, so times get no verdict; --force gives one"):format(values.differences)
end

function M.hosts_differ(values)
  local words = "the runs are from different hosts (%s, and %s); nothing in the files shows another kind of "
    .. "CPU, so times are compared"
  return words:format(values.base, values.head)
end

function M.clocks_differ(values)
  local words = "the CPU's clock was at %.0f MHz in one run and at %.0f MHz in the other, "
    .. "so a change of time may be due to that"
  return words:format(values.base, values.head)
end

function M.params_differ(values)
  local outcome = values.forced and "so a change may be due to that"
    or "so it gets no verdict; --force gives one"
  return ("%s was measured with different parameters, %s, %s"):format(
    values.name,
    values.differences,
    outcome
  )
end

function M.units_differ(values)
  local words = "%s is in %s in one run and in %s in the other, so it gets no verdict"
  return words:format(values.metric, values.base, values.head)
end

function M.not_exact(values)
  local words = "a file says that %s is exact, but it varies in %s, so it is judged like a measurement"
  return words:format(values.metric, values.name)
end

function M.drift_unknown()
  return "a run does not record the machine's speed, so intervals of time allow for a drift of 15%"
end

return M
