--- A store's files in a local directory.
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local filing = require "luaperf.results.store.filing"
local fs = require "luaperf.util.fs"
local signals = require "luaperf.util.signals"

local M = {}

--- What is in one BENCHMARK/TARGET/VERSION.
---@class luaperf.CellFiles
---@field result boolean?
---@field meta boolean? It may have one.
---@field runs string[] The names in runs/.

--- Where a store's files are. Paths are relative to its top. Each method raises if it fails.
---@class luaperf.Shelf
---@field check fun() That it could be written, as far as that can be told cheaply.
---@field list fun(cells: string[]?): table<string, luaperf.CellFiles> Those that exist; by default, all.
---@field fetch fun(paths: string[]): string A local directory that then has them.
---@field put fun(files: [string, string][]) Paths and contents; each is replaced at once.
---@field close fun()

--- Other names in runs/ are not ours, or not finished.
---@param name string
---@return boolean
function M.is_run(name)
  return name:find("^[^.].*%.json$") ~= nil
end

---@param root string
---@param cell string
---@return luaperf.CellFiles?
local function look(root, cell)
  local files = { runs = {}, meta = true }
  for _, name in ipairs(core.list_directory(root .. "/" .. cell .. "/runs") or {}) do
    files.runs[#files.runs + 1] = M.is_run(name) and name or nil
  end
  files.result = core.file_kind(root .. "/" .. cell .. "/result.json") == "file"
  return (files.result or files.runs[1]) and files or nil
end

---@param root string
---@param path string
---@param left integer Parts of the path.
---@param found table<string, luaperf.CellFiles>
local function walk(root, path, left, found)
  if left == 0 then
    found[path] = look(root, path)
    return
  end
  signals.check_interrupt()
  for _, name in ipairs(not path:find("%f[^/\0]%.") and core.list_directory(root .. "/" .. path) or {}) do
    walk(root, path .. "/" .. name, left - 1, found)
  end
end

---@param root string
---@return luaperf.Shelf
function M.open(root)
  local shelf = { close = function() end }

  function shelf.check()
    local made, message = fs.make_directories(root)
    if made then
      made, message = core.check_replaceable(root .. "/.check")
    end
    errors.must(
      made,
      message and ("cannot write to the store %s: %s"):format(root, message:match("[^:]*$"):sub(2))
    )
  end

  function shelf.list(cells)
    local found = {}
    for _, cell in ipairs(cells or {}) do
      found[cell] = look(root, cell)
    end
    for _, name in ipairs(not cells and errors.must(core.list_directory(root)) or {}) do
      walk(root, name, filing.depth(name) - 1, found)
    end
    return found
  end

  function shelf.fetch()
    return root
  end

  function shelf.put(files)
    for _, file in ipairs(files) do
      local path = root .. "/" .. file[1]
      errors.must(fs.make_directories(fs.directory_of(path)))
      errors.must(core.replace_file(path, file[2]))
    end
  end

  return shelf
end

return M
