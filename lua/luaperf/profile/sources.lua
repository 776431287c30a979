--- Finds the source of each Lua function that a profile holds, and gives it a short name and a class. It runs in the tool.
---
--- A chunk is named as Lua names it: "@" and a path, "=" and a label, a label alone, or else the code itself. A label
--- may be a path too. profile/source_choice.lua says which file's text is believed.
local accesses = require "luaperf.profile.access"
local core = require "luaperf.core"
local definitions = require "luaperf.profile.definitions"
local fs = require "luaperf.util.fs"
local paths = require "luaperf.util.paths"
local source_choice = require "luaperf.profile.source_choice"
local source_files = require "luaperf.profile.source_files"
local source_texts = require "luaperf.profile.source_texts"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"

local M = {}

M.MAX_BYTES = 4 << 20
M.MAX_TOTAL_BYTES = 32 << 20

local MAX_LABEL_BYTES = 200
local MAX_EXCERPT_BYTES = 24

---@class luaperf.ProfileSource
---@field name string No other source of the profile has it.
---@field place string The absolute path of its file, or else the name of its chunk.
---@field text string?
---@field definitions table<string, luaperf.Definition[]> It is empty without a text.
---@field fault luaperf.SourceFault?
---@field class luaperf.SourceClass? Only a file and a chunk that is named after its text have one.
---@field version integer? From 2, it sets apart functions without a text that have the same lines and other code.

--- What is known of the measured project, besides its directory.
---@class luaperf.ProfiledProject
---@field script string? The file that was run. Its repository is part of the project.
---@field directories string[]? Those to which the script changed.
---@field original_of (fun(path: string): string)? Returns the file from which one may have been copied.
---@field cache luaperf.SourceCache? Give the same table each time, empty at first, and each file is read only once.
---@field access luaperf.SourceAccess? What finds the classes, in place of a new one.
---@field for_terminal boolean? Finds no classes, and so starts no git. Only a terminal can then show any text.

--- The state of one search for sources.
---@class luaperf.SourceSearch
---@field project luaperf.ProfiledProject
---@field directories string[] Files are named from the first.
---@field access luaperf.SourceAccess?
---@field cache luaperf.SourceCache
---@field room integer The bytes of text that the profile can still take.
---@field sources luaperf.ProfileSource[]
---@field known table<string, luaperf.ProfileSource> By all that tells two sources apart.
---@field versions table<luaperf.ProfileSource, table<string, { count: integer, [integer]: integer }>>

--- Returns a path without its "." and ".." steps. Links are not followed.
---@param path string An absolute path.
---@return string
local function normalized(path)
  local steps = {}
  for step in path:gmatch("[^/]+") do
    if step == ".." then
      table.remove(steps)
    elseif step ~= "." then
      table.insert(steps, step)
    end
  end
  return "/" .. table.concat(steps, "/")
end

--- Returns what is left of a path below a directory, or nil if it is not in there.
---@param path string
---@param directory string
---@return string?
local function below(path, directory)
  local prefix = directory .. "/"
  if path:sub(1, #prefix) == prefix then
    return path:sub(#prefix + 1)
  end
  return nil
end

--- Returns the absolute directories in which `require` looks.
---@return string[]
local function module_roots()
  local roots = {}
  local search_path = type(package.path) == "string" and package.path or ""
  for template in search_path:gmatch("[^;]+") do
    local root = template:match("^(/[^?]*)/%?")
    if root then
      table.insert(roots, normalized(root))
    end
  end
  return roots
end

--- Returns a path from where `require` found it, in this Lua or in another.
---@param plain string A normalized path.
---@return string
local function module_path(plain)
  local shortest = paths.below_installed(plain) or plain
  for _, root in ipairs(module_roots()) do
    local rest = below(plain, root)
    if rest and #rest < #shortest then
      shortest = rest
    end
  end
  return shortest
end

--- Returns a file's path from the directory if it is in there, or else from where `require` found it.
---@param path string An absolute path.
---@param directory string
---@return string
function M.short_path(path, directory)
  local plain = normalized(path)
  local real = not path:find("\0", 1, true) and core.real_path(path) or plain
  return below(plain, directory) or below(real, directory) or module_path(plain)
end

--- Returns the class of a file. A copy has that of its original: another version gets head's workload as copies,
--- at paths which that version may track although head does not.
---@param path string
---@param access luaperf.SourceAccess
---@param project luaperf.ProfiledProject
---@return luaperf.SourceClass?
local function class_of(path, access, project)
  local class = access:class_of(path)
  local original = class and project.original_of and project.original_of(core.real_path(path) or path)
  local original_class = original and access:class_of(original)
  if
    original
    and original_class
    and core.read_file(original, M.MAX_BYTES) == core.read_file(path, M.MAX_BYTES)
  then
    return original_class
  end
  return class
end

--- Returns the label in a chunk's name, or nil if that is a file's path or code. Another Lua's code may not compile in
--- this one, so a label alone must not look like code either.
---@param chunk string
---@return string?
local function label_of(chunk)
  if chunk:find("^=") then
    return chunk:sub(2, MAX_LABEL_BYTES)
  end
  local may_be_code = #chunk > MAX_LABEL_BYTES or chunk:find("[%c\"'=]") or chunk:find("[[", 1, true)
  return not chunk:find("^@") and not may_be_code and not load(chunk, "=", "t") and chunk or nil
end

--- Returns the files that a chunk may be from. For a chunk that is named after its text, the name stands for a file.
---@param search luaperf.SourceSearch
---@param fn luaperf.RecordedFunction One of the chunk's functions.
---@param label string?
---@return luaperf.SourceFile[]
local function files_of(search, fn, label)
  local chunk = assert(fn.chunk)
  local limit = math.min(M.MAX_BYTES, search.room)
  local path = label or chunk:match("^@(.*)")
  if path then
    local files = source_files.candidates(path, fn, search.directories, limit, search.cache)
    for _, file in ipairs(files) do
      -- A label such as "stdin" or "config" may be the name of a file by chance.
      file.is_guess = file.is_guess or (label ~= nil and not label:find("%.%a+$"))
    end
    return files
  elseif #chunk > limit then
    return { { path = chunk, fault = "too_large" } }
  end
  search.cache[chunk] = search.cache[chunk] or source_texts.new(chunk)
  return { { path = chunk, text = search.cache[chunk] or nil } }
end

---@param search luaperf.SourceSearch
---@param fn luaperf.RecordedFunction
---@param choice luaperf.SourceChoice
---@return table source It has a name, a place, a class and a fault.
local function file_source(search, fn, choice)
  local directory = search.directories[1]
  local file = choice.file
  local path = file and file.path or assert(fn.chunk):sub(2)
  local is_under_other_root = fn.origin and fn.origin.root and paths.is_absolute(path)
  path = paths.is_absolute(path) and path or directory .. "/" .. path
  local source = { place = normalized(path), fault = choice.fault }
  source.name = is_under_other_root and module_path(source.place) or M.short_path(path, directory)
  if file and search.access then
    source.class = file.class or class_of(path, search.access, search.project)
  end
  return source
end

---@param chunk string
---@param choice luaperf.SourceChoice
---@return table source As for file_source.
local function string_source(chunk, choice)
  local excerpt = chunk:match("[^ \t\r\n][^\r\n]*") or ""
  excerpt = excerpt:sub(1, MAX_EXCERPT_BYTES)
  local name = ('[string "%s%s"]'):format(excerpt, excerpt == chunk and "" or "...")
  return { name = name, place = chunk, class = "unshared", fault = choice.file and choice.file.fault }
end

--- Returns the search's source that is like one, which it adds if there is none. Two chunks of one file share a source.
---@param search luaperf.SourceSearch
---@param source table
---@param believed luaperf.SourceText?
---@return luaperf.ProfileSource
local function shared(search, source, believed)
  local facts = { source.place, source.fault or "", source.class or "", source.version or 1 }
  local key = table.concat(facts, "\0") .. "\0" .. (believed and believed.code or "")
  if not search.known[key] then
    source.text = believed and core.utf8(believed.code)
    source.definitions = believed and believed:definitions() or {}
    search.room = math.max(0, search.room - #(source.text or ""))
    search.known[key] = source
    table.insert(search.sources, source)
  end
  return search.known[key]
end

--- Returns what two functions share only if one text would give them the same digest.
---@param fn luaperf.RecordedFunction
---@return string
local function compiler_of(fn)
  return tostring(fn.origin or fn.release)
end

--- Returns the source for a function without a text. Functions with the same lines and other code get other sources, so
--- that they do not share a row.
---@param search luaperf.SourceSearch
---@param source luaperf.ProfileSource
---@param fn luaperf.RecordedFunction
---@return luaperf.ProfileSource
local function version_of(search, source, fn)
  local key = definitions.key(fn.line, fn.last_line) .. " " .. compiler_of(fn)
  search.versions[source] = search.versions[source] or {}
  local versions = search.versions[source][key] or { count = 0 }
  search.versions[source][key] = versions
  local digest = fn.digest or 0
  if not versions[digest] then
    versions.count = versions.count + 1
    versions[digest] = versions.count
  end
  return versions[digest] == 1 and source
    or shared(search, tables.merge(source, { version = versions[digest] }))
end

---@param choice luaperf.SourceChoice
---@return luaperf.SourceText?
local function believed_text(choice)
  return not choice.fault and choice.file and choice.file.text or nil
end

--- Finds the source of each function of a chunk.
---@param search luaperf.SourceSearch
---@param sampled luaperf.SampledChunk
---@param found table<luaperf.RecordedFunction, luaperf.ProfileSource>
local function add_chunk(search, sampled, found)
  local first = sampled.functions[1]
  local chunk = assert(first.chunk)
  local label = label_of(chunk)
  local choices = source_choice.of(sampled, files_of(search, first, label))
  local is_file = chunk:find("^@") ~= nil
  for _, choice in pairs(choices) do
    is_file = is_file or (label ~= nil and believed_text(choice) ~= nil)
  end
  local sources = {}
  for _, fn in ipairs(sampled.functions) do
    local choice = choices[fn]
    if not sources[choice] then
      local source = is_file and file_source(search, fn, choice)
        or label and { name = label == "?" and "[stripped]" or label, place = "=" .. label }
        or string_source(chunk, choice)
      sources[choice] = shared(search, source, believed_text(choice))
    end
    found[fn] = sources[choice].text and sources[choice] or version_of(search, sources[choice], fn)
  end
end

--- Returns the functions by their chunks, directories and Luas, in the order of the chunks' names.
---@param functions luaperf.RecordedFunction[]
---@return luaperf.RecordedFunction[][]
local function grouped(functions)
  local _, by_chunk = tables.group(functions, function(fn)
    return fn.chunk
  end)
  local groups = {}
  for _, chunk in ipairs(text.keys(by_chunk)) do
    local parts = tables.group(by_chunk[chunk], function(fn)
      return compiler_of(fn) .. "\0" .. (fn.directory or "")
    end)
    tables.append(groups, parts)
  end
  return groups
end

--- Completes the name of each source, and makes it the only one of that name. Those with a text come first.
---@param sources luaperf.ProfileSource[]
local function give_names(sources)
  local taken = {}
  for _, has_text in ipairs({ true, false }) do
    for _, source in ipairs(sources) do
      if (source.text ~= nil) == has_text then
        local note = table.concat(
          tables.join({ source.fault == "edited" and "old version" or nil }, { source.version }),
          " "
        )
        local wanted = core.utf8(source.name) .. (note == "" and "" or " (" .. note .. ")")
        local mark = source.place
        source.name = wanted
        while taken[source.name] do
          mark = core.digest(mark)
          source.name = ("%s #%s"):format(wanted, mark:sub(1, 6))
        end
        taken[source.name] = true
      end
    end
  end
end

--- Returns the source of each function.
---@param functions luaperf.RecordedFunction[] The Lua functions that were sampled.
---@param last_lines table<luaperf.RecordedFunction, integer> The greatest line that was sampled in each.
---@param directory string? The one in which the program started. The default is the current directory.
---@param project luaperf.ProfiledProject
---@return table<luaperf.RecordedFunction, luaperf.ProfileSource>
function M.find(functions, last_lines, directory, project)
  local current = core.real_path(".") or "/"
  directory = directory or current
  local measured = tables.distinct({ directory, current, project.script and fs.directory_of(project.script) })
  ---@type luaperf.SourceSearch
  local search = {
    project = project,
    -- The current directory is not tried, because it may hold another version of the program's files.
    directories = tables.join({ directory }, project.directories or {}),
    access = project.access or not project.for_terminal and accesses.new(measured) or nil,
    cache = project.cache or {},
    room = M.MAX_TOTAL_BYTES,
    sources = {},
    known = {},
    versions = {},
  }
  local found = {}
  for _, group in ipairs(grouped(functions)) do
    add_chunk(search, { functions = group, last_lines = last_lines }, found)
  end
  give_names(search.sources)
  return found
end

--- Returns the class of the file here that has a source's name and text, if there is one.
---@param name string
---@param source_text string
---@param access luaperf.SourceAccess
---@return luaperf.SourceClass?
local function class_by_text(name, source_text, access)
  -- A private file may have been edited since, and its earlier text is no less private.
  if access:class_of(name) == "private" then
    return "private"
  end
  local candidates = tables.join({ name }, text.sort(access:tracked_ending_with(name)))
  for _, root in ipairs(module_roots()) do
    table.insert(candidates, root .. "/" .. name)
  end
  for _, path in ipairs(candidates) do
    local bytes = core.file_kind(path) == "file" and core.read_file(path, M.MAX_BYTES)
    if bytes and core.utf8(source_texts.code_of(bytes)) == source_text then
      return access:class_of(path)
    end
  end
  return nil
end

--- Returns a profile in which a text without a class has that of the same file here, if there is one. A profile
--- of format 1 has no classes.
---@param data luaperf.ProfileData
---@param access luaperf.SourceAccess
---@return luaperf.ProfileData
function M.with_classes(data, access)
  local classes = tables.merge(data.source_classes or {})
  for name, source_text in pairs(data.sources) do
    local may_be_file = not name:find('^%[string "') and not name:find("\0", 1, true)
    if may_be_file and not classes[name] then
      classes[name] = class_by_text(name, source_text, access)
    end
  end
  return tables.merge(data, { source_classes = next(classes) and classes })
end

return M
