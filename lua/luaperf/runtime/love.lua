--- The kind of runtime that is LÖVE, with no window and no sound device. See luaperf.RuntimeKind.
local core = require "luaperf.core"
local errors = require "luaperf.util.errors"

local M = { programs = { "love" }, is_host = true }

local CONFIGURATION = [[
  function love.conf(t)
    t.version = love._version
    t.window = false
    for _, name in ipairs({ "window", "graphics", "audio", "video", "joystick" }) do
      t.modules[name] = false
    end
  end]]

function M.recognize(answer)
  local release, series = answer:match("^LOVE ((%d+%.%d+)%S*)")
  return release and { name = "LÖVE " .. series, release = release, version = "5.1" }
end

--- The scratch directory is the game, and also has what the game saves.
function M.launch(program, code, scratch)
  return {
    argv = { program, scratch },
    files = { ["conf.lua"] = CONFIGURATION, ["main.lua"] = code },
    variables = { XDG_DATA_HOME = scratch, SDL_VIDEODRIVER = "dummy" },
  }
end

function M.is_script(path)
  return core.file_kind(path) == "file" and not path:find("%.love$") and path:match("[^/]*$") ~= "main.lua"
end

--- It runs the code, tells the game where it really is, and loads the game's own conf.lua.
local FIRST_CONFIGURATION = [[
  local game, stand_in = %q, %q
  local configure = %s and assert(loadfile(game .. "/conf.lua"))
  local real_directory = love.filesystem.getRealDirectory
  function love.filesystem.getSource() return game end
  function love.filesystem.getSourceBaseDirectory() return (game:gsub("/[^/]*$", "")) end
  function love.filesystem.getRealDirectory(name)
    local directory, message = real_directory(name)
    return directory == stand_in and game or directory, message
  end
  (function() %s end)()
  if configure then return configure(...) end]]

--- LÖVE runs no code before a game's conf.lua. So it gets a stand-in for the game, which has links to all the other files.
--- That has the game's name, after which LÖVE names the folder of saved games.
function M.launch_own(program, code, scratch, arguments)
  local game = core.real_path(arguments[1] or ".") or ""
  if game == "" or not core.file_kind(game .. "/main.lua") then
    errors.fail("give the folder of a game, which has main.lua; unpack a .love file first")
  end
  local is_configured = core.file_kind(game .. "/conf.lua") ~= nil
  local name = game:match("[^/]*$")
  local stand_in = scratch .. "/" .. name
  errors.must(core.make_directory(stand_in))
  for _, entry in ipairs(errors.must(core.list_directory(game))) do
    if entry ~= "conf.lua" then
      errors.must(core.make_link(game .. "/" .. entry, stand_in .. "/" .. entry))
    end
  end
  return {
    argv = { program, stand_in, table.unpack(arguments, 2) },
    files = { [name .. "/conf.lua"] = FIRST_CONFIGURATION:format(game, stand_in, is_configured, code) },
    directory = game,
  }
end

return M
