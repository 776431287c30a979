--- What `require "luaperf"` finds after `luaperf path`. This folder is on the search path in place of the one that has
--- luaperf, because that may hold other modules of the tool's version of Lua.
local lua_root, c_root, others = (os.getenv("LUAPERF_TOOL") or ""):match("^[^;]*;([^;]*);([^;]*);?(.*)")
if not lua_root then
  error('LUAPERF_TOOL is not set; run eval "$(luaperf path)", and in nginx.conf write: env LUAPERF_TOOL;', 0)
end

local path, cpath = package.path, package.cpath
package.path = ("%s/?.lua;%s/?/init.lua"):format(lua_root, lua_root)
-- The tool's own version has no directory in abi/.
package.cpath = ("%s/luaperf/abi/%s/?.so;%s/?.so"):format(c_root, _VERSION:sub(5), c_root)
local is_found, boot = pcall(require, "luaperf.agent.boot")
if not is_found then
  package.path, package.cpath = path, cpath
  error(('luaperf is no longer in %s; run eval "$(luaperf path)" again'):format(lua_root), 0)
end
local find_loader = boot.adopt(path, cpath)

if not require("luaperf.agent.core").IS_FOREIGN and others ~= "" then
  -- The tool runs in this process, and needs lua-cjson.
  package.cpath = cpath .. ";" .. others:gsub("[^;]+", "%0/?.so")
end
return find_loader("luaperf")()
