--- The backend of a store that rclone reaches, such as a bucket of S3.
---
--- rclone is a program that copies files to and from cloud storage. backend.lua describes the backend's
--- functions, and says what a cell is.
local backends = require "luaperf.history.store.backend"
local core = require "luaperf.core"
local directory = require "luaperf.history.store.directory"
local errors = require "luaperf.util.errors"
local filing = require "luaperf.results.filing"
local programs = require "luaperf.agent.programs"
local subprocess = require "luaperf.util.subprocess"
local tables = require "luaperf.util.tables"
local temporary = require "luaperf.util.temporary"

local M = {}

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
  elseif run_name and backends.is_run_file(run_name) then
    table.insert(files.runs, run_name)
  else
    return
  end
  listing[cell] = files
end

--- Returns the backend for a remote store. Raises if rclone is not installed.
---@param location string As M.location returns it.
---@return luaperf.StoreBackend
function M.open(location)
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

  function backend.list(cells)
    local patterns = {}
    if cells then
      for i, cell in ipairs(cells) do
        patterns[i] = "/" .. cell .. "/**"
      end
    else
      patterns[1] = "**"
    end
    if #patterns == 0 then
      return {}
    end
    local fast_list = "--fast-list=" .. tostring(cells == nil)
    local arguments =
      { "--include-from", list_file(patterns), "-R", "--files-only", fast_list, "--", location }
    local listing = {}
    for path in rclone("lsf", arguments):gmatch("[^\n]+") do
      add_to_listing(listing, path)
    end
    return listing
  end

  function backend.names(folder)
    local patterns = list_file({ "/" .. folder .. "/*" })
    local names = {}
    for path in
      rclone("lsf", { "--include-from", patterns, "-R", "--files-only", "--", location }):gmatch("[^\n]+")
    do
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
    directory.open(source).put(files)
    local paths = {}
    for i, file in ipairs(files) do
      paths[i] = file[1]
    end
    rclone("copy", { "--files-from-raw", list_file(paths), "--no-check-dest", "--", source, location })
  end

  return backend
end

return M
