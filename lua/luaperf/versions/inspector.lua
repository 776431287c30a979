--- Tells what a contender measured: the digests of its workload and its code, and each reason why those may not be its
--- version's. All of that is derived from the files that it read (reads.lua). It runs in the tool.
local builds = require "luaperf.versions.builds"
local contents = require "luaperf.versions.contents"
local core = require "luaperf.core"
local fs = require "luaperf.util.fs"
local interpreter = require "luaperf.runtime.interpreter"
local origins = require "luaperf.versions.origins"
local paths = require "luaperf.util.paths"
local reads = require "luaperf.versions.reads"
local settings_of = require "luaperf.suite.settings"
local inventories = require "luaperf.versions.inventory"
local tables = require "luaperf.util.tables"
local text = require "luaperf.util.text"
local warnings = require "luaperf.util.warnings"
local workloads = require "luaperf.versions.workload"

local M = {}

---@class luaperf.UsedFile: luaperf.ReadFile
---@field original string The same as `path`, but for a file of a copy this is its place in the tree.
---@field is_workload boolean
---@field is_code boolean It is a module, a script or a program, and no part of the workload.
---@field is_own boolean It is in the contender's tree.
---@field is_run boolean It is known to have run as code.
---@field is_late boolean? Only the pilot loaded it, so whether it is known depends on how long that ran.
---@field build luaperf.Build? What it was built from.

---@class luaperf.Digests
---@field workload string
---@field code string

--- What one contender measured.
---@class luaperf.Inspection
---@field files luaperf.UsedFile[]
---@field own string[] The code of its own tree that it ran.
---@field uses_outside_code boolean It ran a module or a program from outside its tree.
---@field runs_native_code boolean It ran machine code of its own tree, whose work no count of the Lua VM shows.
---@field may_write boolean It wrote a file, or that is not known.
---@field digests luaperf.Digests? Nil if its files could not be recorded.
---@field edit luaperf.Warning? A file changed while it was measured, so the figures are of no one version.
---@field doubts luaperf.Warning[] The other reasons why it may not have measured its version.

--- Inspects the contenders that run in one tree.
---@class luaperf.Inspector
---@field search_path luaperf.SearchPath
---@field tree luaperf.Tree
---@field other luaperf.Tree? The version with which the tree is compared.
---@field options luaperf.RunOptions
---@field inventory luaperf.Inventory
---@field started_ns integer No file of the tree may change after this time.
---@field stamps table<string, string> Those that the files had when they were first inspected.
---@field workloads table<string, luaperf.Workload>
---@field reads table<string, [luaperf.ReadFile[]?, string?]> What reads.files_of gave for each contender.
---@field builds table<string, luaperf.Build|false> By the built file.
local Inspector = {}
Inspector.__index = Inspector

--- Returns the inspector of a tree, which must be built.
---@param search_path luaperf.SearchPath
---@param tree luaperf.Tree
---@param options luaperf.RunOptions
---@param other? luaperf.Tree
---@return luaperf.Inspector
function M.new(search_path, tree, options, other)
  local self = setmetatable({
    search_path = search_path,
    tree = tree,
    other = other,
    options = options,
    inventory = inventories.new(search_path, tree),
    started_ns = core.unix_now(),
    stamps = {},
    workloads = {},
    reads = {},
    builds = {},
  }, Inspector)
  if self:knows_project() and not tree.is_revision then
    -- This tells the files that were there from those that a benchmark makes.
    self.inventory:listing()
  end
  return self
end

--- Returns whether the tree is known to be a project. A plain run outside git may start anywhere, as in a
--- home directory, so it does not search for sources.
---@return boolean
function Inspector:knows_project()
  return (self.tree.top or self.other or self.options.store) ~= nil
end

--- Returns the workload of a spec, or of one of its cases.
---@param spec_path string
---@param runtime luaperf.Runtime
---@param case? luaperf.Case
---@return luaperf.Workload
function Inspector:workload(spec_path, runtime, case)
  local compares_data = case and settings_of.given(case.options, self.options).allow_no_modules
  local key = table.concat({ spec_path, runtime.name, compares_data and "data" or "" }, "\0")
  self.workloads[key] = self.workloads[key]
    or workloads.of(spec_path, self.search_path, runtime, compares_data)
  return self.workloads[key]
end

--- Returns the files that a contender reads. Each is recorded once, however many rounds are measured.
---@param contender luaperf.Contender
---@return luaperf.ReadFile[]? files
---@return string? reason
function Inspector:record(contender)
  local case = contender.case
  local key = table.concat({ case.name, contender.target, contender.runtime.name, contender.directory }, "\0")
  self.reads[key] = self.reads[key]
    or { reads.files_of(contender, settings_of.timeout_ns(case.options, self.options)) }
  return self.reads[key][1], self.reads[key][2]
end

--- Returns the recorded inputs, and those that could not be recorded: the modules that LUA_INIT or a late
--- call loaded, and an interpreter that each version builds for itself.
---@param recorded luaperf.ReadFile[]
---@param contender luaperf.Contender
---@param loaded luaperf.Loaded
---@return luaperf.ReadFile[]
local function with_unrecorded(recorded, contender, loaded)
  local files = {}
  local is_listed = {}
  for _, file in ipairs(recorded) do
    is_listed[file.path] = true
    tables.append(files, { not file.is_output and file or nil })
  end
  local function add(file)
    if not is_listed[file.path] then
      is_listed[file.path] = true
      table.insert(files, file)
    end
  end
  add({ path = contender.case.path })
  for _, name in ipairs(text.keys(loaded.modules)) do
    -- A module that is gone was one that the benchmark wrote for itself.
    if core.file_kind(loaded.modules[name]) then
      add({ path = loaded.modules[name], module = name, is_late = true })
    end
  end
  if interpreter.depends_on_directory(contender.runtime) then
    add({ path = paths.resolve(contender.runtime.program, contender.directory) })
  end
  return files
end

--- Sorts files into workload, code and what is outside the tree. A repository's own files are none of those.
---@param read luaperf.ReadFile[]
---@param workload luaperf.Workload
---@return luaperf.UsedFile[]
function Inspector:classify(read, workload)
  local copy = workload:copy_of(self.tree)
  local files = {}
  local has_script = false
  for _, read_file in ipairs(read) do
    local file = tables.merge(read_file)
    file.original = copy and copy:original_of(file.path) or file.path
    file.is_own = self.search_path:belongs_to(self.tree, file.original)
    file.is_workload = workload:has(file.original, file.module)
    file.is_code = not file.is_workload and (file.module ~= nil or contents.is_code(file.path))
    file.is_run = file.module ~= nil or file.is_chunk == true
    if file.is_own and file.is_code then
      -- The first code of the tree that a program opens is the script that it runs.
      local is_script = file.by_child and not has_script
      has_script = has_script or file.by_child
      file.is_run = file.is_run or is_script or core.is_executable(file.path) or contents.is_native(file.path)
    end
    if not file.original:find("/%.git/") then
      table.insert(files, file)
    end
  end
  local packages = self.inventory:packages_of(files)
  for _, file in ipairs(self:knows_project() and files or {}) do
    if file.is_own and file.is_code and self.builds[file.path] == nil then
      self.builds[file.path] = builds.of(file, self.inventory, packages) or false
    end
    file.build = file.is_own and file.is_code and self.builds[file.path] or nil
  end
  return files
end

--- Returns the digest of a file of the project. A build may write the tree's path into what it makes, and
--- that is left out.
---@param original string
---@param path string Where its bytes are.
---@return string?
function Inspector:digest_of(original, path)
  local root = self.inventory.root
  local may_be_built = contents.extension(path) == "lua"
    and self.tree.top
    and not self.inventory:is_tracked(original)
  local code = may_be_built and fs.read(path) or ""
  if code:find(root, 1, true) then
    return core.digest((code:gsub(root:gsub("%p", "%%%0"), "")))
  end
  return contents.digest(path)
end

--- Returns the name of a file that is the same in every checkout, or nil if it is no part of the project.
---@param path string
---@param workload luaperf.Workload
---@return string?
function Inspector:name_of(path, workload)
  local owner = self.search_path:owner(path)
  if owner then
    return paths.relative(self.search_path:root_of(owner), path)
  end
  return workload:has(path) and paths.relative(fs.directory_of(workload.spec), path) or nil
end

--- Returns the files that stand for what a contender measured, each with the path that has its bytes. Machine
--- code differs from one build to the next, so its sources stand for it, and so they do for an installed copy.
---@param files luaperf.UsedFile[]
---@param foreign luaperf.ForeignFile[]
---@param copy luaperf.TreeCopy?
---@return table<string, { path: string, module: string? }> parts By their place in the tree.
function Inspector:parts_of(files, foreign, copy)
  local parts = {}
  for _, file in ipairs(files) do
    local build = contents.is_native(file.path) and file.build
    if build and not file.is_late then
      for _, source in ipairs(tables.join(build.sources, build.recipes)) do
        parts[source] = parts[source]
          or { path = copy and copy.is_rebuilt and copy:path_of(source) or source }
      end
    end
    local is_committed = build
      and self.inventory:is_tracked(file.original)
      and not self.tree:has_built(file.original)
    if (not build or is_committed) and not file.is_late then
      parts[file.original] = file
    end
  end
  for _, copied in ipairs(foreign) do
    if copied.source and not copied.file.is_late then
      parts[copied.source] = { path = copied.source }
    end
  end
  return parts
end

--- Returns the digests of some parts, and the first part of the workload that is not as the spec's tree has it.
---@param parts table<string, { path: string, module: string? }>
---@param workload luaperf.Workload
---@return luaperf.Digests
---@return string? mismatch
function Inspector:digest(parts, workload)
  local lines = { workload = {}, code = {} }
  local mismatch
  for _, original in ipairs(text.keys(parts)) do
    local part = parts[original]
    local name = self:name_of(original, workload)
    if name then
      local is_workload = workload:has(original, part.module)
      local digest = is_workload and contents.digest(part.path) or self:digest_of(original, part.path)
      lines[is_workload and "workload" or "code"][name .. "\0" .. (digest or "")] = true
      if is_workload and digest ~= contents.digest(workload:in_source(original)) then
        mismatch = mismatch or original
      end
    end
  end
  local function combine(set)
    return core.digest(table.concat(text.keys(set), "\0"))
  end
  return { workload = combine(lines.workload), code = combine(lines.code) }, mismatch
end

--- Returns whether a file has changed since the measuring began. A benchmark may make its own input when it
--- first runs, and a spec may build its code when it is loaded, so a new file is given that much time.
---@param path string
---@param case_started_ns integer
---@return boolean
function Inspector:is_edited(path, case_started_ns)
  local status = core.file_status(path)
  if not status then
    return true
  end
  local stamp = contents.stamp(path)
  self.stamps[path] = self.stamps[path] or stamp
  local since_ns = contents.is_code(path) and case_started_ns or math.maxinteger
  if self:knows_project() and self.inventory:has(path) then
    since_ns = self.started_ns
  end
  -- A time in the future is that of another machine's clock, and says nothing.
  local is_recent = status.changed_ns >= since_ns and status.changed_ns <= core.unix_now()
  return is_recent or self.stamps[path] ~= stamp
end

--- Returns a file of the workload or the code that was edited. Nobody edits a checkout or a copy.
---@param files luaperf.UsedFile[]
---@param case_started_ns integer
---@return string?
function Inspector:find_edited(files, case_started_ns)
  for _, file in ipairs(files) do
    local owner = self.search_path:owner(file.original)
    local is_users = file.path == file.original
      and (owner and not owner.is_revision or not owner and file.is_workload)
    for _, path in
      ipairs(is_users and tables.join({ file.path }, file.build and file.build.sources or {}) or {})
    do
      if self:is_edited(path, case_started_ns) then
        return path
      end
    end
  end
  return nil
end

--- Returns a warning about the first built file that is older than its source.
---@param files luaperf.UsedFile[]
---@param copy luaperf.TreeCopy?
---@return luaperf.Warning?
function Inspector:find_stale(files, copy)
  for _, file in ipairs(files) do
    local path = file.original
    local build = file.build
    if build and build.newer_source == nil then
      local is_fresh = copy and copy.is_rebuilt and (copy.removed[path] or not core.file_kind(path))
      build.newer_source = not is_fresh and builds.find_newer_source(path, build, self.inventory, self.other)
        or false
    end
    if build and build.newer_source then
      return self:warning("stale_build", path, {
        source = paths.relative(self.tree.directory, build.newer_source --[[@as string]]),
        was_built = self.tree.build_command ~= nil,
      })
    end
  end
  return nil
end

--- Returns a warning about a file of the tree, or nil if there is no file.
---@param code string
---@param path string?
---@param more? table
---@return luaperf.Warning?
function Inspector:warning(code, path, more)
  if not path then
    return nil
  end
  local is_own = self.search_path:belongs_to(self.tree, path)
  local file = is_own and paths.relative(self.tree.directory, path) or path
  return warnings.new(code, tables.merge(more or {}, { version = self.tree.label, file = file }))
end

--- Returns what a contender measured. Call it after the measuring.
---@param contender luaperf.Contender
---@param loaded luaperf.Loaded What its pilot reported.
---@return luaperf.Inspection
function Inspector:inspect(contender, loaded)
  local case = contender.case
  local workload = self:workload(case.path, contender.runtime, case)
  local copy = workload:copy_of(self.tree)
  local recorded, reason = self:record(contender)
  local files = self:classify(with_unrecorded(recorded or {}, contender, loaded), workload)
  local foreign = self:knows_project()
      and origins.find_foreign(files, self.inventory, workload, contender.modules)
    or {}
  local digests, mismatch = self:digest(self:parts_of(files, foreign, copy), workload)

  -- A command runs in another process, so the modules that its spec loaded are not what is measured.
  local is_command = case.commands[contender.target] == true
  local own = {}
  local own_files = {}
  local uses_outside_code = is_command
  local runs_native_code = false
  for _, file in ipairs(files) do
    if file.is_own then
      table.insert(own_files, file)
      runs_native_code = runs_native_code or contents.is_native(file.path)
      tables.append(own, { file.is_code and (file.by_child or not is_command) and file.original or nil })
    elseif not file.is_workload then
      uses_outside_code = uses_outside_code or file.is_run
    end
  end

  local doubts = {}
  if not recorded and not settings_of.given(case.options, self.options).allow_no_modules then
    doubts[1] = warnings.new("not_recorded", { version = self.tree.label, case = case.name, reason = reason })
  end
  -- A run of the user's own directory may use what was installed from it.
  local may_be_installed = not self.other and not self.tree.is_revision
  for _, copied in ipairs(foreign) do
    if not (may_be_installed and origins.is_up_to_date(copied)) then
      table.insert(doubts, copied.warning)
      break
    end
  end
  local other = self.other or workload.source or self.tree
  tables.append(doubts, { self:find_stale(files, copy) })
  tables.append(doubts, { self:warning("other_workload", mismatch) })
  tables.append(doubts, { self:warning("unclear_file", workload:find_unclear(own_files, self.tree, other)) })
  return {
    files = files,
    own = own,
    uses_outside_code = uses_outside_code,
    runs_native_code = runs_native_code,
    may_write = not recorded or tables.set(tables.column(recorded, "is_output"))[true] == true,
    digests = recorded and digests,
    edit = self:warning("edited_file", self:find_edited(files, loaded.started_ns)),
    doubts = doubts,
  }
end

return M
