--- The backend of a store that is a local directory.
local backends = require "luaperf.history.store.backend"
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local filing = require "luaperf.results.filing"
local fs = require "luaperf.util.fs"
local signals = require "luaperf.util.signals"

local M = {}

---@param root string
---@param cell string
---@return luaperf.CellFiles? files Nil if the cell has no results.
local function list_cell(root, cell)
  local runs = {}
  for _, name in ipairs(core.list_directory(root .. "/" .. cell .. "/runs") or {}) do
    if backends.is_run_file(name) then
      table.insert(runs, name)
    end
  end
  local has_result = core.file_kind(root .. "/" .. cell .. "/result.json") == "file"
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
function M.open(root)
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

return M
