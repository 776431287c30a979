--- A store's files behind rclone.
local core = require "luaperf.core"
local directory = require "luaperf.results.store.directory"
local errors = require "luaperf.util.errors"
local filing = require "luaperf.results.store.filing"
local temporary = require "luaperf.util.temporary"
local subprocess = require "luaperf.util.subprocess"
local tables = require "luaperf.util.tables"

local M = {}

local DIRECTORY_NOT_FOUND = 3

--- rclone's own defaults keep trying for many minutes. Its variables, where set, stand.
local PATIENCE = { retries = "2", ["low-level-retries"] = "3", contimeout = "15s", transfers = "16" }

---@param name string
---@return string?
local function variable(name)
  return (os.getenv(name) or ""):match(".+")
end

--- As rclone spells it, with the credentials that each cloud's own tools would use.
---@param url string
---@return string? remote Nil for a local directory.
function M.spelling(url)
  local scheme, path = url:match("^([a-z0-9]+)://(.*)$")
  if scheme == "s3" then
    local endpoint = not variable("RCLONE_S3_ENDPOINT")
      and (variable("AWS_ENDPOINT_URL_S3") or variable("AWS_ENDPOINT_URL"))
    local provider = (endpoint or variable("RCLONE_S3_ENDPOINT")) and "Other" or "AWS"
    return (":s3,env_auth=true%s%s:%s"):format(
      variable("RCLONE_S3_PROVIDER") and "" or ",provider=" .. provider,
      endpoint and ',endpoint="' .. endpoint:gsub('"', '""') .. '"' or "",
      path
    )
  elseif scheme == "gs" then
    return ":gcs,env_auth=true,bucket_policy_only=true:" .. path
  elseif scheme and scheme ~= "file" then
    errors.fail(
      "store: %s:// is not known; use a directory, s3://, gs://, or an rclone remote as NAME:PATH",
      scheme
    )
  end
  return not scheme and url:find("^[^/]*:") and not core.file_kind(url) and url or nil
end

---@param remote string
---@return luaperf.Shelf
function M.open(remote)
  if not subprocess.find_program("rclone") then
    errors.fail(
      "a remote store needs rclone, which is not installed; for a directory with a colon, write ./NAME"
    )
  end
  local shelf, scratch, uses = {}, temporary.directory(), 0
  shelf.close = scratch.close

  ---@param lines string[] Go in a file, which is given to `flag`.
  local function rclone(verb, flag, lines, ...)
    local argv = { "rclone", verb, "--quiet" }
    for name, value in pairs(PATIENCE) do
      argv[#argv + 1] = not variable("RCLONE_" .. name:upper():gsub("-", "_"))
          and ("--%s=%s"):format(name, value)
        or nil
    end
    errors.must(core.replace_file(scratch.path .. "/list", table.concat(lines, "\n") .. "\n"))
    local output, message, status =
      subprocess.capture(tables.join(argv, { flag, scratch.path .. "/list", ... }))
    return output
      or status == DIRECTORY_NOT_FOUND and verb == "lsf" and ""
      or errors.fail("rclone: %s", tostring(message):match("[^\n]*$"))
  end

  local function fresh_directory()
    uses = uses + 1
    return scratch.path .. "/" .. uses
  end

  function shelf.check() end

  function shelf.list(cells)
    local patterns, found = { not cells and "**" or nil }, {}
    for i, cell in ipairs(cells or {}) do
      patterns[i] = "/" .. cell .. "/**"
    end
    local flags = { "-R", "--files-only", "--fast-list=" .. tostring(not cells), "--", remote }
    for path in
      (patterns[1] and rclone("lsf", "--include-from", patterns, table.unpack(flags)) or ""):gmatch("[^\n]+")
    do
      local cell, rest =
        path:match("^(" .. ("[^/]+"):rep(filing.depth(path:match("^[^/]*")), "/") .. ")/(.+)$")
      local run = rest and rest:match("^runs/([^/]+)$")
      if rest == "result.json" or rest == "meta" or run and directory.is_run(run) then
        local files = found[cell] or { runs = {} }
        files.result, files.meta = files.result or rest == "result.json", files.meta or rest == "meta"
        files.runs[#files.runs + 1], found[cell] = run, files
      end
    end
    return found
  end

  function shelf.fetch(paths)
    local into = fresh_directory()
    if paths[1] then
      rclone("copy", "--files-from-raw", paths, "--no-traverse", "--", remote, into)
    end
    return into
  end

  function shelf.put(files)
    local from, paths = fresh_directory(), {}
    for i, file in ipairs(files) do
      paths[i] = file[1]
    end
    directory.open(from).put(files)
    if paths[1] then
      rclone("copy", "--files-from-raw", paths, "--no-check-dest", "--", from, remote)
    end
  end

  return shelf
end

return M
