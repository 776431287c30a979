--- What `luaperf profile`, `top` and `dump` share: choosing a process or a command, and attaching to it.
local attach = require "luaperf.runtime.attach"
local check = require "luaperf.agent.check"
local core = require "luaperf.core"
local diagnosis = require "luaperf.runtime.attach_diagnosis"
local errors = require "luaperf.util.errors"
local flags = require "luaperf.cli.flags"
local messages = require "luaperf.cli.messages"
local statuses = require "luaperf.cli.statuses"
local subprocess = require "luaperf.util.subprocess"
local tables = require "luaperf.util.tables"

local M = {}

local ENOENT = 2

--- A running server is sampled less often than a command that is started for the purpose.
M.PID_RATE = 100
M.COMMAND_RATE = 500

--- Declares --pid, --children and --native.
---@param command table
function M.configure(command)
  flags.value(
    command,
    "--pid N",
    "Sample this running process, which needs no change.",
    check.integer(1, (1 << 31) - 1)
  )
  command:flag("--children", "With --pid, sample its descendants too, such as a server's workers.")
  command:flag("--native", "Show C functions between the Lua ones.")
end

--- Attaches to the process of --pid, or starts the command, and begins to sample. If that fails, it says why.
---@param args table It has `pid` or `command`.
---@param options table More of luaperf.AttachOptions.
---@param streams table? Those of a command, as for core.spawn.
---@return luaperf.Attachment?
---@return integer? status The one to exit with, if it failed.
function M.start(args, options, streams)
  if args.mode and args.mode ~= "cpu" and args.mode ~= "wall" then
    errors.fail(
      "the mode %s works only inside a program: profile a script, or use perf.profiler or perf.heap",
      args.mode
    )
  end
  local rate = args.rate or args.pid and M.PID_RATE or M.COMMAND_RATE
  local given =
    { pid = args.pid, children = args.children, native = args.native, mode = args.mode, rate = rate }
  options = tables.merge(given, options)
  if args.pid then
    core.take_signal(0)
    local attachment = errors.must(attach.open(options))
    attachment.session:start()
    return attachment
  end
  local attachment, message, errno = attach.launch(args.command, options, streams or {})
  if attachment then
    return attachment
  end
  local is_script = errno and args.command[1]:find("%.lua$")
  messages.complain(message .. (is_script and "; for a script, leave out the -- before it" or ""))
  if not errno then
    return nil, statuses.USAGE
  end
  return nil, errno == ENOENT and statuses.NOT_FOUND or statuses.CANNOT_EXECUTE
end

--- Raises if the process of --pid has no Lua's code at all, so that nobody waits for samples that cannot come. With
--- --children, a later one may have some.
---@param attachment luaperf.Attachment
function M.refuse_without_lua(attachment)
  if not attachment.options.children and #diagnosis.processes_with_lua_code(attachment) == 0 then
    errors.fail("%s", diagnosis.lack_of_lua(attachment))
  end
end

--- Waits for the command of an attachment, and returns the status that a shell would report for it. A request to end
--- leaves the command running, but for the first Ctrl-C, which has reached the command too.
---@param attachment luaperf.Attachment
---@param meanwhile fun()? It is called often during the wait.
---@return integer
function M.await_command(attachment, meanwhile)
  local function has_ended()
    if meanwhile then
      meanwhile()
    end
    return attachment.how
  end
  local is_waited_for = not attachment.signal or attachment.is_from_keyboard
  if is_waited_for and attachment:wait(core.now() + 200000000, has_ended) == "deadline" then
    messages.complain("recording has ended, and the command goes on")
    attachment:wait(nil, has_ended)
  end
  return subprocess.status(
    attachment.how or "signal",
    attachment.how and attachment.code or attachment.signal
  )
end

return M
