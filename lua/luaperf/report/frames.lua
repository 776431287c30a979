--- Renders the summary of a trace as tables for a terminal. The viewer takes its words and limits from here.
local documents = require "luaperf.report.document"
local frames = require "luaperf.timeline.frames"
local grid = require "luaperf.util.grid"
local number = require "luaperf.util.number"
local text = require "luaperf.util.text"
local warnings = require "luaperf.util.warnings"

local M = {}

local BAR_COLUMNS = 40
local NAME_COLUMNS = 50
local SHORT_NAME_COLUMNS = 28
local MAX_ZONES = 25
local EVIDENCE_INDENT = "    "

--- What the viewer's page has in common with the terminal. `Terms` in connection.js describes it.
M.TERMS = {
  percentiles = frames.PERCENTILES,
  worst = frames.DEFAULT_WORST,
  candidates = frames.MAX_CANDIDATES,
  zones = MAX_ZONES,
  counter_advice = warnings.text(warnings.new("causes_unknown")),
}

---@param ns number
---@return string
local function time(ns)
  return number.quantity(ns, "ns")
end

---@param document luaperf.Document
---@param summary luaperf.FrameSummary
local function add_percentiles(document, summary)
  local titles = { "frames" }
  local values = { number.whole(summary.frames) }
  for _, percentile in ipairs(frames.PERCENTILES) do
    table.insert(titles, percentile.name)
    table.insert(values, time(summary.percentiles_ns[percentile.name]))
  end
  if summary.budget_ns then
    table.insert(titles, "over " .. time(summary.budget_ns))
    table.insert(values, number.whole(summary.over_budget))
  end
  document:table(titles, { values }, "r")
end

--- Says how the time of frames that share a thread divides.
---@param time_ns table<string, integer>
---@return string
local function describe_times(time_ns)
  local words = "In all, the frames were running for %s and suspended for %s"
  local known = words:format(time(time_ns.running), time(time_ns.suspended))
  if time_ns.unattributed == 0 then
    return known .. "."
  end
  return ("%s; %s is not attributed."):format(known, time(time_ns.unattributed))
end

--- Draws a bar for each bin. A bar is red if all its frames are over the budget.
---@param document luaperf.Document
---@param summary luaperf.FrameSummary
local function add_histogram(document, summary)
  local most_frames = 1
  for _, bin in ipairs(summary.histogram) do
    most_frames = math.max(most_frames, bin.frames)
  end
  local rows = {}
  for _, bin in ipairs(summary.histogram) do
    local count = ""
    local bar = ""
    if bin.frames > 0 then
      count = number.whole(bin.frames)
      bar = grid.bar(bin.frames / most_frames, BAR_COLUMNS)
    end
    local over_budget = summary.budget_ns and bin.from_ns >= summary.budget_ns
    local style = over_budget and "red" or nil
    table.insert(rows, { time(bin.from_ns), "to", time(bin.to_ns), count, { bar, style = style } })
  end
  document:table({}, rows, "rlrrl")
end

--- Returns words such as "find path: 30.2 ms, usually 224 µs".
---@param slow luaperf.SlowFrame
---@param name string The zone's name, which may be shortened.
---@return string
function M.describe_zone(slow, name)
  local words = name .. ": " .. time(slow.zone_ns)
  if slow.zone_usual_ns then
    return words .. ", usually " .. time(slow.zone_usual_ns)
  end
  return words
end

---@param document luaperf.Document
---@param slow_frames luaperf.SlowFrame[]
local function add_worst(document, slow_frames)
  local rows = {}
  for _, slow in ipairs(slow_frames) do
    table.insert(rows, {
      "#" .. slow.number,
      time(slow.duration_ns),
      time(slow.at_ns),
      { slow.cause, style = "yellow" },
      M.describe_zone(slow, text.wrap(slow.zone, SHORT_NAME_COLUMNS)[1] or ""),
    })
    local evidence = slow.evidence
    if slow.id then
      evidence = ("id %s: %s"):format(slow.id, evidence)
    end
    for _, line in ipairs(text.wrap(evidence, grid.columns() - #EVIDENCE_INDENT)) do
      table.insert(rows, { { EVIDENCE_INDENT .. line, style = "dim" } })
    end
  end
  document:table({ "worst frame", "time", "at", "cause", "the zone that grew" }, rows, "lrrl")
end

---@param zones luaperf.ZoneTotal[]
---@return boolean
local function any_may_be_suspended(zones)
  for _, zone in ipairs(zones) do
    if zone.suspended_ns or zone.suspension_unknown then
      return true
    end
  end
  return false
end

--- Returns a zone's cells. Times that depend on yields that were not recorded get a question mark.
---@param zone luaperf.ZoneTotal
---@param with_suspended boolean
---@return string[]
local function zone_cells(zone, with_suspended)
  local mark = zone.suspension_unknown and "?" or ""
  local cells = { zone.name, number.whole(zone.calls), time(zone.total_ns), time(zone.self_ns) .. mark }
  if with_suspended then
    local suspended = zone.suspended_ns and time(zone.suspended_ns) or ""
    table.insert(cells, suspended .. mark)
  end
  table.insert(cells, time(zone.max_ns))
  return cells
end

---@param document luaperf.Document
---@param zones luaperf.ZoneTotal[]
local function add_zones(document, zones)
  if #zones == 0 then
    return document:prose({ { "The trace has no zones." } })
  end
  local with_suspended = any_may_be_suspended(zones)
  local titles = { "zone", "calls", "total", "self", "longest" }
  if with_suspended then
    table.insert(titles, #titles, "suspended")
  end
  local rows = {}
  for i = 1, math.min(#zones, MAX_ZONES) do
    rows[i] = zone_cells(zones[i], with_suspended)
  end
  if #zones > MAX_ZONES then
    local note = ("and %d more; --format json lists them all"):format(#zones - MAX_ZONES)
    table.insert(rows, { { note, style = "dim" } })
  end
  document:table(titles, rows, "lr", NAME_COLUMNS)
end

---@param summary luaperf.FrameSummary
---@param colour? boolean Whether to use a terminal's colours.
---@return string
function M.render(summary, colour)
  local document = documents.new("table", colour)
  if summary.frames > 0 then
    add_percentiles(document, summary)
    add_histogram(document, summary)
  end
  if summary.time_ns then
    document:prose({ { describe_times(summary.time_ns) } })
  end
  add_worst(document, summary.worst)
  add_zones(document, summary.zones)
  document:prose({}, { summary.note and { label = "note:", words = summary.note } })
  document:warnings(summary.warnings)
  return document:text()
end

return M
