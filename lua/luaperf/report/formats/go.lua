--- A run as Go's benchmark text, for benchstat. A line is a process, since those are the independent samples.
local core = require "luaperf.core"
local metrics = require "luaperf.results.metrics"
local summary = require "luaperf.results.summary"
local text = require "luaperf.util.text"

local M = {}

local SUFFIXES = { ns = "-ns", bytes = "-B", count = "" }

--- Go splits a line at any of Unicode's spaces.
---@param words string
---@return string
local function word(words)
  local joined = text.printable(words):gsub(utf8.charpattern, function(character)
    local code = utf8.codepoint(character)
    local wide = code >= 0x2000 and code <= 0x200a
      or code == 0x2028
      or code == 0x2029
      or code == 0x202f
      or code == 0x205f
    return (wide or code == 32 or code == 0xa0 or code == 0x1680 or code == 0x3000) and "_" or nil
  end)
  return joined
end

---@param metric string
---@param unit string
---@return string
local function unit_of(metric, unit)
  return metric == "runtime" and "ns/op"
    or metric == unit and word(unit)
    or word(metric .. (SUFFIXES[unit] or ("-" .. unit))) .. "/op"
end

---@param entry luaperf.Entry
---@param taken table<string, integer>
---@return string
local function name_of(entry, taken)
  local name = entry.benchmark_name .. (entry.target ~= "default" and "/target=" .. entry.target or "")
  name = word(name .. (entry.side and "/side=" .. entry.side or "")):gsub("^[a-z]", function(letter)
    return string.char(letter:byte() - 32)
  end)
  taken[name] = (taken[name] or 0) + 1
  -- Go reads a last "-N" as the number of CPUs, so a name that ends like that needs one more.
  return "Benchmark" .. name .. (taken[name] > 1 and "#" .. taken[name] or "") .. "-1"
end

---@param run luaperf.Run
---@return string
function M.render(run)
  local header, lines, taken, inexact = { "goos: linux" }, {}, {}, {}
  for _, key in ipairs({ "cpu", "commit" }) do
    header[#header + 1] = run.meta[key] and key .. ": " .. text.printable(run.meta[key])
  end
  for _, entry in ipairs(run.benchmarks) do
    local name, by_id, rows = name_of(entry, taken), {}, entry.results
    -- With one process, its batches are all the samples that there are.
    local by_row = rows[1] and rows[1].run == rows[#rows].run and rows[1].process == rows[#rows].process
    for _, metric in ipairs(metrics.names({ entry })) do
      local series, estimate = summary.series(entry, metric, by_row), entry.summary[metric]
      local unit = unit_of(metric, estimate.unit)
      inexact[unit] = inexact[unit] or not estimate.exact
      for i, id in ipairs(series.ids) do
        by_id[id] = by_id[id] or #lines + 1
        local start = lines[by_id[id]] or ("%s\t%.0f"):format(name, series.calls[i])
        lines[by_id[id]] = ("%s\t%s %s"):format(
          start,
          core.json(math.tointeger(series.values[i]) or series.values[i]),
          unit
        )
      end
    end
  end
  for _, unit in ipairs(text.keys(inexact)) do
    header[#header + 1] = not inexact[unit] and ("Unit %s assume=exact"):format(unit) or nil
  end
  return table.concat(header, "\n") .. "\n" .. table.concat(lines, "\n") .. "\n"
end

return M
