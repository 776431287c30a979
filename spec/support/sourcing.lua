-- Programs that load, replace and move their files, and ways to see which text a profile gave them.
local cjson = require "cjson"
local core = require "luaperf.core"
local lu = require "luaunit"
local profiles = require "luaperf.profile"
local support = require "spec.support"

local M = {}

-- Returns a module whose one function is on lines 2 to 6, and has a factor on line 4. Modules with two factors have the
-- same lines and words.
function M.module(name, factor)
  local code = [[
local M = {}
function M.NAME(spend)
  local x = 0
  for i = 1, 2 do x = spend() + i * FACTOR end
  return x
end
return M
]]
  return (code:gsub("%u%u+", { NAME = name, FACTOR = factor }))
end

-- Starts a program of any Lua. `spend_in(fn)` spends time in a module's function, and `put(path, text)` writes a file.
-- Most of the time is a wait, whose samples are not dropped on a busy machine.
M.PRELUDE = [[
if jit then jit.off() end
local load = loadstring or load
local function spend_in(fn)
  fn(function()
    local deadline = os.clock() + 0.01
    repeat until os.clock() > deadline
    os.execute("sleep 0.04")
    return 0
  end)
end
local function put(path, text)
  local file = assert(io.open(path, "wb"))
  file:write(text)
  file:close()
end
]]

-- Waits until a program that starts now can be seen to be younger than the files so far, or the other way round.
function M.let_the_clock_pass()
  core.sleep_until(core.now() + 30000000)
end

-- Returns the profile that `luaperf profile` prints, with all its text. `before` starts the shell line.
function M.profile(arguments, before)
  local line = "%s %s profile --format json --sources all %s"
  arguments = arguments:find("--mode", 1, true) and arguments or "--mode wall " .. arguments
  return cjson.decode(support.output(line:format(before or "", support.command, arguments)))
end

-- Returns the functions of M.module in a profile, as "name source", sorted.
function M.rows(profile)
  local rows = {}
  for _, fn in ipairs(profile.functions) do
    if fn.kind == "lua" and fn.line == 2 and fn.last_line == 6 then
      table.insert(rows, fn.name .. " " .. fn.source)
    end
  end
  table.sort(rows)
  return rows
end

-- Returns the factor in the text that a profile has for a source, or nil if it has no text.
function M.factor(profile, source)
  local text = profile.sources[source]
  return text and tonumber(profiles.source_line(text, 4):match("i %* (%d+)"))
end

-- Skips the test unless this user can make a mount namespace and mount in it.
function M.needs_namespaces()
  local result = support.shell("unshare -rm mount -t tmpfs none /tmp")
  lu.skipIf(result.status ~= 0, "cannot mount in a namespace: " .. result.stderr)
end

-- Returns the profile of a Lua that runs main.lua where a tmpfs hides app/. That has a copy of image/, and is gone when
-- the profile is built.
function M.profile_in_namespace(lua)
  M.needs_namespaces()
  support.write("start.sh", "mount -t tmpfs none app && cp -a image/. app && " .. lua .. " main.lua")
  return M.profile("-- unshare -rm sh start.sh", "chmod a+x . && mkdir -p app &&")
end

return M
