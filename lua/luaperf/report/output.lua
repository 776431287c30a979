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
---@field output (string|string[])? The files to replace. With only a format, standard output is written.
---@field verbose boolean? The table and Markdown show every figure, and not only the main ones.
---@field sources luaperf.SourcesChoice How much source text the output holds. By default, the rule decides.
---@field emitter luaperf.Emitter? It is given every figure.

---@type table<string, luaperf.Rule>
M.RULES = {
  format = check.one_of(formats.NAMES),
  output = check.strings,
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

--- The options for one of the outputs.
---@class luaperf.OutputTarget: luaperf.OutputOptions
---@field output string?

--- Returns the options for each output. Without a file, the one output is standard output.
---@param options luaperf.OutputOptions
---@return luaperf.OutputTarget[]
function M.targets(options)
  local targets = {}
  for i, path in ipairs(tables.distinct(tables.as_list(options.output))) do
    targets[i] = tables.merge(options, { output = path })
  end
  if #targets == 0 then
    targets[1] = tables.merge(options)
    targets[1].output = nil
  elseif #targets > 1 and options.format then
    errors.fail("a format goes with one output; with several, the extension of each chooses its format")
  end
  return targets
end

--- Returns the file to write, or nil for standard output.
---@param target luaperf.OutputTarget
---@return string?
function M.file_of(target)
  return target.output ~= "-" and target.output or nil
end

--- Returns all the files to write.
---@param options luaperf.OutputOptions
---@return string[]
function M.files_of(options)
  return tables.column(tables.filter(M.targets(options), M.file_of), "output")
end

--- Returns the options for standard output, or nil if only files are written.
---@param options luaperf.OutputOptions
---@return luaperf.OutputTarget?
function M.printed_target(options)
  return tables.filter(M.targets(options), function(target)
    return not M.file_of(target)
  end)[1]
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
  if M.files_of(options)[1] then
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

--- Returns text for `print` to show. It is laid out for standard output, and lacks its last newline.
---@param render fun(colour: boolean): string
---@return string
function M.for_print(render)
  return (grid.render_for(STDOUT, render):gsub("\n$", ""))
end

--- Makes `print(run)` show the table.
---@param run luaperf.Run
---@param verbose boolean?
---@param sources luaperf.SourcesChoice
---@return luaperf.Run
function M.printable(run, verbose, sources)
  local function show(self)
    return M.for_print(function()
      return formats.render(M.on(STDOUT, self, sources), "table", false, verbose)
    end)
  end
  return setmetatable(run, { __tostring = show })
end

---@param target luaperf.OutputTarget
---@return string
function M.format_of(target)
  return target.format or formats.for_path(target.output)
end

--- Returns whether the output files can be written. Call it before measuring, so that no work is lost.
---@param options luaperf.OutputOptions
---@return boolean? writable
---@return string? message
---@return integer? errno
function M.check_files(options)
  for _, path in ipairs(M.files_of(options)) do
    local writable, message, errno = core.check_replaceable(path)
    if not writable then
      return nil, "cannot write " .. message, errno
    end
  end
  return true
end

--- Does the same for a command that writes no page, and raises if a file is named like one.
---@param options luaperf.OutputOptions
---@return boolean? writable
---@return string? message
---@return integer? errno
function M.check(options)
  for _, path in ipairs(M.files_of(options)) do
    if not options.format and path:find("%.html?$") then
      errors.fail("this writes no page; write FILE.json, and give that to `luaperf report` or `luaperf view`")
    end
  end
  return M.check_files(options)
end

--- Returns the real paths of the outputs that exist already, each by its name.
---@param outputs (string|string[])?
---@return table<string, string>
local function replaced_files(outputs)
  local replaced = {}
  for _, path in ipairs(tables.as_list(outputs)) do
    replaced[path] = path ~= "-" and core.file_kind(path) == "file" and core.real_path(path) or nil
  end
  return replaced
end

--- Raises if writing the outputs would replace one of the files that are read.
---@param outputs (string|string[])?
---@param input_paths string[] "-" is standard input, which may be redirected from a file.
function M.refuse_to_overwrite(outputs, input_paths)
  for output_path, replaced in pairs(replaced_files(outputs)) do
    for _, path in ipairs(input_paths) do
      if core.real_path(path == "-" and "/dev/stdin" or path) == replaced then
        errors.fail("writing %s would destroy an input; name another file", output_path)
      end
    end
  end
end

--- Raises if writing the outputs would replace a spec, or any other Lua file that a spec might load.
---@param outputs (string|string[])?
---@param spec_paths string[]
function M.refuse_to_overwrite_code(outputs, spec_paths)
  M.refuse_to_overwrite(outputs, spec_paths)
  for output_path, replaced in pairs(replaced_files(outputs)) do
    if replaced:find("%.lua$") then
      errors.fail("writing %s would destroy Lua code; name another file", output_path)
    end
  end
end

--- Writes to the output file, or to standard output if there is none. There it comes after what the host
--- has printed, and causes no SIGPIPE.
---@param contents string|table A table is written as JSON.
---@param target luaperf.OutputTarget
---@return boolean? written
---@return string? message
---@return integer? errno
function M.put(contents, target)
  local path = M.file_of(target)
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

--- Writes each output. One that fails does not keep the others from being written.
---@param options luaperf.OutputOptions
---@param render fun(target: any, colour: boolean): string|table A table is written as JSON.
---@return boolean? written
---@return string? message
---@return integer? errno That of the first failure.
function M.put_each(options, render)
  local failures = {}
  local first_errno
  for _, target in ipairs(M.targets(options)) do
    local contents = grid.render_for(not M.file_of(target) and STDOUT or nil, function(colour)
      return render(target, colour)
    end)
    local _, message, errno = M.put(contents, target)
    failures[#failures + 1] = message
    first_errno = first_errno or errno
  end
  if #failures > 0 then
    return nil, table.concat(failures, "\n"), first_errno
  end
  return true
end

--- Writes text for people to a descriptor. A failure has nowhere to be told.
---@param descriptor integer
---@param render fun(colour: boolean): string
function M.show(descriptor, render)
  io.stdout:flush()
  core.write(descriptor, grid.render_for(descriptor, render))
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
  return M.put_each(options, function(target, colour)
    local shown = M.shown(run, target)
    local format = M.format_of(target)
    if format == "json" then
      -- A run file can be large, so it is written piece by piece and never held as one string.
      return require("luaperf.results.save").document(shown, "all")
    end
    return formats.render(shown, format, colour, options.verbose)
  end)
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
