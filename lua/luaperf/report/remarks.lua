--- What is said below a run's figures. Whatever several entries share is said once.
local grid = require "luaperf.util.grid"
local number = require "luaperf.util.number"
local summary = require "luaperf.results.summary"
local text = require "luaperf.util.text"

local M = {}

---@class luaperf.Remark
---@field label "note:"|"not counted:"|"warning:"|"error:"
---@field words string

local STYLES = { ["warning:"] = "yellow", ["error:"] = "red" }
local MAX_NAMES = 6

---@param entry luaperf.Entry
---@return string
local function name_of(entry)
  return summary.label(entry) .. (entry.side and " (" .. entry.side .. ")" or "")
end

--- Groups entries by what is to be said of them.
---@param entries luaperf.Entry[]
---@param lines_of fun(entry: luaperf.Entry): string[]
---@return { words: string, names: string, all: boolean }[]
local function gather(entries, lines_of)
  local order, names, measured = {}, {}, 0
  for _, entry in ipairs(entries) do
    measured = measured + (entry.error and 0 or 1)
    for _, words in ipairs(lines_of(entry)) do
      order[#order + 1], names[words] = not names[words] and words or nil, names[words] or {}
      table.insert(names[words], name_of(entry))
    end
  end
  for i, words in ipairs(order) do
    local count = #names[words]
    local listed = table.concat(names[words], ", ", 1, math.min(count, MAX_NAMES))
    listed = listed .. (count > MAX_NAMES and (" and %d more"):format(count - MAX_NAMES) or "")
    order[i] = { words = words, names = listed, all = count == measured }
  end
  return order
end

---@param entry luaperf.Entry
---@return string[]
local function notes_of(entry)
  local lines, lowest = grid.by_reason(entry.notes or {}), 1
  for _, share in pairs(entry.coverage or {}) do
    lowest = math.min(lowest, share)
  end
  if lowest < 1 then
    local least = number.percent(math.max(math.floor(lowest * 10) / 10, 0.01))
    lines[#lines + 1] = ("* is scaled up from as little as about %s of the time; count fewer events at once"):format(
      least
    )
  end
  return lines
end

--- Warnings and errors.
---@param run luaperf.Run
---@return luaperf.Remark[]
function M.problems(run)
  local remarks = {}
  for _, kind in ipairs({ "warning", "error" }) do
    for _, group in
      ipairs(gather(run.benchmarks, function(entry)
        return kind == "error" and { entry.error } or entry.warnings or {}
      end))
    do
      remarks[#remarks + 1] = { label = kind .. ":", words = group.names .. ": " .. group.words }
    end
  end
  for _, words in ipairs(run.meta.warnings or {}) do
    remarks[#remarks + 1] = { label = "warning:", words = words }
  end
  if run.meta.interrupted then
    remarks[#remarks + 1] =
      { label = "warning:", words = "interrupted; these are the cases that had finished" }
  end
  return remarks
end

--- Missing counts, and the limits of others.
---@param run luaperf.Run
---@return luaperf.Remark[]
function M.notes(run)
  local skipped = run.meta.skipped
    and ("the store has %s of the results already"):format(number.whole(run.meta.skipped))
  local remarks = { skipped and { label = "note:", words = skipped } }
  local sources = {
    ["note:"] = notes_of,
    ["not counted:"] = function(entry)
      return grid.by_reason(entry.missing or {})
    end,
  }
  for _, label in ipairs(text.keys(sources)) do
    for _, group in ipairs(gather(run.benchmarks, sources[label])) do
      remarks[#remarks + 1] =
        { label = label, words = group.words .. (group.all and "" or " (" .. group.names .. ")") }
    end
  end
  return remarks
end

---@param run luaperf.Run
---@return luaperf.Remark[]
function M.all(run)
  local remarks, problems = M.notes(run), M.problems(run)
  return table.move(problems, 1, #problems, #remarks + 1, remarks)
end

--- How to read the figures.
---@param run luaperf.Run
---@return string
function M.legend(run)
  local spread, exact, lone = false, false, false
  for _, entry in ipairs(run.benchmarks) do
    for _, estimate in pairs(entry.summary or {}) do
      spread, exact, lone =
        spread or estimate.high and not estimate.exact, exact or estimate.exact, lone or not estimate.high
    end
  end
  return (run.meta.backend and "Figures but the total iterations are per call." or "Figures are per call.")
    .. (spread and " Intervals are 99%, across processes." or "")
    .. (exact and " A count without one is exact." or "")
    .. (lone and " ~ is from too few processes for an interval." or "")
end

---@param remarks luaperf.Remark[]
---@param colour boolean?
---@return string[] lines
function M.render(remarks, colour)
  local lines = {}
  for i, remark in ipairs(remarks) do
    lines[i] = grid.note(remark.label, remark.words, STYLES[remark.label] or "dim", colour)
  end
  return lines
end

return M
