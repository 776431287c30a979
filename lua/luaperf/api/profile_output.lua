--- Writes a profile, or the difference of two, to a file or to standard output. It also does the work of
--- the Profile object of agent/profiling.lua.
local check = require "luaperf.agent.check"
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local grid = require "luaperf.util.grid"
local json = require "luaperf.util.json"
local output = require "luaperf.report.output"
local profiling = require "luaperf.agent.profiling"
local spelling = require "luaperf.agent.spelling"
local tables = require "luaperf.util.tables"

local M = {}

local STDOUT = 1

---@class luaperf.ProfileWriteOptions
---@field format ("table"|"json"|"html"|"pprof"|"folded"|"speedscope")? By default, the extension chooses it.
---@field top integer? How many functions a table shows. The default is 15.
---@field sources luaperf.SourcesChoice How much source text the file holds. By default, the rule decides.

---@class luaperf.ProfileOutputOptions: luaperf.OutputOptions
---@field top integer? How many functions a table shows.

--- The first is the default.
M.FORMATS = { "table", "json", "html", "pprof", "folded", "speedscope" }
M.DIFFERENCE_FORMATS = { "table", "json", "html" }

---@type table<string, luaperf.Rule>
M.RULES =
  { format = check.one_of(M.FORMATS), top = check.integer(1, 1000000), sources = output.RULES.sources }

local FORMATS_BY_EXTENSION = {
  json = "json",
  html = "html",
  htm = "html",
  pb = "pprof",
  pprof = "pprof",
  folded = "folded",
  speedscope = "speedscope",
}

--- Whoever names a file like this expects something other than the table.
local FOREIGN_EXTENSIONS = tables.set({ "csv", "gz", "markdown", "md", "pdf", "png", "prof", "svg" })

--- Returns the names of some formats, followed by those of `others` that are not among them.
---@param names string[]
---@param others string[]
---@return string[]
function M.either(names, others)
  local all = tables.join(names)
  local listed = tables.set(names)
  for _, name in ipairs(others) do
    if not listed[name] then
      table.insert(all, name)
    end
  end
  return all
end

--- Returns the format that a file's name asks for. Raises if that is not one that a profile has.
---@param path string
---@return string
local function format_for_path(path)
  local lower = spelling.lower(path)
  local extension = lower:match("%.([^./]*)$")
  if lower:find("%.speedscope%.json$") then
    return "speedscope"
  elseif FOREIGN_EXTENSIONS[extension] then
    local choices = ".html, .json, .pb, .folded, .speedscope.json or .txt"
    errors.fail(
      "a profile cannot be written as .%s; end the name in %s, or name a format",
      extension,
      choices
    )
  end
  return FORMATS_BY_EXTENSION[extension] or M.FORMATS[1]
end

--- Returns the format that the options ask for. Raises if it is not one of a profile's.
---@param options luaperf.ProfileOutputOptions
---@return string
function M.format_of(options)
  local format = options.format or format_for_path(options.output or "")
  check.value(format, M.RULES.format, "the format of a profile")
  return format
end

--- Raises if the options ask for something that only a profile has.
---@param options { format: string?, top: integer?, output: string? }
---@param formats string[] The formats that the other results have.
function M.refuse_for_others(options, formats)
  if options.top then
    errors.fail("--top is only for profiles")
  elseif options.format and not tables.set(formats)[options.format] then
    errors.fail(
      "the format of these results must be one of %s, not '%s'",
      table.concat(formats, ", "),
      options.format
    )
  end
  local lower = spelling.lower(options.output or "")
  local names_export = lower:find("%.pb$") or lower:find("%.folded$") or lower:find("%.speedscope%.json$")
  if names_export and not options.format then
    errors.fail("%s names a format that only profiles have", options.output)
  end
end

---@param options luaperf.ProfileOutputOptions
---@return luaperf.ProfileTableOptions
local function table_options(options)
  return { top = options.top, colour = not output.file_of(options) and grid.colourful(STDOUT) }
end

--- Returns the table of a profile or of a difference.
---@param shown luaperf.ProfileData|luaperf.ProfileDifference
---@param options? luaperf.ProfileTableOptions
---@return string
local function as_table(shown, options)
  return require("luaperf.report.profile").render(shown, options)
end

--- Writes a profile.
---@param data luaperf.ProfileData
---@param title string The title of a page.
---@param options luaperf.ProfileOutputOptions
---@return boolean? written
---@return string? message
---@return integer? errno
function M.write(data, title, options)
  local format = M.format_of(options)
  data = output.shown(data, options)
  if format == "json" then
    return output.put(data, options)
  elseif format == "html" then
    return output.put(require("luaperf.web.profile").render(data, title), options)
  elseif format == "table" then
    return output.put(as_table(data, table_options(options)), options)
  end
  return output.put(require("luaperf.profile.export." .. format).render(data), options)
end

--- Writes the difference of two profiles.
---@param difference luaperf.ProfileDifference
---@param options luaperf.ProfileOutputOptions
---@return boolean? written
---@return string? message
---@return integer? errno
function M.write_difference(difference, options)
  local format = M.format_of(options)
  check.value(format, check.one_of(M.DIFFERENCE_FORMATS), "the format of a difference of profiles")
  difference = output.shown(difference, options)
  if format == "json" then
    return output.put(difference, options)
  elseif format == "html" then
    local title = ("%s → %s"):format(difference.base.name, difference.head.name)
    return output.put(require("luaperf.web.profile").render_difference(difference, title), options)
  end
  return output.put(as_table(difference, table_options(options)), options)
end

--- Writes the table of a profile or of a difference to a descriptor.
---@param descriptor integer
---@param result luaperf.ProfileData|luaperf.ProfileDifference
---@param options luaperf.ProfileOutputOptions
function M.show_table(descriptor, result, options)
  local shown = output.on(descriptor, result, options.sources)
  core.write(descriptor, as_table(shown, { top = options.top, colour = grid.colourful(descriptor) }))
end

--- Returns the profile of what a sampler has taken.
---@param samples luaperf.Samples
---@param directory string? Sources are named from it.
---@return luaperf.ProfileData
function M.of_samples(samples, directory)
  local recording = require("luaperf.profile.recording").of({ samples })
  return (require("luaperf.profile.build").from_recording(recording, directory))
end

--- Returns what `print` shows of a profile or of a difference. That is the table that standard output may get.
---@param result luaperf.ProfileData|luaperf.ProfileDifference
---@param sources luaperf.SourcesChoice
---@return string
function M.printed(result, sources)
  return (as_table(output.on(STDOUT, result, sources)):gsub("\n$", ""))
end

--- Implements Profile:write.
---@param data luaperf.ProfileData
---@param path string
---@param options? luaperf.ProfileWriteOptions
---@return boolean? written
---@return string? message
---@return integer? errno
function M.write_for_caller(data, path, options)
  check.value(path, check.of_type("string"), "write: path")
  options = check.fields(options, M.RULES, "write: options")
  output.refuse_to_overwrite_code(path, {})
  -- A table from another process has lost its metatable.
  json.object(data.sources)
  local title = core.utf8(path:match("([^/]*)$"):match("^[^.]+") or "profile")
  return M.write(data, title, tables.merge(options, { output = path }))
end

--- Makes `print(difference)` show the table.
---@param difference luaperf.ProfileDifference
---@param sources luaperf.SourcesChoice
---@return luaperf.ProfileDifference
function M.printable_difference(difference, sources)
  getmetatable(difference).__tostring = profiling.printer(sources)
  return difference
end

return M
