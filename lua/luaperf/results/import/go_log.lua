--- Follows Go's benchmark text from line to line, and lists what happened to each benchmark and package. It runs in the
--- tool.
---
--- The text has results and settings, in the format of golang.org/x/perf/benchfmt. `go test` adds lines
--- about failures, and whatever the program itself prints is mixed in.
local check = require "luaperf.agent.check"
local errors = require "luaperf.util.errors"
local go_json = require "luaperf.results.import.go_json"
local summary = require "luaperf.results.summary"
local tables = require "luaperf.util.tables"
local warnings = require "luaperf.util.warnings"

local M = {}

---@class luaperf.GoFigures
---@field iterations number
---@field measurements { value: number, unit: string }[] A value may be NaN or infinite.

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
---@class luaperf.GoScan: luaperf.GoLog
---@field lines string[]
---@field places integer[] For each of those, the line of the file that messages name.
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

local COLOUR = "\27%[[0-9;]*m"

local SPECIAL_NUMBERS = { NaN = 0 / 0, Inf = math.huge, ["+Inf"] = math.huge, ["-Inf"] = -math.huge }

--- Returns the number that a word spells. Unlike tonumber, this takes no comma in any locale.
---@param word string
---@return number?
local function number_of(word)
  if word:find("[^0-9.eE+-]") then
    return SPECIAL_NUMBERS[word]
  end
  return tonumber(word)
end

--- Returns the figures that some words spell: a count of iterations, and then pairs of a value and a unit.
---@param words string[]
---@param first integer The place of the count.
---@return luaperf.GoFigures?
local function figures_of(words, first)
  local following = #words - first
  if following < 2 or following % 2 ~= 0 or words[first]:find("[^0-9]") then
    return nil
  end
  local iterations = tonumber(words[first]) --[[@as number]]
  -- A result with 0 calls is read too, and go.lua reports it as a skip.
  if iterations ~= 0 and not check.obeys(iterations, summary.ITERATIONS) then
    return nil
  end
  local measurements = {}
  for i = first + 1, #words, 2 do
    local value = number_of(words[i])
    if not value or tonumber(words[i + 1]) then
      return nil
    end
    table.insert(measurements, { value = value, unit = words[i + 1] })
  end
  return { iterations = iterations, measurements = measurements }
end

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
  return ("the result on line %d cannot be read: %s"):format(scan.places[number], quoted(scan.lines[number]))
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
  table.insert(scan.packages, scan.current)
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
  local event =
    { name = name, line = scan.places[number], error = message, changed_setting = scan.changed_setting }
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
  local machine = scan.machine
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

--- Adds the event of a result that cannot be read.
---@param scan luaperf.GoScan
---@param name string? Nil if the line has none.
---@param number integer
local function add_damaged(scan, name, number)
  name = name or (scan.unfinished and scan.unfinished.name) or ("line " .. scan.places[number])
  add_event(scan, name, number, unreadable(scan, number))
end

--- Notes a panic or a failed test, after which a package's benchmarks do not run.
---@param scan luaperf.GoScan
---@param number integer
local function abort(scan, number)
  local message = ("the package failed (line %d): %s"):format(scan.places[number], quoted(scan.lines[number]))
  scan.current.error = scan.current.error or message
  scan.any_failure = true
end

--- Reads a line such as "--- FAIL: BenchmarkA".
---@param scan luaperf.GoScan
---@param name string
---@param number integer
local function read_failure(scan, name, number)
  local message = ("it failed (line %d)%s"):format(scan.places[number], reason_near(scan.lines, number))
  if scan.unfinished and scan.unfinished.name == name then
    scan.unfinished.error = message
  end
  add_event(scan, name, number, message)
  scan.current.has_failure = true
  scan.any_failure = true
end

--- Reads a line such as "FAIL  example.com/a  0.1s" or "ok  example.com/a  0.1s".
---@param scan luaperf.GoScan
---@param words string[]
---@param number integer
local function read_package_end(scan, words, number)
  local name = words[2]
  if awaits_name(scan.current) then
    scan.current.name = name
  end
  if words[1] == "ok" then
    -- A line of a log that only starts with "ok" must not end the package.
    if scan.current.name == name then
      start_package(scan)
    end
    return
  end
  if scan.current.name and scan.current.name ~= name then
    start_package(scan)
    scan.current.name = name
  end
  if not scan.current.has_failure then
    abort(scan, number)
  end
  start_package(scan)
end

--- Reads a line in which `go test` says how a benchmark, a test or a package ended.
---@param scan luaperf.GoScan
---@param words string[]
---@param number integer
---@return boolean was_such_a_line
local function read_outcome(scan, words, number)
  local line = scan.lines[number]
  local outcome, name = line:match("%-%-%- ([A-Z]+): ([^ \t]+)")
  local is_benchmark = name and name:find("^Benchmark")
  -- A package's summary has a tab after its first word, or a time, "(cached)" or "[build failed]" third.
  local is_summary = words[2] and (line:find("^[A-Za-z]+ *\t") or (words[3] or ""):find("^[0-9[(]"))
  if outcome == "FAIL" and is_benchmark then
    read_failure(scan, name, number)
  elseif outcome == "SKIP" and is_benchmark then
    add_event(
      scan,
      name,
      number,
      ("it was skipped (line %d)%s"):format(scan.places[number], reason_near(scan.lines, number))
    )
  elseif outcome == "FAIL" or line:find("^panic: ") or line:find("^fatal error: ") then
    abort(scan, number)
  elseif words[1] == "FAIL" and #words == 1 then
    -- Go repeats a failure in this line, so it counts only if the text has no other sign of one.
    if not scan.any_failure then
      abort(scan, number)
    end
  elseif (words[1] == "FAIL" or words[1] == "ok") and is_summary then
    read_package_end(scan, words, number)
  else
    return false
  end
  return true
end

--- Reads a line that starts with a benchmark's name, and has no figures that can be read.
---@param scan luaperf.GoScan
---@param words string[]
---@param number integer
local function read_name(scan, words, number)
  local line = scan.lines[number]
  -- Go puts a tab after the name in a result. A benchmark that logs its own name seldom does.
  if line:find("\t") or line:find("/op") or (words[2] or ""):find("^[0-9+-]") then
    -- Go prints a name, runs the benchmark, and then prints the figures. What the benchmark prints comes between.
    scan.unfinished = add_event(scan, words[1], number, unreadable(scan, number))
  else
    -- `go test -v` prints the name when a benchmark starts.
    table.insert(scan.current.events, { name = words[1], line = scan.places[number] })
  end
end

--- Reads a line such as "Unit MB/s better=higher". A property holds for the whole file. As in benchstat, the
--- first value that it is given stays.
---@param scan luaperf.GoScan
---@param words string[]
---@param number integer
local function read_unit(scan, words, number)
  local known = scan.units[words[2]] or {}
  scan.units[words[2]] = known
  for i = 3, #words do
    local property, value = words[i]:match("^([^=]+)=(.*)$")
    local allowed = UNIT_VALUES[property]
    if allowed and allowed[value] and not known[property] then
      known[property] = value
    elseif allowed and value ~= known[property] then
      local values = { line = scan.places[number], text = quoted(scan.lines[number]) }
      table.insert(scan.warnings, warnings.new("unit_line_ignored", values))
    end
  end
end

--- Reads a line that may be a setting, such as "pkg: example.com/a". An empty value clears the setting.
---@param scan luaperf.GoScan
---@param number integer
local function read_setting(scan, number)
  local name, rest = scan.lines[number]:match("^([a-z][^ \t:A-Z]*):[ \t]*(.*)$")
  if not name then
    return
  end
  local value = rest:match("^.*[^ \t]")
  if name == "pkg" then
    if not awaits_name(scan.current) then
      start_package(scan)
    end
    scan.current.name = value or ""
    return
  end
  local before = scan.settings[name]
  if before and before ~= value then
    scan.changed_setting = { name = name, line = scan.places[number] }
  end
  scan.settings[name] = value
end

--- Reads a line that has a result's figures without a name, or with other text before them.
---@param scan luaperf.GoScan
---@param words string[]
---@param number integer
---@return boolean was_such_a_line
local function read_stray_figures(scan, words, number)
  local figures = figures_of(words, 1)
  if figures and figures.measurements[1].unit:find("/") then
    if scan.unfinished then
      complete_result(scan, scan.unfinished, figures)
    elseif figures.measurements[1].unit == "ns/op" then
      add_damaged(scan, nil, number)
    end
    return true
  end
  local name
  for i, word in ipairs(words) do
    name = word:match("Benchmark.*") or name
    if word == "ns/op" and i > 2 and words[i - 2]:find("[0-9]$") and number_of(words[i - 1]) then
      add_damaged(scan, name, number)
      return true
    end
  end
  return false
end

--- Returns whether a word can be a benchmark's name. "Benchmarking" and "BenchmarkA:" are from a log.
---@param word string
---@return boolean
local function is_benchmark_name(word)
  return word:find("^Benchmark[^a-z]") ~= nil and not word:find(":$")
end

---@param scan luaperf.GoScan
---@param number integer
local function read_line(scan, number)
  local line = scan.lines[number]
  local words = {}
  for word in line:gmatch("[^ \t]+") do
    table.insert(words, word)
  end
  local first = words[1] or ""
  local figures = first:find("^Benchmark") and figures_of(words, 2)
  if figures then
    complete_result(scan, add_event(scan, first, number), figures)
  elseif read_outcome(scan, words, number) then
    return
  elseif line:find("^Benchmark") and is_benchmark_name(first) then
    read_name(scan, words, number)
  elseif first == "Unit" and words[2] then
    read_unit(scan, words, number)
  elseif not read_stray_figures(scan, words, number) then
    read_setting(scan, number)
  end
end

--- Returns the lines that `go test` printed, without the codes that colour them on a terminal.
---@param text string
---@return string[] lines
---@return integer[] places
local function lines_of(text)
  local lines, places = {}, {}
  for line in text:gsub(COLOUR, ""):gsub("\r\n?", "\n"):gmatch("([^\n]*)\n?") do
    table.insert(lines, line)
    table.insert(places, #lines)
  end
  if go_json.has_events(text) then
    lines, places = go_json.unwrap(lines)
    for i, line in ipairs(lines) do
      lines[i] = line:gsub(COLOUR, "")
    end
  end
  return lines, places
end

--- Returns what a text says of benchmarks and packages. Raises if its results are from several machines
--- or commits.
---@param text string
---@return luaperf.GoLog
function M.read(text)
  local scan = { packages = {}, machine = {}, units = {}, warnings = {}, settings = {} }
  scan.lines, scan.places = lines_of(text)
  start_package(scan)
  for number, line in ipairs(scan.lines) do
    local is_comment_or_json = line:find("^#") or line:find("^{.*}[ \t]*$")
    if not is_comment_or_json then
      read_line(scan, number)
    end
  end
  return scan
end

return M
