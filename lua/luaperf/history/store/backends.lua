--- Lists, reads and writes the files of a store, in a local directory or at a place that rclone reaches, such as a
--- bucket of S3. It runs in the tool.
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local filing = require "luaperf.results.filing"
local fs = require "luaperf.util.fs"
local programs = require "luaperf.agent.programs"
local signals = require "luaperf.util.signals"
local subprocess = require "luaperf.util.subprocess"
local tables = require "luaperf.util.tables"
local temporary = require "luaperf.util.temporary"

local M = {}

--- The files of one cell. results/filing.lua gives its path.
---@class luaperf.CellFiles
---@field result boolean? The cell has a result.json.
---@field meta boolean? The cell may have a file `meta`. A local store says true without looking.
---@field runs string[] The names of the files in runs/.

--- The files of each cell, by the cell's path.
---@alias luaperf.Listing table<string, luaperf.CellFiles>

--- A path and the file's contents. Every path here is relative to the top of the store.
---@alias luaperf.StoreFile [string, string]

--- Each function raises if it fails.
---@class luaperf.StoreBackend
---@field check_writable fun() Raises if the store cannot be written, as far as that can be told cheaply.
---@field list fun(cells: string[]?): luaperf.Listing Lists those of the cells that exist; by default, all.
---@field names fun(directory: string): string[] Lists a directory, which need not exist.
---@field fetch fun(paths: string[]): string Returns a local directory that has those files.
---@field put fun(files: luaperf.StoreFile[]) Replaces each file atomically.
---@field close fun()

--- Returns whether a name in runs/ is that of a run. Any other file there is unfinished, or is
--- not luaperf's.
---@param name string
---@return boolean
local function is_run_file(name)
  return name:find("^[^.].*%.json$") ~= nil
end

---@param root string
---@param cell string
---@return luaperf.CellFiles? files Nil if the cell has no results.
local function list_cell(root, cell)
  -- A writer adds its run before result.json. Looking in the other order could find only the second of them, which
  -- would pass for another program's.
  local has_result = core.file_kind(root .. "/" .. cell .. "/result.json") == "file"
  local runs = {}
  for _, name in ipairs(core.list_directory(root .. "/" .. cell .. "/runs") or {}) do
    if is_run_file(name) then
      table.insert(runs, name)
    end
  end
  if not has_result and #runs == 0 then
    return nil
  end
  return { runs = runs, result = has_result, meta = true }
end

--- Adds the cells below a path to a listing. Hidden directories, such as .git, are not searched.
---@param root string
---@param path string
---@param levels_left integer How far below the path its cells are.
---@param listing luaperf.Listing
local function find_cells(root, path, levels_left, listing)
  if levels_left == 0 then
    listing[path] = list_cell(root, path)
    return
  end
  signals.check_interrupt()
  local is_hidden = ("/" .. path):find("/.", 1, true)
  if is_hidden then
    return
  end
  for _, name in ipairs(core.list_directory(root .. "/" .. path) or {}) do
    find_cells(root, path .. "/" .. name, levels_left - 1, listing)
  end
end

--- Returns the backend for a directory, which need not exist until the store is listed or written.
---@param root string
---@return luaperf.StoreBackend
local function open_directory(root)
  local backend = {}

  function backend.check_writable()
    local writable, message = fs.make_directories(root)
    if writable then
      writable, message = core.check_replaceable(root .. "/.check")
    end
    if not writable then
      -- The reason is the part of the system's message after the last colon.
      local reason = tostring(message):match(" ?([^:]*)$")
      errors.fail("cannot write to the store %s: %s", root, reason)
    end
  end

  function backend.list(cells)
    local listing = {}
    if cells then
      for _, cell in ipairs(cells) do
        listing[cell] = list_cell(root, cell)
      end
    else
      for _, name in ipairs(errors.must(core.list_directory(root))) do
        find_cells(root, name, filing.depth(name) - 1, listing)
      end
    end
    return listing
  end

  function backend.names(directory)
    return core.list_directory(root .. "/" .. directory) or {}
  end

  function backend.fetch()
    return root
  end

  function backend.put(files)
    for _, file in ipairs(files) do
      local path, contents = table.unpack(file)
      local full_path = root .. "/" .. path
      errors.must(fs.make_directories(fs.directory_of(full_path)))
      errors.must(core.replace_file(full_path, contents))
    end
  end

  function backend.close() end

  return backend
end

--- The exit status of rclone for a directory that does not exist.
local DIRECTORY_NOT_FOUND = 3

--- With its own defaults, rclone keeps trying for many minutes. The user's RCLONE_* variables win over these.
local DEFAULT_FLAGS = {
  { flag = "--retries=2", variable = "RCLONE_RETRIES" },
  { flag = "--low-level-retries=3", variable = "RCLONE_LOW_LEVEL_RETRIES" },
  { flag = "--contimeout=15s", variable = "RCLONE_CONTIMEOUT" },
  { flag = "--transfers=16", variable = "RCLONE_TRANSFERS" },
}

--- Returns an environment variable, or nil if it is unset or empty.
---@param name string
---@return string?
local function variable(name)
  local value = os.getenv(name)
  return value ~= "" and value or nil
end

--- Returns rclone's name for a place in S3. rclone's own variables win over those of AWS.
---@param path string The bucket, and a path in it.
---@return string
local function s3_location(path)
  local rclone_endpoint = variable("RCLONE_S3_ENDPOINT")
  local aws_endpoint = variable("AWS_ENDPOINT_URL_S3") or variable("AWS_ENDPOINT_URL")
  local settings = { "env_auth=true" }
  if not variable("RCLONE_S3_PROVIDER") then
    local has_endpoint = rclone_endpoint or aws_endpoint
    table.insert(settings, has_endpoint and "provider=Other" or "provider=AWS")
  end
  if aws_endpoint and not rclone_endpoint then
    local escaped = aws_endpoint:gsub('"', '""')
    table.insert(settings, 'endpoint="' .. escaped .. '"')
  end
  return (":s3,%s:%s"):format(table.concat(settings, ","), path)
end

--- Returns a store's URL in rclone's notation, set to use the credentials that the cloud's own tools would use.
--- Raises for an unknown scheme.
---@param url string
---@return string? location Nil for a local directory.
function M.location(url)
  local scheme, path = url:match("^([a-z0-9]+)://(.*)$")
  if scheme == "s3" then
    return s3_location(path)
  elseif scheme == "gs" then
    return ":gcs,env_auth=true,bucket_policy_only=true:" .. path
  elseif scheme == "file" then
    return nil
  elseif scheme then
    errors.fail(
      "store: %s:// is not known; use a directory, s3://, gs://, or an rclone remote as NAME:PATH",
      scheme
    )
  end
  -- NAME:PATH is an rclone remote, unless a local file has that very name.
  local names_a_remote = url:find("^[^/]*:") and not core.file_kind(url)
  return names_a_remote and url or nil
end

--- Runs rclone and returns its output. Raises with the last line of its message if it fails.
---@param command "lsf"|"copy"
---@param arguments string[]
---@return string
local function rclone(command, arguments)
  local argv = { "rclone", command, "--quiet" }
  for _, default in ipairs(DEFAULT_FLAGS) do
    if not variable(default.variable) then
      table.insert(argv, default.flag)
    end
  end
  local output, message, status = subprocess.capture(tables.join(argv, arguments))
  -- A store that nothing was written to yet has no directory, and is empty.
  local is_empty_store = command == "lsf" and status == DIRECTORY_NOT_FOUND
  if not output and not is_empty_store then
    errors.fail("rclone: %s", tostring(message):match("[^\n]*$"))
  end
  return output or ""
end

--- Records a file in a listing, if it is one that belongs to a cell.
---@param listing luaperf.Listing
---@param path string
local function add_to_listing(listing, path)
  local depth = filing.depth(path:match("^[^/]*"))
  local cell_pattern = ("[^/]+"):rep(depth, "/")
  local cell, name = path:match("^(" .. cell_pattern .. ")/(.+)$")
  if not cell then
    return
  end
  local files = listing[cell] or { runs = {} }
  local run_name = name:match("^runs/([^/]+)$")
  if name == "result.json" then
    files.result = true
  elseif name == "meta" then
    files.meta = true
  elseif run_name and is_run_file(run_name) then
    table.insert(files.runs, run_name)
  else
    return
  end
  listing[cell] = files
end

--- Returns the backend for a remote store. Raises if rclone is not installed.
---@param location string As M.location returns it.
---@return luaperf.StoreBackend
local function open_remote(location)
  if not programs.find("rclone") then
    errors.fail(
      "a remote store needs rclone, which is not installed; for a directory with a colon, write ./NAME"
    )
  end
  local scratch = temporary.directory()
  local transfers = 0
  local backend = { close = scratch.close }

  --- Returns the path of a file that has these lines. There may be too many for a command line.
  ---@param lines string[]
  ---@return string
  local function list_file(lines)
    local path = scratch.path .. "/list"
    errors.must(core.replace_file(path, table.concat(lines, "\n") .. "\n"))
    return path
  end

  --- Each transfer gets a directory of its own, so that it never sees the files of an earlier one.
  ---@return string
  local function new_directory()
    transfers = transfers + 1
    return scratch.path .. "/" .. transfers
  end

  --- Only an upload could tell whether a remote can be written.
  function backend.check_writable() end

  --- Returns an iterator over the files that match some of rclone's patterns.
  ---@param patterns string[]
  ---@param is_whole_store boolean
  ---@return fun(): string?
  local function files_matching(patterns, is_whole_store)
    local fast_list = "--fast-list=" .. tostring(is_whole_store)
    local arguments =
      { "--include-from", list_file(patterns), "-R", "--files-only", fast_list, "--", location }
    return (#patterns > 0 and rclone("lsf", arguments) or ""):gmatch("[^\n]+")
  end

  function backend.list(cells)
    local patterns = {}
    for i, cell in ipairs(cells or {}) do
      patterns[i] = "/" .. cell .. "/**"
    end
    local listing = {}
    for path in files_matching(cells and patterns or { "**" }, cells == nil) do
      add_to_listing(listing, path)
    end
    return listing
  end

  function backend.names(directory)
    local names = {}
    for path in files_matching({ "/" .. directory .. "/*" }, false) do
      table.insert(names, path:match("[^/]*$"))
    end
    return names
  end

  function backend.fetch(paths)
    local destination = new_directory()
    if #paths > 0 then
      rclone("copy", { "--files-from-raw", list_file(paths), "--no-traverse", "--", location, destination })
    end
    return destination
  end

  function backend.put(files)
    if #files == 0 then
      return
    end
    local source = new_directory()
    open_directory(source).put(files)
    local paths = {}
    for i, file in ipairs(files) do
      paths[i] = file[1]
    end
    rclone("copy", { "--files-from-raw", list_file(paths), "--no-check-dest", "--", source, location })
  end

  return backend
end

--- Returns the backend for a URL or a path. Raises if that cannot be used.
---@param url string
---@return luaperf.StoreBackend
function M.open(url)
  local location = M.location(url)
  return location and open_remote(location) or open_directory(url:match("^file://(.+)") or url)
end

return M
