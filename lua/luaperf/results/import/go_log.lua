--- Follows Go's benchmark text from line to line, and lists what happened to each benchmark and package.
local errors = require "luaperf.util.errors"
local go_lines = require "luaperf.results.import.go_lines"
local tables = require "luaperf.util.tables"
local warnings = require "luaperf.util.warnings"

local M = {}

--- What one line says of a benchmark. With neither figures nor an error, it only says that the benchmark started.
---@class luaperf.GoEvent
---@field name string As Go prints it, such as "BenchmarkSort-8".
---@field line integer
---@field figures luaperf.GoFigures?
---@field error string?
---@field changed_setting { name: string, line: integer }? The last setting to change before this line.

--- The output of one package's run.
---@class luaperf.GoPackage
---@field name string? Empty or nil if the text does not name it.
---@field events luaperf.GoEvent[]
---@field has_results boolean?
---@field has_failure boolean? Go said that one of its benchmarks failed.
---@field error string? A failure that is not one benchmark's.

---@class luaperf.GoLog
---@field packages luaperf.GoPackage[]
---@field machine table<string, string> The MACHINE_SETTINGS under which the results were measured.
---@field units table<string, table<string, string>> For each unit, the properties that "Unit" lines give it.
---@field warnings luaperf.Warning[]

--- A log that is being read.
---@class luaperf.GoScan
---@field log luaperf.GoLog
---@field lines string[]
---@field current luaperf.GoPackage The package that the next line belongs to.
---@field settings table<string, string>
---@field changed_setting { name: string, line: integer }?
---@field unfinished luaperf.GoEvent? A result whose figures have not come yet.
---@field any_failure boolean? Go said that a benchmark or a package failed.

--- A run has only one value of each of these settings, so results under two values cannot share a file.
local MACHINE_SETTINGS = { "cpu", "commit", "goos", "goarch" }

local UNIT_VALUES =
  { better = tables.set({ "higher", "lower" }), assume = tables.set({ "exact", "nothing" }) }

local MAX_QUOTED_BYTES = 200

--- Returns a line for use in a message, with single spaces between its words.
---@param line string
---@return string
local function quoted(line)
  local spaced = line:sub(1, MAX_QUOTED_BYTES):gsub("[ \t]+", " ")
  return spaced:match("^ ?(.-) ?$")
end

--- Returns the error for a result that cannot be read from the line with this number.
---@param scan luaperf.GoScan
---@param number integer
---@return string
local function unreadable(scan, number)
  return ("the result on line %d cannot be read: %s"):format(number, quoted(scan.lines[number]))
end

--- Returns ": " and what a benchmark logged when it failed or was skipped, or else an empty string. Go
--- indents that below the line that gives the outcome, and with -v above it.
---@param lines string[]
---@param number integer The line that gives the outcome.
---@return string
local function reason_near(lines, number)
  local below = lines[number + 1] or ""
  local above = lines[number - 1] or ""
  if below:find("^[ \t]+[^ \t]") and not below:find("^[ \t]+%-%-%- ") then
    return ": " .. quoted(below)
  elseif above:find("^[ \t]+[^ \t]+%.go:[0-9]+: ") then
    return ": " .. quoted(above)
  end
  return ""
end

--- Ends the current package, and begins one that has no name yet.
---@param scan luaperf.GoScan
local function start_package(scan)
  scan.current = { events = {} }
  scan.unfinished = nil
  table.insert(scan.log.packages, scan.current)
end

--- Returns whether a name that comes now would be this package's. Go names a package only once its first
--- benchmark has got going. So lines about a failure may come before the name, but results never do.
---@param package luaperf.GoPackage
---@return boolean
local function awaits_name(package)
  return package.name == nil and not package.has_results
end

--- Adds an event to the current package, and returns it. An unfinished result can then no longer be
--- completed.
---@param scan luaperf.GoScan
---@param name string
---@param number integer
---@param message string? The error.
---@return luaperf.GoEvent
local function add_event(scan, name, number, message)
  local event = { name = name, line = number, error = message, changed_setting = scan.changed_setting }
  table.insert(scan.current.events, event)
  scan.unfinished = nil
  return event
end

--- Gives an event its figures. Raises if one of the MACHINE_SETTINGS differs from that of earlier results.
---@param scan luaperf.GoScan
---@param event luaperf.GoEvent
---@param figures luaperf.GoFigures
local function complete_result(scan, event, figures)
  event.figures = figures
  event.error = nil
  scan.unfinished = nil
  scan.current.has_results = true
  local machine = scan.log.machine
  for _, name in ipairs(MACHINE_SETTINGS) do
    local value = scan.settings[name]
    if value and machine[name] and value ~= machine[name] then
      errors.fail(
        "its %s changes from %s to %s before line %d; split the file",
        name,
        machine[name],
        value,
        event.line
      )
    end
    machine[name] = machine[name] or value
  end
end

--- What each kind of line does to a scan.
---@type table<luaperf.GoLineKind, fun(scan: luaperf.GoScan, line: table, number: integer)>
local ON_LINE = {}

function ON_LINE.result(scan, line, number)
  complete_result(scan, add_event(scan, line.name, number), line.figures)
end

--- Go prints a name, runs the benchmark, and then prints the figures. What the benchmark prints comes between.
function ON_LINE.result_start(scan, line, number)
  scan.unfinished = add_event(scan, line.name, number, unreadable(scan, number))
end

function ON_LINE.result_end(scan, line, number)
  if scan.unfinished then
    complete_result(scan, scan.unfinished, line.figures)
  elseif line.figures.measurements[1].unit == "ns/op" then
    ON_LINE.damaged_result(scan, line, number)
  end
end

function ON_LINE.damaged_result(scan, line, number)
  local name = line.name or (scan.unfinished and scan.unfinished.name) or ("line " .. number)
  add_event(scan, name, number, unreadable(scan, number))
end

function ON_LINE.announcement(scan, line, number)
  table.insert(scan.current.events, { name = line.name, line = number })
end

function ON_LINE.failure(scan, line, number)
  local message = ("it failed (line %d)%s"):format(number, reason_near(scan.lines, number))
  if scan.unfinished and scan.unfinished.name == line.name then
    scan.unfinished.error = message
  end
  add_event(scan, line.name, number, message)
  scan.current.has_failure = true
  scan.any_failure = true
end

function ON_LINE.skip(scan, line, number)
  add_event(
    scan,
    line.name,
    number,
    ("it was skipped (line %d)%s"):format(number, reason_near(scan.lines, number))
  )
end

function ON_LINE.abort(scan, _, number)
  local message = ("the package failed (line %d): %s"):format(number, quoted(scan.lines[number]))
  scan.current.error = scan.current.error or message
  scan.any_failure = true
end

--- Go repeats a failure in this line, so it counts only if the text has no other sign of one.
function ON_LINE.overall_failure(scan, line, number)
  if not scan.any_failure then
    ON_LINE.abort(scan, line, number)
  end
end

function ON_LINE.package_failure(scan, line, number)
  local package = scan.current
  if awaits_name(package) then
    package.name = line.name
  elseif package.name and package.name ~= line.name then
    start_package(scan)
    scan.current.name = line.name
  end
  if not scan.current.has_failure then
    ON_LINE.abort(scan, line, number)
  end
  start_package(scan)
end

function ON_LINE.package_success(scan, line)
  if awaits_name(scan.current) then
    scan.current.name = line.name
  end
  -- A line of a log that only starts with "ok" must not end the package.
  if scan.current.name == line.name then
    start_package(scan)
  end
end

--- A property holds for the whole file. As in benchstat, the first value that it is given stays.
function ON_LINE.unit(scan, line, number)
  local known = scan.log.units[line.name] or {}
  scan.log.units[line.name] = known
  for property, allowed in pairs(UNIT_VALUES) do
    local value = line.properties[property]
    if value and allowed[value] and not known[property] then
      known[property] = value
    elseif value and value ~= known[property] then
      local values = { line = number, text = quoted(scan.lines[number]) }
      table.insert(scan.log.warnings, warnings.new("unit_line_ignored", values))
    end
  end
end

function ON_LINE.setting(scan, line, number)
  if line.name == "pkg" then
    if not awaits_name(scan.current) then
      start_package(scan)
    end
    scan.current.name = line.value
    return
  end
  local value = line.value ~= "" and line.value or nil
  local before = scan.settings[line.name]
  if before and before ~= value then
    scan.changed_setting = { name = line.name, line = number }
  end
  scan.settings[line.name] = value
end

--- Returns the lines of a text, without the codes that colour them on a terminal.
---@param text string
---@return string[]
local function lines_of(text)
  local plain = text:gsub("\27%[[0-9;]*m", ""):gsub("\r\n?", "\n")
  local lines = {}
  for line in plain:gmatch("([^\n]*)\n?") do
    table.insert(lines, line)
  end
  return lines
end

--- Returns what a text says of benchmarks and packages. Raises if its results are from several machines
--- or commits.
---@param text string
---@return luaperf.GoLog
function M.read(text)
  local package = { events = {} }
  local log = { packages = { package }, machine = {}, units = {}, warnings = {} }
  local scan = { log = log, lines = lines_of(text), current = package, settings = {} }
  for number, line_text in ipairs(scan.lines) do
    local line = go_lines.classify(line_text)
    if line.kind ~= "other" then
      ON_LINE[line.kind](scan, line, number)
    end
  end
  return log
end

return M
