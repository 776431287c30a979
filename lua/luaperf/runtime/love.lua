--- The kind of runtime that is LÖVE, with no window and no sound device. See luaperf.RuntimeKind.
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

return M
