--- The exit statuses of the `luaperf` command.
local signals = require "luaperf.util.signals"

local M = {}

M.FINE = 0

--- Something could not be measured, judged or written.
M.FAILED = 1

--- The command line or an input is at fault.
M.USAGE = 2

M.REGRESSION = 3

--- A shell gives these for a command that it cannot start.
M.CANNOT_EXECUTE = 126
M.NOT_FOUND = 127

--- What each status means, for the man page and the manual.
---@type { status: integer|string, meaning: string }[]
M.MEANINGS = {
  {
    status = M.FINE,
    meaning = "All was done. A gate found no regression, though a case may be undecided close to its threshold. "
      .. "`bisect` found one commit. Without a gate, a slower head gives 0 too.",
  },
  {
    status = M.FAILED,
    meaning = "A case, a build or a commit of `backfill` failed, there was nothing to compare, or the results "
      .. "could not be written or stored. A gate could not judge a case, or a case is undecided and could be far "
      .. "over its threshold; with `--strict`, any undecided case counts. `bisect` found only a range of commits, "
      .. "or no slowdown. `dump` could not read a thread.",
  },
  {
    status = M.USAGE,
    meaning = "Bad usage, an input that cannot be read, or a refusal by the system before any work. That includes "
      .. "a script that does not compile, and a spec that cannot be loaded, for which a gate gives 1.",
  },
  {
    status = M.REGRESSION,
    meaning = "A gate found a regression, whatever else went wrong. `merge` gives the status of the gate that it pools.",
  },
  {
    status = ("%d, %d"):format(M.CANNOT_EXECUTE, M.NOT_FOUND),
    meaning = "The command of `stat`, `profile` or `top` cannot be executed, or was not found.",
  },
  {
    status = "128 + N",
    meaning = "The signal N stopped the work. For Ctrl-C that is 130. Where Ctrl-C is the usual way to end, as "
      .. "with `--pid` and `periodic`, the status is 0.",
  },
  {
    status = "The program's",
    meaning = "`stat`, `profile`, `top`, `trace` and `periodic` exit with the status of the script or command "
      .. "that they run. If that is 0 but luaperf could not give what was asked for, it is 1.",
  },
}

--- Returns the status for work that a signal stopped. It is the one that a shell would report.
---@return integer
function M.interrupted()
  return 128 + (signals.caught_signal() or signals.SIGINT)
end

return M
