--- Finds the sources from which a file was built, and tells whether it is older than one of them. It runs in the tool.
local contents = require "luaperf.versions.contents"
local core = require "luaperf.core"
local fs = require "luaperf.util.fs"
local paths = require "luaperf.util.paths"
local inventories = require "luaperf.versions.inventory"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"

local M = {}

--- A checkout or a copy writes its files in any order, but within this time.
local SAME_TIME_NS = 2000000000

local MAX_BINARY_BYTES = 1 << 30

--- These files tell how machine code is built.
local RECIPES = tables.set({ "Makefile", "makefile", "CMakeLists.txt", "meson.build", "Cargo.toml" })

--- The start-up code that a C compiler adds comes from these files.
local RUNTIME_SOURCES =
  tables.set({ "crtstuff.c", "abi-note.c", "elf-init.c", "init.c", "crt1.c", "Scrt1.c" })

--- No file's name is longer.
local MAX_NAME_BYTES = 255

--- What a built file was made from.
---@class luaperf.Build
---@field sources string[] Real paths.
---@field is_certain table<string, true> Those that are known to be its sources. The others only may be.
---@field recipes string[]
---@field newer_source string|false? What M.find_newer_source gave, once it was asked.

---@param path string
---@return string
local function file_name(path)
  return path:match("^.*/(.*)") or path
end

--- Adds a source to a set, with all the files of the tree that it includes.
---@param found table<string, true>
---@param path string
---@param inventory luaperf.Inventory
local function add_with_headers(found, path, inventory)
  if found[path] then
    return
  end
  found[path] = true
  for name in (fs.read(path) or ""):gmatch('#%s*include%s*["<]([^">\n\0]+)') do
    local beside = paths.resolve(name, fs.directory_of(path))
    local is_beside = inventory:has(beside)
    for _, header in ipairs(is_beside and { beside } or inventory:named(file_name(name))) do
      if is_beside or header:sub(-#name - 1) == "/" .. name then
        add_with_headers(found, header, inventory)
      end
    end
  end
end

--- Returns those of some files with one name that are nearest to a path.
---@param namesakes string[]
---@param path string
---@return string[]
local function nearest(namesakes, path)
  local best = {}
  local least = math.huge
  for _, namesake in ipairs(namesakes) do
    local distance = paths.levels_up(paths.relative(fs.directory_of(path), namesake))
    if distance < least then
      best = {}
      least = distance
    end
    if distance == least then
      table.insert(best, namesake)
    end
  end
  return best
end

--- Returns the names of the sources that machine code mentions. Unless it is stripped, it has each one.
---@param path string
---@return table<string, true>
local function names_in(path)
  local bytes = fs.read(path, MAX_BINARY_BYTES) or ""
  local names = {}
  for extension in pairs(contents.NATIVE_SOURCES) do
    local ending = "." .. extension .. "\0"
    local start = bytes:find(ending, 1, true)
    while start do
      local before = bytes:sub(math.max(1, start - MAX_NAME_BYTES), start - 1)
      local stem = before:reverse():match("^[^%c/]*"):reverse()
      names[stem .. "." .. extension] = #stem > 0 or nil
      start = bytes:find(ending, start + 1, true)
    end
  end
  return names
end

--- Returns what machine code was made from.
---@param file luaperf.UsedFile
---@param inventory luaperf.Inventory
---@param packages table<string, true>
---@return luaperf.Build?
local function native_build(file, inventory, packages)
  local module = file.module or inventories.names_of(file.original)[1]
  local roots =
    tables.join({ inventory:declaring(module, true) }, inventory:of_module(module, true, packages))
  if #roots == 0 and paths.below_installed(file.original) then
    -- It is a dependency.
    return nil
  end
  local is_stripped = true
  for name in pairs(names_in(file.path)) do
    is_stripped = is_stripped and RUNTIME_SOURCES[name]
    tables.append(roots, nearest(inventory:named(name), file.original))
  end
  local certain = {}
  for _, path in ipairs(roots) do
    add_with_headers(certain, path, inventory)
  end
  local possible = tables.merge(certain)
  local recipes = {}
  for _, path in ipairs(inventory:files()) do
    local extension = contents.extension(path)
    -- The compilers of these two languages name no file in the table of symbols.
    if extension == "rs" or extension == "zig" or (is_stripped and contents.NATIVE_SOURCES[extension]) then
      add_with_headers(possible, path, inventory)
    elseif RECIPES[file_name(path)] then
      table.insert(recipes, path)
    end
  end
  return { sources = text.keys(possible), is_certain = certain, recipes = recipes }
end

--- Returns what a Lua file was compiled or copied from.
---@param file luaperf.UsedFile
---@param inventory luaperf.Inventory
---@param packages table<string, true>
---@return luaperf.Build
local function lua_build(file, inventory, packages)
  local stem = file.original:gsub("%.%w+$", "")
  local found = {}
  for extension in pairs(contents.LUA_SOURCES) do
    local path = stem .. "." .. extension
    if path ~= file.original and inventory:has(path) then
      table.insert(found, path)
    end
  end
  if #found == 0 then
    local module = file.module or inventories.names_of(file.original)[1]
    for _, path in ipairs(inventory:of_module(module, false, packages)) do
      -- Only a file that git ignores is taken for a copy of another Lua file.
      local may_be_source = contents.extension(path) ~= "lua" or not inventory:has(file.original)
      if may_be_source and contents.digest(path) ~= contents.digest(file.path) then
        table.insert(found, path)
      end
    end
  end
  return { sources = text.sort(found), is_certain = tables.set(found), recipes = {} }
end

--- Returns what a file of a tree was built from, or nil if the tree has no source for it.
---@param file luaperf.UsedFile
---@param inventory luaperf.Inventory
---@param packages table<string, true> The packages of which the contender read a module.
---@return luaperf.Build?
function M.of(file, inventory, packages)
  local extension = contents.extension(file.path)
  local build
  if extension == "lua" or extension == "luac" then
    build = lua_build(file, inventory, packages)
  elseif contents.is_native(file.path) then
    build = native_build(file, inventory, packages)
  end
  return build and #build.sources > 0 and build or nil
end

---@param path string
---@return integer
local function modified_ns(path)
  local status = core.file_status(path)
  return status and status.modified_ns or 0
end

--- Returns the set of the sources that have changed since a built file was committed. Returns nil if the built
--- file is not as it was committed. A change of types or comments leaves a Lua file as it is, so a commit
--- that changes only its source is taken to be right.
---@param path string
---@param build luaperf.Build
---@param inventory luaperf.Inventory
---@return table<string, true>?
local function changed_since_commit(path, build, inventory)
  local tree = inventory.tree
  if not inventory:is_tracked(path) then
    return nil
  end
  local commit = contents.is_native(path) and tree:git("log", "-1", "--format=%H", "--", path)
    or tree.commit
    or ""
  local listing = commit:find("^%x+$")
    and tree:git("diff", "--name-only", "--no-renames", "-z", commit, "--", path, table.unpack(build.sources))
  if not listing then
    return nil
  end
  local changed = {}
  for name in listing:gmatch("[^\0]+") do
    changed[paths.join(tree.top, name)] = true
  end
  return not changed[path] and changed or nil
end

--- Returns a source that is newer than the file that was built from it, or nil if there is none.
---@param path string The built file.
---@param build luaperf.Build
---@param inventory luaperf.Inventory
---@param other luaperf.Tree? The version with which the tree is compared.
---@return string?
function M.find_newer_source(path, build, inventory, other)
  local tree = inventory.tree
  if tree:has_built(path) then
    return nil
  end
  local changed = changed_since_commit(path, build, inventory)
  local is_native = contents.is_native(path)
  -- A file that was built in the user's own directory has its true time. One that git wrote or that was
  -- copied has any.
  local has_true_time = tree:is_current() and not (changed and is_native)
  local margin_ns = has_true_time and 0 or SAME_TIME_NS
  local twin = is_native and other and tree:counterpart(path, other)
  local has_twin = twin and contents.digest(path) == contents.digest(twin)
  for _, source in ipairs(build.sources) do
    local lead_ns = tree.is_revision and 0 or modified_ns(source) - modified_ns(path)
    local is_stale = not changed and lead_ns > margin_ns
    if not build.is_certain[source] then
      -- A build knows its sources better than this guess does.
      is_stale = is_stale and not tree.build_command
    elseif not is_stale and lead_ns > -margin_ns then
      -- The times do not tell, but git may. And one file cannot have been built from two different sources.
      local other_source = has_twin and tree:counterpart(source, other --[[@as luaperf.Tree]])
      local differs = other_source and contents.digest(source) ~= contents.digest(other_source)
      is_stale = differs or (changed and changed[source]) or false
    end
    if is_stale then
      return source
    end
  end
  return nil
end

return M
