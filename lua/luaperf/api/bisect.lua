--- perf.bisect: finds the commits that changed a benchmark, and writes what it found. It runs in the tool.
local bisecting = require "luaperf.compare.bisect"
local check = require "luaperf.agent.check"
local comparing = require "luaperf.api.compare"
local errors = require "luaperf.util.errors"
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
    return output.for_print(function()
      return report.render(shown, "table", false, options.verbose)
    end)
  end
  setmetatable(bisection, { __tostring = show })
  if not options.format and not options.output then
    return true
  end
  return output.put_each(options, function(target, colour)
    local shown = output.shown(bisection, target)
    local format = output.format_of(target)
    return format == "json" and shown or report.render(shown, format, colour, options.verbose)
  end)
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
  for _, target in ipairs(output.targets(options)) do
    if not target.format and (target.output or ""):find("%.html?$") then
      errors.fail("a bisection has no page; end the name in .json, .md or .txt")
    end
    check.value(output.format_of(target), M.RULES.format, "the format of a bisection")
  end
  output.refuse_to_overwrite_code(options.output, tables.as_list(paths))
  return output.deliver(options, function(observer)
    return bisecting.run(tables.as_list(paths), options, observer)
  end, write)
end

return M
