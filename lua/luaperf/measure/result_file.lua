--- Reads, in the tool, the metrics that a measured command wrote to its `result_file`. The worker sends the bytes.
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local fault = require "luaperf.agent.fault"
local check = require "luaperf.agent.check"
local json = require "luaperf.util.json"
local summary = require "luaperf.results.summary"
local warnings = require "luaperf.util.warnings"
local worker = require "luaperf.runtime.worker"

local M = {}

local NAN = 0 / 0

--- Returns a file's bytes with null for each NaN and infinity in its rows. The reader would refuse the
--- whole file for one of those, whereas it reports a null for that metric alone.
---@param bytes string
---@return string
local function with_nulls(bytes)
  local is_json, document = pcall(json.decode, bytes)
  if not is_json or type(document) ~= "table" or type(document.results) ~= "table" then
    return bytes
  end
  local changed = false
  for _, row in ipairs(document.results) do
    if type(row) == "table" then
      for field, value in pairs(row) do
        if type(value) == "number" and not check.is_finite(value) then
          row[field] = core.null
          changed = true
        end
      end
    end
  end
  return changed and core.json(document) or bytes
end

--- Returns the mean of each metric in a file, or NaN if one of its values is not a finite number. Raises
--- unless the file holds the results of exactly one benchmark.
---@param file luaperf.ResultFile
---@return table<string, number> means
---@return luaperf.Directions stated
local function means_in(file)
  -- Few benchmarks have a result file, so the readers are loaded only when one does.
  local load = require "luaperf.results.load"
  local entries = load.summarized(load.bytes(with_nulls(file.bytes), file.path)).benchmarks
  if #entries ~= 1 or entries[1].error then
    errors.fail("%s must hold the results of one benchmark", file.path)
  end
  local means = {}
  for metric, estimate in pairs(entries[1].summary) do
    means[metric] = estimate.value
  end
  for _, warning in ipairs(warnings.of(entries[1])) do
    if warning.code == "not_a_number" then
      means[warning.values.metric] = NAN
    end
  end
  return means, entries[1].better or {}
end

--- Returns the sum, over the files, of each metric's mean. A metric that luaperf measures too, such as
--- the time, gets the prefix "own-", because it is the command's own idea of that figure.
--- Raises a luaperf.Failure if a file is faulty.
---@param files luaperf.ResultFile[] One from each call of a batch.
---@param counts table<string, integer> What luaperf counted in that batch.
---@param contender luaperf.Contender
---@return table<string, number> sums
---@return luaperf.Directions better Which way each is better, as far as the files say.
function M.sum(files, counts, contender)
  local sums = {}
  local better = {}
  for _, file in ipairs(files) do
    local valid, means, stated = pcall(means_in, file)
    if not valid then
      local line = fault.line_of(contender.case, contender.target, "run")
      worker.fail(("%s:%d: %s"):format(contender.case.file, line, means), contender)
    end
    for metric, mean in pairs(means) do
      local is_taken = metric == "runtime" or counts[metric] or summary.EVIDENCE[metric]
      local name = is_taken and "own-" .. metric or metric
      sums[name] = (sums[name] or 0) + mean
      better[name] = better[name] or stated[metric]
    end
  end
  return sums, better
end

return M
