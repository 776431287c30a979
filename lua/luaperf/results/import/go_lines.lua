--- Says what one line of Go's benchmark text is, without regard to the lines around it.
---
--- The text has results and settings, in the format of golang.org/x/perf/benchfmt. `go test` adds lines
--- about failures, and whatever the program itself prints is mixed in.
local check = require "luaperf.agent.check"
local summary = require "luaperf.results.summary"

local M = {}

---@alias luaperf.GoLineKind
---| "result" "BenchmarkA-8  100  52 ns/op"
---| "result_start" A name, followed by something else than its figures. They may come on a later line.
---| "result_end" Figures without a name.
---| "damaged_result" Figures with other text before them.
---| "announcement" A name that `go test -v` prints when a benchmark starts.
---| "failure" "--- FAIL: BenchmarkA"
---| "skip" "--- SKIP: BenchmarkA"
---| "abort" A panic or a failed test, after which a package's benchmarks do not run.
---| "overall_failure" "FAIL"
---| "package_failure" "FAIL  example.com/a  0.1s"
---| "package_success" "ok  example.com/a  0.1s"
---| "unit" "Unit MB/s better=higher"
---| "setting" "pkg: example.com/a"
---| "other"

---@class luaperf.GoFigures
---@field iterations number
---@field measurements { value: number, unit: string }[] A value may be NaN or infinite.

---@class luaperf.GoLine
---@field kind luaperf.GoLineKind
---@field name string? Of the benchmark, the package, the unit or the setting.
---@field figures luaperf.GoFigures?
---@field value string? Of a setting. It is empty if the line clears the setting.
---@field properties table<string, string>? Of a unit.

---@type luaperf.GoLine
local OTHER = { kind = "other" }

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

--- Returns whether a word can be a benchmark's name. "Benchmarking" and "BenchmarkA:" are from a log.
---@param word string
---@return boolean
local function is_benchmark_name(word)
  return word:find("^Benchmark[^a-z]") ~= nil and not word:find(":$")
end

--- Classifies a line that starts with a benchmark's name, and has no figures that can be read.
---@param line string
---@param words string[]
---@return luaperf.GoLine
local function classify_named(line, words)
  -- Go puts a tab after the name in a result. A benchmark that logs its own name seldom does.
  local looks_like_result = line:find("\t") or line:find("/op") or (words[2] or ""):find("^[0-9+-]")
  return { kind = looks_like_result and "result_start" or "announcement", name = words[1] }
end

--- Classifies a line in which `go test` says how a benchmark, a test or a package ended.
---@param line string
---@param words string[]
---@return luaperf.GoLine?
local function classify_outcome(line, words)
  local outcome, name = line:match("%-%-%- ([A-Z]+): ([^ \t]+)")
  local is_benchmark = name and name:find("^Benchmark")
  -- A package's summary has a tab after its first word, or a time, "(cached)" or "[build failed]" third.
  local is_summary = words[2] and (line:find("^[A-Za-z]+ *\t") or (words[3] or ""):find("^[0-9[(]"))
  if outcome == "FAIL" and is_benchmark then
    return { kind = "failure", name = name }
  elseif outcome == "SKIP" and is_benchmark then
    return { kind = "skip", name = name }
  elseif outcome == "FAIL" or line:find("^panic: ") or line:find("^fatal error: ") then
    return { kind = "abort" }
  elseif words[1] == "FAIL" and #words == 1 then
    return { kind = "overall_failure" }
  elseif words[1] == "FAIL" and is_summary then
    return { kind = "package_failure", name = words[2] }
  elseif words[1] == "ok" and is_summary then
    return { kind = "package_success", name = words[2] }
  end
  return nil
end

--- Classifies a line that has a result's time somewhere after its start.
---@param words string[]
---@return luaperf.GoLine?
local function classify_damaged(words)
  local name
  for i, word in ipairs(words) do
    name = word:match("Benchmark.*") or name
    if word == "ns/op" and i > 2 and words[i - 2]:find("[0-9]$") and number_of(words[i - 1]) then
      return { kind = "damaged_result", name = name }
    end
  end
  return nil
end

--- Classifies a line such as "Unit MB/s better=higher".
---@param words string[]
---@return luaperf.GoLine
local function classify_unit(words)
  local properties = {}
  for i = 3, #words do
    local key, value = words[i]:match("^([^=]+)=(.*)$")
    if key then
      properties[key] = value
    end
  end
  return { kind = "unit", name = words[2], properties = properties }
end

--- Classifies a line such as "key: value".
---@param line string
---@return luaperf.GoLine?
local function classify_setting(line)
  local key, rest = line:match("^([a-z][^ \t:A-Z]*):(.*)$")
  if not key then
    return nil
  end
  local value = rest:match("[^ \t].*") or ""
  return { kind = "setting", name = key, value = value:match("^.*[^ \t]") or "" }
end

--- Returns what a line is.
---@param line string Without its line end.
---@return luaperf.GoLine
function M.classify(line)
  local is_comment_or_json = line:find("^#") or line:find("^{.*}[ \t]*$")
  if is_comment_or_json then
    return OTHER
  end
  local words = {}
  for word in line:gmatch("[^ \t]+") do
    table.insert(words, word)
  end
  local first = words[1] or ""
  local figures = first:find("^Benchmark") and figures_of(words, 2)
  if figures then
    return { kind = "result", name = first, figures = figures }
  end
  local outcome = classify_outcome(line, words)
  if outcome then
    return outcome
  elseif line:find("^Benchmark") and is_benchmark_name(first) then
    return classify_named(line, words)
  elseif first == "Unit" and words[2] then
    return classify_unit(words)
  end
  figures = figures_of(words, 1)
  if figures and figures.measurements[1].unit:find("/") then
    return { kind = "result_end", figures = figures }
  end
  return classify_damaged(words) or classify_setting(line) or OTHER
end

return M
