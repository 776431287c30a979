--- Lists the programs that a sender tries as its viewer: Despiker in several places, and then
--- `luaperf view`.
local core = require "luaperf.agent.core"
local programs = require "luaperf.agent.programs"

local M = {}

--- Returns the command of `luaperf view` with some flags.
---@alias luaperf.ViewCommand fun(flags: string[]): string[]

---@class luaperf.ViewerCandidate
---@field place string How messages name it.
---@field argv string[]? Its command. A viewer that is known to be absent has none.
---@field why_absent string?
---@field is_despiker boolean? Whether the stream must keep to Despiker's limits.

--- Returns the paths at which Despiker may be: the given one, the current directory, and beside the
--- script and the executable.
---@param given string?
---@return string[]
local function despiker_paths(given)
  local paths = {}
  if given then
    -- A name with no slash would be looked for on PATH only.
    local is_in_current_directory = not given:find("/") and core.file_kind(given)
    table.insert(paths, is_in_current_directory and "./" .. given or given)
  end
  table.insert(paths, (core.real_path(".") or ".") .. "/despiker")
  local function add_beside(program)
    local real_path = core.real_path(program)
    if real_path then
      table.insert(paths, real_path:match("^.*/") .. "despiker")
    end
  end
  local arguments = rawget(_G, "arg")
  if type(arguments) == "table" and type(arguments[0]) == "string" then
    add_beside(arguments[0])
  end
  add_beside("/proc/self/exe")
  return paths
end

--- Returns `luaperf view` as a candidate, for frames with this name and level.
---@param name string
---@param level string
---@param view_command luaperf.ViewCommand
---@return luaperf.ViewerCandidate
local function own_viewer(name, level, view_command)
  local place = "luaperf view"
  if not package.searchpath("socket", package.path) then
    return { place = place, why_absent = "it needs LuaSocket; install lua-socket, or the rock luasocket" }
  end
  return {
    place = place,
    argv = view_command({ "--frame=" .. name, "--level=" .. level }),
    is_despiker = false,
  }
end

--- Returns the viewers to try, in order.
---@param given string? The path of a viewer to try first.
---@param frame luaperf.FrameOption
---@param view_command luaperf.ViewCommand
---@return luaperf.ViewerCandidate[]
function M.candidates(given, frame, view_command)
  local name = frame.name or "NULL" -- Despiker takes this word for any name.
  local level = ("%d"):format(frame.level or 0) -- 0 means any level.
  local candidates = {}
  local seen = {}
  local function add_despiker(path)
    if not seen[path] then
      seen[path] = true
      local argv = { path, "--frameInfo", name, "--frameNestLevel", level }
      table.insert(candidates, { place = path, argv = argv, is_despiker = true })
    end
  end
  for _, path in ipairs(despiker_paths(given)) do
    add_despiker(path)
  end
  local on_path = programs.find("despiker")
  if on_path then
    add_despiker(on_path)
  else
    table.insert(candidates, { place = "despiker on PATH", why_absent = "not found" })
  end
  table.insert(candidates, own_viewer(name, level, view_command))
  return candidates
end

return M
