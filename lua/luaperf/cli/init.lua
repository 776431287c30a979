--- The `luaperf` command. It picks a subcommand, and turns errors into messages and exit statuses.
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local lua_version = require "luaperf.util.lua_version"
local messages = require "luaperf.cli.messages"
local parsers = require "luaperf.cli.parser"
local signals = require "luaperf.util.signals"
local statuses = require "luaperf.cli.statuses"
local tables = require "luaperf.util.tables"

local M = {}

--- These commands read files that may be large. Most of that data stays alive, so generational collection would
--- only waste time on it, and so would freeing it at the exit.
local HAS_LARGE_HEAP = tables.set({ "diff", "merge", "report", "frames", "view" })

--- To run one program and read its output takes this many descriptors, with a worker or two alive.
local LEAST_FREE_DESCRIPTORS = 12

--- Returns whether this process can open so many more files.
---@param count integer
---@return boolean
local function can_open(count)
  if count == 0 then
    return true
  end
  local file <close>, _, errno = io.open("/dev/null")
  return not errors.is_out_of_descriptors(errno) and (not file or can_open(count - 1))
end

--- luaperf raises only on purpose. An error that Lua itself raised is a bug, so it keeps its traceback.
--- But `require` calls a module missing if it has no descriptor to open it with.
---@param problem any
---@return any
local function add_traceback_to_bug(problem)
  local raiser = debug.getinfo(2, "f").func
  if type(problem) == "string" and raiser ~= error and raiser ~= assert then
    if not can_open(1) then
      return "too many open files; raise `ulimit -n`"
    end
    return debug.traceback("internal error: " .. problem, 2)
  end
  return problem
end

---@param argv string[]
---@return integer status
local function dispatch(argv)
  if argv[1] == "help" then
    argv = tables.join({ argv[2] }, { "--help" })
  end
  local parser, chosen = parsers.new(argv[1])
  if #argv == 0 then
    core.write(2, parser:get_help() .. "\n")
    return statuses.USAGE
  end
  local extracted = {}
  if chosen and chosen.extract then
    extracted = chosen.extract(argv)
  end
  local parsed, result = parser:pparse(argv)
  if not parsed then
    errors.fail("%s\nSee 'luaperf %s--help'.", result, chosen and argv[1] .. " " or "")
  end
  if not chosen then
    error("the command must come first\nSee 'luaperf --help'.", 0)
  end
  if not can_open(LEAST_FREE_DESCRIPTORS) then
    errors.fail(
      "too many open files: luaperf needs %d free descriptors; raise `ulimit -n`",
      LEAST_FREE_DESCRIPTORS
    )
  end
  return chosen.main(tables.merge(result, extracted, { owns_process = true }))
end

---@param argv string[]
---@return integer status
function M.main(argv)
  local finished, result = xpcall(dispatch, add_traceback_to_bug, tables.join(argv))
  if finished then
    return result
  elseif result == signals.INTERRUPTED then
    return statuses.interrupted()
  end
  messages.complain(tostring(result))
  return statuses.USAGE
end

--- Runs the command, and ends the process with its status.
---@param argv string[]
function M.exit(argv)
  local has_large_heap = HAS_LARGE_HEAP[argv[1]]
  if has_large_heap then
    lua_version.collect_incrementally(250, 400)
  end
  os.exit(M.main(argv), not has_large_heap)
end

return M
