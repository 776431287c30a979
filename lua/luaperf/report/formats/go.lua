--- Writes a run as Go's benchmark text, for benchstat. Each process gets a line, because processes are the
--- independent samples.
local core = require "luaperf.core"
local metrics = require "luaperf.results.metrics"
local omissions = require "luaperf.report.omissions"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"
local throughput = require "luaperf.results.throughput"

local M = {}

local UNIT_SUFFIXES = { ns = "-ns", bytes = "-B", count = "" }

--- Unicode's spaces, apart from control characters and those from U+2000 to U+200A.
local SPACES = tables.set({ 0x20, 0xa0, 0x1680, 0x2028, 0x2029, 0x202f, 0x205f, 0x3000 })

--- Returns a text as one word. Go splits a line at any of Unicode's spaces, so each becomes an underscore.
---@param words string
---@return string
local function one_word(words)
  local joined = text.printable(words):gsub(utf8.charpattern, function(character)
    local code = utf8.codepoint(character)
    local is_space = SPACES[code] or (code >= 0x2000 and code <= 0x200a)
    return is_space and "_" or character
  end)
  return joined
end

--- Returns the unit under which Go's text has a metric, such as "ns/op" or "lua.bytes-B/op".
---@param metric string
---@param unit string
---@return string
local function unit_of(metric, unit)
  if metric == "runtime" then
    return "ns/op"
  elseif metric == unit then
    return one_word(unit)
  end
  local suffix = UNIT_SUFFIXES[unit] or ("-" .. unit)
  return one_word(metric .. suffix) .. "/op"
end

--- Splits the name of a case that was read from Go's text into its package and the rest.
---@param entry luaperf.Entry
---@return string package Empty for any other case.
---@return string name
local function split_package(entry)
  local name = entry.benchmark_name
  local package = entry.params and entry.params.pkg
  if type(package) == "string" and name:sub(1, #package + 1) == package .. "/" then
    return package, name:sub(#package + 2)
  end
  return "", name
end

--- Returns the name that starts an entry's lines.
---@param entry luaperf.Entry
---@param uses table<string, integer> How often each name was given out so far. This one is counted in.
---@return string
local function name_of(entry, uses)
  local package, name = split_package(entry)
  if entry.target ~= "default" then
    name = name .. "/target=" .. entry.target
  end
  local runtime = summary.named_runtime(entry)
  if runtime then
    name = name .. "/lua=" .. runtime
  end
  if entry.side then
    name = name .. "/side=" .. entry.side
  end
  -- Go wants a capital after "Benchmark". string.upper would follow the locale.
  name = one_word(name):gsub("^[a-z]", function(letter)
    return string.char(letter:byte() - 32)
  end)
  local key = package .. " " .. name
  uses[key] = (uses[key] or 0) + 1
  if uses[key] > 1 then
    name = name .. "#" .. uses[key]
  end
  -- Go reads a last "-N" as the number of CPUs. A case from Go's text has its own. Any other name gets one,
  -- in case it ends like that.
  local has_cpus = package ~= "" and name:find("%-[0-9]+$") and not name:find("%-1$")
  return "Benchmark" .. name .. (has_cpus and "" or "-1")
end

--- Returns the lines of an entry's results.
---@param entry luaperf.Entry
---@param name string
---@return string[]
local function result_lines(entry, name)
  local first = entry.results[1]
  local last = entry.results[#entry.results]
  -- With one process, its batches are all the samples that there are.
  local is_one_process = first and first.run == last.run and first.process == last.process
  local lines = {}
  local place_by_id = {}
  for _, metric in ipairs(metrics.names({ entry })) do
    local amount = throughput.amount(entry, metric)
    local series = summary.series(entry, amount and "runtime" or metric, is_one_process)
    local unit = unit_of(metric, entry.summary[metric].unit)
    for i, id in ipairs(series.ids) do
      if not place_by_id[id] then
        table.insert(lines, ("%s\t%.0f"):format(name, series.calls[i]))
        place_by_id[id] = #lines
      end
      local place = place_by_id[id]
      ---@type number?
      local value = series.values[i]
      if amount then
        value = throughput.rate(amount, value)
      end
      if value then
        lines[place] = ("%s\t%s %s"):format(lines[place], core.json(math.tointeger(value) or value), unit)
      end
    end
  end
  return lines
end

--- Returns the properties that an entry gives a metric, as a "Unit" line would have them.
---@param entry luaperf.Entry
---@param metric string
---@return { better: string?, assume: string? }
local function properties_of(entry, metric)
  local estimate = entry.summary[metric]
  local properties = {}
  local direction = metrics.direction(metric, estimate.unit, entry.better)
  -- Without a "Unit" line, a reader knows the direction of only the standard metrics.
  local is_implied = direction == "lower" and metrics.standard_direction(metric, estimate.unit) == "lower"
  if direction ~= "unknown" and not is_implied then
    properties.better = direction
  end
  if estimate.exact or (entry.assume_exact and entry.assume_exact[metric]) then
    properties.assume = "exact"
  end
  return properties
end

--- Returns the "Unit" lines. One holds for the whole file, so it has only what all the entries agree on.
---@param entries luaperf.Entry[]
---@return string[]
local function unit_lines(entries)
  local agreed = {}
  for _, entry in ipairs(entries) do
    for metric, estimate in pairs(entry.summary or {}) do
      local unit = unit_of(metric, estimate.unit)
      local properties = properties_of(entry, metric)
      agreed[unit] = agreed[unit] or properties
      for key, value in pairs(agreed[unit]) do
        if properties[key] ~= value then
          agreed[unit][key] = nil
        end
      end
    end
  end
  local lines = {}
  for _, unit in ipairs(text.keys(agreed)) do
    for _, key in ipairs(text.keys(agreed[unit])) do
      table.insert(lines, ("Unit %s %s=%s"):format(unit, key, agreed[unit][key]))
    end
  end
  return lines
end

---@param run luaperf.Run
---@return string
function M.render(run)
  local lines = { "goos: linux" }
  for _, key in ipairs({ "cpu", "commit" }) do
    if run.meta[key] then
      table.insert(lines, key .. ": " .. text.printable(run.meta[key]))
    end
  end
  tables.append(lines, unit_lines(run.benchmarks))
  local uses = {}
  local current_package = ""
  for _, entry in ipairs(run.benchmarks) do
    local package = split_package(entry)
    if package ~= current_package then
      table.insert(lines, "pkg: " .. text.printable(package))
      current_package = package
    end
    local name = name_of(entry, uses)
    if entry.error then
      table.insert(lines, "--- FAIL: " .. name)
      table.insert(lines, "    " .. text.printable(entry.error))
    else
      tables.append(lines, result_lines(entry, name))
    end
  end
  return table.concat(lines, "\n") .. "\n" .. omissions.as_comments(run, true)
end

return M
