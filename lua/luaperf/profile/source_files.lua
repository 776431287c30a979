--- Reads the files that a chunk may have been loaded from, as the sampled program sees them. That may be under another
--- root directory, as in a container. It runs in the tool.
local accesses = require "luaperf.profile.access"
local core = require "luaperf.core"
local paths = require "luaperf.util.paths"
local source_texts = require "luaperf.profile.source_texts"
local tables = require "luaperf.util.tables"

local M = {}

--- These are the kernel's limits.
local MAX_PATH_BYTES = 4096
local MAX_LINKS = 40

--- A process's start is known only to within this.
local START_ROUNDING_NS = 10000000

--- A regular file. One that is precompiled has neither a text nor a fault.
---@class luaperf.SourceFile
---@field path string It is absolute, as the program sees it.
---@field text luaperf.SourceText?
---@field fault ("unreadable"|"too_large")?
---@field class luaperf.SourceClass? Only a file under another root has it.
---@field has_changed boolean? If it is known when the program started, whether the path may have led to another text since.
---@field is_guess boolean? Nothing says that the program was ever in its directory.

--- What has been read, by the file's identity and state, or by the code of a chunk. False is for a precompiled file.
---@alias luaperf.SourceCache table<string, luaperf.SourceText|false>

--- Returns the path by which this process reaches an open file.
---@param descriptor integer
---@return string
local function path_of(descriptor)
  return "/proc/self/fd/" .. descriptor
end

--- Returns the latest time at which a directory may have been renamed to its place. That sets only one of its times,
--- whereas a new entry sets both. It also writes to the parent, which a change of its mode or an overlay's copy does not.
---@param status luaperf.FileStatus
---@param parent string
---@return integer
local function renamed_ns(status, parent)
  local parent_status = status.changed_ns ~= status.modified_ns and core.file_status(parent .. "/")
  return parent_status and math.min(status.changed_ns, parent_status.modified_ns) or 0
end

--- Follows the links of a path. Returns the real path, and when a link or a directory last took its place on the way.
---@param root string Where the root directory is for this process. It is empty for its own.
---@param path string An absolute path.
---@return string? real
---@return integer moved_ns
local function resolve(root, path)
  local pending = paths.components(path)
  local real = ""
  local moved_ns = 0
  local link_count = 0
  while #pending > 0 do
    local name = table.remove(pending, 1)
    local longer = name == ".." and (real:match("^(.*)/") or "") or real .. "/" .. name
    local status = core.file_status(root .. (longer == "" and "/" or longer))
    if not status or link_count > MAX_LINKS then
      return nil, 0
    end
    local target = status.kind == "link" and core.read_link(root .. longer)
    if target then
      moved_ns = math.max(moved_ns, status.changed_ns)
      link_count = link_count + 1
      pending = tables.join(paths.components(target), pending)
      real = paths.is_absolute(target) and "" or real
    else
      moved_ns = math.max(moved_ns, name == ".." and 0 or renamed_ns(status, root .. real))
      real = longer
    end
  end
  return real, moved_ns
end

---@param root integer? A descriptor of the root directory, unless that is this process's.
---@param real string
---@param limit integer
---@return string?
local function read_bytes(root, real, limit)
  if not root then
    return (core.read_file(real, limit))
  end
  local file <close> = core.open_in_root(root, real)
  return file and (core.read_file(path_of(file:number()), limit))
end

---@param status luaperf.FileStatus
---@return string
local function state_of(status)
  return ("@%s %d %d"):format(status.identity, status.size, status.changed_ns)
end

--- Returns nil unless the path leads to a regular file. To open a pipe or a terminal, such as /dev/stdin, would wait or
--- take the program's input.
---@param path string An absolute path.
---@param fn luaperf.RecordedFunction One that may be from the file.
---@param limit integer
---@param cache luaperf.SourceCache
---@return luaperf.SourceFile?
local function read(path, fn, limit, cache)
  local origin = fn.origin
  local started_ns = origin and origin.started_ns or fn.started_ns
  local root = origin and origin.root
  local prefix = root and path_of(root) or ""
  local real, moved_ns = resolve(prefix, path)
  local status = real and core.file_status(prefix .. real)
  if not real or not status or status.kind ~= "file" then
    return nil
  end
  local file = { path = path, class = root and accesses.class_under_root(prefix, real) }
  file.has_changed = started_ns and math.max(moved_ns, status.changed_ns) > started_ns + START_ROUNDING_NS
  if status.size > limit then
    return tables.merge(file, { fault = "too_large" })
  end
  local state = state_of(status)
  if cache[state] == nil then
    -- The kernel's own files claim to be empty, and to read one may wait.
    local bytes = status.size == 0 and "" or read_bytes(root, real, limit)
    local status_after = core.file_status(prefix .. real)
    if not bytes or not status_after or state_of(status_after) ~= state then
      return tables.merge(file, { fault = "unreadable" })
    end
    cache[state] = not bytes:find("^\27L") and source_texts.new(bytes)
  end
  file.text = cache[state] or nil
  return file
end

--- The kernel names another process's working directory from the root of the one that asks. Returns it as that process
--- names it, or nil if it cannot.
---@param directory string?
---@param origin luaperf.Origin?
---@return string?
local function as_program_sees(directory, origin)
  local root = origin and origin.root and core.read_link(path_of(origin.root)) or "/"
  if not directory or not paths.is_absolute(directory) or not paths.contains(root, directory) then
    return nil
  end
  return root == "/" and directory or "/" .. directory:sub(#root + 2)
end

--- Returns the files to which a chunk's path may have led, the likeliest first. A relative path is tried from each
--- directory that the program is known to have been in.
---@param path string
---@param fn luaperf.RecordedFunction One of the chunk's functions.
---@param directories string[] The absolute directories of this process and its script.
---@param limit integer
---@param cache luaperf.SourceCache
---@return luaperf.SourceFile[]
function M.candidates(path, fn, directories, limit, cache)
  local origin = fn.origin
  if #path > MAX_PATH_BYTES or path:find("\0", 1, true) then
    return {}
  elseif paths.is_absolute(path) then
    return { read(path, fn, limit, cache) }
  end
  local visited = tables.join(
    { as_program_sees(fn.directory, origin) },
    { as_program_sees(origin and origin.directory, origin) },
    { origin and origin.first_directory }
  )
  local is_visited = tables.set(visited)
  local files = {}
  for _, directory in ipairs(tables.distinct(tables.join(visited, directories))) do
    local file = read(directory .. "/" .. path, fn, limit, cache)
    if file then
      file.is_guess = origin and not is_visited[directory]
      table.insert(files, file)
    end
  end
  return files
end

return M
