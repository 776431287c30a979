--- Decides which files are the workload of a spec, and gives that workload to the other versions. It runs in the tool.
---
--- In a directory of benchmarks, such as bench/, all is workload but the code that a build made there. A spec
--- in any other directory lies beside the code, so its workload is only itself and the data files that it names.
--- A data file that any spec names among the tests, as in test/fixtures/, is workload too.
local contents = require "luaperf.versions.contents"
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"
local fs = require "luaperf.util.fs"
local paths = require "luaperf.util.paths"
local search_paths = require "luaperf.versions.search_path"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"
local tokens = require "luaperf.profile.tokens"

local M = {}

--- The workload of one spec. Its paths are real ones in the spec's own tree.
---@class luaperf.Workload
---@field search_path luaperf.SearchPath
---@field spec string
---@field runtime luaperf.Runtime The copies that run it are built for this.
---@field source luaperf.Tree? The tree of the spec. A spec outside all trees is shared as it is.
---@field directory string? The directory of benchmarks that holds the spec.
---@field is_package boolean That directory may also hold modules of the project.
---@field named table<string, true> The files that the spec names.
---@field data table<string, true> The data files that are workload though they are not in such a directory.
---@field copies table<luaperf.Tree, luaperf.TreeCopy|false> Where each tree runs it, if not in the tree itself.
local Workload = {}
Workload.__index = Workload

--- Returns the contents of the string literals in Lua code. Escapes are left as they are.
---@param code string
---@return string[]
local function literals_in(code)
  local literals = {}
  local found = tokens.split(code)
  for i, word in ipairs(found.words) do
    local literal = word:match("^[\"'](.*).$")
    if word == "[[]]" then
      literal = select(2, code:match("^%[(=*)%[(.-)%]%1%]", found.positions[i]))
    end
    literals[#literals + 1] = literal
  end
  return literals
end

--- Returns the files that a spec's strings name, whole or in one of their words.
---@param spec string
---@param working_directory string
---@return table<string, true>
local function files_named_by(spec, working_directory)
  local directory = fs.directory_of(spec)
  local words = {}
  for _, literal in ipairs(literals_in(core.file_text(fs.read(spec) or "") or "")) do
    words[literal] = true
    for word in literal:gmatch("[^%s'\"<>|;&=()]+") do
      words[word] = true
    end
  end
  local named = {}
  for word in pairs(words) do
    -- A word that starts with a slash is often joined to a directory.
    for _, candidate in ipairs({
      word:match("^/.*") or "",
      working_directory .. "/" .. word,
      directory .. "/" .. word,
    }) do
      local path = not word:find("\0", 1, true) and core.real_path(candidate)
      if path and core.file_kind(path) == "file" then
        named[path] = true
      end
    end
  end
  return named
end

--- Returns the place that a file of one tree has in the spec's tree.
---@param path string
---@return string
function Workload:in_source(path)
  local owner = self.search_path:owner(path)
  return owner and self.source and owner:counterpart(path, self.source) or path
end

--- Returns whether a file is code that a build made, in any version. That is each version's own.
---@param path string
---@return boolean
function Workload:is_built(path)
  local owner = self.search_path:owner(path)
  if not owner then
    return false
  end
  for _, tree in ipairs(self.search_path.trees) do
    local counterpart = owner:counterpart(path, tree)
    if contents.is_native(counterpart) or (tree:has_built(counterpart) and contents.is_code(counterpart)) then
      return true
    end
  end
  return false
end

--- Returns whether a file is part of the workload, in whichever tree it is.
---@param path string A real path.
---@param module? string The name under which it was required.
---@return boolean
function Workload:has(path, module)
  local own = self:in_source(path)
  if own == self.spec or self.data[own] then
    return true
  elseif not self.search_path:is_helper(path, self.spec) or self:is_built(path) then
    return false
  elseif not self.is_package or not (contents.is_code(path) or contents.is_code(own)) then
    return true
  end
  -- In a package, a helper is required by its name from the spec's directory, and the code by its full name.
  local stem = module and fs.directory_of(self.spec) .. "/" .. module:gsub("%.", "/")
  return stem ~= nil and (own == stem .. ".lua" or own == stem .. "/init.lua")
end

--- Adds the files and links below a directory to a set, as far as they may be workload.
---@param found table<string, true>
---@param directory string
---@param tree luaperf.Tree
function Workload:walk(found, directory, tree)
  for _, name in ipairs(core.list_directory(directory) or {}) do
    local path = directory .. "/" .. name
    local status = core.file_status(path)
    local kind = status and status.kind
    if name ~= ".git" and self.search_path:belongs_to(tree, path) then
      if kind == "directory" and self.search_path:is_helper(path, self.spec) then
        self:walk(found, path, tree)
      elseif kind == "file" or kind == "link" then
        found[path] = true
      end
    end
  end
end

--- What a tree had in each directory of benchmarks when it was first asked, before a benchmark wrote there.
---@type table<luaperf.Tree, table<string, table<string, true>>>
local listings = setmetatable({}, { __mode = "k" })

--- Returns the files and links that a tree has in the directory of benchmarks.
---@param tree luaperf.Tree
---@return table<string, true>
function Workload:listing(tree)
  if not self.directory then
    return {}
  end
  local directory = self.source:counterpart(self.directory, tree)
  listings[tree] = listings[tree] or {}
  if not listings[tree][directory] then
    listings[tree][directory] = {}
    self:walk(listings[tree][directory], directory, tree)
  end
  return listings[tree][directory]
end

--- Returns a text that is equal for equal files or links, or "" if there is none.
---@param path string
---@return string
local function state_of(path)
  local target = core.read_link(path)
  if target then
    return "link " .. target
  end
  local digest = contents.digest(path)
  return digest and ("%s %s"):format(digest, core.is_executable(path)) or ""
end

--- Returns the files of the workload that a tree lacks, has in another form, or has alone.
---@param tree luaperf.Tree
---@return table<string, string> changes The state that each must get, by its path in that tree.
function Workload:changes_for(tree)
  local source = assert(self.source)
  local candidates = tables.merge(self:listing(source), self.data, { [self.spec] = true })
  for path in pairs(self:listing(tree)) do
    candidates[tree:counterpart(path, source)] = true
  end
  local root = self.search_path:root_of(tree)
  local changes = {}
  for path in pairs(candidates) do
    local counterpart = source:counterpart(path, tree)
    local state = state_of(path)
    if state ~= state_of(counterpart) and paths.contains(root, counterpart) and self:has(path) then
      changes[counterpart] = state
    end
  end
  return changes
end

--- Builds a copy again if its tree has code that was built in the directory of benchmarks, because that may
--- have been made from the files that were replaced. Raises if the build fails.
---@param copy luaperf.TreeCopy
---@param tree luaperf.Tree
function Workload:rebuild(copy, tree)
  if tree:needs_other_build(self.runtime) then
    tree:build_copy(copy, self.runtime)
    return
  end
  for path in pairs(self:listing(tree)) do
    if tree.build_command and tree:has_built(path) and contents.is_code(path) then
      copy:replace(path, nil)
      copy.is_rebuilt = true
    end
  end
  if copy.is_rebuilt then
    errors.must(tree:run_build(tree.build_command, copy:path_of(tree.directory), self.runtime))
  end
end

--- Makes some changes in a new copy of a tree. Raises if that fails.
---@param copy luaperf.TreeCopy
---@param tree luaperf.Tree
---@param changes table<string, string>
function Workload:apply(copy, tree, changes)
  local source = assert(self.source)
  -- A file may give way to a directory of its name, so all that goes is removed first.
  for _, path in ipairs(text.keys(changes)) do
    copy:replace(path, nil)
  end
  for path in pairs(changes) do
    local directory = fs.directory_of(path)
    while not core.file_kind(tree:counterpart(directory, source)) and os.remove(copy:path_of(directory)) do
      directory = fs.directory_of(directory)
    end
  end
  for path, state in pairs(changes) do
    if state ~= "" then
      copy:replace(path, tree:counterpart(path, source))
    end
  end
  self:rebuild(copy, tree)
end

--- Returns the copy of a tree that has this workload, or nil if the tree itself can run it. The tree must be
--- built. Raises if the copy cannot be made.
---@param tree luaperf.Tree
---@return luaperf.TreeCopy?
function Workload:copy_of(tree)
  local source = self.source
  local known = self.copies[tree]
  local root = self.search_path:root_of(tree)
  if source and source.directory ~= tree.directory and (known == nil or (known and known.is_closed)) then
    local changes = self:changes_for(tree)
    local key = {}
    for _, path in ipairs(text.keys(changes)) do
      tables.append(key, { path, changes[path] })
    end
    local build = tree:needs_other_build(self.runtime) and self.runtime.name or ""
    self.copies[tree] = #key > 0
      and tree:copy(root, table.concat(key, "\0") .. build, source, function(copy)
        self:apply(copy, tree, changes)
      end)
  end
  return self.copies[tree] or tree:copy_for(root, self.runtime)
end

--- Returns the fields that make a contender run the workload in a tree.
---@param tree luaperf.Tree
---@return luaperf.ContenderPlace
function Workload:place_in(tree)
  local copy = self:copy_of(tree)
  local directories = self.search_path:directories(self.spec, true, self.runtime)
  return {
    directory = copy and copy:path_of(tree.directory) or tree.directory,
    modules = self.search_path:modules(directories, self.spec, tree),
    helper_of = function(path)
      return self:in_source(copy and copy:original_of(path) or path)
    end,
  }
end

--- Returns whether the text of some code has the name of a file, or of the directory that the file is in.
---@param path string
---@param code_files string[]
---@param top string The directory whose name says nothing.
---@return boolean
local function is_named_in(path, code_files, top)
  local directory = fs.directory_of(path)
  local names = { path:match("[^/]*$"), directory ~= top and directory:match("[^/]*$") .. "/" or nil }
  for _, file in ipairs(code_files) do
    local code = fs.read(file) or ""
    if contents.extension(file) == "lua" then
      code = table.concat(literals_in(code), "\0")
    end
    for _, name in ipairs(names) do
      if code:find(name, 1, true) then
        return true
      end
    end
  end
  return false
end

--- Returns a file that may be either workload or code, and differs between two versions. Taken for workload
--- it could hide a regression, and taken for code it could make one up or cancel one.
---@param files luaperf.UsedFile[] What a contender read in its own tree.
---@param tree luaperf.Tree
---@param other luaperf.Tree
---@return string?
function Workload:find_unclear(files, tree, other)
  if self.directory or not self.source then
    return nil
  end
  local code_files = {}
  for _, file in ipairs(files) do
    if file.is_code then
      table.insert(code_files, file.path)
    end
  end
  local beside = fs.directory_of(self.spec)
  -- With no code at all, the data is what is compared.
  for _, file in ipairs(#code_files > 0 and files or {}) do
    local path = self:in_source(file.original)
    local differs = contents.digest(file.original) ~= contents.digest(tree:counterpart(file.original, other))
    if differs and path ~= self.spec and paths.contains(beside, path) then
      local is_unclear
      if file.is_code then
        -- A script that the spec names but nobody runs may be the input of a parser.
        is_unclear = self.named[path] and not file.is_run
      elseif is_named_in(path, code_files, beside) then
        is_unclear = self.named[path]
      else
        is_unclear = not file.is_workload
      end
      if is_unclear then
        return file.original
      end
    end
  end
  return nil
end

--- Returns the workload of a spec. The trees must be built.
---@param spec string A real path.
---@param search_path luaperf.SearchPath
---@param runtime luaperf.Runtime
---@param compares_data boolean? The case may be there to measure the data beside its spec.
---@return luaperf.Workload
function M.of(spec, search_path, runtime, compares_data)
  local source = not paths.below_installed(spec) and search_path:owner(spec) or nil
  local directory, is_package = search_path:helpers_of(spec)
  local self = setmetatable({
    search_path = search_path,
    spec = spec,
    runtime = runtime,
    source = source,
    directory = directory,
    is_package = is_package,
    named = source and files_named_by(spec, source.directory) or {},
    data = {},
    copies = {},
  }, Workload)
  if not source then
    return self
  end
  local candidates = {}
  for path in pairs(self.named) do
    local is_beside = not directory and not compares_data and paths.contains(fs.directory_of(spec), path)
    local is_among_tests =
      search_paths.SPEC_DIRECTORY_NAMES[paths.relative(source.directory, path):match("^([^/]*)/")]
    candidates[path] = (is_beside or is_among_tests) and search_path:belongs_to(source, path) or nil
  end
  for path in pairs(self:listing(source)) do
    -- A link among the benchmarks makes the file that it leads to one of them.
    local target = core.read_link(path) and core.real_path(path)
    if target and core.file_kind(target) == "file" and search_path:belongs_to(source, target) then
      candidates[target] = true
    end
  end
  for path in pairs(candidates) do
    self.data[path] = not contents.is_code(path) or nil
  end
  return self
end

return M
