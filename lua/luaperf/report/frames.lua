--- A trace's summary for a terminal.
local grid = require "luaperf.util.grid"
local number = require "luaperf.util.number"
local text = require "luaperf.util.text"

local M = {}

local BAR_COLUMNS, NAME_COLUMNS, MAX_ZONES = 40, 50, 25

---@param ns number
---@return string
local function time(ns)
  return number.quantity(ns, "ns")
end

---@param summary luaperf.FrameSummary
---@param colour boolean?
---@return string
local function percentiles(summary, colour)
  local titles, values =
    { "frames", "min", "p50", "p90", "p95", "p99", "max" }, { number.whole(summary.frames) }
  for i = 2, #titles do
    values[i] = time(summary.percentiles_ns[titles[i]])
  end
  if summary.budget_ns then
    titles[#titles + 1], values[#values + 1] =
      "over " .. time(summary.budget_ns), number.whole(summary.over_budget)
  end
  return grid.render({ grid.heading(titles), values }, "r", colour)
end

---@param summary luaperf.FrameSummary
---@param colour boolean?
---@return string
local function histogram(summary, colour)
  local rows, most = {}, 1
  for _, bin in ipairs(summary.histogram) do
    most = math.max(most, bin.frames)
  end
  for i, bin in ipairs(summary.histogram) do
    local late = summary.budget_ns and bin.from_ns >= summary.budget_ns
    local bar =
      { bin.frames > 0 and grid.bar(bin.frames / most, BAR_COLUMNS) or "", style = late and "red" or nil }
    rows[i] =
      { time(bin.from_ns), "to", time(bin.to_ns), bin.frames > 0 and number.whole(bin.frames) or "", bar }
  end
  return grid.render(rows, "rlrrl", colour)
end

---@param summary luaperf.FrameSummary
---@param colour boolean?
---@return string
local function worst(summary, colour)
  local rows = { grid.heading({ "worst frame", "time", "at", "cause", "the zone that grew" }) }
  for _, slow in ipairs(summary.worst) do
    local usually = slow.zone_usual_ns and ", usually " .. time(slow.zone_usual_ns) or ""
    local zone = ("%s: %s%s"):format(text.wrap(slow.zone, 24)[1] or "", time(slow.zone_ns), usually)
    rows[#rows + 1] =
      { "#" .. slow.number, time(slow.duration_ns), time(slow.at_ns), { slow.cause, style = "yellow" }, zone }
    for _, line in ipairs(text.wrap(slow.evidence, grid.COLUMNS - 4)) do
      rows[#rows + 1] = { { "    " .. line, style = "dim" } }
    end
  end
  return grid.render(rows, "lrrl", colour)
end

---@param summary luaperf.FrameSummary
---@param colour boolean?
---@return string
local function zones(summary, colour)
  local rows = { grid.heading({ "zone", "calls", "total", "self", "longest" }) }
  for i, zone in ipairs(summary.zones) do
    if i > MAX_ZONES then
      rows[#rows + 1] =
        { { ("and %d more; --format json has all"):format(#summary.zones - MAX_ZONES), style = "dim" } }
      break
    end
    local cells = { number.whole(zone.calls), time(zone.total_ns), time(zone.self_ns), time(zone.max_ns) }
    grid.add_row(rows, zone.name, cells, NAME_COLUMNS)
  end
  return grid.render(rows, "lr", colour)
end

---@param summary luaperf.FrameSummary
---@param colour? boolean
---@return string
function M.render(summary, colour)
  local blocks, notes =
    summary.frames > 0 and { percentiles(summary, colour), histogram(summary, colour) } or {}, {}
  blocks[#blocks + 1] = summary.worst[1] and worst(summary, colour)
  blocks[#blocks + 1] = summary.zones[1] and zones(summary, colour) or "The trace has no zones."
  for i, warning in ipairs(summary.warnings) do
    notes[i] = grid.note("warning:", warning, "yellow", colour)
  end
  blocks[#blocks + 1] = notes[1] and table.concat(notes, "\n")
  return table.concat(blocks, "\n\n") .. "\n"
end

return M
