-- Runs the command in its arguments, and prints its time and its peak memory as JSON.
-- A command's peak is never below the memory of the process that starts it, so that must be a small one.
local core = require "luaperf.core"

local run, how, code = core.run_command(arg[1], { ... })
assert(code == 0, run and run.output or how)
print(core.json({ wall_ns = run.wall_ns, peak_bytes = run.peak_bytes }))
