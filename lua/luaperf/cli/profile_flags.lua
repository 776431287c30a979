--- The flags --profile and --no-profile of the commands that measure.
local check = require "luaperf.agent.check"
local flags = require "luaperf.cli.flags"
local profiles = require "luaperf.profile"
local tables = require "luaperf.util.tables"

local M = {}

---@param command table
---@param help string
local function declare_refusal(command, help)
  command:flag("--no-profile", help):target("profile"):action(function(args, target)
    args[target] = false
  end)
end

--- Declares the flags of `run`, where --profile may have a mode. The command must call M.spell_out too.
---@param command table
function M.for_run(command)
  local help = "Also profile each case, in a pass of its own. MODE is cpu (the default), wall, alloc or heap."
  command
    :option("--profile", help)
    :args("?")
    :argname("MODE")
    :convert(flags.converter("--profile", check.one_of(profiles.MODES), tostring))
    :action(function(args, target, modes)
      args[target] = modes[1] or true
    end)
  declare_refusal(command, "Do not profile, whatever the project's settings say.")
end

--- Gives a --profile without a mode its default, in place, so that it does not take a spec for its mode.
---@param argv string[]
function M.spell_out(argv)
  local is_mode = tables.set(profiles.MODES)
  for i, word in ipairs(argv) do
    if word == "--" then
      return
    elseif word == "--profile" and not is_mode[argv[i + 1]] then
      argv[i] = "--profile=cpu"
    end
  end
end

--- Declares the flags of `compare`.
---@param command table
function M.for_compare(command)
  command:flag("--profile", "Explain each case that changed: name the functions and the lines.")
  declare_refusal(command, "Do not explain a regression, which a gate otherwise does.")
end

--- Declares the flags of `bisect`.
---@param command table
function M.for_bisect(command)
  command:flag("--profile", "Explain the change that is found, whatever the project's settings say.")
  declare_refusal(command, "Do not explain the change that is found.")
end

return M
