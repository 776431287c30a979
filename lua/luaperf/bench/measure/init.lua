--- Measures one case, and returns its entries.
---
--- The things that are measured side by side are contenders: the targets of a benchmark, or two versions
--- of one target. Each runs in worker processes that a host starts (hosts.lua). The stages are:
---
--- 1. pilot.lua runs one long-lived worker of each contender, to learn how the others must be run.
--- 2. plan.lua and counting_passes.lua share out the case's time.
--- 3. sampling.lua runs teams of fresh workers (team.lua, team_run.lua) until that time is spent.
--- 4. single_calls.lua runs more teams, if percentiles or lua.peak were asked for.
--- 5. entry.lua turns the batches that they timed into rows, a summary and warnings.
---
--- These terms are used throughout the folder. A team is one fresh worker for each contender. A batch is some
--- calls that are timed together, a row is a batch's figures for one call, and an entry is all the rows of
--- one contender. The budget is the part of the case's time that is left for the teams.
local entries = require "luaperf.bench.measure.entry"
local sampling = require "luaperf.bench.measure.sampling"
local worker = require "luaperf.bench.worker_process"

local M = {}

---@class luaperf.Job
---@field host luaperf.Host
---@field settings luaperf.Settings
---@field run string The id of the run, which every row carries.
---@field progress (fun(share: number))? Is told which share of the measuring is done.
---@field early_stop luaperf.EarlyStop?

--- Is shown the data so far, a few times during a case, and returns whether that is enough. The groups are as
--- M.case returns them.
---@alias luaperf.EarlyStop fun(measurements: luaperf.Measurement[], groups: luaperf.Entry[][]): boolean

--- Groups entries by their benchmark's name, and keeps them in the order of the contenders.
---@param contenders luaperf.Contender[]
---@param entries_of table<luaperf.Contender, luaperf.Entry[]>
---@return luaperf.Entry[][]
local function group_by_name(contenders, entries_of)
  local groups = {}
  local by_name = {}
  for _, contender in ipairs(contenders) do
    for _, entry in ipairs(entries_of[contender]) do
      local name = entry.benchmark_name
      if not by_name[name] then
        by_name[name] = {}
        table.insert(groups, by_name[name])
      end
      table.insert(by_name[name], entry)
    end
  end
  return groups
end

--- Returns the entries of each contender that was measured.
---@param job luaperf.Job
---@param measurements luaperf.Measurement[]
---@return table<luaperf.Contender, luaperf.Entry[]>
local function entries_by_contender(job, measurements)
  local entries_of = {}
  for _, measurement in ipairs(measurements) do
    entries_of[measurement.contender] = entries.measured(measurement, job, #measurements)
  end
  return entries_of
end

--- Measures the contenders. Whenever one fails, the others start again without it.
---@param job luaperf.Job
---@param contenders luaperf.Contender[]
---@return luaperf.Measurement[] measurements One for each contender that did not fail.
---@return luaperf.Failure[] failures
local function measure_those_that_work(job, contenders)
  local remaining = contenders
  local failures = {}
  local function is_enough(so_far)
    return job.early_stop(so_far, group_by_name(remaining, entries_by_contender(job, so_far)))
  end
  while #remaining > 0 do
    local failure, measurements = worker.try(sampling.run, job, remaining, job.early_stop and is_enough)
    if not failure then
      return measurements, failures
    end
    table.insert(failures, failure)
    local others = {}
    for _, contender in ipairs(remaining) do
      if contender ~= failure.contender then
        table.insert(others, contender)
      end
    end
    assert(#others < #remaining, failure.message)
    remaining = others
  end
  return {}, failures
end

--- Measures contenders side by side. One that fails gets an entry with an error.
---@param job luaperf.Job
---@param contenders luaperf.Contender[]
---@return luaperf.Entry[][] groups One for the case, or for each of its phases. It has an entry for each contender.
---@return table<luaperf.Contender, table<string, string>> loaded The file of each module that a contender loaded.
function M.case(job, contenders)
  local measurements, failures = measure_those_that_work(job, contenders)
  local entries_of = entries_by_contender(job, measurements)
  local loaded = {}
  for _, failure in ipairs(failures) do
    entries_of[failure.contender] = entries.failed(failure.contender, failure.message)
  end
  for _, measurement in ipairs(measurements) do
    loaded[measurement.contender] = measurement.pilot.loaded
  end
  return group_by_name(contenders, entries_of), loaded
end

return M
