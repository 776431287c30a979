--- Says why a process cannot be sampled from outside, or has shown no Lua, and what would help. It runs in the tool.
local core = require "luaperf.core"
local fs = require "luaperf.util.fs"
local number = require "luaperf.util.number"
local text = require "luaperf.util.text"
local warnings = require "luaperf.util.warnings"

local M = {}

local EPERM = 1
local ESRCH = 3
local ENOTSUP = 95

--- Returns a field of /proc/PID/status, or nil.
---@param pid integer|"self"
---@param name string
---@return string?
local function status_field(pid, name)
  return ("\n" .. (fs.read(("/proc/%s/status"):format(pid)) or "")):match("\n" .. name .. ":\t([^\n]*)")
end

--- Returns words such as "process 12 (nginx)".
---@param pid integer
---@return string
function M.label(pid)
  local name = status_field(pid, "Name")
  return name and ("process %d (%s)"):format(pid, text.printable(name)) or ("process %d"):format(pid)
end

--- Returns the children of a process's first thread, or nil if the kernel does not list them.
---@param pid integer
---@return string? pids A space follows each.
local function children_of(pid)
  return (fs.read(("/proc/%d/task/%d/children"):format(pid, pid)))
end

--- Returns what is wrong with a process's number, or nil.
---@param pid integer
---@param options luaperf.AttachOptions
---@return string?
function M.before_attaching(pid, options)
  local group = status_field(pid, "Tgid")
  if not group then
    return ("there is no process %d; `pgrep -a NAME` finds the number. For a program in a container, "):format(
      pid
    ) .. "give the number that it has where luaperf runs"
  elseif tonumber(group) ~= pid then
    return ("%d is a thread of %s; use --pid %s, which samples all its threads"):format(
      pid,
      M.label(math.tointeger(tonumber(group)) or pid),
      group
    )
  elseif pid == core.pid() and not options.spares_root then
    return ("process %d is luaperf itself; name the program that you want to look at"):format(pid)
  elseif (status_field(pid, "State") or ""):find("^Z") then
    return ("%s has ended; start it again, or let luaperf start it with -- COMMAND"):format(M.label(pid))
  elseif options.children and not children_of(pid) then
    return "this kernel does not list a process's children (CONFIG_PROC_CHILDREN); name each process with --pid"
  end
  return nil
end

--- Returns why the kernel does not let this process read another, and the remedy.
---@param pid integer
---@return string
local function why_forbidden(pid)
  local user = (status_field(pid, "Uid") or ""):match("%d+")
  local own_user = (status_field("self", "Uid") or ""):match("%d+")
  local scope = tonumber(fs.line("/proc/sys/kernel/yama/ptrace_scope")) or 0
  if scope >= 3 then
    return "kernel.yama.ptrace_scope is 3, which forbids that for everyone; profile a script, or use perf.profiler"
  elseif own_user == "0" then
    return "even root may not read it here; in a container, add the capability SYS_PTRACE"
  elseif user ~= own_user then
    return ("it belongs to the user with the id %s; run luaperf as that user, or as root"):format(user)
  elseif scope > 0 then
    return ("kernel.yama.ptrace_scope is %d; run luaperf as root%s"):format(
      scope,
      scope == 1 and ", or let it start the program with -- COMMAND" or ""
    )
  end
  return "it has changed its user or protected itself, or a sandbox forbids process_vm_readv; run luaperf as root"
end

--- Returns why a process that a session follows could not be read.
---@param pid integer
---@param facts luaperf.AttachFacts They have a refusal.
---@return string
function M.unreadable(pid, facts)
  if facts.is_forbidden then
    return ("a process could not be read (%s): %s"):format(facts.refusal, why_forbidden(pid))
  end
  return warnings.text(warnings.new("process_not_followed", { reason = facts.refusal }))
end

--- Returns the message for a session that could not be opened.
---@param pid integer
---@param reason string
---@param errno integer?
---@return string
function M.refusal(pid, reason, errno)
  if errno == EPERM then
    return ("no permission to read %s: %s"):format(M.label(pid), why_forbidden(pid))
  elseif errno == ESRCH then
    return ("%s has no memory to read: it has ended, or is a thread of the kernel"):format(M.label(pid))
  elseif errno == ENOTSUP then
    return "only x86-64 and arm64 programs can be sampled from outside; profile a script, or use perf.profiler"
  end
  return ("cannot sample %s: %s"):format(M.label(pid), reason)
end

--- Returns whether any living process of an attachment has the code of a Lua. It is quick, and reads no heap.
---@param attachment luaperf.Attachment
---@return luaperf.AttachedProcess[]
function M.processes_with_lua_code(attachment)
  local found = {}
  for _, process in ipairs(attachment.session:processes()) do
    local inspector <close> = attachment.session:inspect(process.pid, process.origin or 0)
    found[#found + 1] = inspector:has_lua_code() and process or nil
  end
  return found
end

--- Returns the kind of a Lua state in one of some processes, or nil. It searches their memory.
---@param attachment luaperf.Attachment
---@param processes luaperf.AttachedProcess[]
---@return string?
function M.find_lua(attachment, processes)
  for _, process in ipairs(processes) do
    local inspector <close> = attachment.session:inspect(process.pid, process.origin or 0)
    local lua = inspector:find_lua()
    if lua then
      return lua
    end
  end
  return nil
end

---@param attachment luaperf.Attachment
---@return string
function M.children_hint(attachment)
  local has_children = not attachment.options.children and (children_of(attachment.pid) or "") ~= ""
  return has_children and "; it has child processes, which --children samples too" or ""
end

--- Returns why the processes of an attachment have no Lua that can be sampled, or nil if they have one. In that case
--- it also returns the kind of that Lua.
---@param attachment luaperf.Attachment
---@return string? problem
---@return string? lua
function M.lack_of_lua(attachment)
  local label = M.label(attachment.pid)
  local processes = M.processes_with_lua_code(attachment)
  if #processes == 0 and attachment.command then
    return ("%s and its descendants have no Lua in them so far"):format(label)
  elseif #processes == 0 then
    local hint = M.children_hint(attachment)
    return ("%s has no Lua in it%s"):format(label, hint == "" and "; check its number with `ps`" or hint)
  end
  local lua = M.find_lua(attachment, processes)
  if lua then
    return nil, lua
  end
  return (
    "%s has Lua's code, but no Lua state with a layout that luaperf knows: it has not made one yet, or its Lua is "
    .. "modified. luaperf reads Lua 5.1 to 5.5 and LuaJIT 2.1, built for 64 bits; for others, use perf.profiler "
    .. "inside the program%s"
  ):format(label, M.children_hint(attachment))
end

--- Returns why no sample of an attachment has shown Lua code.
---@param attachment luaperf.Attachment
---@return string
function M.without_lua(attachment)
  local _, facts = attachment.session:samples()
  local cpu_time = number.quantity(facts.cpu_ns, "ns")
  if facts.refusal then
    return M.unreadable(attachment.pid, facts)
  elseif #attachment.session:processes() == 0 then
    return (
      "no sample showed any Lua before the program ended, after %s of CPU time; if it runs Lua only briefly, raise "
      .. "--rate or give it more work"
    ):format(cpu_time)
  end
  local problem, lua = M.lack_of_lua(attachment)
  return problem
    or ("%s has %s, but was idle: no sample showed it running Lua code, and it used %s of CPU time. Give it work "):format(
        M.label(attachment.pid),
        lua,
        cpu_time
      )
      .. "while luaperf samples"
      .. (attachment.options.mode == "wall" and "" or ", or use --mode wall to see where Lua code waits")
      .. M.children_hint(attachment)
end

return M
