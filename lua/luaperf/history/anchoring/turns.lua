--- Measures a case of one version, in turns with its anchors if it has any. An anchor's entries are not kept: only the
--- ratios to them are. It runs in the tool.
local anchors = require "luaperf.results.anchors"
local as_failed = require("luaperf.measure.entry").as_failed
local core = require "luaperf.core"
local fs = require "luaperf.util.fs"
local lanes = require "luaperf.measure.lanes"
local measure = require "luaperf.measure"
local signals = require "luaperf.util.signals"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"
local warnings = require "luaperf.util.warnings"

local M = {}

--- What one measurement of a case gave.
---@class luaperf.AnchoredAttempt
---@field rivals luaperf.Contender[] The measured version's.
---@field groups luaperf.Entry[][] Their entries, for the case or for each of its phases.
---@field failures table<luaperf.AnchorChoice, string> Why an anchor has no results.
---@field doubts luaperf.Warning[] Why the entries may not be those of the measured version's commit.
---@field crashes table<string, string> By target: the error with which the measured version stopped.

--- Returns the contenders, with each target followed by its anchors. All run the measured version's workload.
---@param version luaperf.Version
---@param case luaperf.Case
---@param choices table<string, luaperf.AnchorChoice[]> By target.
---@return luaperf.Contender[]
---@return table<luaperf.Contender, luaperf.AnchorChoice> choice_of
---@return table<luaperf.AnchorChoice, string> failures Why an anchor could not be given that workload.
local function line_up(version, case, choices)
  local contenders = {}
  local choice_of = {}
  local failures = {}
  for _, target in ipairs(case.targets) do
    table.insert(contenders, version:contender(case, target))
    for _, choice in ipairs(choices[target] or {}) do
      local anchor = version:beside(choice.tree)
      local is_placed, result =
        pcall(anchor.contender, anchor, case, target, choice.bridge and "bridge" or "anchor")
      signals.check_interrupt()
      if is_placed then
        choice_of[result] = choice
        table.insert(contenders, result)
      else
        failures[choice] = tostring(result)
      end
    end
  end
  return contenders, choice_of, failures
end

--- Returns a contender's entry in a group. It has none in that of a phase which its target lacks.
---@param contender luaperf.Contender
---@param group luaperf.Entry[]
---@return luaperf.Entry?
local function entry_of(contender, group)
  for _, entry in ipairs(group) do
    if entry.side == contender.side and entry.target == contender.target then
      return entry
    end
  end
  return nil
end

--- Returns a copy of an entry with its ratios to those of its anchors that have results.
---@param entry luaperf.Entry
---@param group luaperf.Entry[] All the entries of its name.
---@param working { contender: luaperf.Contender, choice: luaperf.AnchorChoice }[]
---@param facts { run: string, spec: string }
---@return luaperf.Entry
local function with_ratios(entry, group, working, facts)
  -- That an anchor names a workload says that it ran this entry's, and not its own.
  local workload = entry.digests and entry.digests.workload or facts.spec
  local list = {}
  for _, anchor in ipairs(working) do
    local choice = anchor.choice
    local partner = choice.target == entry.target and entry_of(anchor.contender, group)
    local ratios = partner and anchors.ratios(partner, entry) or {}
    if next(ratios) then
      local fields = { commit = choice.commit, bridge = choice.bridge, workload = workload, ratios = ratios }
      table.insert(list, tables.merge(facts, fields))
    end
  end
  return tables.merge(entry, { anchors = list[1] and list })
end

--- Measures a case once. A target that did not run its version's own code counts as failed.
---@param job luaperf.Job
---@param version luaperf.Version
---@param case luaperf.Case
---@param choices table<string, luaperf.AnchorChoice[]> By target.
---@return luaperf.AnchoredAttempt
local function attempt(job, version, case, choices)
  local contenders, choice_of, failures = line_up(version, case, choices)
  local measuring = measure.start(job, contenders, 1)
  local data = measuring:data()
  local result = { rivals = {}, groups = {}, failures = failures, doubts = {}, crashes = {} }
  local appraisals = {}
  local working = {}
  for _, contender in ipairs(contenders) do
    local choice = choice_of[contender]
    local own_version = choice and version:beside(choice.tree) or version
    local appraisal = own_version:appraise(contender, data.loaded[contender], job.settings)
    local crash = measuring.failures[contender]
    if appraisal.needs_machine then
      lanes.need_machine(job)
    end
    if not choice then
      appraisals[contender.target] = appraisal
      result.crashes[contender.target] = crash
      table.insert(result.rivals, contender)
      tables.append(result.doubts, appraisal.doubts)
    elseif appraisal.objection or crash then
      failures[choice] = appraisal.objection or crash
    else
      table.insert(working, { contender = contender, choice = choice })
    end
  end

  local facts = { run = job.run, spec = core.digest(fs.read(case.path) or "") }
  for _, group in ipairs(data.groups) do
    local own = {}
    for _, entry in ipairs(group) do
      if not entry.side then
        local appraisal = appraisals[entry.target]
        local failure = entry.error or appraisal.objection
        local digested = tables.merge(entry, { digests = appraisal.digests })
        table.insert(
          own,
          failure and as_failed(entry, failure) or with_ratios(digested, group, working, facts)
        )
      end
    end
    if #own > 0 then
      table.insert(result.groups, own)
    end
  end
  return result
end

--- Measures a case until none of its anchors fails. Each that does is replaced by the next choice.
---@param job luaperf.Job
---@param version luaperf.Version
---@param case luaperf.Case
---@param anchoring luaperf.Anchoring
---@return luaperf.AnchoredAttempt
---@return table<string, luaperf.AnchorChoice[]> choices By target.
local function attempt_until_anchored(job, version, case, anchoring)
  while true do
    local choices = {}
    for _, target in ipairs(case.targets) do
      choices[target] = anchoring:choose(version.tree, case, target)
    end
    local result = attempt(job, version, case, choices)
    local failed = {}
    for _, entry in ipairs(tables.join(table.unpack(result.groups))) do
      failed[entry.target] = entry.error
    end
    local is_worth_another = false
    for choice, reason in pairs(result.failures) do
      anchoring:record_of(case, choice.target).refusals[choice.commit] = reason
      is_worth_another = is_worth_another or not (choice.bridge or failed[choice.target])
    end
    if not is_worth_another then
      return result, choices
    end
  end
end

--- What a user must know about the anchor of one target.
---@class luaperf.AnchorNote
---@field code string The code of a warning.
---@field values table Its values, without the names of the cases.
---@field name string The case and the target.

--- Returns why an entry has another anchor than the chosen one, or none, or is not joined to earlier results.
---@param entry luaperf.Entry It did not fail.
---@param main luaperf.AnchorChoice?
---@param case luaperf.Case
---@param anchoring luaperf.Anchoring
---@return luaperf.AnchorNote[]
local function notes_on(entry, main, case, anchoring)
  local record = anchoring:record_of(case, entry.target)
  local notes = {}
  local function note(code, values)
    table.insert(notes, { code = code, values = values, name = summary.label(entry) })
  end
  local refusal = record.refusals[anchoring.commit]
  if record.runs_alone then
    note("fails_beside_anchor", { error = record.runs_alone })
  elseif not main then
    note("no_anchor", { anchor = anchoring.commit, reason = refusal })
  elseif not anchors.of_time(entry)[main.commit] then
    note("no_anchored_ratio", {})
  elseif main.commit ~= anchoring.commit then
    note("substitute_anchor", { anchor = anchoring.commit, reason = refusal, substitute = main.commit })
  end
  local earlier = main and anchoring:unjoined(case, entry.target, main.commit)
  if earlier and record.refusals[earlier] then
    note("anchors_not_joined", { anchor = earlier, reason = record.refusals[earlier] })
  end
  return notes
end

--- Measures the case again with no anchor, if a target crashed beside one. Two copies of some code cannot run
--- at once, as when both want the same port. Such a target gets no anchor from then on.
---@param job luaperf.Job
---@param version luaperf.Version
---@param case luaperf.Case
---@param crashes table<string, string> By target.
---@param choices table<string, luaperf.AnchorChoice[]> Likewise.
---@param anchoring luaperf.Anchoring
---@return boolean found_one
local function find_targets_that_run_alone(job, version, case, crashes, choices, anchoring)
  local suspects = {}
  for _, target in ipairs(case.targets) do
    if crashes[target] and choices[target][1] then
      table.insert(suspects, target)
    end
  end
  if #suspects == 0 then
    return false
  end
  local crashes_alone = attempt(job, version, tables.merge(case, { targets = suspects }), {}).crashes
  local found_one = false
  for _, target in ipairs(suspects) do
    if not crashes_alone[target] then
      anchoring:record_of(case, target).runs_alone = crashes[target]
      found_one = true
    end
  end
  return found_one
end

--- Measures a case in fresh processes, in turns with its anchors if there is an anchoring.
---@param job luaperf.Job
---@param version luaperf.Version
---@param case luaperf.Case
---@param anchoring luaperf.Anchoring?
---@return luaperf.AnchoredAttempt
---@return luaperf.AnchorNote[]
function M.measure(job, version, case, anchoring)
  if not anchoring then
    return attempt(job, version, case, {}), {}
  end
  local result, choices = attempt_until_anchored(job, version, case, anchoring)
  if find_targets_that_run_alone(job, version, case, result.crashes, choices, anchoring) then
    result, choices = attempt_until_anchored(job, version, case, anchoring)
  end

  local notes = {}
  for _, entry in ipairs(tables.join(table.unpack(result.groups))) do
    if not entry.error then
      local own_choices = choices[entry.target]
      for _, choice in ipairs(own_choices) do
        if entry.anchors and not result.failures[choice] then
          anchoring:note_ratio(version.tree, case, choice)
        end
      end
      tables.append(notes, notes_on(entry, own_choices[1], case, anchoring))
    end
  end
  return result, notes
end

--- A warning names at most this many cases.
local MAX_NAMES = 5

--- Returns one warning for all the cases that have the same note.
---@param notes luaperf.AnchorNote[]
---@return luaperf.Warning[]
function M.warnings(notes)
  local kinds = tables.group(notes, function(note)
    return note.code .. core.json(note.values)
  end)
  local list = {}
  for i, alike in ipairs(kinds) do
    local names = {}
    for k, note in ipairs(alike) do
      names[k] = note.name
    end
    list[i] =
      warnings.new(alike[1].code, tables.merge(alike[1].values, { cases = text.some_of(names, MAX_NAMES) }))
  end
  return list
end

return M
