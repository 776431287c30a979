--- Lays a command's flags over the project's settings (suite/project.lua).
local check = require "luaperf.agent.check"
local core = require "luaperf.core"
local directions = require "luaperf.results.directions"
local flags = require "luaperf.cli.flags"
local fs = require "luaperf.util.fs"
local messages = require "luaperf.cli.messages"
local paths = require "luaperf.util.paths"
local project_file = require "luaperf.suite.project"
local runtimes = require "luaperf.runtime"
local setting_rules = require "luaperf.suite.setting_rules"
local tables = require "luaperf.util.tables"

local M = {}

--- A spec may override these settings, so they are not treated as flags.
local OVERRIDABLE = tables.merge(
  setting_rules.RULES,
  setting_rules.GATE_RULES,
  setting_rules.GATE_OPTIONS,
  { better = directions.RULE }
)

--- Returns the keys that the file may have: the options of perf.run and perf.compare, and `specs`.
---@return table<string, luaperf.Rule>
local function file_rules()
  local run_rules = require("luaperf.api.run").RULES
  local compare_rules = require("luaperf.api.compare").RULES
  local all = tables.merge(run_rules, compare_rules, { specs = check.strings })
  all.emitter = nil
  all.owns_process = nil
  all.project = nil
  return all
end

--- Returns which cases the flags choose, together with the settings of another version of the project.
--- Returns nil if that version has no settings.
---@param directory string That version's root.
---@param args table
---@return luaperf.Selection|{ specs: string[], lua: (string|string[])? }|nil
local function selection_in(directory, args)
  local path = directory .. "/" .. project_file.FILE_NAME
  if not core.file_kind(path) then
    return nil
  end
  local settings = project_file.read(path, file_rules())
  local selection = { specs = flags.is_given(args.spec) and args.spec or tables.as_list(settings.specs) }
  for _, key in ipairs({ "filter", "target", "group", "lua" }) do
    selection[key] = flags.is_given(args[key]) and args[key] or settings[key]
  end
  return selection
end

--- A flag is a percentage, but the file has a share. So `fail_over = 5` is probably a slip.
---@param settings table
local function warn_of_large_threshold(settings)
  local thresholds = type(settings.fail_over) == "table" and settings.fail_over or { settings.fail_over }
  for _, share in pairs(thresholds) do
    if share and share >= 1 then
      local values = { file = project_file.FILE_NAME, given = check.show(share), share = share }
      messages.warn("large_threshold", values)
    end
  end
end

--- How a command uses the file.
---@class luaperf.ProjectUse
---@field rules table<string, luaperf.Rule> The settings that it takes.
---@field measures boolean? It runs specs, so it takes `specs` and works in the file's directory.

---@param args table
---@param settings table
---@param use luaperf.ProjectUse
---@return table args
local function combine(args, settings, use)
  local combined = tables.merge(args)
  local overridable = {}
  for key, value in pairs(settings) do
    if use.rules[key] and OVERRIDABLE[key] then
      overridable[key] = value
    elseif use.rules[key] and not flags.is_given(args[key]) then
      combined[key] = value
    end
  end
  function overridable.selection_in(directory)
    return selection_in(directory, args)
  end
  combined.project = overridable
  if args.output then
    -- The extension of a file that is named by a flag says more than the project's format does.
    combined.format = args.format
  end
  if use.measures and not flags.is_given(args.spec) then
    combined.spec = tables.as_list(settings.specs)
  end
  return combined
end

--- Returns the parsed flags, with each path as it reads from the project's root.
---@param args table
---@param location luaperf.ProjectLocation
---@return table args
local function from_root(args, location)
  local moved = tables.merge(args)
  moved.spec = project_file.rebase_all(args.spec, location.prefix)
  moved.store = project_file.absolute_store(args.store, fs.absolute("."))
  moved.output = args.output and {}
  for i, path in ipairs(args.output or {}) do
    moved.output[i] = path == "-" and path or fs.absolute(path)
  end
  moved.lua = {}
  for i, program in ipairs(args.lua) do
    moved.lua[i] = program:find("/") and fs.absolute(program) or program
  end
  for _, side in ipairs({ "base", "head" }) do
    if args[side] and core.file_kind(args[side]) == "directory" then
      moved[side] = fs.absolute(args[side])
    end
  end
  -- If head is a directory of its own, --path is a place in that directory already.
  if moved.head == args.head then
    moved.path = project_file.rebase_all(args.path, location.prefix)
  end
  return moved
end

--- Declares --no-config.
---@param command table
function M.configure(command)
  command:flag("--no-config", "Ignore the project's settings in " .. project_file.FILE_NAME .. ".")
end

--- Returns the runtime for a script: that of --lua, or else the first of the project's.
---@param args table
---@return luaperf.Runtime
function M.script_runtime(args)
  local word = args.lua
  local location = not word and not args.no_config and project_file.find()
  if location then
    word = tables.as_list(project_file.read(location.shown, file_rules()).lua)[1]
    if word then
      messages.complain(("running the script on %s, as %s says"):format(word, location.shown))
      word = word:find("/") and paths.resolve(word, location.root) or word
    end
  end
  return runtimes.all(word)[1]
end

--- Returns the parsed flags, with the project's settings in place of those that are absent.
--- For a command that measures, this also changes to the file's directory. The command then does the
--- same from anywhere in the project.
---@param args table
---@param use luaperf.ProjectUse
---@return table args
function M.apply(args, use)
  local location = not args.no_config and project_file.find()
  if not location then
    return args
  end
  local settings = project_file.read(location.shown, file_rules())
  if use.rules.fail_over then
    warn_of_large_threshold(settings)
  end
  if location.prefix == "" then
    return combine(args, settings, use)
  end
  messages.complain("using " .. location.shown .. (use.measures and ", and working in its directory" or ""))
  if not use.measures then
    settings.store = project_file.absolute_store(settings.store, location.root)
    return combine(args, settings, use)
  end
  local moved_args = from_root(args, location)
  project_file.enter(location)
  return combine(moved_args, settings, use)
end

return M
