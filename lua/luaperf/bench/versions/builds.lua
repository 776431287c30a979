--- Finds the sources from which a file was built, and tells whether it is older than one of them.
local contents = require "luaperf.bench.versions.contents"
local core = require "luaperf.core"
local fs = require "luaperf.util.fs"
local paths = require "luaperf.bench.versions.paths"
local sources_of = require "luaperf.bench.versions.sources"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"

local M = {}

--- A checkout or a copy writes its files in any order, but within this time.
local SAME_TIME_NS = 2000000000

local MAX_BINARY_BYTES = 1 << 30

--- These files tell how machine code is built.
local RECIPES = tables.set({ "Makefile", "makefile", "CMakeLists.txt", "meson.build", "Cargo.toml" })

--- What a built file was made from.
---@class luaperf.Build
---@field sources string[] Real paths.
---@field is_guess boolean? The file does not name its sources, so these are all that the tree has.
---@field recipes string[]

---@param path string
---@return string
local function file_name(path)
  return path:match("[^/]*$")
end

--- Adds a source to a set, with all the files of the tree that it includes.
---@param found table<string, true>
---@param path string
---@param sources luaperf.Sources
local function add_with_headers(found, path, sources)
  if found[path] then
    return
  end
  found[path] = true
  for name in (fs.read(path) or ""):gmatch('#%s*include%s*["<]([^">\n\0]+)') do
    local beside = paths.resolve(name, fs.directory_of(path))
    local is_beside = sources:has(beside)
    for _, header in ipairs(is_beside and { beside } or sources:named(file_name(name))) do
      if is_beside or header:sub(-#name - 1) == "/" .. name then
        add_with_headers(found, header, sources)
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

--- Returns what machine code was made from. Unless it is stripped, its table of symbols names each source.
---@param file luaperf.UsedFile
---@param sources luaperf.Sources
---@return luaperf.Build
local function native_build(file, sources)
  local named = {}
  local seen = {}
  for name in (fs.read(file.path, MAX_BINARY_BYTES) or ""):gmatch("%f[^\0/]([^\0/.]+[^\0/]*)%f[\0]") do
    if not seen[name] and contents.NATIVE_SOURCES[contents.extension(name)] then
      seen[name] = true
      tables.append(named, nearest(sources:named(name), file.original))
    end
  end
  local all = {}
  local recipes = {}
  for _, path in ipairs(sources:files()) do
    if contents.NATIVE_SOURCES[contents.extension(path)] then
      table.insert(all, path)
    elseif RECIPES[file_name(path)] then
      table.insert(recipes, path)
    end
  end
  local found = {}
  for _, path in ipairs(#named > 0 and named or all) do
    add_with_headers(found, path, sources)
  end
  return { sources = text.keys(found), is_guess = #named == 0, recipes = recipes }
end

--- Returns what a Lua file was compiled or copied from.
---@param file luaperf.UsedFile
---@param sources luaperf.Sources
---@return luaperf.Build
local function lua_build(file, sources)
  local stem = file.original:gsub("%.%w+$", "")
  local found = {}
  for extension in pairs(tables.merge(contents.LUA_SOURCES, { lua = true })) do
    local path = stem .. "." .. extension
    if path ~= file.original and sources:has(path) then
      table.insert(found, path)
    end
  end
  if #found == 0 then
    for _, path in ipairs(sources:of_lua_module(file.module or sources_of.names_of(file.original)[1])) do
      -- Only a file that git ignores is taken for a copy of another Lua file.
      local may_be_source = contents.extension(path) ~= "lua" or not sources:has(file.original)
      if may_be_source and contents.digest(path) ~= contents.digest(file.path) then
        table.insert(found, path)
      end
    end
  end
  return { sources = text.sort(found), recipes = {} }
end

--- Returns what a file of a tree was built from, or nil if the tree has no source for it.
---@param file luaperf.UsedFile
---@param sources luaperf.Sources
---@return luaperf.Build?
function M.of(file, sources)
  local extension = contents.extension(file.path)
  local build
  if extension == "lua" or extension == "luac" then
    build = lua_build(file, sources)
  elseif contents.is_native(file.path) then
    build = native_build(file, sources)
  end
  return build and #build.sources > 0 and build or nil
end

---@param path string
---@return integer
local function modified_ns(path)
  local status = core.file_status(path)
  return status and status.modified_ns or 0
end

--- Returns the set of the sources that have changed since the last commit that changed a built file. Returns
--- nil if the built file is not as it was committed.
---@param path string
---@param build luaperf.Build
---@param sources luaperf.Sources
---@return table<string, true>?
local function changed_since_commit(path, build, sources)
  local tree = sources.tree
  local commit = sources:is_tracked(path) and tree:git("log", "-1", "--format=%H", "--", path) or ""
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
---@param sources luaperf.Sources
---@param other luaperf.Tree? The version with which the tree is compared.
---@return string?
function M.find_newer_source(path, build, sources, other)
  local tree = sources.tree
  if tree:has_built(path) or (tree.build_command and build.is_guess) then
    return nil
  end
  local changed = changed_since_commit(path, build, sources)
  -- The user's own directory has the true time of a file that was built there. A checkout has no true times.
  local has_true_times = not changed and tree:is_current()
  local margin_ns = has_true_times and 0 or SAME_TIME_NS
  local is_same_in_other = other
    and not build.is_guess
    and contents.digest(path) == contents.digest(tree:counterpart(path, other))
  for _, source in ipairs(build.sources) do
    local lead_ns = tree.is_revision and 0 or modified_ns(source) - modified_ns(path)
    if lead_ns > margin_ns and not changed then
      return source
    elseif lead_ns > -margin_ns then
      -- The times do not tell. But one file cannot have been built from two different sources.
      local other_source = is_same_in_other and tree:counterpart(source, other --[[@as luaperf.Tree]])
      local differs = other_source and contents.digest(source) ~= contents.digest(other_source)
      if differs or (changed and changed[source]) then
        return source
      end
    end
  end
  return nil
end

return M
