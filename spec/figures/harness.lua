-- Timing for the figures, sharing nothing with the engine under test but the clock.
local core = require "luaperf.core"
local quantile = require "luaperf.util.quantile"

local M = {}

-- Runs both in turns. Returns the median ratio a / b of a turn, and the median time of each.
function M.interleave(a, b, turns)
  local ratios, times = {}, { {}, {} }
  for turn = 1, turns do
    for i = turn, turn + 1 do
      local side, started_ns = i % 2 + 1, core.now()
      local run = side == 1 and a or b
      run()
      times[side][turn] = core.now() - started_ns
    end
    ratios[turn] = times[1][turn] / times[2][turn]
  end
  return quantile.median(ratios), quantile.median(times[1]), quantile.median(times[2])
end

-- Calls `use` with the path of a temporary file.
function M.with_file(contents, use)
  local path = os.tmpname()
  local _ <close> = require("luaperf.util.cleanup").on_close(function()
    os.remove(path)
  end)
  assert(io.open(path, "w")):write(contents):close()
  return use(path)
end

return M
