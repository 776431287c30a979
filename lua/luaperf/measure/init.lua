--- Measures one case, and returns its entries.
---
--- The things that are measured side by side are contenders: the targets of a benchmark, or two versions
--- of one target. Each runs in worker processes that a host starts (hosts.lua). The stages are:
---
--- 1. pilot.lua runs one long-lived worker of each contender, to learn how the others must be run.
--- 2. timing.lua times teams of fresh workers (team.lua, team_run.lua), which plan.lua sizes.
--- 3. counting.lua counts the events of the Lua VM, in passes of their own.
--- 4. first_call.lua, retained.lua, lives.lua and single_calls.lua run more teams, for the figures that matter.
--- 5. entry.lua turns what they found into rows, a summary and warnings.
---
--- stages.lua runs the first four, and can go back to any of them for more.
---
--- These terms are used throughout the folder. A team is one fresh worker for each contender. A batch is some
--- calls that are timed together, a row is a batch's figures for one call, and an entry is all the rows of
--- one contender. The budget is the part of the case's time that is left for the teams.
local entries = require "luaperf.measure.entry"
local lives = require "luaperf.measure.lives"
local stages_of = require "luaperf.measure.stages"
local worker = require "luaperf.runtime.worker"

local M = {}

---@class luaperf.Job
---@field host luaperf.Host
---@field settings luaperf.Settings
---@field run string The id of the run, which every row carries.
---@field progress (fun(share: number))? Is told which share of the measuring is done.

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

--- A case that is being measured. No process is alive between two calls of its methods.
---@class luaperf.Measuring
---@field job luaperf.Job
---@field contenders luaperf.Contender[]
---@field failures table<luaperf.Contender, string> The message of each contender that failed.
---@field stages luaperf.Stages? Those of the other contenders. Nil if all have failed.
local Measuring = {}
Measuring.__index = Measuring

--- Runs the pilot of the contenders that have not failed, and times them for a share of the case's time.
---@param measuring luaperf.Measuring
---@param share number
local function begin(measuring, share)
  local remaining = {}
  for _, contender in ipairs(measuring.contenders) do
    if not measuring.failures[contender] then
      table.insert(remaining, contender)
    end
  end
  measuring.stages = nil
  if #remaining > 0 then
    measuring.stages = stages_of.start(measuring.job, remaining)
    measuring.stages:time(share)
  end
end

--- Calls a function that measures. Whenever a contender fails, the others start again without it, and get all
--- their time.
---@param measuring luaperf.Measuring
---@param fn function
---@param ... any
local function attempt(measuring, fn, ...)
  local failure = worker.try(fn, ...)
  while failure do
    assert(failure.contender and not measuring.failures[failure.contender], failure.message)
    measuring.failures[failure.contender] = failure.message
    failure = worker.try(begin, measuring, 1)
  end
end

--- Measures every figure of the contenders, and spends a share of the case's time on timing them.
---@param job luaperf.Job
---@param contenders luaperf.Contender[]
---@param share number
---@return luaperf.Measuring
function M.start(job, contenders, share)
  local measuring = setmetatable({ job = job, contenders = contenders, failures = {} }, Measuring)
  attempt(measuring, begin, measuring, share)
  return measuring
end

--- Measures more, by one of the methods in stages.lua. No contender may have failed.
---@param method "time"|"measure_on"|"live"
---@param ... any Its arguments.
function Measuring:continue(method, ...)
  local stages = assert(self.stages)
  attempt(self, stages[method], stages, ...)
end

--- What has been measured of a case so far.
---@class luaperf.CaseData
---@field groups luaperf.Entry[][] One for the case, or for each of its phases. It has an entry for each contender.
---@field loaded table<luaperf.Contender, luaperf.Loaded> What the pilot of each contender loaded.
---@field lives table<luaperf.Entry, luaperf.Life[]> The lives of each entry. The pilot's comes first.
---@field next_life_ns number? What the calls of another life would take. Nil if they are too slow for one.
---@field life_is_overdue boolean The pilot made fewer calls than a usual life does, and no life has followed.

--- Returns what has been measured so far. A contender that failed gets an entry with an error.
---@return luaperf.CaseData
function Measuring:data()
  local data = { loaded = {}, lives = {}, life_is_overdue = false }
  local entries_of = {}
  for contender, message in pairs(self.failures) do
    entries_of[contender] = entries.failed(contender, message)
  end
  local measurements = self.stages and self.stages:measurements() or {}
  for _, measurement in ipairs(measurements) do
    local own_entries = entries.measured(measurement, self.job, #measurements)
    entries_of[measurement.contender] = own_entries
    data.loaded[measurement.contender] = measurement.pilot.loaded
    for phase, entry in ipairs(own_entries) do
      data.lives[entry] = lives.of_phase(measurement, phase)
    end
  end
  if self.stages then
    local calls, is_overdue = self.stages:next_life()
    data.next_life_ns = calls and lives.expected_ns(measurements, calls)
    data.life_is_overdue = is_overdue
  end
  data.groups = group_by_name(self.contenders, entries_of)
  return data
end

--- Measures contenders side by side, for all of the case's time.
---@param job luaperf.Job
---@param contenders luaperf.Contender[]
---@return luaperf.Entry[][] groups
---@return table<luaperf.Contender, luaperf.Loaded> loaded
function M.case(job, contenders)
  local data = M.start(job, contenders, 1):data()
  return data.groups, data.loaded
end

return M
