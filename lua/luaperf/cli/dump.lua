--- The command `luaperf dump`, which shows where each thread of a running process is in Lua.
local attaching = require "luaperf.cli.attaching"
local check = require "luaperf.agent.check"
local core = require "luaperf.core"
local diagnosis = require "luaperf.runtime.attach_diagnosis"
local dumps = require "luaperf.profile.dump"
local errors = require "luaperf.util.errors"
local flags = require "luaperf.cli.flags"
local messages = require "luaperf.cli.messages"
local output = require "luaperf.report.output"
local statuses = require "luaperf.cli.statuses"
local tables = require "luaperf.util.tables"
local warnings = require "luaperf.util.warnings"

local M = {}

--- A running thread is read at its next sample, so those come often.
local RATE = 1000

--- A thread whose stack has not been read after this long is given up. On a busy machine, one that is ready to run may
--- wait for a CPU for a good part of it.
local PATIENCE_NS = 1000000000

---@param command table
function M.configure(command)
  command:usage("Usage: luaperf dump --pid N [FLAGS]")
  attaching.configure(command)
  flags.value(
    command,
    "--format FORMAT",
    "table or json (default: table).",
    check.one_of(flags.LIST_FORMATS),
    tostring
  )
  flags.sources(command)
  command:epilog("The process is not stopped, so its threads are read one after another.")
end

--- Returns whether waiting would bring no more stacks. A stopped thread would only be read again as it was.
---@param attachment luaperf.Attachment
---@return boolean
local function has_all_stacks(attachment)
  for _, thread in ipairs(attachment.session:threads()) do
    if not thread.frames and not (thread.stopped and thread.has_missed) then
      return false
    end
  end
  return true
end

--- Returns why a thread's stack could not be read.
---@param thread luaperf.AttachedThread
---@param facts luaperf.AttachFacts
---@return string
local function why_unread(thread, facts)
  if thread.has_missed and thread.stopped then
    return "it needs the registers, which a stopped thread does not show; continue the process"
  elseif thread.has_missed and facts.unregistered > 0 and facts.perf_refusal then
    return "it needs the registers, and perf_event_open was refused; `luaperf doctor` says how to allow it"
  elseif facts.is_forbidden then
    return diagnosis.unreadable(thread.pid, facts)
  elseif thread.has_missed then
    return "what was read was no whole stack; try again"
  end
  return "luaperf did not get the thread's CPU in time; try again, or give luaperf at least its priority"
end

--- Reads the stack of each thread, and ends the sampling.
---@param attachment luaperf.Attachment
---@return luaperf.DumpReading
local function read_threads(attachment)
  attachment:wait(core.now() + PATIENCE_NS, function()
    return has_all_stacks(attachment)
  end)
  local reading =
    { threads = attachment.session:threads(), processes = attachment.session:processes(), errors = {} }
  attachment:finish()
  local samples, facts = attachment:samples()
  reading.samples = samples
  reading.warnings = { facts.refusal and warnings.new("process_not_followed", { reason = facts.refusal }) }
  for _, thread in ipairs(reading.threads) do
    reading.errors[thread.tid] = not thread.frames and why_unread(thread, facts) or nil
  end
  return reading
end

--- Returns whether any thread of a dump is in Lua.
---@param dump luaperf.Dump
---@return boolean
local function has_thread_in_lua(dump)
  for _, process in ipairs(dump.processes) do
    if tables.set(tables.column(process.threads, "in_lua"))[true] then
      return true
    end
  end
  return false
end

--- Returns the words for a process in which no thread is in Lua. Raises if it has no Lua at all.
---@param attachment luaperf.Attachment
---@return string
local function outside_lua(attachment)
  local problem, lua = diagnosis.lack_of_lua(attachment)
  if problem then
    errors.fail("%s", problem)
  end
  local words = "%s has %s, but no thread is in Lua now; `luaperf top` shows what it runs over time%s"
  return words:format(diagnosis.label(attachment.pid), lua, diagnosis.children_hint(attachment))
end

---@param args table
---@return integer status
function M.main(args)
  if not args.pid then
    errors.fail("dump needs --pid N")
  end
  local options = { mode = "wall", rate = RATE, keeps_last = true, is_brief = true }
  local attachment <close> = assert(attaching.start(args, options))
  local reading = read_threads(attachment)
  if attachment.signal then
    return 128 + attachment.signal
  elseif #reading.threads == 0 then
    errors.fail("process %d has ended", args.pid)
  end
  local project = { for_terminal = output.sources_for(args) == "all" }
  local dump = dumps.of(reading, project, function(data)
    return output.shown(data, args)
  end)
  local is_whole = next(reading.errors) == nil and #reading.warnings == 0
  local remark
  if not has_thread_in_lua(dump) then
    attaching.refuse_without_lua(attachment)
    remark = is_whole and outside_lua(attachment) or nil
  end
  local written, message = output.put_each({}, function(_, colour)
    return args.format == "json" and dump or require("luaperf.report.dump").render(dump, colour)
  end)
  if remark or not written then
    messages.complain(tostring(message or remark))
  end
  return written and is_whole and statuses.FINE or statuses.FAILED
end

return M
