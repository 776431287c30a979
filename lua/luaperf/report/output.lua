--- Writes results to a file or to standard output, in the format that the options ask for.
local check = require "luaperf.agent.check"
local core = require "luaperf.core"
local disclosure = require "luaperf.results.disclosure"
local errors = require "luaperf.util.errors"
local formats = require "luaperf.report.formats"
local grid = require "luaperf.util.grid"
local tables = require "luaperf.util.tables"

local M = {}

local STDOUT = 1

---@class luaperf.OutputOptions
---@field format string? By default, the extension of `output` chooses it.
---@field output string? A file to replace. With only a format, standard output is written.
---@field verbose boolean? The table and Markdown show every figure, and not only the main ones.
---@field sources luaperf.SourcesChoice How much source text the output holds. By default, the rule decides.
---@field emitter luaperf.Emitter? It is given every figure.

---@type table<string, luaperf.Rule>
M.RULES = {
  format = check.one_of(formats.NAMES),
  output = check.of_type("string"),
  verbose = check.of_type("boolean"),
  sources = check.one_of(disclosure.CHOICES),
  emitter = {
    "an object with a method emit(name, value, metric, unit)",
    function(value)
      local is_object = type(value) == "table" or type(value) == "userdata"
      return is_object and type(value.emit) == "function"
    end,
  },
}

--- Returns the file to write, or nil for standard output.
---@param options luaperf.OutputOptions
---@return string?
function M.file_of(options)
  return options.output ~= "-" and options.output or nil
end

--- Returns a function that gives the texts of a profile the classes that they lack, from the files here.
---@return fun(data: luaperf.ProfileData): luaperf.ProfileData
local function classifier()
  local access
  return function(data)
    access = access or require("luaperf.profile.access").new({ "." })
    return require("luaperf.profile.sources").with_classes(data, access)
  end
end

--- Returns a result with the source text that a file, a pipe or a store may get.
---@param result table A run, a bisection, a profile, or the difference of two profiles.
---@param sources luaperf.SourcesChoice
---@return table
function M.for_file(result, sources)
  local with_classes = classifier()
  if result.kind == "profile" then
    return disclosure.profile(sources == "all" and result or with_classes(result), sources)
  elseif result.kind == "profile_difference" then
    local difference = require "luaperf.profile.difference"
    local origin = difference.origin(result)
    local base = M.for_file(origin.base, sources)
    local head = M.for_file(origin.head, sources)
    return difference.of(base, head, { result.base.name, result.head.name }, origin.matches)
  elseif result.benchmarks and sources ~= "all" then
    local entries = {}
    for i, entry in ipairs(result.benchmarks) do
      entries[i] = tables.merge(entry, { profile = entry.profile and with_classes(entry.profile) })
    end
    result = tables.merge(result, { benchmarks = entries })
  end
  return disclosure.run(result, sources)
end

--- A terminal may show any line.
---@param descriptor integer
---@param sources luaperf.SourcesChoice
---@return luaperf.SourcesChoice
local function sources_on(descriptor, sources)
  return sources or (core.terminal_columns(descriptor) and "all" or nil)
end

--- Returns how much source text the output of some options gets.
---@param options luaperf.OutputOptions
---@return luaperf.SourcesChoice
function M.sources_for(options)
  if M.file_of(options) then
    return options.sources
  end
  return sources_on(STDOUT, options.sources)
end

--- Returns a result with the source text that a descriptor may get.
---@generic T: table
---@param descriptor integer
---@param result T
---@param sources luaperf.SourcesChoice
---@return T
function M.on(descriptor, result, sources)
  return M.for_file(result, sources_on(descriptor, sources))
end

--- Returns a result with the source text that the output of some options may get.
---@generic T: table
---@param result T
---@param options luaperf.OutputOptions
---@return T
function M.shown(result, options)
  return M.for_file(result, M.sources_for(options))
end

--- Makes `print(run)` show the table.
---@param run luaperf.Run
---@param verbose boolean?
---@param sources luaperf.SourcesChoice
---@return luaperf.Run
function M.printable(run, verbose, sources)
  local function show(self)
    return (formats.render(M.on(STDOUT, self, sources), "table", false, verbose):gsub("\n$", ""))
  end
  return setmetatable(run, { __tostring = show })
end

---@param options luaperf.OutputOptions
---@return string
function M.format_of(options)
  return options.format or formats.for_path(options.output)
end

--- Returns whether the output file can be written. Call it before measuring, so that no work is lost.
---@param options luaperf.OutputOptions
---@return boolean? writable
---@return string? message
---@return integer? errno
function M.check(options)
  local path = M.file_of(options)
  if not path then
    return true
  elseif not options.format and path:find("%.html?$") then
    errors.fail("this writes no page; write FILE.json, and give that to `luaperf report` or `luaperf view`")
  end
  local writable, message, errno = core.check_replaceable(path)
  return writable, message and "cannot write " .. message, errno
end

--- Raises if writing the output would replace one of the files that are read.
---@param output_path string?
---@param input_paths string[] "-" is standard input, which may be redirected from a file.
function M.refuse_to_overwrite(output_path, input_paths)
  if not output_path or output_path == "-" or core.file_kind(output_path) ~= "file" then
    return
  end
  local replaced = core.real_path(output_path)
  for _, path in ipairs(input_paths) do
    if core.real_path(path == "-" and "/dev/stdin" or path) == replaced then
      errors.fail("writing %s would destroy an input; name another file", output_path)
    end
  end
end

--- Raises if writing the output would replace a spec, or any other Lua file that a spec might load.
---@param output_path string?
---@param spec_paths string[]
function M.refuse_to_overwrite_code(output_path, spec_paths)
  M.refuse_to_overwrite(output_path, spec_paths)
  if output_path and (core.real_path(output_path) or ""):find("%.lua$") then
    errors.fail("writing %s would destroy Lua code; name another file", output_path)
  end
end

--- Writes to the output file, or to standard output if there is none. There it comes after what the host
--- has printed, and causes no SIGPIPE.
---@param contents string|table A table is written as JSON.
---@param options luaperf.OutputOptions
---@return boolean? written
---@return string? message
---@return integer? errno
function M.put(contents, options)
  local path = M.file_of(options)
  if not path then
    io.stdout:flush()
  end
  local written, message, errno
  if type(contents) == "table" then
    written, message, errno = core.write_json(path or STDOUT, contents)
  elseif path then
    written, message, errno = core.replace_file(path, contents)
  else
    written, message, errno = core.write(STDOUT, contents)
  end
  -- A message about a file starts with its path.
  local failure = path and "cannot write " or "cannot write to standard output: "
  return written, message and failure .. message, errno
end

--- Writes to standard output.
---@param contents string|table A table is written as JSON.
---@return boolean? written
---@return string? message
---@return integer? errno
function M.print(contents)
  return M.put(contents, {})
end

---@param run luaperf.Run
---@param options luaperf.OutputOptions
---@return boolean? written
---@return string? message
---@return integer? errno
local function write_run(run, options)
  M.printable(run, options.verbose, options.sources)
  if not options.format and not options.output then
    return true
  end
  local shown = M.shown(run, options)
  local format = M.format_of(options)
  if format == "json" then
    -- A run file can be large, so it is written piece by piece and never held as one string.
    return M.put(require("luaperf.results.save").document(shown, "all"), options)
  end
  local colour = not M.file_of(options) and grid.colourful(STDOUT)
  return M.put(formats.render(shown, format, colour, options.verbose), options)
end

--- Does what every call that gives a run has in common: it checks the output, calls `produce`, and
--- writes the run.
---@param options luaperf.OutputOptions|luaperf.RunOptions
---@param produce fun(observer: luaperf.Observer?): table?, string?, integer?
---@param write? function Makes printable and writes a result that is not a run.
---@return any run
---@return string? message
---@return integer? errno
---@return any unwritten The run, if only the writing failed.
function M.deliver(options, produce, write)
  local writable, message, errno = M.check(options)
  if not writable then
    return nil, message, errno
  end
  local run
  do
    local observer <close> = options.progress and require("luaperf.report.progress").new() or nil
    run, message, errno = produce(observer)
  end
  if not run then
    return nil, message, errno
  end
  local written
  written, message, errno = (write or write_run)(run, options)
  if options.emitter then
    require("luaperf.report.formats.lines").emit(run, options.emitter)
  end
  if not written then
    return nil, message, errno, run
  end
  return run
end

return M
