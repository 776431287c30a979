--- Makes and reads a cell's file `meta`. It is a digest of the cell's runs, with their pooled figures and
--- without their rows, so that a history can be drawn without reading every row.
---
--- The file `meta` is not the same as a run's `meta`, which says when and where the run was measured, and is the
--- digest's field `run`.
local anchors = require "luaperf.results.anchors"
local check = require "luaperf.agent.check"
local drift = require "luaperf.results.drift"
local errors = require "luaperf.util.errors"
local format_version = require "luaperf.util.format_version"
local fs = require "luaperf.util.fs"
local hardware = require "luaperf.results.hardware"
local json = require "luaperf.util.json"
local schema = require "luaperf.results.schema"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"

local M = {}

---@class luaperf.Digest
---@field format integer
---@field benchmark_name string
---@field target string
---@field params table?
---@field better table<string, luaperf.Direction>?
---@field fail_over luaperf.Thresholds?
---@field digests { workload: string?, code: string? }? Those of the pooled runs.
---@field machine string?
---@field producer string?
---@field commit string?
---@field units table<string, string>
---@field run luaperf.Meta What the runs' metas have in common.
---@field runs string[] The names of the files in runs/ when the digest was made.
---@field summary table<string, luaperf.Estimate>
---@field anchors luaperf.Anchor[]? Those of all the runs.
---@field reference number? The mean time of the reference workload, in ns.

--- Returns a copy of a table that is written as a JSON object even if it is empty. Other values stay as they are.
---@param value any
---@return any
local function as_object(value)
  if type(value) == "table" then
    return json.object(tables.merge(value))
  end
  return value
end

--- Returns whether a value can be the reference workload's time in ns.
---@param value any
---@return boolean
local function is_reference(value)
  return type(value) == "number" and value >= 1e-3 and value <= 1e12
end

--- Returns the digest of a cell, ready to be written as JSON.
---@param pooled luaperf.Run The cell's runs, pooled. It has one entry.
---@param run_names string[]
---@return luaperf.Digest
function M.of(pooled, run_names)
  local entry = pooled.benchmarks[1]
  local units = {}
  for metric, estimate in pairs(entry.summary) do
    units[metric] = estimate.unit
  end
  local meta = as_object(pooled.meta)
  meta.warnings = nil
  meta.warning_codes = nil
  meta.interrupted = nil
  local reference_ns = drift.reference_time(entry)
  return {
    format = format_version.CURRENT,
    benchmark_name = entry.benchmark_name,
    target = entry.target,
    params = as_object(entry.params),
    better = as_object(entry.better),
    fail_over = as_object(entry.fail_over),
    digests = as_object(entry.digests),
    machine = hardware.machine(meta) or "unknown",
    producer = meta.luaperf and "luaperf " .. meta.luaperf or "luaperf",
    commit = meta.commit,
    units = json.object(units),
    run = meta,
    runs = text.sort(tables.join(run_names)),
    summary = as_object(entry.summary),
    anchors = entry.anchors or {},
    reference = is_reference(reference_ns) and reference_ns or nil,
  }
end

---@param summary any
---@return boolean
local function is_valid_summary(summary)
  if type(summary) ~= "table" or summary[1] ~= nil then
    return false
  end
  for _, estimate in pairs(summary) do
    if not schema.is_estimate(estimate) then
      return false
    end
  end
  return true
end

---@param digests any
---@return boolean
local function are_digests(digests)
  return type(digests) == "table"
    and type(digests.workload or "") == "string"
    and type(digests.code or "") == "string"
end

--- Returns whether the fields that a history reads have the right types.
---@param digest table
---@return boolean
local function is_valid(digest)
  return type(digest.benchmark_name) == "string"
    and type(digest.target) == "string"
    and (digest.better == nil or type(digest.better) == "table")
    and (digest.digests == nil or are_digests(digest.digests))
    and is_valid_summary(digest.summary)
    and (digest.reference == nil or is_reference(digest.reference))
    and (digest.anchors == nil or pcall(check.value, digest.anchors, anchors.RULE, "anchors"))
    and (pcall(schema.check_meta, digest.run, "run"))
end

--- Reads a cell's digest. Raises if a later luaperf wrote it in a format that this one does not know.
---@param root string A local directory that has the cell's meta.
---@param cell string
---@param files luaperf.CellFiles
---@return luaperf.Digest? digest Nil if it is absent, damaged, another program's, or older than a run.
function M.read(root, cell, files)
  local bytes = files.meta and fs.read(root .. "/" .. cell .. "/meta")
  if not bytes then
    return nil
  end
  local is_json, digest = pcall(json.decode, bytes)
  if not is_json or type(digest) ~= "table" or type(digest.format) ~= "number" then
    return nil
  end
  local is_known, message = pcall(format_version.check, digest.format)
  if not is_known then
    errors.fail("%s/meta: %s", cell, message)
  end
  -- Runs are only ever added, so their number tells whether the digest has seen them all.
  local is_current = type(digest.runs) == "table" and #digest.runs == #files.runs
  if is_current and is_valid(digest) then
    return digest
  end
  return nil
end

return M
