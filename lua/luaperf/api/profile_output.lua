--- Writes a profile, or the difference of two, to a file or to standard output. It also does the work of
--- the Profile object of agent/profiling.lua.
local check = require "luaperf.agent.check"
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local json = require "luaperf.util.json"
local output = require "luaperf.report.output"
local profiling = require "luaperf.agent.profiling"
local query = require "luaperf.profile.query"
local spelling = require "luaperf.agent.spelling"
local tables = require "luaperf.util.tables"

local M = {}

local STDOUT = 1

--- The fields but `focus` shape only a table.
---@class luaperf.ProfileQuery
---@field sort ("self"|"total")? The order of the functions.
---@field focus string? Keeps only the stacks that hold such a function.
---@field callers string? Shows who calls such a function, and what it calls.
---@field source string? Shows the source of such a function, with each line's cost.

---@class luaperf.ProfileWriteOptions: luaperf.ProfileQuery
---@field format ("table"|"json"|"html"|"pprof"|"folded"|"speedscope")? By default, the extension chooses it.
---@field top integer? How many functions a table shows. The default is 15.
---@field sources luaperf.SourcesChoice How much source text the file holds. By default, the rule decides.

---@class luaperf.ProfileOutputOptions: luaperf.OutputOptions, luaperf.ProfileQuery
---@field top integer? How many functions a table shows.

--- The first is the default.
M.FORMATS = { "table", "json", "html", "pprof", "folded", "speedscope" }
M.DIFFERENCE_FORMATS = { "table", "json", "html" }

M.NO_SOURCE = "the mode retained has paths, and no source; --callers shows what holds one"

---@type luaperf.Rule
local NAME = {
  "a function's name, a part of one, or a place such as json.lua:120",
  function(value)
    return type(value) == "string" and value ~= ""
  end,
}

---@type table<string, luaperf.Rule>
M.QUERY_RULES = { sort = check.one_of({ "self", "total" }), focus = NAME, callers = NAME, source = NAME }

---@type table<string, luaperf.Rule>
M.RULES = tables.merge(
  { format = check.one_of(M.FORMATS), top = check.integer(1, 1000000), sources = output.RULES.sources },
  M.QUERY_RULES
)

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
  elseif lower:find("%.pb%.gz$") then
    return "pprof"
  elseif FOREIGN_EXTENSIONS[extension] then
    local choices = ".html, .json, .pb.gz, .folded, .speedscope.json or .txt"
    errors.fail(
      "a profile cannot be written as .%s; end the name in %s, or name a format",
      extension,
      choices
    )
  end
  return FORMATS_BY_EXTENSION[extension] or M.FORMATS[1]
end

--- Returns the format of an output. Raises if it is not one of a profile's.
---@param target luaperf.OutputTarget
---@return string
function M.format_of(target)
  local format = target.format or format_for_path(target.output or "")
  check.value(format, M.RULES.format, "the format of a profile")
  return format
end

--- Returns the formats of all outputs, as a set. Raises if one is not a profile's.
---@param options luaperf.ProfileOutputOptions
---@return table<string, true>
function M.formats_of(options)
  local formats = {}
  for _, target in ipairs(output.targets(options)) do
    formats[M.format_of(target)] = true
  end
  return formats
end

--- Raises if the options shape a table, and no output is one.
---@param options luaperf.ProfileOutputOptions
function M.refuse_without_table(options)
  for _, name in ipairs({ "sort", "callers", "source" }) do
    if options[name] and not M.formats_of(options).table then
      errors.fail("--%s is only for the table of a profile; --focus works in every format", name)
    end
  end
end

--- Raises if the options ask for something that only a profile has.
---@param options luaperf.ProfileOutputOptions
---@param formats string[] The formats that the other results have.
function M.refuse_for_others(options, formats)
  for _, name in ipairs({ "top", "sort", "focus", "callers", "source" }) do
    if options[name] then
      errors.fail("--%s is only for profiles", name)
    end
  end
  if options.format and not tables.set(formats)[options.format] then
    errors.fail(
      "the format of these results must be one of %s, not '%s'",
      table.concat(formats, ", "),
      options.format
    )
  end
  for _, path in ipairs(options.format and {} or output.files_of(options)) do
    for _, ending in ipairs({ "%.pb$", "%.pb%.gz$", "%.folded$", "%.speedscope%.json$" }) do
      if spelling.lower(path):find(ending) then
        errors.fail("%s names a format that only profiles have", path)
      end
    end
  end
end

--- Raises if a name means no function of a profile. The message suggests only a name that any output may have.
---@param data luaperf.ProfileData
---@param name string
---@param sources luaperf.SourcesChoice
local function check_name(data, name, sources)
  if #query.find(data, name) == 0 then
    local hint = spelling.suggest(name, tables.column(output.for_file(data, sources).functions, "name"))
    local noun = data.mode == "retained" and "path" or "function with a sample"
    errors.fail("the profile has no %s that matches %s%s", noun, check.show(name), hint)
  end
end

--- Returns the part of a profile that the options focus on. Raises if a name in them means no function of that.
---@param data luaperf.ProfileData
---@param options luaperf.ProfileOutputOptions|luaperf.ProfileWriteOptions
---@return luaperf.ProfileData
function M.queried(data, options)
  if options.source and data.mode == "retained" then
    errors.fail("%s", M.NO_SOURCE)
  end
  if options.focus then
    check_name(data, options.focus, options.sources)
    data = query.focused(data, options.focus)
  end
  for _, name in ipairs(tables.join({ options.callers }, { options.source })) do
    check_name(data, name, options.sources)
  end
  return data
end

--- Returns the table of a profile or of a difference.
---@param shown luaperf.ProfileData|luaperf.ProfileDifference
---@param options luaperf.ProfileTableOptions
---@param colour boolean?
---@return string
local function as_table(shown, options, colour)
  return require("luaperf.report.profile").render(shown, options, colour)
end

--- Writes a profile, as M.queried has returned it.
---@param data luaperf.ProfileData
---@param title string The title of a page.
---@param options luaperf.ProfileOutputOptions
---@return boolean? written
---@return string? message
---@return integer? errno
function M.write(data, title, options)
  -- A bad name must raise before any file is written.
  M.formats_of(options)
  return output.put_each(options, function(target, colour)
    local format = M.format_of(target)
    local shown = output.shown(data, target)
    if format == "json" then
      return shown
    elseif format == "html" then
      return require("luaperf.web.profile").render(shown, title)
    elseif format == "table" then
      return as_table(shown, target, colour)
    end
    return require("luaperf.profile.export." .. format).render(shown)
  end)
end

--- Writes the difference of two profiles.
---@param difference luaperf.ProfileDifference
---@param options luaperf.ProfileOutputOptions
---@return boolean? written
---@return string? message
---@return integer? errno
function M.write_difference(difference, options)
  for format in pairs(M.formats_of(options)) do
    check.value(format, check.one_of(M.DIFFERENCE_FORMATS), "the format of a difference of profiles")
  end
  return output.put_each(options, function(target, colour)
    local format = M.format_of(target)
    local shown = output.shown(difference, target)
    if format == "json" then
      return shown
    elseif format == "html" then
      local title = ("%s → %s"):format(shown.base.name, shown.head.name)
      return require("luaperf.web.profile").render_difference(shown, title)
    end
    return as_table(shown, target, colour)
  end)
end

--- Writes the table of a profile or of a difference to a descriptor.
---@param descriptor integer
---@param result luaperf.ProfileData|luaperf.ProfileDifference
---@param options luaperf.ProfileOutputOptions
function M.show_table(descriptor, result, options)
  output.show(descriptor, function(colour)
    return as_table(
      output.on(descriptor, result, options.sources),
      options --[[@as luaperf.ProfileTableOptions]],
      colour
    )
  end)
end

--- Returns the profile of what a sampler has taken.
---@param samples luaperf.Samples
---@param directory string? Sources are named from it.
---@return luaperf.ProfileData
function M.of_samples(samples, directory)
  local recording = require("luaperf.profile.recording").of({ samples })
  local project = { directories = { core.real_path(".") } }
  return (require("luaperf.profile.build").from_recording(recording, directory, project))
end

--- Returns what `print` shows of a profile or of a difference. That is the table that standard output may get.
---@param result luaperf.ProfileData|luaperf.ProfileDifference
---@param sources luaperf.SourcesChoice
---@param options luaperf.ProfileTableOptions?
---@return string
function M.printed(result, sources, options)
  return output.for_print(function()
    return as_table(output.on(STDOUT, result, sources), options or {})
  end)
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
  local target = tables.merge(options, { output = path })
  M.refuse_without_table(target)
  return M.write(M.queried(data, options), title, target)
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
