--- perf.bisect: finds the commits that changed a benchmark, and writes what it found. It runs in the tool.
local bisecting = require "luaperf.compare.bisect"
local check = require "luaperf.agent.check"
local comparing = require "luaperf.api.compare"
local errors = require "luaperf.util.errors"
local grid = require "luaperf.util.grid"
local output = require "luaperf.report.output"
local report = require "luaperf.report.bisection"
local tables = require "luaperf.util.tables"

local M = {}

local STDOUT = 1

--- The first is the default.
M.FORMATS = { "table", "json", "markdown" }

M.RULES =
  tables.merge(comparing.RULES, { format = check.one_of(M.FORMATS), faster = check.of_type("boolean") })
M.RULES.emitter = nil
M.RULES.jobs = nil

--- Makes `print(bisection)` show the table, and writes it if the options name a format or a file.
---@param bisection luaperf.Bisection
---@param options luaperf.BisectOptions
---@return boolean? written
---@return string? message
---@return integer? errno
local function write(bisection, options)
  local function show(self)
    local shown = output.on(STDOUT, self, options.sources)
    return (report.render(shown, "table", false, options.verbose):gsub("\n$", ""))
  end
  setmetatable(bisection, { __tostring = show })
  if not options.format and not options.output then
    return true
  end
  bisection = output.shown(bisection, options)
  local format = output.format_of(options)
  if format == "json" then
    return output.put(bisection, options)
  end
  local colour = not output.file_of(options) and grid.colourful(STDOUT)
  return output.put(report.render(bisection, format, colour, options.verbose), options)
end

---@param paths? string|string[]
---@param options luaperf.BisectOptions
---@return luaperf.Bisection? bisection
---@return string? message
---@return integer? errno
---@return luaperf.Bisection? unwritten The bisection, if only writing it failed.
function M.bisect(paths, options)
  options = check.fields(options, M.RULES, "bisect: options")
  check.value(options.base, M.RULES.base, "bisect: options: 'base'")
  check.value(paths or {}, check.strings, "bisect: paths")
  if not options.format and (options.output or ""):find("%.html?$") then
    errors.fail("a bisection has no page; end the name in .json, .md or .txt")
  end
  check.value(output.format_of(options), M.RULES.format, "the format of a bisection")
  output.refuse_to_overwrite_code(options.output, tables.as_list(paths))
  return output.deliver(options, function(observer)
    return bisecting.run(tables.as_list(paths), options, observer)
  end, write)
end

return M
