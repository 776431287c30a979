--- An interpreter before 5.3 runs this file as its script, if the agent has compiled the real one. See script.lua.
local script = debug.getregistry()["luaperf.script"]
if script then
  return script(...)
end
