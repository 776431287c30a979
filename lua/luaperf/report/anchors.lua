--- Words the ratios that a run's entries have to their anchors, which are fixed commits that took turns with them.
local changes = require "luaperf.report.changes"
local summary = require "luaperf.results.summary"

local M = {}

--- Returns a remark for each ratio of times, such as "decode +2.1% (+1.6% to +2.6%) against 0123456789".
---@param run luaperf.Run
---@return luaperf.Remark[]
function M.remarks(run)
  local remarks = {}
  for _, entry in ipairs(run.benchmarks) do
    for _, anchor in ipairs(entry.anchors or {}) do
      local time = anchor.ratios.runtime
      if time and not anchor.bridge then
        local words = ("%s %s (%s) against %s"):format(
          summary.label(entry),
          changes.show_ratio(time.ratio),
          changes.show_interval(time --[[@as luaperf.Comparison]]),
          anchor.commit:sub(1, 10)
        )
        table.insert(remarks, { label = "anchor:", words = words })
      end
    end
  end
  return remarks
end

return M
