--- Reads the metrics that a measured command wrote to its `result_file`. The worker sends the file's bytes.
local errors = require "luaperf.util.errors"
local fault = require "luaperf.worker.fault"
local summary = require "luaperf.results.summary"
local worker = require "luaperf.bench.worker_process"

local M = {}

--- Returns the estimates in a file. Raises unless it holds the results of exactly one benchmark.
---@param file luaperf.ResultFile
---@return table<string, luaperf.Estimate>
local function estimates_in(file)
  -- Few benchmarks have a result file, so the readers are loaded only when one does.
  local load = require "luaperf.results.load"
  local entries = load.summarized(load.bytes(file.bytes, file.path)).benchmarks
  if #entries ~= 1 or entries[1].error then
    errors.fail("%s must hold the results of one benchmark", file.path)
  end
  return entries[1].summary
end

--- Returns the sum, over the files, of each metric's mean. A metric that luaperf measures too, such as
--- the time, gets the prefix "own-", because it is the command's own idea of that figure.
--- Raises a luaperf.Failure if a file is faulty.
---@param files luaperf.ResultFile[] One from each call of a batch.
---@param counts table<string, integer> What luaperf counted in that batch.
---@param contender luaperf.Contender
---@return table<string, number>
function M.sum(files, counts, contender)
  local sums = {}
  for _, file in ipairs(files) do
    local valid, estimates = pcall(estimates_in, file)
    if not valid then
      local line = fault.line_of(contender.case, contender.target, "run")
      worker.fail(("%s:%d: %s"):format(contender.case.file, line, estimates), contender)
    end
    for metric, estimate in pairs(estimates) do
      local is_taken = metric == "runtime" or counts[metric] or summary.EVIDENCE[metric]
      local name = is_taken and "own-" .. metric or metric
      sums[name] = (sums[name] or 0) + estimate.value
    end
  end
  return sums
end

return M
