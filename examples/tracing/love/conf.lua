-- With the argument "headless", the game has no window, and quits after 180 frames.
function love.conf(settings)
  settings.window.title = "Fireflies"
  settings.modules.audio = false
  if arg[#arg] == "headless" then
    settings.modules.window = false
    settings.modules.graphics = false
  end
end
