--- Finds the text of the chunks that a profile holds, and gives each a short name and a class.
---
--- A chunk is named as Lua names it: "@" and a path, "=" and a label, or else the code itself. Files are read
--- when the profile is built, which may be long after they were loaded. So a text is believed only if it
--- defines a function on just the lines where each sampled function of the chunk starts and ends.
local accesses = require "luaperf.profile.access"
local core = require "luaperf.core"
local definitions = require "luaperf.profile.definitions"
local fs = require "luaperf.util.fs"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"
local tokens = require "luaperf.profile.tokens"

local M = {}

local EFBIG = 27

M.MAX_BYTES = 4 << 20
M.MAX_TOTAL_BYTES = 32 << 20

local MAX_LABEL_BYTES = 200
local MAX_EXCERPT_BYTES = 24

---@class luaperf.ProfileSource
---@field name string No other source of the profile has it.
---@field text string?
---@field definitions table<string, luaperf.Definition[]> It is empty without a text.
---@field fault luaperf.SourceFault?
---@field class luaperf.SourceClass? Only a file and a chunk that is named after its text have one.

--- What the samples show of one chunk.
---@class luaperf.SampledChunk
---@field keys table<string, true> The key of each sampled function's definition.
---@field last_line integer The greatest line that was sampled.

--- Returns the text of a file as Lua reads it, with "\n" after each line.
---@param bytes string
---@return string
function M.text_of(bytes)
  local has_byte_order_mark = bytes:find("^[\xef-\xff]")
  return tokens.with_plain_newlines(has_byte_order_mark and core.file_text(bytes) or bytes)
end

--- Returns a source without its name, if the bytes can be the code that was sampled.
---@param bytes string
---@param sampled luaperf.SampledChunk
---@return table?
local function believed(bytes, sampled)
  local code = M.text_of(bytes)
  local _, line_count = code:gsub("\n", "")
  if line_count < sampled.last_line then
    return nil
  end
  local found = definitions.find(code)
  for key in pairs(sampled.keys) do
    if not found[key] then
      return nil
    end
  end
  return { text = core.utf8(code), definitions = found }
end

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

--- Returns a file's path from the directory if it is in there, or else from where `require` found it.
---@param path string An absolute path.
---@param directory string
---@return string
local function short_path(path, directory)
  local plain = normalized(path)
  local real = core.real_path(path) or plain
  local relative = below(plain, directory) or below(real, directory)
  if relative then
    return relative
  end
  local shortest = plain
  for _, root in ipairs(module_roots()) do
    local rest = below(plain, root)
    if rest and #rest < #shortest then
      shortest = rest
    end
  end
  return shortest
end

--- Reads the file that a chunk was loaded from.
---@param path string
---@param sampled luaperf.SampledChunk
---@param limit integer
---@return table source It has no name yet.
local function read_file(path, sampled, limit)
  -- To open a pipe or a terminal, such as /dev/stdin, would wait or take the program's input.
  if core.file_kind(path) ~= "file" then
    return { fault = "unreadable" }
  end
  local bytes, _, errno = core.read_file(path, limit)
  if not bytes then
    return { fault = errno == EFBIG and "too_large" or "unreadable" }
  elseif bytes:find("^\27Lua") then
    return {}
  end
  return believed(bytes, sampled) or { fault = "edited" }
end

--- A relative path is tried from each directory, since the program may have changed its own.
---@param path string
---@param sampled luaperf.SampledChunk
---@param directories string[]
---@param limit integer
---@return table source
---@return string path The absolute path of the file.
local function file_source(path, sampled, directories, limit)
  local best, best_path
  for _, directory in ipairs(directories) do
    local absolute = path:find("^/") and path or directory .. "/" .. path
    local source = read_file(absolute, sampled, limit)
    if not best or (best.fault and source.fault ~= "unreadable") then
      best = source
      best_path = absolute
    end
    if not best.fault or absolute == path then
      break
    end
  end
  best.name = short_path(best_path, directories[1])
  return best, best_path
end

--- The name of such a chunk is its code, unless `load` was given another.
---@param chunk string
---@param sampled luaperf.SampledChunk
---@param limit integer
---@return table source
local function string_source(chunk, sampled, limit)
  local source = {}
  if #chunk > limit then
    source = { fault = "too_large" }
  elseif load(chunk, "=", "t") then
    source = believed(chunk, sampled) or {}
  end
  local excerpt = chunk:match("[^ \t\r\n][^\r\n]*") or ""
  excerpt = excerpt:sub(1, MAX_EXCERPT_BYTES)
  source.name = ('[string "%s%s"]'):format(excerpt, excerpt == chunk and "" or "...")
  source.class = "unshared"
  return source
end

--- What is known of the measured project, besides its directory.
---@class luaperf.ProfiledProject
---@field script string? The file that was run. Its repository is part of the project.
---@field directories string[]? Those to which the script changed.
---@field original_of (fun(path: string): string)? Returns the file from which one may have been copied.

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

--- Returns the source of each chunk.
---@param chunks table<string, luaperf.SampledChunk> By Lua's name for the chunk.
---@param directory string? The current directory when the program started, if it may have changed since.
---@param project luaperf.ProfiledProject
---@return table<string, luaperf.ProfileSource>
function M.find(chunks, directory, project)
  local current = core.real_path(".") or "/"
  local directories = { directory or current }
  if directories[1] ~= current then
    table.insert(directories, current)
  end
  local access =
    accesses.new(tables.join(directories, { project.script and fs.directory_of(project.script) }))
  directories = tables.join(directories, project.directories or {})
  local sources = {}
  local identities = {}
  local room = M.MAX_TOTAL_BYTES
  for _, chunk in ipairs(text.keys(chunks)) do
    local limit = math.min(M.MAX_BYTES, room)
    local source, identity
    if chunk:find("^@") then
      local path
      source, path = file_source(chunk:sub(2), chunks[chunk], directories, limit)
      source.class = class_of(path, access, project)
      identity = normalized(path)
    elseif chunk == "=?" then
      source = { name = "[stripped]" }
    elseif chunk:find("^=") then
      source = { name = chunk:sub(2, MAX_LABEL_BYTES) }
    else
      source = string_source(chunk, chunks[chunk], limit)
    end
    -- Two chunks of one file share a name, unless only one of them fits the file's text.
    identity = (identity or chunk) .. (source.fault or "")
    local wanted = core.utf8(source.name)
    local name = wanted
    if identities[name] and identities[name] ~= identity then
      name = ("%s #%s"):format(wanted, core.digest(identity):sub(1, 6))
    end
    identities[name] = identity
    source.name = name
    source.definitions = source.definitions or {}
    room = math.max(0, room - #(source.text or ""))
    sources[chunk] = source
  end
  return sources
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
  local paths = tables.join({ name }, text.sort(access:tracked_ending_with(name)))
  for _, root in ipairs(module_roots()) do
    table.insert(paths, root .. "/" .. name)
  end
  for _, path in ipairs(paths) do
    local bytes = core.file_kind(path) == "file" and core.read_file(path, M.MAX_BYTES)
    if bytes and core.utf8(M.text_of(bytes)) == source_text then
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
