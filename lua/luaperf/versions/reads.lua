--- Finds out which files a contender reads, in one more worker that is not timed. It runs in the tool.
---
--- That worker loads the spec, sets up and makes a call, while the kernel reports each file that it or any
--- program that it starts has opened (csrc/base/opens.h).
local core = require "luaperf.core"
local fs = require "luaperf.util.fs"
local hosts = require "luaperf.measure.hosts"
local tables = require "luaperf.util.tables"
local worker = require "luaperf.runtime.worker"

local M = {}

--- A benchmark may take its inputs in turn, so calls go on while each reads a new file, up to this many.
local MAX_CALLS = 100

--- A file that a contender read.
---@class luaperf.ReadFile
---@field path string Its real path.
---@field module string? The name under which the worker required it.
---@field is_output boolean? The benchmark wrote it itself, perhaps under another name.
---@field is_chunk boolean? The worker compiled it with dofile, loadfile or load.
---@field by_child boolean? A program that the worker started read it.

--- Returns the directory of luaperf's own modules, which every worker reads.
---@return string
local function own_directory()
  local file = package.searchpath("luaperf.agent.spec", package.path) or ""
  return (core.real_path(fs.directory_of(file) .. "/..") or "") .. "/"
end

--- Returns whether a worker wrote a file, or removed it. A database is opened for writing even to be read.
---@param path string
---@param started_ns integer
---@return boolean
local function was_changed(path, started_ns)
  local status = core.file_status(path)
  return not status or status.changed_ns >= started_ns
end

--- Returns the files in a worker's report, in the order in which they were first opened.
---@param report luaperf.Loaded
---@param started_ns integer When the worker started, as a time of core.file_time.
---@return luaperf.ReadFile[]
local function files_in(report, started_ns)
  local is_written = {}
  for _, record in ipairs(report.opens) do
    is_written[record:match("^.w (%S+)") or ""] = true
  end
  local luaperf = own_directory()
  local files = {}
  local by_path = {}
  for _, record in ipairs(report.opens) do
    local process, identity, path = record:match("^(.). (%S+) (.*)$")
    local is_output = is_written[identity] and was_changed(path, started_ns)
    local is_system = path:find("^/proc/") or path:find("^/sys/") or path:sub(1, #luaperf) == luaperf
    if not is_system then
      if not by_path[path] then
        by_path[path] = { path = path, is_chunk = report.chunks[path] }
        table.insert(files, by_path[path])
      end
      by_path[path].is_output = by_path[path].is_output or is_output
      by_path[path].by_child = by_path[path].by_child or process == "c"
    end
  end
  for name, path in pairs(report.modules) do
    -- A module that has two names goes by the shorter one, whatever the order of this loop is.
    local file = by_path[path]
    if file and (not file.module or #name < #file.module) then
      file.module = name
    end
  end
  return files
end

---@param contender luaperf.Contender
---@param timeout_ns integer
---@return luaperf.ReadFile[]
local function record(contender, timeout_ns)
  local case = contender.case
  local started_ns = core.file_time()
  local host = hosts.processes()
  local modules = tables.merge(assert(contender.modules), { is_recorded = true })
  local recorder <close> = host.start(tables.merge(contender, { modules = modules }), timeout_ns)
  local function count_inputs()
    local count = 0
    for _, file in ipairs(files_in(recorder:call("required"), started_ns)) do
      count = count + (file.is_output and 0 or 1)
    end
    return count
  end
  assert(host.load)(recorder)
  recorder:call("setup")
  recorder:call("select_events", {})
  local count = count_inputs()
  -- Each run of a command is the same as the one before.
  for _ = 1, case.commands[contender.target] and 1 or MAX_CALLS do
    local earlier_count = count
    recorder:call("batch", 1)
    count = count_inputs()
    if count <= earlier_count then
      break
    end
  end
  recorder:call("conclude", {})
  local files = files_in(recorder:call("required"), started_ns)
  recorder:call("teardown")
  return files
end

--- Returns the files that a contender reads, or nil and the reason why they could not be recorded.
---@param contender luaperf.Contender
---@param timeout_ns integer
---@return luaperf.ReadFile[]? files
---@return string? reason
function M.files_of(contender, timeout_ns)
  local failure, files = worker.try(record, contender, timeout_ns)
  return files, failure and failure.message:match("[^\n]*")
end

return M
