--- Reads the JSON that hyperfine exports. A result is an item of its list `results`, and a run is here one execution of
--- a result's command, in a process of its own. It runs in the tool.
local cases = require "luaperf.results.import.cases"
local check = require "luaperf.agent.check"
local core = require "luaperf.core"
local text = require "luaperf.util.text"

local M = {}

--- Why a command has no peak of memory.
M.INHERITED_PEAK = "hyperfine gives the peak of all its commands so far, and an earlier one used as much; "
  .. "run hyperfine once for each command, and merge the files"

local NO_PEAK = "hyperfine gave 0, as it does on Windows; measure the command on another system"

local PEAK_NOTE = "it is the peak of all that hyperfine had started, which includes --setup and --prepare"

--- Returns whether two neighbouring characters belong to one word, or to one number.
---@param pair string
---@return boolean
local function is_one_word(pair)
  return (pair:find("^[0-9][0-9]$") or pair:find("^[A-Za-z][A-Za-z]$")) ~= nil
end

--- Returns whether a command has a parameter's value in it. "-j4" has the value "4", and "-j48" has not.
---@param command string
---@param value string
---@return boolean
local function shows_value(command, value)
  local padded = " " .. command .. " "
  local first, last = padded:find(value, 2, true)
  while first and last and value ~= "" do
    if not is_one_word(padded:sub(first - 1, first)) and not is_one_word(padded:sub(last, last + 1)) then
      return true
    end
    first, last = padded:find(value, first + 1, true)
  end
  return false
end

--- Returns the name of a case: its command, and "/KEY=VALUE" for each parameter that the command does not
--- show. Such a parameter may have been used in --setup or --prepare.
---@param command string
---@param params table<string, string|number|boolean>
---@return string
function M.case_name(command, params)
  local parts = { command }
  for _, key in ipairs(text.keys(params)) do
    local value = tostring(params[key])
    if not shows_value(command, value) then
      table.insert(parts, key .. "=" .. value)
    end
  end
  return table.concat(parts, "/")
end

--- Returns a result's parameters, or nil if they are not an object of plain values.
---@param parameters any
---@return table<string, string|number|boolean>?
local function params_of(parameters)
  local params = cases.table_or_empty(parameters)
  for key, value in pairs(params) do
    local is_plain = type(value) == "string" or type(value) == "boolean" or check.is_finite(value)
    if type(key) ~= "string" or not is_plain then
      return nil
    end
  end
  return params
end

--- Returns in how many runs the command failed, in words, or nil if it never did. The exit code is null
--- for a run that a signal ended.
---@param exit_codes any[]
---@param place string
---@return string?
local function failure_of(exit_codes, place)
  local failures = 0
  for i, code in ipairs(exit_codes) do
    if type(code) ~= "number" and code ~= core.null then
      return cases.unreadable(("%s.exit_codes[%d]"):format(place, i), code)
    elseif code ~= 0 then
      failures = failures + 1
    end
  end
  if failures == 0 then
    return nil
  elseif failures == #exit_codes then
    return "the command failed in every run"
  end
  return ("the command failed in %d of %d runs"):format(failures, #exit_codes)
end

---@param seconds any
---@return boolean
local function is_time(seconds)
  return type(seconds) == "number" and seconds >= 0 and check.is_finite(seconds * 1e9)
end

--- Returns a row for each run. A result that has no `times` gives one row, with its mean.
---@param result table
---@param place string
---@return table[] rows
---@return string? error
local function rows_of(result, place)
  local has_times = type(result.times) == "table"
  local times = has_times and result.times or { result.mean }
  local rows = {}
  for i = 1, math.max(#times, 1) do
    if not is_time(times[i]) then
      local field = has_times and (".times[%d]"):format(i) or ".mean"
      return {}, cases.unreadable(place .. field, times[i])
    end
    -- The seconds become nanoseconds, rounded to the nearest whole one.
    rows[i] = { process = i, round = 1, runtime = (times[i] * 1e9 + 0.5) // 1 }
  end
  return rows
end

--- Returns a result as a case, which has an error if the command failed or the result is faulty.
---@param result table
---@param place string
---@return luaperf.ImportedCase
local function case_of(result, place)
  local command = cases.string_or_nil(result.command)
  local params = params_of(result.parameters)
  local case = cases.new(M.case_name(command or place, params or {}))
  if not command then
    case.error = cases.unreadable(place .. ".command", result.command)
    return case
  elseif not params then
    case.error = ("its result cannot be read: %s.parameters must be an object of strings"):format(place)
    return case
  end
  if next(params) then
    case.params = params
  end
  local rows, fault = rows_of(result, place)
  case.results = rows
  case.error = failure_of(cases.table_or_empty(result.exit_codes), place) or fault
  -- hyperfine gives the CPU time only as a mean, so that is one row for all the runs. Its process is 0,
  -- which none of the runs has. "task-clock" is luaperf's name for the CPU time.
  if is_time(result.user) and is_time(result.system) then
    case.counts =
      { { process = 0, iterations = #rows, ["task-clock"] = (result.user + result.system) * 1e9 } }
  end
  return case
end

--- Gives a case its peaks of memory, if they are its command's own. After each run, hyperfine asks the system
--- for the largest peak of all the processes that it has started. So a command that needs less than an earlier
--- one gets the last figure of that one.
---@param case luaperf.ImportedCase
---@param peaks any[] A result's `memory_usage_byte`.
---@param is_earlier_peak table<number, true> Has the last figure of each earlier result.
local function add_peaks(case, peaks, is_earlier_peak)
  if not check.is_finite(peaks[1]) then
    return
  elseif peaks[1] == 0 then
    case.missing = { ["peak-memory"] = NO_PEAK }
  elseif is_earlier_peak[peaks[1]] then
    case.missing = { ["peak-memory"] = M.INHERITED_PEAK }
  else
    case.notes = { ["peak-memory"] = PEAK_NOTE }
    for i, row in ipairs(case.results) do
      row["peak-memory"] = check.is_finite(peaks[i]) and peaks[i] or nil
    end
  end
end

---@param results any[]
---@return boolean
local function has_a_command(results)
  for _, result in ipairs(results) do
    if type(result) == "table" and type(result.command) == "string" then
      return true
    end
  end
  return false
end

--- Returns the results in a document, or nil if it is not hyperfine's.
---@param document table
---@return table? run
function M.from_json(document)
  if not (check.is_list(document.results) and has_a_command(document.results)) then
    return nil
  end
  local list = {}
  local is_earlier_peak = {}
  for i, item in ipairs(document.results) do
    local result = cases.table_or_empty(item)
    local peaks = cases.table_or_empty(result.memory_usage_byte)
    list[i] = case_of(result, ("results[%d]"):format(i))
    add_peaks(list[i], peaks, is_earlier_peak)
    if check.is_finite(peaks[#peaks]) then
      is_earlier_peak[peaks[#peaks]] = true
    end
  end
  return cases.to_run(list, {})
end

return M
